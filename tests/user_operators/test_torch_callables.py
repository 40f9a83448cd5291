"""Any torch callable, from a case file alone."""

import sys
from pathlib import Path

import pytest
from support import E2E_RUNNER, SOURCE, read_rows, run
from support import torch_row as row

STOCK = SOURCE / "examples/stock_operators.csv"
HERE = Path(__file__).parent
OPERATORS = """
import ctypes
import torch

@torch.library.custom_op("t::scale_", mutates_args=["x"])
def scale_(x: torch.Tensor, factor: float) -> None:
    x.mul_(factor)

torch.library.define("t::undeclared", "(Tensor x) -> Tensor")
torch.library.impl("t::undeclared", "cpu", lambda x: x.add_(1).clone())

@torch.library.custom_op("t::wrong_fake", mutates_args=[])
def wrong_fake(x: torch.Tensor) -> torch.Tensor:
    return x.clone()
wrong_fake.register_fake(lambda x: x.mT.contiguous().mT)

def past_the_end(x, out):
    out.copy_(x)
    ctypes.memset(out.data_ptr() + out.nbytes, 0, 4)

def unwritten(x):
    return torch.empty_like(x)

def ignores_strides(x):
    return x.as_strided([x.numel()], [1]).reshape(x.shape) * 2

def raises(x):
    raise ValueError("no kernel today")

def narrow_only(x):
    assert x.dtype == torch.float32
    return torch.from_numpy(x.numpy() * 2)

def scaled(x, factor):
    return x * factor

def double(x):
    return x * 2

def copy(x):
    return x.clone()

def make_wrong_backend():
    return lambda graph, inputs: lambda *tensors: [each + 1 for each in graph(*tensors)]
"""


@pytest.fixture(autouse=True)
def _operators(_scratch_folder):
    Path("mine.py").write_text(OPERATORS)


def by_name(result):
    return {each["testcase_name"]: each for each in result.rows}


def test_the_stock_operators_pass_and_are_labelled_as_compared_with_themselves():
    result = run(E2E_RUNNER, STOCK, "-c", "--compile-backend=aot_eager", "--run=1")
    assert (result.status, result.column("outcome")) == (0, ["pass"] * len(read_rows(STOCK)))
    assert len(result.rows) >= 40
    assert all("compared with itself" in each for each in result.column("warning"))
    assert "compared with itself" in result.stdout


def test_each_stock_operator_fails_with_its_seeded_fault():
    result = run(
        E2E_RUNNER,
        STOCK,
        f"--import={HERE}/wrong_stock.py",
        "--provider=wrong=wrong_stock.WRONG",
        "--run=1",
        "--compute-dtype=float32",  # two of the faults are a 16-bit step
    )
    others = {
        name: each["reason"] for name, each in by_name(result).items() if each["outcome"] != "fail"
    }
    assert others.keys() == {"Tensor_relu_", "split"}
    assert all("tensors; it must return" in reason for reason in others.values())
    assert "compared with itself" not in result.stdout


def test_mutation_memory_and_declarations_are_checked():
    wanted = {
        "declared": (
            row("", "torch.ops.t.scale_", attributes="{'factor': 3}", golden_api="mine.scaled"),
            "pass",
            "",
        ),
        "unsaid": (
            row("", "torch.ops.t.undeclared"),
            "fail",
            "x: 24 elements changed in this read-only input",
        ),
        "said_by_case": (
            row("", "torch.ops.t.undeclared", inplace_input_indexes="0"),
            "fail",
            "the schema does not declare",
        ),
        "never_written": (
            row("", "mine.copy", inplace_input_indexes="0"),
            "fail",
            "x: it is declared as written",
        ),
        "wrong_fake": (row("", "torch.ops.t.wrong_fake"), "fail", "the meta kernel promises"),
        "unwritten": (
            row("", "mine.unwritten", golden_api="torch.clone"),
            "fail",
            "24 of 24 elements still hold poison",
        ),
        "overrun": (
            row(
                "",
                "mine.past_the_end",
                "((4, 6), (4, 6))",
                output_tensor_indexes="1",
                golden_api="mine.copy",
            ),
            "fail",
            "out: 4 bytes past the end",
        ),
        "other_golden": (
            row("", "torch.relu", golden_api="torch.abs"),
            "fail",
            "beyond any rounding",
        ),
        "functional_golden": (row("", "torch.Tensor.abs_", golden_api="torch.abs"), "pass", ""),
        "raises": (
            row("", "mine.raises", golden_api="torch.abs"),
            "error",
            'raise ValueError("no kernel today")',
        ),
        "no_golden": (row("", "mine.raises"), "error", "Name another with golden_api or --plugin"),
        "must_raise": (row("", "mine.raises", expected_status="error"), "pass", ""),
        "narrow_only": (row("", "mine.narrow_only", golden_api="mine.narrow_only"), "pass", ""),
        "disabled": (row("", "torch.abs", golden_api="disable"), "skip", "the golden is disabled"),
        "unknown": (row("", "torch.addd"), "invalid", "torch has no addd"),
        "not_loaded": (row("", "torch.ops.other.op"), "invalid", "--load-library or --import"),
        "no_package": (row("", "absent.op"), "invalid", "has no module absent"),
        "lacks_dim": (
            row("", "torch.cumsum", attributes="{'dimm': 1}"),
            "invalid",
            "'dimm' may mean 'dim'",
        ),
        "misspelt": (
            row("", "torch.add", "((2,), (2,))", attributes="{'alpah': 1}"),
            "invalid",
            "did you mean",
        ),
        "too_many": (row("", "torch.abs", "((2,), (2,))"), "invalid", "no parameter for slot 1"),
    }
    rows = [each[0] | {"testcase_name": name} for name, each in wanted.items()]
    found = by_name(run(E2E_RUNNER, rows, "--import=mine", "--run=1"))
    assert {name: each["outcome"] for name, each in found.items()} == {
        name: each[1] for name, each in wanted.items()
    }
    for name, (_, _, reason) in wanted.items():
        assert reason in found[name]["reason"]
    assert "so it ran on float32" in found["narrow_only"]["warning"]


def test_layout_probes_need_no_declaration_and_work_on_a_staged_device():
    rows = [
        row("right", "torch.Tensor.mul_", attributes="{'other': 2}"),
        row("wrong", "mine.ignores_strides", golden_api="mine.double"),
    ]
    result = run(E2E_RUNNER, rows, "--probe", "--run=1", "--torch-device=cpu:0")
    found = {name: each["outcome"] for name, each in by_name(result).items()}
    assert {outcome for name, outcome in found.items() if name.startswith("right")} == {"pass"}
    assert (found["wrong"], found["wrong@transposed"], found["right@carried_state"]) == (
        "pass",
        "fail",
        "pass",
    )
    assert set(result.column("target")) == {"cpu:0"}


def test_a_back_end_may_come_from_a_factory_and_its_code_is_what_is_judged():
    rows = [row("abs", "torch.abs")]
    result = run(
        E2E_RUNNER, rows, "-c", "--eager=false", "--compile-backend=mine.make_wrong_backend"
    )
    assert result.column("outcome") == ["fail"]


@pytest.mark.parametrize(
    ("package", "source", "message"),
    [
        ("torch", "raise ImportError('gone')", "cannot import torch (gone)"),
        ("torch", "__version__ = '2.1.2+cpu'", "has PyTorch 2.1.2+cpu; opgate needs 2.4 or later"),
        ("numpy", "raise ImportError('gone')", "cannot import numpy"),
    ],
)
def test_a_missing_or_old_package_is_named(package, source, message):
    Path("site").mkdir()
    Path(f"site/{package}.py").write_text(source)
    result = run(
        E2E_RUNNER,
        [row("abs", "torch.abs")],
        f"--python={sys.executable}",
        PYTHONPATH=str(Path("site").resolve()),
    )
    assert result.status == 2
    assert message in result.stderr


def test_a_device_that_is_absent_is_named():
    result = run(
        E2E_RUNNER,
        SOURCE / "assets/recurrent_gated_delta_rule/smoke_e2e.csv",
        "--torch-device=npu:0",
    )
    assert result.status == 2
    assert "--torch-device is 'npu:0'" in result.stderr
