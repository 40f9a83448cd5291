"""A softmax in Triton, and two ways to get it wrong."""

import functools

import pytest
import torch

import opgate

triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")


@triton.jit
def softmax_row(x, out, pitch, width, stored, padding: tl.constexpr, block: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, block)
    values = tl.load(x + row * pitch + columns, columns < width, padding).to(tl.float32)
    weights = tl.exp(values - tl.max(values))
    tl.store(out + row * width + columns, weights / tl.sum(weights), columns < stored)


def softmax(x, padding=-torch.inf, extra=0):
    assert x.stride(1) == 1, "the rows must be dense"
    out, width = x.new_empty(x.shape), x.shape[1]
    softmax_row[(len(x),)](
        x, out, x.stride(0), width, width + extra, padding, triton.next_power_of_2(width)
    )
    return out


def reference(x):
    return x.softmax(-1)


@pytest.fixture
def x(device):
    return torch.randn(8, 1000, dtype=torch.float16, device=device)


def test_the_kernel_is_right(x):
    opgate.verify(softmax, reference, (x,))


def test_padding_with_zeros_fails_where_assert_close_passes(x):
    faulty = functools.partial(softmax, padding=0.0)
    torch.testing.assert_close(faulty(x), reference(x), atol=1e-2, rtol=1e-2)
    with pytest.raises(opgate.GateFailure, match="too small on average"):
        opgate.verify(faulty, reference, (x,))


def test_a_store_past_the_end_fails(x):
    with pytest.raises(opgate.GateFailure, match=r"past the end|beyond any rounding"):
        opgate.verify(functools.partial(softmax, extra=1), reference, (x,))
