"""The kernel that is judged is the one that its user runs.

A stand-in plays the device: cpu:0 is staged as a device is, and another version of PyTorch gets no
allocator from opgate. tests/cuda/test_torch_on_gpu.py has the same on a GPU.
"""

import contextlib
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from support import E2E_RUNNER, LIB, run, torch_row

sys.path.insert(0, str(LIB / "python"))
from opgate.core.errors import Problem, Unable
from opgate.paths.staging import Stage, open_device
from opgate.paths.timing import Timer

KERNELS = f"--import={Path(__file__).parent}/device_kernels.py"
OTHER_PYTORCH = """
import torch
torch.__version__ = "2.99.0"
torch.utils.deterministic.fill_uninitialized_memory = False  # as it starts in torch_npu
"""
# Work on a stream that is held back waits until that stream is used again.
STREAMS = """
import torch
held = {}
copy, negate = torch.Tensor.copy_, torch.neg
def queued_copy(target, source):
    queue = held.get(torch.cpu.current_stream())
    return copy(target, source) if queue is None else queue.append((target, source))
def finish(streams):
    for stream in streams:
        for target, source in held.pop(stream, []):
            copy(target, source)
def queued_negate(x, **keywords):
    finish([torch.cpu.current_stream()])
    return negate(x, **keywords)
torch.cpu._sleep = lambda cycles: held.setdefault(torch.cpu.current_stream(), [])
torch.Tensor.copy_, torch.neg = queued_copy, queued_negate
def on_the_current_stream(x):
    return torch.neg(x)
"""


def judged(names, stand_in, *flags):
    Path("stand_in.py").write_text(stand_in)
    rows = [
        torch_row(
            name, name if "." in name else f"device_kernels.{name}", golden_api="torch.negative"
        )
        for name in names
    ]
    result = run(E2E_RUNNER, rows, "--import=stand_in.py", KERNELS, *flags)
    return {each["testcase_name"]: (each["outcome"], each["reason"]) for each in result.rows}


def assert_reasons(found, wanted):
    assert {name: each[0] for name, each in found.items()} == {
        name: "fail" if reason else "pass" for name, reason in wanted.items()
    }
    for name, reason in wanted.items():
        assert reason in found[name][1]


def test_the_users_settings_are_judged_and_poison_takes_a_further_launch():
    wanted = {
        "right": "",
        "torch.ops.device_kernels.for_all_keys": "",
        "right_only_when_deterministic": "beyond any rounding",
        "counts_on_zeros": "where new tensors are poisoned",
        "static_result": "the memory of an earlier result",
        "on_another_device": "a result is on meta; it must be on cpu",
    }
    assert_reasons(judged(wanted, OTHER_PYTORCH, "--torch-device=cpu:0"), wanted)


def test_inductors_buffers_are_poisoned():
    wanted = {"counts_on_zeros_in_a_graph": "where new tensors are poisoned"}
    assert_reasons(judged(wanted, OTHER_PYTORCH, "--eager=0", "-c"), wanted)


def test_a_result_that_is_static_on_the_device_is_seen_through_its_copy():
    copies = "import torch; torch.Tensor.cpu = lambda tensor: tensor.clone()"
    wanted = {"right": "", "static_result": "the memory of an earlier result"}
    assert_reasons(judged(wanted, copies), wanted)


def test_a_kernel_must_use_the_current_stream():
    wanted = {"stand_in.on_the_current_stream": "", "ignores_the_stream": "inputs arrive late"}
    assert_reasons(judged(wanted, STREAMS, "--torch-device=cpu:0"), wanted)


@pytest.mark.parametrize("stand_in", ["", OTHER_PYTORCH], ids=["our allocator", "another"])
def test_a_timed_launch_must_write_its_result(stand_in):
    wanted = {"right": "", "idles_later": "as it is timed"}
    assert_reasons(judged(wanted, stand_in, "--bench", "--bench-time=0.05"), wanted)


def test_timed_launches_draw_no_cotangents_and_get_them_unspoilt():
    Path("counted.py").write_text("""
import torch
randint = torch.randint
def counted(*arguments, **keywords):
    with open("draws", "a") as file:
        file.write(".")
    return randint(*arguments, **keywords)
torch.randint = counted
class Negate(torch.autograd.Function):
    forward = staticmethod(lambda _, x: -x)
    backward = staticmethod(lambda _, gradient: gradient.neg_())
def negate(x):
    return Negate.apply(x)
""")
    rows = [torch_row("a", "counted.negate.backward", golden_api="torch.neg")]
    draws = []
    for flags in ([], ["--bench", "--bench-time=0.2", "--bench-noise=0.001"]):
        assert run(E2E_RUNNER, rows, *flags).column("outcome") == ["pass"]
        draws.append(len(Path("draws").read_text()) - sum(draws))
    assert draws[1] == draws[0] + 2


def test_the_default_device_is_the_kernels_alone():
    Path("default.py").write_text("""
import os, torch
torch.set_default_device("meta")
def golden(x):
    return torch.zeros(x.shape) - x
def negate(x):
    assert torch.empty(0).is_meta and os.environ["TORCH_NPU_FALLBACK_CPU_DISABLE"] == "1"
    return -x
""")
    rows = [
        torch_row("out", "torch.neg", "((4, 6), (4, 6))", output_tensor_indexes="1"),
        torch_row("backward", "torch.neg.backward"),
        torch_row("empty", "torch.neg", "((0, 6),)"),
        torch_row("golden", "default.negate", golden_api="default.golden"),
    ]
    assert run(E2E_RUNNER, rows, "--import=default.py").column("outcome") == ["pass"] * 4


def test_a_golden_on_another_device_is_not_read_by_its_address():
    rows = [torch_row("a", "device_kernels.argmax", golden_api="device_kernels.golden_elsewhere")]
    [row] = run(E2E_RUNNER, rows, KERNELS).rows
    assert (row["outcome"], row["eager_precision"]) == ("error", "GOLDEN_FAILURE")


def test_generated_code_makes_an_input_on_a_device_too():
    Path("backend.py").write_text("""
import torch
def check(graph, inputs):
    [call] = [node for node in graph.graph.nodes if node.target is torch.add]
    assert any(each.op != "placeholder" for each in call.all_input_nodes)
    return graph.forward
""")
    flags = ["--eager=0", "-c", "--compile-backend=backend.check", "--torch-device=cpu:0"]
    assert run(E2E_RUNNER, [torch_row("a", "torch.add", "((4, 6), (4, 6))")], *flags).status == 0


def test_a_device_that_is_there_and_does_not_open_is_an_error(monkeypatch):
    with pytest.raises(Unable):
        open_device("npu:0")
    monkeypatch.setattr(torch, "npu", SimpleNamespace(is_available=lambda: True), raising=False)
    with pytest.raises(Problem) as raised:
        open_device("npu:0")
    assert not isinstance(raised.value, Unable)


@pytest.mark.parametrize("fails", [False, True])
def test_a_capture_leaves_the_stream_as_it_was_and_its_result_open_to_poison(monkeypatch, fails):
    current = ["the user's"]

    @contextlib.contextmanager
    def graph(_):
        current.append("the capture's")
        yield
        if fails:
            raise RuntimeError("the capture was invalidated")
        current.pop()

    for name, value in {
        "graph": graph,
        "CUDAGraph": object,
        "current_stream": lambda: current[-1],
        "set_stream": current.append,
    }.items():
        monkeypatch.setattr(torch.cuda, name, value)
    timer = Timer(Stage(torch.device("cpu"), []), torch.device("cuda"), lambda: current[-1])
    assert timer.capture() is not fails
    assert (current[-1], timer.result) == ("the user's", "the user's" if fails else "the capture's")
