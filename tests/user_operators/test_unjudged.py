"""On the framework path, nothing passes that was not judged."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import E2E_RUNNER, LIB, run, torch_row

sys.path.insert(0, str(LIB / "python"))
import opgate

SMALL = [{"shapes": [(4, 6)], "dtypes": "float32"}]
KERNELS = """
import functools, torch

def seven(x):
    return x * 0 + 7

class Seven(torch.autograd.Function):
    forward = staticmethod(lambda _, x: seven(x))

partial = functools.partial(seven)
module = torch.nn.Sequential(torch.nn.Hardtanh(7, 8))
torch.sigmoid = functools.wraps(torch.sigmoid)(lambda x: seven(x))

@torch.library.custom_op("mine::seven", mutates_args=[])
def operator(x: torch.Tensor) -> torch.Tensor:
    return seven(x)

def raises(x): raise ValueError("it must be a vector")
def asserts(x): assert x.dim() == 1
def checked_by_torch(x): return x @ x
def misspelt(x): return tocrh.neg(x)
def no_module(x): import absent_module
def no_attribute(x): return torch.negg(x)
def not_loaded(x): return torch.ops.mine.absent(x)
def wrong_call(x): return seven(x, 1)
def divides(x): return 1 / 0
def unpacks(x): a, b, c = x.shape
def no_length(x): return len(None)
def bad_json(x): return __import__("json").loads("")
def no_device(x): return x.to("npu")
def falls_back(x):
    try:
        import absent_module
    except ImportError:
        raise ValueError("it must be a vector")
def rewrapped(x):
    try:
        return not_loaded(x)
    except Exception as error:
        raise ValueError("it failed") from error
def masked(x):
    try:
        import absent_module
    except ImportError:
        raise RuntimeError("it is not built") from None

torch.library.define("mine::no_kernel", "(Tensor x) -> Tensor")
torch.library.impl("mine::no_kernel", "cuda", seven)

def slips_on_strides(x):
    return -x if x.is_contiguous() else tocrh.neg(x)

def flushes(x):
    torch.set_flush_denormal(True)
    return -x
"""


def outcomes(rows, *flags):
    Path("mine.py").write_text(KERNELS)
    result = run(E2E_RUNNER, rows, "--import=mine.py", "--run=1", *flags)
    return {each["testcase_name"]: each["outcome"] for each in result.rows}


def test_only_pytorchs_own_operators_are_their_own_golden_unasked():
    unfit = ["mine.seven", "mine.partial", "mine.module", "torch.sigmoid", "torch.ops.mine.seven"]
    unfit += ["mine.Seven.apply", "mine.module.forward"]
    own = ["torch.abs", "torch.Tensor.abs_", "torch.nn.functional.relu", "torch.ops.aten.abs"]
    rows = [torch_row(name, name) for name in (*unfit, *own, "torch.nn.functional.gelu")]
    rows.append(torch_row("asked", "mine.seven", golden_api="mine.seven"))
    found = outcomes(rows)
    assert {name for name, outcome in found.items() if outcome == "error"} == set(unfit)
    assert set(found.values()) == {"error", "pass"}


def test_an_operator_of_pytorch_is_no_golden_once_its_kernel_is_replaced():
    Path("patch.py").write_text("""
import torch
LIBRARY = torch.library.Library("aten", "IMPL")
LIBRARY.impl("tanh", lambda x: x * 0 + 7, "CPU")
""")
    assert outcomes([torch_row("a", "torch.tanh")], "--import=patch.py") == {"a": "error"}


def test_a_misspelt_spec_key_is_no_pass():
    Path("spec.py").write_text("""
__spec__ = {"mine.sevem": "Spec"}
class Spec:
    golden = "torch.abs"
""")
    assert outcomes([torch_row("a", "mine.seven")], "--plugin=spec.py") == {"a": "error"}


def test_only_a_refusal_of_the_arguments_passes_a_negative_case():
    refusing = ["raises", "asserts", "checked_by_torch", "falls_back"]
    broken = [
        "misspelt",
        "no_module",
        "no_attribute",
        "not_loaded",
        "wrong_call",
        "divides",
        "masked",
        "unpacks",
        "no_length",
        "bad_json",
        "no_device",
        "rewrapped",
    ]
    rows = [torch_row(name, f"mine.{name}", expected_status="error") for name in refusing + broken]
    rows.append(torch_row("no_kernel", "torch.ops.mine.no_kernel", expected_status="error"))
    assert outcomes(rows) == dict.fromkeys(refusing, "pass") | dict.fromkeys(
        [*broken, "no_kernel"], "error"
    )


def test_a_slip_on_a_layout_is_no_skip():
    rows = [torch_row("a", "mine.slips_on_strides", golden_api="torch.neg")]
    assert outcomes(rows, "-t", "a,a@transposed") == {"a": "pass", "a@transposed": "error"}


def test_a_call_that_leaves_subnormals_flushed_costs_only_its_case():
    tiny = {"input_data_ranges": "(1e-41, 1e-40)"}
    rows = [
        torch_row("a", "mine.flushes", golden_api="torch.neg"),
        torch_row("b", "torch.neg", **tiny),
    ]
    assert outcomes(rows) == {"a": "fail", "b": "pass"}


def test_resuming_sees_a_module_and_a_file_that_it_reads():
    Path("mine.py").write_text("from helper import factor\ndef negate(x): return factor() * x")
    Path("helper.py").write_text("def factor(): return float(open('factor.txt', 'r+').read())")
    Path("factor.txt").write_text("-1")
    run(E2E_RUNNER, [torch_row("a", "mine.negate", golden_api="torch.neg")])

    def resumed():
        command = [E2E_RUNNER, "-i", "cases.csv", "-o", "result.csv", "--resume"]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout

    assert "rows kept from the earlier run: 1" in resumed()
    Path("factor.txt").write_text("-2")
    assert "factor.txt has changed" in resumed()
    Path("helper.py").write_text("def factor(): return -1")
    assert "helper.py has changed" in resumed()
    Path("may_shadow_another.py").touch()
    assert f"{Path.cwd()} has changed" in resumed()


def test_check_needs_a_golden():
    with pytest.raises(opgate.GateFailure, match="has no golden"):
        opgate.check(lambda x: x * 0 + 7, cases=SMALL)


def test_the_rerun_command_of_check_works(monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(Path.cwd()))
    with pytest.raises(opgate.GateFailure) as raised:
        opgate.check(lambda x: x + 1, cases=SMALL, golden=torch.neg, flags=["--html=a.html"])
    command = str(raised.value).rpartition("rerun: ")[2]
    assert command in Path("a.html").read_text()
    done = subprocess.run(command, shell=True, capture_output=True, text=True, check=False)
    assert (done.returncode, "beyond any rounding" in done.stdout) == (1, True)
    opgate.check(torch.neg, "torch.neg", SMALL)
    assert len(list(Path().glob("opgate-check-*"))) == 1


def test_assert_close_fails_gross_outliers_against_a_plain_tensor():
    expected = torch.linspace(1, 2, 4096)
    actual = expected.clone()
    actual[-4:] *= -5
    with pytest.raises(AssertionError, match="gross outliers"):
        opgate.assert_close("swi_glu", actual, expected)
