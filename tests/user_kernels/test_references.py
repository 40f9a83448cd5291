"""References as people write them."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from user_kernels.zoo import DTYPES, normal, opgate, row_of

CAUSAL = torch.ones(48, 48, dtype=torch.bool).tril()


def flash(q, k, v, scale=1.0):
    scores = (q.float() @ k.float().mT / math.sqrt(32)).masked_fill(~CAUSAL, -math.inf)
    weights = (scores - scores.amax(-1, keepdim=True)).exp()
    total = weights.to(v.dtype).float() @ v.float()
    return (total / weights.sum(-1, keepdim=True) * scale).to(v.dtype)


def fused(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def widened(q, k, v):
    return fused(q.float(), k.float(), v.float()).to(q.dtype)


def never_cast_back(q, k, v):
    return fused(q.double(), k.double(), v.double())


def with_finfo(q, k, v):
    mask = torch.zeros(48, 48, dtype=q.dtype).masked_fill(~CAUSAL, torch.finfo(q.dtype).min)
    return F.softmax(q @ k.mT / math.sqrt(32) + mask, -1, dtype=torch.float32).to(q.dtype) @ v


def under_autocast(q, k, v):
    with torch.autocast("cpu", q.dtype):
        scores = q.float() @ k.float().mT * 32**-0.5
        return scores.where(CAUSAL, -math.inf).softmax(-1) @ v.float()


def in_inference_mode(q, k, v):
    with torch.inference_mode():
        return with_finfo(q, k, v)


def row_by_row(q, k, v):
    out, lengths = torch.empty(q.shape, dtype=torch.float32), CAUSAL.sum(1)
    for row in range(48):
        end = lengths[row].item()
        scores = (k[:, :end].float() @ q[:, row, :, None].float()).div_(math.sqrt(32))
        scores -= scores.max().item()
        scores.exp_()
        torch.div((scores * v[:, :end]).sum(1), scores.sum(1), out=out[:, row])
    return out.to(q.dtype)


def on_cuda(q, k, v):
    places = torch.arange(48, device="cuda")
    future = places.to("cuda:0") > torch.arange(48).cuda()[:, None]
    return (q @ k.mT * 32**-0.5).masked_fill(future, -math.inf).softmax(-1) @ v


def in_numpy(q, k, v):
    a, b, c = (each.float().numpy() for each in (q, k, v))
    scores = np.where(CAUSAL.numpy(), a @ b.swapaxes(1, 2) / math.sqrt(32), -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return torch.from_numpy(weights / weights.sum(-1, keepdims=True) @ c).to(q.dtype)


def as_an_array(q, k, v):
    return np.asarray(never_cast_back(q, k, v))


@torch.library.custom_op("user_kernels::attention", mutates_args=())
def custom(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    return fused(q, k, v)


WATCHED = [fused, widened, never_cast_back, with_finfo, under_autocast, in_inference_mode]
WATCHED += [row_by_row, on_cuda]
UNWATCHED = [in_numpy, as_an_array, custom]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("reference", WATCHED + UNWATCHED)
def test_each_way_to_write_attention_gives_the_same_verdicts(reference, dtype):
    args = normal(dtype, *[(3, 48, 32)] * 3)
    row = row_of(flash, reference, args)
    assert row.outcome == "pass"
    assert ("could not be watched" in row.reason) == (reference in UNWATCHED)
    assert row_of(lambda *x: flash(*x, 1.01), reference, args).outcome == "fail"


@pytest.mark.parametrize("dtype", [*DTYPES, torch.float32, torch.float64])
def test_a_numpy_reference_is_as_fine_as_the_dtype(dtype):
    def reference(x):
        return np.tanh(x.double().numpy()).cumsum(1)

    def kernel(x):
        return x.double().tanh().cumsum(1).to(dtype)

    args, step = normal(dtype, (32, 64)), max(torch.finfo(dtype).eps, 1e-11) * 2
    step *= 256 if dtype == torch.float32 else 1
    assert row_of(kernel, reference, args).outcome == "pass"
    assert row_of(lambda x: kernel(x) * (1 + step), reference, args).outcome == "fail"


def test_written_arguments_are_judged_and_the_callers_stay_as_they_were():
    def append(cache, x, lengths, *, scale):
        cache[torch.arange(4), lengths] = x * scale
        lengths += 1

    def disturbs(cache, x, lengths, *, scale):
        append(cache, x, lengths, scale=scale)
        cache[0, 7, 3] *= 1.01

    def scales_its_input(cache, x, lengths, *, scale):
        append(cache, x.mul_(scale), lengths, scale=1)

    args = (*normal(torch.bfloat16, (4, 8, 16), (4, 16)), torch.tensor([0, 3, 5, 1]))
    before = [each.clone() for each in args]
    options = {"scale": 0.3}
    assert row_of(append, append, args, options).outcome == "pass"
    assert row_of(disturbs, append, args, options).reason.startswith(
        "cache: only one element: 1 of 512"
    )
    assert "changes x" in row_of(scales_its_input, append, args, options).reason
    assert (
        "lengths: "
        in row_of(
            lambda c, x, n, scale: append(c, x, n + 0, scale=scale), append, args, options
        ).reason
    )
    assert all(map(torch.equal, args, before))


def test_views_of_one_storage_stay_so():
    def reference(whole, half):
        half.mul_(2)
        return whole.sum(0)

    (x,) = normal(torch.float32, (8, 8))
    assert row_of(reference, reference, (x, x[:4])).outcome == "pass"
    assert row_of(lambda a, b: reference(a.clone(), b), reference, (x, x[:4])).outcome == "fail"


def test_complex_numbers_and_bits():
    def rotate(x, turn):
        return torch.view_as_real(torch.view_as_complex(x.float()) * turn.conj()).to(x.dtype)

    def power_of_two(x):
        return x / ((x.float() * 3).abs().amax(-1, True).view(torch.int32) & 0x7F800000).view(
            torch.float32
        )

    (x,) = normal(torch.bfloat16, (16, 32, 2))
    turn = torch.polar(torch.ones(32), torch.randn(32))
    assert row_of(rotate, rotate, (x, turn)).reason.endswith("would have failed")
    assert row_of(lambda x, t: rotate(x, t.conj()), rotate, (x, turn)).outcome == "fail"
    assert row_of(power_of_two, power_of_two, (x,)).reason.endswith("would have failed")
    assert row_of(lambda x: power_of_two(x) * 2, power_of_two, (x,)).outcome == "fail"


def test_what_the_reference_leaves_unwritten_is_open():
    def reference(x, fill=None):
        out = torch.empty_like(x) if fill is None else torch.full_like(x, fill)
        out[:5] = x[:5].exp()
        return out

    args = normal(torch.bfloat16, (8, 16))
    assert row_of(lambda x: reference(x, 7), reference, args).outcome == "pass"
    assert row_of(lambda x: reference(x, 7), lambda x: reference(x, 0), args).outcome == "fail"
    assert row_of(torch.clone, torch.empty_like, args).outcome == "undecided"


@pytest.mark.parametrize("wrong", [math.nan, math.inf, 0.0])
def test_one_wrong_element_among_a_million_fails(wrong):
    def kernel(x):
        y = F.silu(x)
        y[700, 300] = wrong
        return y

    with pytest.raises(opgate.GateFailure, match=r"(?s)1 of 1000000 .*result\[700, 300\] is"):
        opgate.verify(kernel, F.silu, normal(torch.bfloat16, (1000, 1000)))


def test_pytorchs_16_bit_transposed_convolution_passes_and_a_scale_fails():
    x, weight = normal(torch.bfloat16, (4, 8, 8, 8, 16), (8, 8, 3, 5, 7))
    args = x.abs(), weight / 30
    assert row_of(F.conv_transpose3d, F.conv_transpose3d, args).outcome == "pass"
    scaled = row_of(lambda *each: F.conv_transpose3d(*each) * 1.02, F.conv_transpose3d, args)
    assert scaled.outcome == "fail"
