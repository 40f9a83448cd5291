"""RMS norm, layer norm, and a norm that first adds its input to a residual in place."""

from functools import partial

import torch
import torch.nn.functional as F
from user_kernels.family import Family
from user_kernels.first import common
from user_kernels.first.common import normal, rounded, row_sum, store, variants


def llama_rms_norm(hidden_states, weight, eps):
    input_dtype = hidden_states.dtype
    hidden_states = hidden_states.to(torch.float32)
    variance = hidden_states.pow(2).mean(-1, keepdim=True)
    hidden_states = hidden_states * torch.rsqrt(variance + eps)
    return weight * hidden_states.to(input_dtype)


def layer_norm(x, weight, bias, eps):
    return F.layer_norm(x, x.shape[-1:], weight, bias, eps)


def add_rms_norm(x, residual, weight, eps):
    residual.add_(x)
    h = residual.float()
    return (h / torch.sqrt((h * h).mean(-1, keepdim=True) + eps) * weight.float()).to(x.dtype)


def rms(x, weight, eps, round_first=False, bias=0, fault=None):
    dtype, x = weight.dtype, x.float()
    squares = (x * x)[:, :-1] if fault == "term" else x * x
    squares = squares[:, :2048] if fault == "capacity" else squares
    if fault == "squares":  # The overflow of 16-bit squares, without their rounding.
        squares = squares.masked_fill(squares.to(dtype).isinf(), torch.inf)
    eps = 0 if fault == "eps" else eps
    total = row_sum(squares, 1, dtype) if fault == "narrow" else row_sum(squares)
    scale = torch.rsqrt(total / (x.shape[-1] - (fault == "count")) + eps)
    y = x * (scale[:1] if fault == "row" else scale)
    y = (rounded(y, dtype) if round_first else y) * (weight.float() + (fault == "offset"))
    return store(y + bias, dtype, fault == "truncate")


def layer(x, weight, bias, eps, one_pass=False, fault=None):
    # Moments about each row's first element do not cancel where the mean is large.
    h, n = x.float() - (x[:, :1].float() if one_pass else 0), x.shape[-1]
    mean = 0 if fault == "mean" else row_sum(h) / n
    if fault == "lanes":  # The lanes past the row's end hold 0 - mean.
        eps = eps + (-n % 128) * mean * mean / n
    if not one_pass and fault != "moments":
        return rms(h - mean, weight, eps, bias=bias.float(), fault=fault)
    scale = torch.rsqrt((row_sum(h * h) / n - mean * mean).clamp_min(0) + eps)
    return ((h - mean) * (scale * weight.float()) + bias.float()).to(x.dtype)


def add_rms(x, residual, weight, eps, reload=True, fault=None):
    h = x.float() + residual.float()
    residual = residual.contiguous() if fault == "copy" else residual
    if fault != "unwritten":
        residual.copy_(store(h, x.dtype, fault == "residual"))
    return rms(rounded(h, x.dtype) if reload else h, weight, eps, fault=fault)


def make(name, dtype, n, rows, scale=1.0):
    x = normal(dtype, rows, n, scale=scale * (0.5 + torch.rand(rows, 1)), mean=scale / 4)
    weight = normal(dtype, n, scale=0.2, mean=1)
    if name == "layer_norm":
        return x, weight, normal(dtype, n, scale=0.2), 1e-5
    if name == "add_rms_norm":
        return x, normal(dtype, rows, n, scale=2 * scale), weight, 1e-6
    return x, weight, 1e-6


def family(reference, kernel, correct, subtle, gross, hidden):
    def sized(dtype, elements, rng):
        shape = common.split(elements, rng, (8, rng.choice([100, 5000])))
        return make(name, dtype, *shape, common.any_scale(rng))

    def faulty(**faults):
        return variants(kernel, **{label: {"fault": fault} for label, fault in faults.items()})

    name = reference.__name__
    subtle = faulty(
        divides_by_n_minus_1="count",
        last_term_lost="term",
        truncating_store="truncate",
        narrow_accumulator="narrow",
        **subtle,
    )
    gross = faulty(scale_of_first_row="row", one_added_to_weight="offset", **gross)
    example = partial(make, name, n=256, rows=64)
    correct = variants(kernel, **correct)
    return Family(name, reference, example, sized, correct, subtle, gross, faulty(**hidden))


FAMILIES = [
    family(
        llama_rms_norm,
        rms,
        {"fused": {}, "rounds_first": {"round_first": True}},
        {},
        {},
        {"sums_at_most_2048": "capacity", "eps_left_out": "eps"},
    ),
    family(
        layer_norm,
        layer,
        {"two_passes": {}, "one_pass": {"one_pass": True}},
        {},
        {"mean_not_removed": "mean"},
        {"spare_lanes_in_variance": "lanes", "moments_about_zero": "moments"},
    ),
    family(
        add_rms_norm,
        add_rms,
        {"norm_of_stored_sum": {}, "norm_of_float32_sum": {"reload": False}},
        {"residual_truncated": "residual"},
        {"residual_not_written": "unwritten"},
        {"strided_residual_not_written": "copy", "squares_overflow": "squares"},
    ),
]
