"""verify, check and the runner give the zoo the same verdicts."""

import pytest
import torch
from support import E2E_RUNNER, IS_FULL, SOURCE, run
from user_kernels import doors
from user_kernels.scores import all_families
from user_kernels.zoo import opgate, row_of

STEP = 1 if IS_FULL else 11


def case_of(family, number):
    attributes = {"family": family, "which": family % 2, "number": number}
    tensors, _ = doors.example(family, family % 2)
    copies = [each.clone() for each in tensors]
    doors.reference(*copies, **attributes)
    return {
        "testcase_name": f"{family}_{number}_{doors.kernels_of(family)[number].__name__}",
        "tensor_view_shapes": [tuple(each.shape) for each in tensors],
        "tensor_dtypes": [str(each.dtype) for each in tensors],
        "attributes": attributes,
        "inplace_input_indexes": [place for place, each in enumerate(copies) if each._version],
    }


def verdict_of_verify(case):
    attributes = case["attributes"]
    tensors, _ = doors.example(attributes["family"], attributes["which"])
    return row_of(doors.kernel, doors.reference, tensors, attributes)


def test_every_door_gives_the_same_verdict():
    kernels = [
        (family, number)
        for family in range(len(all_families()))
        for number in range(len(doors.kernels_of(family)))
    ]
    cases = [case_of(*each) for each in kernels[::STEP]]
    rows = {case["testcase_name"]: verdict_of_verify(case) for case in cases}
    wanted = {name: row.outcome for name, row in rows.items()}
    assert set(wanted.values()) == {"pass", "fail"}

    try:
        report = opgate.check(doors.kernel, cases=cases, spec=doors.Zoo, flags=["--run=1"])
    except opgate.GateFailure as failure:
        report = failure.report
    assert len(report.rows) == len(cases)
    assert [row for row in report.rows if row.outcome != wanted[row.name]] == []
    assert [row for row in report.rows if row.level != rows[row.name].level] == []

    named = [{"api_name": "user_kernels.doors.kernel"} | case for case in cases]
    flags = ["--run=1", "--plugin", doors.__file__]
    done = run(E2E_RUNNER, named, *flags, PYTHONPATH=str(SOURCE / "tests"))
    assert {row["testcase_name"]: row["outcome"] for row in done.rows} == wanted


def narrow_running_sum(a, b):
    total = torch.zeros(len(a), b.shape[1], dtype=a.dtype)
    for start in range(0, len(b), 16):
        total += a[:, start : start + 16] @ b[start : start + 16]
    return total


def test_a_narrow_accumulator_passes_only_where_it_is_declared():
    case = {"shapes": [(32, 2048), (2048, 32)], "dtypes": torch.bfloat16}
    cases = [case, case | {"accumulate": "bf16"}, case | {"accumulate": "int8"}]
    with pytest.raises(opgate.GateFailure, match="accumulate is 'int8'; it must be") as raised:
        opgate.check(narrow_running_sum, "torch.mm", cases)
    assert [row.outcome for row in raised.value.report.rows] == ["fail", "pass", "invalid"]
    opgate.check(narrow_running_sum, "torch.mm", [case], accumulate=torch.bfloat16)


def rounds_before_its_weight(x, weight):
    return (x.float() * x.float().square().mean(-1, keepdim=True).rsqrt()).to(x.dtype) * weight


def norm(x, weight):
    return x.float() * x.float().square().mean(-1, keepdim=True).rsqrt() * weight.float()


def test_a_16_bit_step_passes_unless_the_case_declares_float32():
    case = {"shapes": [(64, 256), (256,)], "dtypes": torch.bfloat16}
    with pytest.raises(opgate.GateFailure) as raised:
        opgate.check(
            rounds_before_its_weight, cases=[case, case | {"compute_dtype": "float32"}], golden=norm
        )
    usual, pinned = raised.value.report.rows
    assert (usual.level, pinned.outcome) == ("steps", "fail")
    assert 0 < usual.smallest_seen < 0.02
