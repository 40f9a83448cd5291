"""The Python package, as a test suite uses it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import LIB, SOURCE
from user_operators import delta_rule

sys.path.insert(0, str(LIB / "python"))
import opgate

OP = "recurrent_gated_delta_rule"
SMALL = [{"shapes": [(4, 6)], "dtypes": "float32"}]


def run_pytest(*arguments):
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-rA", "-p", "no:cacheprovider", *arguments],
        env=os.environ | {"PYTHONPATH": str(LIB / "python")},
        capture_output=True,
        text=True,
        check=False,
    )
    print(done.stdout, done.stderr)
    return done.stdout


def test_the_example_runs_from_a_copy():
    shutil.copytree(SOURCE / "examples/own_torch_op", "example")
    assert "4 passed, 2 skipped" in run_pytest("example")


def test_parametrize_has_skips_and_strict_xfails():
    Path("test_mine.py").write_text("""
import opgate, torch
CASES = [{"name": name, "shapes": [(4,)], "dtypes": "float32", "ranges": (low, 2)}
         for name, low in [("positive", 1), ("signed", -2), ("left_out", 0)]]
@opgate.parametrize({"relu": torch.relu}, "torch.abs", CASES, targets=["cpu", "npu"],
                    skip={"left*": "not today"}, xfail={"*i*e*-cpu-relu": "it is no abs"})
def test_abs(case):
    case.check()
""")
    output = run_pytest("test_mine.py", "--import-mode=importlib")
    assert "1 failed, 4 skipped, 1 xfailed" in output
    assert "FAILED test_mine.py::test_abs[positive-cpu-relu]" in output


def test_check_raises_with_the_diagnosis():
    with pytest.raises(opgate.GateFailure, match=r"(?s)FAIL .*state: .*worst on eager") as raised:
        opgate.check(delta_rule.ignores_slots, op=OP, only=["only_gk"])
    assert [row.name for row in raised.value.report.rows] == ["only_gk"]


def test_check_takes_closures_and_outlives_a_crash():
    factor = 3
    # The function is what runs, whatever a case names.
    cases = [*SMALL, {"shapes": [(1,)], "dtypes": "float32", "api_name": "torch.exp"}]
    with pytest.raises(opgate.GateFailure, match="SIGABRT") as raised:
        opgate.check(
            lambda x: x * factor if x.dim() > 1 else os.abort(),
            cases=cases,
            golden=lambda x: x + x + x,
        )
    assert [row.outcome for row in raised.value.report.rows] == ["pass", "crash"]


def test_check_starts_one_process_and_a_probe_that_raises_restarts_nothing():
    log = Path("calls").absolute()

    def only_one_size(x):
        with log.open("a") as file:
            print(os.getpid(), os.getppid(), file=file)
        if x.shape != (2, 4, 6):
            raise KeyError(x.shape)
        return x + x

    class Spec:
        tensors = {"x": "B T D"}

        def golden(x):
            return 2 * x

    cases = [{"shapes": [(2, 4, 6)], "dtypes": name} for name in ("float32", "float16")]
    with pytest.raises(opgate.GateFailure) as raised:
        opgate.check(only_one_size, cases=cases, spec=Spec, probe=True)
    rows = raised.value.report.rows
    assert rows[0].outcome == "pass"
    assert sum("KeyError" in row.reason for row in rows) >= 50
    [(_, parent)] = {tuple(line.split()) for line in log.read_text().splitlines()}
    assert int(parent) == os.getpid()


def outcomes_of(*arguments, **options):
    try:
        report = opgate.check(*arguments, **options)
    except opgate.GateFailure as failure:
        report = failure.report
    return [row.outcome for row in report.rows]


def test_rows_share_a_golden_unless_it_knows_their_names():
    log = Path("runs").absolute()
    cases = [SMALL[0] | {"name": name, "data_key": "same"} for name in ("2", "3", "4")]

    def counted(x):
        with log.open("a") as file:
            file.write("x")
        return 2 * x

    runs = []
    for count in (1, 3):
        opgate.check(lambda x: x + x, cases=cases[:count], golden=counted)
        runs.append(len(log.read_text()))
    assert runs[1] == 2 * runs[0]
    by_name = outcomes_of(
        lambda x: x + x, cases=cases, golden=lambda x, testcase_name: int(testcase_name) * x
    )
    assert by_name == ["pass", "fail", "fail"]


def test_neither_an_earlier_launch_nor_flattening_hides_a_fault():
    def kernel(x, fault):
        if fault == "leaves_autocast_on":
            torch.set_autocast_enabled("cpu", True)
            raise KeyError
        product = x.bfloat16() @ x.bfloat16().T if fault == "narrow" else x @ x.T
        results = {"keys": {"b": product, "c": None}, "none": {"a": None, "b": product}}
        return results.get(fault, {"a": product, "b": None})

    faults = ["no", "keys", "none", "leaves_autocast_on", "narrow"]
    cases = [SMALL[0] | {"attributes": {"fault": fault}} for fault in faults]
    found = outcomes_of(kernel, cases=cases, golden=lambda x, fault: {"a": x @ x.T, "b": None})
    assert found == ["pass", "fail", "fail", "error", "fail"]


def test_check_starts_no_second_python_to_read_its_cases():
    log = Path("imports").absolute()
    Path("counted.py").write_text(f"open({str(log)!r}, 'a').write('x')")
    opgate.check(torch.abs, cases=SMALL, golden=lambda x: x.abs(), flags=["--import=counted.py"])
    assert log.read_text() == "x"


def test_inputs_golden_and_assert_close_hold_a_kernel_to_the_strict_bound():
    inputs = opgate.generate_inputs(
        OP, T=6, B=2, Dk=24, Dv=40, optional=["g"], values={"scale": 0.5}
    )
    assert (inputs["value"].shape[::2], inputs["query"].dtype) == ((6, 40), torch.bfloat16)
    assert (int(inputs["actual_seq_lengths"].sum()), "gk" in inputs) == (6, False)
    expected = opgate.golden(OP, **inputs)
    out, state = delta_rule.step(**inputs), inputs["state"]
    opgate.assert_close(OP, (out, state), expected)

    narrowed = state.half().float()
    opgate.assert_close(OP, {"state": narrowed, "out": out}, dict(expected))
    with pytest.raises(
        AssertionError,
        match=r"state: .*changed that the call must not touch.*outside the strict bound",
    ):
        opgate.assert_close(OP, (out, narrowed), expected)
    with pytest.raises(AssertionError, match="not close"):
        opgate.assert_close(OP, out * 1.05, expected["out"])
    with pytest.raises(ValueError, match="a tensor for each of out, state"):
        opgate.assert_close(OP, out, expected)


def test_inputs_follow_the_seed_and_bad_sizes_are_named():
    first, again, other = (opgate.generate_inputs(OP, seed=seed)["key"] for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    with pytest.raises(ValueError, match="Nv must be a multiple of Nk"):
        opgate.generate_inputs(OP, Nk=2, Nv=3)
    with pytest.raises(TypeError, match="'D' is no axis"):
        opgate.generate_inputs(OP, D=2)
