"""The gradients of LayerNorm, against .backward() in float32."""

import torch
import torch.nn.functional as F
from user_kernels.family import Family
from user_kernels.second.common import ceil_div, dims, dot, magnitude, randn, store, variants


def reference(x, weight, grad):
    x32, w32 = (t.detach().float().requires_grad_() for t in (x, weight))
    b32 = torch.zeros_like(w32, requires_grad=True)
    with torch.enable_grad():
        F.layer_norm(x32, x.shape[-1:], w32, b32, 1e-5).backward(grad.float())
    return x32.grad.to(x.dtype), w32.grad.to(x.dtype), b32.grad.to(x.dtype)


def kernel(x, weight, grad, programs=16, narrow_parts=False, bug=None):
    dtype, (m, n) = x.dtype, x.shape
    x, grad = x.float(), grad.float()
    centred = x - x.mean(1, keepdim=True)
    count = n - (bug == "unbiased_variance")
    r = (centred.square().sum(1, keepdim=True) / count + 1e-5).rsqrt()
    r = r * centred.any(1, keepdim=True) if bug == "flat_rows_skipped" else r
    unit, g = centred * r, grad * weight.float()
    c1 = 0 if bug == "variance_term_lost" else (unit * g).mean(1, keepdim=True)
    c2 = 0 if bug == "mean_term_lost" else g.mean(1, keepdim=True)
    dx = (g - (unit * c1 + c2)) * r
    terms = torch.cat([grad * (x if bug == "dw_from_raw_input" else unit), grad], 1)
    ones = torch.ones(1, m)
    ones[0, -1] = bug != "last_row_lost"
    ones[0, 512:] *= bug != "partials_for_512_rows"
    if bug == "dw_db_16_bit_atomics":
        sums = dot(ones, terms, 1, total=dtype)
    else:
        sums = dot(ones, terms, ceil_div(m, programs), dtype if narrow_parts else torch.float32)
    return tuple(store(t, dtype, bug) for t in (dx, sums[0, :n], sums[0, n:]))


def make(dtype, m, n, scale=1.0, grad_scale=1.0):
    x = randn(dtype, m, n, scale=scale, mean=scale / 2)
    return x, randn(dtype, n, scale=0.2, mean=1), randn(dtype, m, n, scale=grad_scale)


def sized(dtype, elements, rng):
    n, m = dims(elements, rng, rng.choice([60, 900, 4000]))
    return make(dtype, m, n, magnitude(rng, -3, 5), magnitude(rng, -4, 1))


FAMILIES = [
    Family(
        "layer_norm_backward",
        reference,
        lambda dtype: make(dtype, 127, 144),
        sized,
        correct=variants(
            kernel, float32_partials={}, two_16_bit_partials={"programs": 2, "narrow_parts": True}
        ),
        subtle=variants(
            kernel,
            "unbiased_variance",
            "mean_term_lost",
            "last_row_lost",
            "dw_db_16_bit_atomics",
            "truncating_store",
        ),
        gross=variants(kernel, "variance_term_lost", "dw_from_raw_input"),
        hidden=variants(kernel, "flat_rows_skipped", "partials_for_512_rows"),
    )
]
