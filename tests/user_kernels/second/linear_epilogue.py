"""A product with a bias, GELU and a residual, against plain 16-bit operators."""

import torch
import torch.nn.functional as F
from user_kernels.family import Family
from user_kernels.second.common import (
    as_dense,
    ceil_div,
    depth,
    dims,
    dot,
    magnitude,
    randn,
    store,
    through,
    variants,
)


def reference(x, weight, bias, residual):
    return F.gelu(F.linear(x, weight, bias)) + residual


def kernel(x, weight, bias, residual, splits=None, unfused=False, bug=None):
    dtype, k = x.dtype, x.shape[1]
    residual = as_dense(residual) if bug == "residual_strides_ignored" else residual
    if bug == "last_vector_reads_next_row":
        x, weight = (torch.cat([t, t.roll(-1, 0)[:, : -k % 8]], 1) for t in (x, weight))
    if bug == "last_k_lost":
        x, weight = x[:, :-1], weight[:, :-1]
    if bug == "accumulator_16_bit":
        z = dot(x, weight.T, 8, total=dtype)
    else:
        z = dot(x, weight.T, ceil_div(k, splits), dtype) if splits else dot(x, weight.T)
    z = z * 0.99 if bug == "alpha_1pct_low" else z
    z = through(z + bias.float() * (2 if bug == "bias_added_by_both_splits" else 1), dtype, unfused)
    if bug == "residual_before_gelu":
        return F.gelu(z + residual).to(dtype)
    gate = torch.sigmoid(1.702 * z) if bug == "quick_gelu" else 0.5 + 0.5 * torch.erf(z * 0.5**0.5)
    return store(through(z * gate, dtype, unfused) + residual, dtype, bug)


def make(dtype, m, n, k, scale=1.0):
    x, weight = randn(dtype, m, k, scale=scale), randn(dtype, n, k, scale=k**-0.5)
    return x, weight, randn(dtype, n, scale=0.3), randn(dtype, m, n, scale=scale / 4)


def sized(dtype, elements, rng):
    n, m = dims(elements, rng, rng.choice([77, 1200]))
    return make(dtype, m, n, depth(elements, rng, 1500, 48_000_000), magnitude(rng))


FAMILIES = [
    Family(
        "linear_epilogue",
        reference,
        lambda dtype: make(dtype, 45, 72, 1000),
        sized,
        correct=variants(
            kernel, fused={}, unfused={"unfused": True}, split_k_16_bit_parts={"splits": 4}
        ),
        subtle=variants(
            kernel,
            "alpha_1pct_low",
            "last_k_lost",
            "accumulator_16_bit",
            "truncating_store",
            "quick_gelu",
        ),
        gross=variants(kernel, "bias_added_by_both_splits", "residual_before_gelu"),
        hidden=variants(kernel, "residual_strides_ignored", "last_vector_reads_next_row"),
    )
]
