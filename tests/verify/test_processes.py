"""verify in a script, in a worker, from a saved failure, and under pytest's plugin."""

import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import IS_FULL, LIB, SOURCE
from verify.verdicts import failure_of, norm_args, normal, opgate, rms_norm, text_of

# ./dev installs Triton, the published kernels and pytest-xdist there.
PUBLISHED = SOURCE / "build/published"


def python(*arguments, path=()):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [LIB / "python", *path]))}
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    return done.returncode, done.stdout + done.stderr


def crashes_on_strides(x, weight):
    if x.stride(1) == 2:
        ctypes.string_at(0)
    return rms_norm(x, weight)


FACTOR = 1


def scaled(x):
    return x * FACTOR


def notes_its_process(x, weight, file):
    Path(file).write_text(str(os.getpid()))
    assert not torch.is_grad_enabled()
    return rms_norm(x, weight)


def test_a_worker_is_used_again_and_a_crash_costs_one_row(monkeypatch):
    pids = []
    for _ in range(2):
        with torch.no_grad():
            opgate.verify(
                notes_its_process,
                lambda x, w, _: rms_norm(x, w),
                (*norm_args(), "pid"),
                isolate=True,
            )
        pids.append(int(Path("pid").read_text()))
    assert pids[0] == pids[1] != os.getpid()
    rows = failure_of(crashes_on_strides, rms_norm, norm_args(), isolate=True).report.rows
    assert [(row.name, row.outcome, row.reason) for row in rows if row.failed] == [
        ("example@strided:x", "crash", "the kernel crashed with SIGSEGV")
    ]
    assert rows[-1].outcome == "pass"

    module, (x,) = torch.nn.BatchNorm1d(8), normal(torch.float32, (16, 8))
    opgate.verify(module, module, (x,), isolate=True, backward=True)
    assert "changes a" in text_of(
        lambda a, b: b.mul_(2) + a, lambda a, b: 3 * a, (x, x[:]), isolate=True
    )
    opgate.verify(lambda x: x.clone(), torch.clone, (x.to(torch.float8_e4m3fn),), isolate=True)
    monkeypatch.setitem(globals(), "FACTOR", 2)
    assert "always 2 times" in text_of(scaled, torch.clone, (x,), isolate=True)
    assert "IndexError" in str(failure_of(lambda x: x[99], torch.neg, (x,), isolate=True).__cause__)


SCRIPT = """
import ctypes, torch, opgate
print("the script runs", flush=True)

@torch.library.custom_op("script::negate", mutates_args=())
def negate(x: torch.Tensor) -> torch.Tensor:
    return -x

def kernel(x):
    if x.stride(0) == 2:
        ctypes.string_at(0)
    return torch.ops.script.negate(x)

x = torch.randn(40)
opgate.verify(negate, torch.neg, (x,), isolate=True)
try:
    with torch.no_grad():
        opgate.verify(lambda x: kernel(x) * (2 - torch.is_grad_enabled()), lambda x: -x, (x,))
except opgate.GateFailure as failure:
    x.zero_()
    failure.report.save("saved")
    print(failure, flush=True)
opgate.verify(kernel, torch.neg, (x,))
"""


def test_a_script_needs_no_guard_its_crash_names_the_probe_and_its_failure_is_saved():
    Path("script.py").write_text(SCRIPT)
    status, output = python("script.py")
    assert (status, output.count("the script runs")) == (-11, 1), output
    assert "<opgate is running example@strided:x>" in output

    saved = torch.load("saved/tensors.pt")
    assert torch.equal(saved["results"]["result"], -2 * saved["inputs"]["x"])
    assert saved["inputs"]["x"].any()
    status, again = python("saved/repeat.py")
    assert (status, "the script runs" in again) == (1, False)
    assert re.search("FAIL example.*\n.*\n", output)[0] in again


def test_a_saved_failure_uses_the_mended_kernel_and_a_worker_does_too(monkeypatch):
    file = Path("mine.py").resolve()
    file.write_text("def kernel(x):\n    return x * 3\n")
    monkeypatch.syspath_prepend(file.parent)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    kernel, args = __import__("mine").kernel, normal(torch.float32, (8,))
    report = failure_of(kernel, torch.neg, args, isolate=True).report
    with pytest.raises(FileExistsError, match="choose another folder"):
        Path("report.html").write_text("my own"), report.save(".")
    report.save("saved"), report.save("saved")
    file.write_text("def kernel(x):\n    return -x\n")
    opgate.verify(kernel, torch.neg, args, isolate=True)
    status, output = python("saved/repeat.py")
    assert (status, output[:12]) == (0, "PASS example"), output


TESTS = """
import pytest, torch, opgate

def dense_only(x):
    return -x if x.is_contiguous() else x

def test_probed():
    opgate.verify(dense_only, torch.neg, (torch.randn(4, 8),))

def test_unprobed():
    opgate.verify(dense_only, torch.neg, (torch.randn(4, 8),), probe=False)

def test_expected():
    with pytest.raises(opgate.GateFailure):
        opgate.verify(torch.abs, torch.neg, (torch.randn(4, 8),))
"""
PYTEST = "-m", "pytest", "-q", "-p", "no:cacheprovider", "--tb=line"


def test_the_plugin_is_idle_unless_used():
    Path("test_idle.py").write_text(
        "import sys\ndef test(): assert 'torch' not in sys.modules "
        "and 'opgate.api.pytest_plugin' in sys.modules"
    )
    status, output = python(*PYTEST)
    assert (status, "opgate" in output) == (0, False), output


def test_the_plugin_sets_the_probes_and_sums_up():
    Path("test_kernels.py").write_text(TESTS)
    status, output = python(*PYTEST, "--opgate-probe=off")
    assert status == 0, output
    assert (
        "3 calls; examples and probes: 2 passed, 0 failed, 1 failed as their tests expect" in output
    )


@pytest.mark.skipif(not PUBLISHED.exists(), reason="./dev has not installed pytest-xdist")
def test_the_plugin_works_under_xdist():
    Path("test_kernels.py").write_text(TESTS)
    status, output = python(
        *PYTEST, "-n2", "--opgate-probe=on", "--opgate-html", "out/page.html", path=[PUBLISHED]
    )
    assert (status, "2 failed, 1 passed" in output, "3 calls" in output) == (1, True, True), output
    assert "test_kernels.py::test_unprobed example@strided:x" in Path("out/page.html").read_text()
    assert "no page of opgate's" in python(*PYTEST, "--opgate-html=test_kernels.py")[1]


SLOW = pytest.mark.skipif(not IS_FULL, reason="it is slow, so only ./dev test --full runs it")


@pytest.mark.skipif(not PUBLISHED.exists(), reason="./dev has not installed the published kernels")
@pytest.mark.parametrize(
    "file",
    [
        "examples/real_kernels/test_ctypes.py",
        "examples/real_kernels/test_triton.py",
        pytest.param("examples/real_kernels/test_published.py", marks=SLOW),
        pytest.param("tests/cuda/test_real_kernels.py", marks=SLOW),
    ],
)
def test_the_real_kernels_of_the_examples_and_of_the_gpu_check(file):
    status, output = python(
        *PYTEST, f"--basetemp={Path.cwd()}/temporary", SOURCE / file, path=[PUBLISHED]
    )
    assert status == 0, output
    assert "could not import" not in output


TUNED = """
import torch, triton, triton.language as tl, opgate

ARGS = (torch.randn(200),)
TILES = [triton.Config({"TILE": size}) for size in (64, 128, 32)]


@triton.autotune(TILES, key=[], do_bench=lambda call, **_: [1.0] * 3)
@triton.jit
def doubling(source, target, count, STEP: tl.constexpr, TILE: tl.constexpr):
    places = tl.program_id(0) * (STEP or TILE) + tl.arange(0, TILE)
    tl.store(target + places, 2 * tl.load(source + places, places < count), places < count)


def kernel_with(step):
    def kernel(x):
        out = torch.empty_like(x)
        doubling[lambda meta: (triton.cdiv(len(x), step or meta["TILE"]),)](x, out, len(x), step)
        return out

    return kernel


for step in (0, 64):
    try:
        report = opgate.verify(kernel_with(step), lambda x: 2 * x, ARGS, probe="procedures")
    except opgate.GateFailure as failure:
        report = failure.report
    print(*(f"{row.outcome} {row.name} {row.reason}" for row in report.rows), sep="\\n")
"""


@pytest.mark.skipif(not PUBLISHED.exists(), reason="./dev has not installed the published kernels")
def test_a_configuration_that_the_autotuner_does_not_choose_is_tried(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    Path("tuned.py").write_text(TUNED)
    _, output = python("tuned.py", path=[PUBLISHED])
    assert re.findall(r"(\w+) example@other_configs", output) == ["pass", "fail"], output
    assert output.count("fail ") == 1
    assert "configuration 2" in output
