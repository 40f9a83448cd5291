"""A residual add fused with RMSNorm, against a float32 reference that works in place."""

import torch
import torch.nn.functional as F
from user_kernels.family import Family
from user_kernels.second.common import (
    ceil_div,
    dims,
    magnitude,
    randn,
    store,
    through,
    truncate,
    variants,
)


def reference(x, residual, weight, eps):
    h = x.to(torch.float32, copy=True)
    h += residual
    summed = h.to(x.dtype, copy=True)
    h.mul_(h.square().mean(-1, keepdim=True).add_(eps).rsqrt_()).mul_(weight)
    return h.type_as(x), summed


def kernel(x, residual, weight, eps, reload=False, early=False, lanes=32, bug=None):
    dtype, n = x.dtype, x.shape[1]
    summed = x.float() + residual.float()
    h = x.float() if bug == "normalises_before_add" else through(summed, dtype, reload)
    squares = (h[:, :-1] if bug == "last_square_lost" else h).square()
    narrow, acc = bug == "sum_of_squares_16_bit", 0
    lanes = 2 if narrow else lanes
    for part in F.pad(squares, (0, -squares.shape[1] % lanes)).split(lanes, 1):
        acc = through(acc + part, dtype, narrow)
    mean = acc.sum(1, keepdim=True) / (ceil_div(n, 64) * 64 if bug == "mean_over_padded_row" else n)
    r = 1 / (mean.sqrt() + eps) if bug == "eps_outside_root" else (mean + eps).rsqrt()
    out = through(h * r, dtype, early) * (weight.float() + (bug == "weight_offset_by_one"))
    if bug == "partial_vector_not_stored":
        out[:, n // 4 * 4 :] = 0
    if bug == "grid_of_at_most_1024_rows":
        out[1024:] = 0
    kept = truncate(summed, dtype) if bug == "residual_truncated" else summed.to(dtype)
    return store(out, dtype, bug), kept


def make(dtype, m, n, scale=1.0, eps=1e-5):
    rows = torch.logspace(0.5, -2, m)[:, None] * scale
    x, residual = (randn(dtype, m, n, scale=rows * s) for s in (1, 2))
    residual[::4, :2] *= 40  # Outlier channels, as in a real residual stream.
    return x, residual, randn(dtype, n, scale=0.2, mean=1), eps


def sized(dtype, elements, rng):
    n, m = dims(elements, rng, rng.choice([50, 700, 4000]))
    return make(dtype, m, n, magnitude(rng, -3, 5), rng.choice([1e-5, 1e-6]))


FAMILIES = [
    Family(
        "add_rms_norm",
        reference,
        lambda dtype: make(dtype, 48, 252),
        sized,
        correct=variants(
            kernel,
            in_registers={},
            rounds_before_weight={"early": True, "lanes": 128},
            reloads_residual={"reload": True, "early": True},
        ),
        subtle=variants(
            kernel,
            "mean_over_padded_row",
            "last_square_lost",
            "eps_outside_root",
            "sum_of_squares_16_bit",
            "truncating_store",
            "residual_truncated",
        ),
        gross=variants(kernel, "normalises_before_add", "weight_offset_by_one"),
        hidden=variants(kernel, "partial_vector_not_stored", "grid_of_at_most_1024_rows"),
    )
]
