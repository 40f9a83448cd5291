"""The folder that a watch saves: its report, a test for its first failure, and a case file."""

import contextlib
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from opgate.api.verified import begin_saving, save_tensors
from opgate.core import shipping
from opgate.core.errors import in_a_line
from opgate.verifying.functions import arguments_like
from opgate.verifying.surroundings import with_settings
from opgate.watching.cases import Outline, identifier_of, write_cases
from opgate.watching.kept import KeptCall
from opgate.watching.repeats import Shrinker, options_of
from opgate.watching.report import Watched

CASES = "cases.csv"
HEADER = '"""Repeats a failure of opgate.watch. tensors.pt has the inputs and results."""\n'
TEST = """
import opgate
from opgate.core.shipping import unpack

# {remark}


def test_{name}():
    saved = unpack(__file__)
    args, kwargs = saved["arguments"]()
    with saved["the_models_settings"]():
        opgate.verify(saved["kernel"], saved["reference"], args, kwargs, {options})
"""


def _packed(values: dict[str, Any], callees: list[Any], caller: str) -> bytes:
    try:
        return shipping.dumps(
            values, shipping.modules_behind(callees, caller, may_run_script=False)
        )
    except Exception as error:
        raise RuntimeError(
            f"the report and any tensors are saved, but the kernel cannot be ({in_a_line(error)})"
        ) from error


def _save_test(file: Path, failure: KeptCall, caller: str) -> None:
    call, function = failure.call, failure.call.pair.reference
    save_tensors(failure.tensors, file.parent)
    shrinker = Shrinker(call)
    shrinker.run()
    remark = "Only the model's own call has failed: alone, the kernel passed on the same tensors."
    if shrinker.plan is not None:
        save_tensors(shrinker.plan.tensors, file.parent)
        before, after = (
            sum(tensors[label].numel() for label in call.pair.arguments)
            for tensors in (call.pair.arguments, shrinker.tensors)
        )
        remark = f"The arguments have {after:,} of the {before:,} elements of step {failure.step}."
    tensors = {label: shrinker.tensors[label] for label in call.pair.arguments}
    values = {
        "kernel": call.pair.kernel.callee,
        "reference": function.callee,
        "arguments": functools.partial(
            arguments_like, function.template, tensors, function.differentiated
        ),
        "incoming": {label: shrinker.tensors[label] for label in call.incoming or ()},
        "the_models_settings": functools.partial(with_settings, call.settings),
    }
    with call.again():
        packed = _packed(values, [values["kernel"], values["reference"]], caller)
    file.with_suffix(".pickle").write_bytes(packed)
    options = [f"{name}={each!r}" for name, each in ({"probe": False} | options_of(call)).items()]
    options += ['backward=saved["incoming"]'] * bool(call.incoming)
    name = file.stem.removeprefix("test_")
    file.write_text(
        HEADER + TEST.format(name=name, remark=remark, options=", ".join(options)), "utf-8"
    )


def _save_cases(folder: Path, outlines: Sequence[Outline], caller: str) -> None:
    if not (functions := write_cases(folder / CASES, outlines)):
        return
    with contextlib.ExitStack() as stack:
        for twin in filter(None, {each.target.twin for each in outlines}):
            stack.enter_context(twin.following())
        packed = _packed(functions, [each.callee for each in functions.values()], caller)
    (folder / f"{shipping.MODULE}.pickle").write_bytes(packed)
    (folder / f"{shipping.MODULE}.py").write_text(shipping.STUB)


def save(
    folder: Path,
    report: Watched,
    failure: KeptCall | None,
    outlines: Sequence[Outline],
    caller: str,
) -> None:
    files: dict[str, str] = {}
    if failure:
        test = folder / f"test_{identifier_of(failure.site.name)}.py"
        files |= {test.name: HEADER, f"{test.stem}.pickle": "", "tensors.pt": ""}
    if outlines:
        files |= {CASES: "testcase_name,api_name,golden_api,", f"{shipping.MODULE}.pickle": ""}
        files[f"{shipping.MODULE}.py"] = shipping.STUB
    begin_saving(report, folder, files)
    if failure:
        _save_test(test, failure, caller)
    if outlines:
        _save_cases(folder, outlines, caller)
