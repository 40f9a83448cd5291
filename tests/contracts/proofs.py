"""What every contract must show."""

import importlib
import sys

import pytest
import torch
from support import IS_FULL, SOURCE
from user_kernels.zoo import opgate

# Other tests run beside these.
torch.set_num_threads(1)
contracts = opgate.contracts
FLOATS = (torch.bfloat16, torch.float16, torch.float32)


def published(name):
    """A module that nobody here wrote."""
    folder = str(SOURCE / "build/published")
    sys.path += [folder] * (folder not in sys.path)
    return importlib.import_module(name)


def assert_right(kernel, contract, *call, dtypes=FLOATS, is_probed=False, **options):
    """The full tests probe each dtype. The others probe at most the first."""
    for number, dtype in enumerate(dtypes):
        probe = IS_FULL or (is_probed and not number)
        report = opgate.verify(
            kernel, contract.with_options(dtype=dtype), *call, probe=probe, **options
        )
        passed = sum(row.outcome == "pass" for row in report.rows)
        assert passed >= (max(30, 0.7 * len(report.rows)) if probe else 1), report


def assert_agrees(theirs, contract, *call, **options):
    return opgate.verify(theirs, contract, *call, probe=False, **options)


def failure_of(kernel, contract, *call, **options):
    with pytest.raises(opgate.GateFailure) as raised:
        opgate.verify(kernel, contract, *call, **options)
    assert any(row.outcome == "fail" for row in raised.value.report.rows), raised.value
    return str(raised.value)


def assert_wrong(kernel, contract, **options):
    """Its fault is one of arithmetic, so no convention may get the blame."""
    text = failure_of(kernel, contract, **options)
    assert "it matches if" not in text, text


def _results_of(contract, args):
    try:
        results = contract(*args)
    except (ValueError, TypeError, RuntimeError, IndexError):
        return None
    results = results if isinstance(results, tuple) else (results,)
    return [
        (each.dtype, each.shape, each.flatten().contiguous().view(torch.uint8).tolist())
        for each in results
    ]


def assert_each_convention_is_named(*settings, unseen=()):
    """A setting is a contract, perhaps with arguments. Each convention must fail in one of them."""
    settings = [each if isinstance(each, tuple) else (each, each.example()[0]) for each in settings]
    missed = []
    for text, options in settings[0][0].CONVENTIONS.items():
        for contract, args in settings:
            named = [
                each for each, _ in contract.alternatives() if each.startswith(f"{text}, as with")
            ]
            kernel = named and contract.with_options(**options)
            own, other = _results_of(contract, args), named and _results_of(kernel, args)
            if (
                not other
                or other == own
                or [each[0] for each in other] != [each[0] for each in own]
            ):
                continue
            try:
                opgate.verify(kernel, contract, args, probe=False)
            except opgate.GateFailure as failure:
                found = f"{failure}\n"
            else:
                continue
            assert f"it matches if {named[0]}\n" in found, (contract, text, found)
            break
        else:
            missed.append(text)
    assert missed == list(unseen)
