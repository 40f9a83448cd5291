"""The torch operator on CUDA tensors, and a user's own GPU code. All of it needs a GPU."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from ops.recurrent_gated_delta_rule.test_torch_operator import delta_rule, make_call
from support import ASSETS, E2E_RUNNER, SOURCE, run, torch_row
from user_operators.test_devices import KERNELS, assert_reasons, judged

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch sees no GPU"),
]


def on_gpu(**options):
    positional, keywords = make_call(**options)
    moved = {
        name: each.cuda() if torch.is_tensor(each) else each for name, each in keywords.items()
    }
    return [each.cuda() for each in positional], moved


def expected_after(steps):
    positional, keywords = make_call()
    return [delta_rule(*positional, **keywords) for _ in range(steps)][-1], positional[3]


def assert_as_on_cpu(out, state, steps):
    torch.testing.assert_close((out.cpu(), state.cpu()), expected_after(steps))


def test_passes_opcheck():
    positional, keywords = on_gpu()
    results = torch.library.opcheck(delta_rule.default, tuple(positional), keywords)
    assert set(results.values()) == {"SUCCESS"}


def test_runs_on_the_current_stream_without_waiting():
    positional, keywords = on_gpu()
    value = positional[2].clone()
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        torch.cuda.synchronize()
        delta_rule(*on_gpu()[0], **keywords)  # so that nothing below allocates or loads
        positional[2].zero_()
        torch.cuda._sleep(1_000_000_000)
        positional[2].copy_(value)
        out = delta_rule(*positional, **keywords)
        assert not side.query()
    side.synchronize()
    assert_as_on_cpu(out, positional[3], steps=1)


def test_is_captured_in_a_graph():
    positional, keywords = on_gpu()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = delta_rule(*positional, **keywords)
    graph.replay()
    graph.replay()
    assert_as_on_cpu(out, positional[3], steps=2)


def test_refuses_tensors_on_two_devices():
    positional, keywords = on_gpu()
    with pytest.raises(RuntimeError, match="g is on cpu; it must be on cuda:0, as query is"):
        delta_rule(*positional, **keywords | {"g": keywords["g"].cpu()})


def test_a_bad_index_is_a_device_side_assertion():
    script = """
import sys; sys.path.append("cuda")
from test_torch_on_gpu import *
positional, keywords = on_gpu()
keywords["ssm_state_indices"][2] = 5
delta_rule(*positional, **keywords)
torch.cuda.synchronize()
"""
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=SOURCE / "tests",
        capture_output=True,
        text=True,
        check=False,
    )
    assert "device-side assert triggered" in done.stderr
    assert "state index is out of range" in done.stderr


def test_the_default_targets_are_the_cpu_and_the_gpu():
    result = run(E2E_RUNNER, ASSETS / "smoke_e2e.csv", "--ti=0")
    assert [(row["target"], row["outcome"]) for row in result.rows] == [
        ("cpu", "pass"),
        ("cuda", "pass"),
    ]


@pytest.mark.parametrize(("provider", "outcome"), [("right", "pass"), ("drops_the_tail", "fail")])
def test_gates_a_triton_kernel(provider, outcome):
    pytest.importorskip("triton")
    case = {
        "testcase_name": "odd",
        "api_name": "torch.abs",
        "tensor_view_shapes": "((37, 65),)",
        "tensor_dtypes": "('float32',)",
    }
    source = Path(__file__).with_name("triton_kernels.py")
    result = run(
        E2E_RUNNER,
        [case],
        f"--import={source}",
        f"--provider=triton=triton_kernels.{provider}",
        "--targets=cuda",
    )
    assert result.column("outcome") == [outcome]


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        (
            [],
            {
                "right": "",
                "right_only_when_deterministic": "beyond any rounding",
                "counts_on_zeros": "result:",
                "static_result": "the memory of an earlier result",
                "on_another_device": "a result is on cpu",
                "ignores_the_stream": "inputs arrive late",
            },
        ),
        (["--eager=0", "-c"], {"right": "", "counts_on_zeros_in_a_graph": "result:"}),
        (["--bench", "--bench-time=0.05"], {"right": "", "idles_later": "as it is timed"}),
        (["--bench", "--bench-mode=replay"], {"right": "", "cannot_be_captured": ""}),
        (["--bench", "--bench-mode=replay"], {"escapes_the_capture": "as it is timed"}),
    ],
)
def test_the_kernel_that_its_user_runs_is_judged(flags, wanted):
    assert_reasons(judged(wanted, "", "--torch-device=cuda", *flags), wanted)


def test_a_golden_and_a_default_device_on_the_gpu_fail_no_right_kernel():
    Path("default.py").write_text("import torch; torch.set_default_device('cuda')")
    rows = [
        torch_row("golden", "device_kernels.argmax", golden_api="device_kernels.golden_elsewhere"),
        torch_row("out", "torch.neg", "((4, 6), (4, 6))", output_tensor_indexes="1"),
        torch_row("backward", "torch.neg.backward"),
    ]
    result = run(E2E_RUNNER, rows, KERNELS, "--import=default.py", "--torch-device=cuda")
    assert result.column("outcome") == ["pass"] * 3
