"""A row of a case file as the example, for check and for both runners."""

import sys
from pathlib import Path

import pytest
import torch
from support import ACLNN_RUNNER, BUILD, E2E_RUNNER, LIB, SOURCE, run, torch_row

sys.path.insert(0, str(LIB / "python"))
import opgate

EXAMPLE = SOURCE / "examples/own_library"
NORM = [f"--lib={BUILD}/examples/libexample_rms_norm.so", f"--headers={EXAMPLE}", "-t", "prefill"]
KERNELS = """
import torch

def product(a, b):
    return a @ b

def drops_the_tail(a, b):
    whole = a.shape[1] // 16 * 16
    return a[:, :whole] @ b[:whole]

def lookup(table, ids):
    return table[ids]

def wraps(table, ids):
    return table[ids * table.shape[1] % 2**31 // table.shape[1]]

class Lookup:
    tensors = {"table": "N D", "ids": {"shape": "T", "indexes": "N"}}
    golden = staticmethod(lookup)

def sums(x, offsets, scales):
    return torch.stack([part.sum(0) for part in x.split(offsets.diff().tolist())]) * scales

class Sums:
    tensors = {"x": "T 2*D", "offsets": {"shape": "B+1", "offsets": "T"}, "scales": "B 1"}
    golden = staticmethod(sums)

__spec__ = {"mine.wraps": "Lookup", "mine.sums": "Sums"}
"""


@pytest.fixture(autouse=True)
def _module(_scratch_folder):
    Path("mine.py").write_text(KERNELS)


def on_torch(row, *flags):
    return run(E2E_RUNNER, [row], "--import=mine.py", "--plugin=mine.py", *flags)


def with_outcome(result, outcome):
    return [row["testcase_name"] for row in result.rows if row["outcome"] == outcome]


def test_a_dropped_tail_is_found_shrunk_repeated_and_left_out():
    row = torch_row("tail", "mine.drops_the_tail", "((8, 64), (64, 24))", golden_api="mine.product")
    result = on_torch(row, "--probe", "--shrink")
    assert result.rows[0]["outcome"] == "pass"
    assert all("B=" in name for name in with_outcome(result, "fail"))
    assert "--skip-probes=B leaves it out" in result.stdout
    assert "tail@A=1+B=1+C=1 fails when `a.shape[1]` is no multiple of 16" in result.stdout
    assert on_torch(row, "-t", "tail@A=1+B=1+C=1").column("outcome") == ["fail"]
    assert on_torch(row, "--probe", "--skip-probes=B").status == 0


def test_declared_offsets_are_drawn_and_stay_legal():
    row = torch_row(
        "sums", "mine.sums", "((30, 8), (4,), (3, 1))", tensor_dtypes="'float32','int64','float32'"
    )
    result = on_torch(row, "--probe")
    assert result.status == 0
    assert "sums@empty:offsets" in with_outcome(result, "pass")
    odd = on_torch(row | {"tensor_view_shapes": "((30, 7), (4,), (3, 1))"})
    assert odd.column("outcome") == ["invalid"]
    assert "2*D" in odd.rows[0]["reason"]


def test_a_users_pool_is_probed_beyond_31_bits():
    row = torch_row("pool", "mine.wraps", "((40, 64), (5,))", tensor_dtypes="'float16','int64'")
    assert "pool@huge31:table" in with_outcome(on_torch(row, "--probe=huge"), "fail")


def test_a_c_function_needs_only_its_golden():
    Path("spec.py").write_text("""
class AclnnRmsNormTestSpec:
    def golden(x, gamma, epsilon):
        return x * (x.square().mean(-1, keepdim=True) + epsilon).rsqrt() * gamma
""")
    result = run(ACLNN_RUNNER, EXAMPLE / "cases.csv", *NORM, "--plugin=spec.py", "--probe")
    assert result.status == 0
    assert {"prefill@A=1", "prefill@B=33", "prefill@tiny:x"} <= set(with_outcome(result, "pass"))


def test_a_c_function_must_refuse_what_breaks_its_declaration():
    flags = *NORM, f"--plugin={EXAMPLE}", "--probe=invalid"
    result = run(ACLNN_RUNNER, EXAMPLE / "cases.csv", *flags)
    assert "prefill@invalid:D+1:gamma" in with_outcome(result, "pass")
    # It has no limit of its own.
    assert not any("invalid" not in name for name in with_outcome(result, "fail"))


def test_check_learns_too():
    def softmax(x):
        return x.exp() / x.exp().sum(-1, keepdim=True)

    options = {"cases": [{"shapes": [(4, 32)], "dtypes": torch.float32}], "probe": True}
    with pytest.raises(opgate.GateFailure, match="@large:x"):
        opgate.check(softmax, golden=lambda x: x.softmax(-1), **options)
    report = opgate.check(softmax, golden=lambda x: x.softmax(-1), skip="values", **options)
    assert sum(row.outcome == "pass" for row in report.rows) > 20
