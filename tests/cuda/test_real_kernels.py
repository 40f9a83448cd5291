"""verify on the kernels that people run on a GPU, each with a faulty twin.

Without a GPU, those that have a form for the CPU run there, so that the twins are known to fail.
"""

import functools
import os
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from problems.commands import problem, solution, verify, write
from torch.nn.attention import SDPBackend, sdpa_kernel
from verify.verdicts import failure_of, normal, opgate

pytestmark = pytest.mark.gpu
HAS_GPU = torch.cuda.is_available()
DEVICE = "cuda" if HAS_GPU else "cpu"
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="PyTorch sees no GPU")
if not HAS_GPU:
    os.environ["TRITON_INTERPRET"] = "1"


def tensors(dtype, *shapes):
    return [each.to(DEVICE) for each in normal(dtype, *shapes)]


def attention(q, k, v):
    future = torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool, device=q.device).triu(1)
    return (q @ k.mT / 8).masked_fill(future, -torch.inf).softmax(-1) @ v


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(
    "backend",
    [
        "MATH",
        "FLASH_ATTENTION",
        *(
            pytest.param(each, marks=needs_gpu)
            for each in ("EFFICIENT_ATTENTION", "CUDNN_ATTENTION")
        ),
    ],
)
def test_each_back_end_of_attention(backend, dtype):
    def kernel(q, k, v, scale=1 / 8):
        with sdpa_kernel(getattr(SDPBackend, backend)):
            return F.scaled_dot_product_attention(q, k, v, is_causal=True, scale=scale)

    args = tensors(dtype, *[(2, 4, 384, 64) if HAS_GPU else (1, 2, 64, 64)] * 3)
    # A misaligned address would end the process's use of the GPU.
    opgate.verify(
        kernel,
        attention,
        args,
        backward=True,
        assume=lambda *x: all(each.data_ptr() % 16 == 0 for each in x),
    )
    failure_of(functools.partial(kernel, scale=1.02 / 8), attention, args)


def product(a, b):
    return (a.float() @ b.float()).to(a.dtype)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_the_product_of_cublas(dtype):
    args = (
        tensors(dtype, (96, 4096), (4096, 80)) if HAS_GPU else tensors(dtype, (24, 256), (256, 16))
    )
    opgate.verify(torch.mm, product, args)
    failure_of(lambda a, b: a[:, :-1] @ b[:-1], product, args)


@pytest.mark.skipif(
    HAS_GPU and torch.cuda.get_device_capability() < (8, 9), reason="the GPU has no float8"
)
def test_the_scaled_product_in_float8():
    def kernel(a, b, scale_a, scale_b):
        return torch._scaled_mm(a, b, scale_a, scale_b, out_dtype=torch.bfloat16)

    def reference(a, b, scale_a, scale_b):
        return (a.float() @ b.float() * scale_a * scale_b).bfloat16()

    a, b = (each.to(torch.float8_e4m3fn) for each in tensors(torch.float32, (64, 512), (48, 512)))
    args = a, b.T, *(torch.tensor(each, device=DEVICE) for each in (0.37, 0.365))
    opgate.verify(kernel, reference, args, skip="layouts")
    failure_of(lambda a, b, scale_a, _: kernel(a, b, scale_a, scale_a), reference, args)


def test_an_autotuned_product_in_triton(monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.syspath_prepend(Path(__file__).parent)
    from triton_kernels import tuned_product

    args = (
        tensors(torch.float16, (70, 200), (200, 50))
        if HAS_GPU
        else tensors(torch.float16, (20, 72), (72, 12))
    )
    opgate.verify(tuned_product, product, args)
    failure_of(functools.partial(tuned_product, drops_the_tail=True), product, args)


@pytest.mark.skipif(not HAS_GPU, reason="a CUDA graph needs a GPU")
def test_a_replay_from_a_graph():
    def escapes_the_capture(x):
        out = torch.empty_like(x)
        return out if torch.cuda.is_current_stream_capturing() else torch.mul(x, 2, out=out)

    args, only = tensors(torch.float32, (8, 64)), "graph_replay"
    assert (
        opgate.verify(lambda x: x + x, lambda x: 2 * x, args, only=only).rows[0].outcome == "pass"
    )
    failure_of(escapes_the_capture, lambda x: 2 * x, args, only=only)


@needs_gpu
def test_the_contract_of_attention_agrees_with_flash_attention():
    def packed(q, k, v, query_starts, key_starts):
        longest = len(q), len(k)
        return torch.ops.aten._flash_attention_forward(
            q, k, v, query_starts, key_starts, *longest, 0, True, False, window_size_left=20
        )[:2]

    options = {"layout": "THD", "causal": True, "window": 20, "lse": True}
    shapes = {"G": 2, "Q": 96}
    opgate.verify(
        packed, opgate.contracts.attention("flash_attention", **options, shapes=shapes), probe=False
    )


@needs_gpu
def test_the_contract_of_attention_agrees_with_compiled_flex_attention():
    from torch.nn.attention.flex_attention import flex_attention

    def changed(score, batch, head, i, j):
        return torch.where((j <= i) & (j >= i - 20), 5 * (score / 5).tanh(), -torch.inf)

    kernel = functools.partial(torch.compile(flex_attention), score_mod=changed)
    contract = opgate.contracts.attention("flex", causal=True, window=20, softcap=5.0)
    opgate.verify(kernel, contract, probe=False, backward=True)


@needs_gpu
@pytest.mark.parametrize(
    ("preset", "options", "capability"),
    [
        ("scaled_mm", {"a_block": "row", "b_block": "row"}, (8, 9)),
        ("mxfp8", {"swizzled": True}, (10, 0)),
        ("nvfp4", {"swizzled": True}, (10, 0)),
    ],
)
def test_the_contract_of_matmul_agrees_with_scaled_mm(preset, options, capability):
    if torch.cuda.get_device_capability() < capability:
        pytest.skip(f"the GPU has no {preset}")

    def kernel(a, b, a_scale, b_scale, a_global=1, b_global=1):
        out = torch._scaled_mm(a, b.T, a_scale, b_scale, out_dtype=torch.bfloat16)
        return out * (a_global * b_global)

    contract = opgate.contracts.matmul(preset, **options, shapes={"M": 128, "N": 256})
    names = ["b.T" if each == "b" else each for each in contract.operands()]
    opgate.verify(kernel, contract.mapped(*names), probe=False)


@needs_gpu
@pytest.mark.parametrize(("waits", "status"), [(True, 0), (False, 1)])
def test_a_solution_on_a_side_stream_must_wait_for_its_inputs(waits, status):
    body = f"""
    own, side = torch.cuda.current_stream(), torch.cuda.Stream()
    if {waits}:
        side.wait_stream(own)
    with torch.cuda.stream(side):
        out = x * 2
    own.wait_stream(side)
    return out
    """
    posed, given = write("twice.py", problem("x * 2")), write("side.py", solution(body))
    assert verify(posed, given, "--device=cuda", "--probe=off").status == status
