"""A failure as a test, the shapes as a case file, and probes from real calls."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import E2E_RUNNER, LIB, SOURCE, read_rows, run
from watch.layers import Norm, PlainNorm, opgate, rms, rows, saturating_rms, stack, watched
from watch.test_training import trained, with_backward

KERNEL = """
def kernel(x, weight):
    return x * (x.square().clamp(max={}).mean(-1, keepdim=True) + 1e-6).rsqrt() * weight
"""
PATH = os.pathsep.join(map(str, [LIB / "python", SOURCE / "tests"]))


def run_pytest(folder):
    command = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", folder]
    environment = os.environ | {"PYTHONPATH": PATH}
    return subprocess.run(command, capture_output=True, text=True, env=environment, check=False)


def test_a_failure_is_shrunk_into_a_test_that_passes_once_it_is_mended(monkeypatch):
    Path("my_kernel.py").write_text(KERNEL.format(65504))
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    model, x = stack(Norm(__import__("my_kernel").kernel)), rows(60).view(3, 20, -1)
    x[2, 13, 5] = 1000
    folder = watched(model, [x]).save("saved")
    assert torch.equal(torch.load(folder / "tensors.pt")["inputs"]["x"], x[2:, 13:14])
    assert b"Linear" not in (folder / "test__0.pickle").read_bytes()

    kernel = with_backward(lambda x, weight: (x.clamp(-65504, 65504), weight))
    trained(stack(Norm(), Norm(kernel)), scale=2**30).save("saved/gradient")
    output = run_pytest(folder).stdout
    assert "2 failed" in output
    assert "times the golden" in output
    assert "the gradient of `x`" in output
    Path("my_kernel.py").write_text(KERNEL.format(1e30))
    assert "1 failed, 1 passed" in run_pytest(folder).stdout


def test_a_failure_that_needs_the_model_says_so():
    calls = []

    def kernel(x, weight):
        calls.append(1)
        return rms(x, weight) + (len(calls) == 2)

    folder = watched(stack(Norm(kernel)), [rows()] * 2).save("saved")
    assert "alone, the kernel passed" in (folder / "test__0.py").read_text()
    saved = torch.load(folder / "tensors.pt")
    assert (saved["results"]["result"] - saved["goldens"]["result"]).min() > 0.99


def test_no_file_of_anothers_is_overwritten():
    seen = watched(stack(Norm()), [rows()])
    seen.save("saved", cases=True)
    seen.save("saved", cases=True)
    Path("saved/cases.csv").write_text("mine")
    with pytest.raises(FileExistsError, match=r"cases\.csv"):
        seen.save("saved", cases=True)
    assert Path("saved/cases.csv").read_text() == "mine"


def test_the_shapes_that_were_seen_run_as_cases(monkeypatch):
    model = stack(Norm(), Norm(saturating_rms))
    references = {"0": PlainNorm.forward, "watch.layers.saturating_rms": rms}
    model[1].weight.data *= 1000
    watched(model, [rows(7), rows(1), rows(1)], references).save(".", cases=True)
    cases = read_rows("cases.csv")
    assert [row["tensor_view_shapes"] for row in cases] == [
        "((7, 32),)",
        "((7, 32), (32,))",
        "((1, 32),)",
    ]
    assert (cases[1]["api_name"], cases[1]["golden_api"]) == (
        "watch.layers.saturating_rms",
        "watch.layers.rms",
    )
    result = run(E2E_RUNNER, "cases.csv", PYTHONPATH=PATH)
    assert result.column("outcome") == ["pass", "fail", "pass"]


def test_probes_start_from_each_distinct_call():
    def without_tail(x, weight):
        return rms(x, weight) * (torch.arange(len(x)) < 64)[:, None]

    class Other(Norm):
        pass

    seen = watched(stack(Norm(), Norm(), Other(without_tail)), [rows(8), rows(7)])
    seen.check()
    report = seen.probe("[02]", probe="sizes")
    assert {row.name.partition("@")[0] for row in report.rows} == {"0 in step 1"}
    assert len(report.rows) > 10
    with pytest.raises(opgate.GateFailure, match=r"(?s)FAIL 4 in step 1@.*65"):
        seen.probe(probe="sizes")
