"""Quantisers that return codes and float32 scales: int8 by token, float8 by block."""

import torch
from user_kernels.family import Family
from user_kernels.first import common
from user_kernels.first.common import normal, rounded, variants

FLOAT8 = torch.float8_e4m3fn


def int8_reference(x):
    scale = x.float().abs().amax(dim=-1, keepdim=True).clamp(min=1e-8) / 127
    return torch.round(x.float() / scale).clamp(-128, 127).to(torch.int8), scale


def float8_reference(x, block):
    blocks = x.float().reshape(x.shape[0], -1, block)
    scale = blocks.abs().amax(dim=-1).clamp(min=1e-4) / torch.finfo(FLOAT8).max
    return (blocks / scale.unsqueeze(-1)).clamp(-448, 448).to(FLOAT8).reshape(x.shape), scale


def scaled(x, limit, least, reciprocal, fault):
    h = x.float()
    sizes = h if fault == "sign" else h.abs()
    sizes = rounded(sizes, torch.float16) if fault == "half" else sizes
    sizes = sizes[..., :128] if fault == "capacity" else sizes
    sizes = sizes[..., : max(1, x.shape[-1] // 16 * 16)] if fault == "vector" else sizes
    least = 0 if fault == "floor" else least
    peak = (sizes[..., :-8] if fault == "tail" else sizes).amax(-1, keepdim=True).clamp_min(least)
    scale = peak * (1 / limit) if reciprocal else peak / limit
    scale = rounded(scale, x.dtype) if fault == "narrow" else scale
    scale = scale * 1.01 if fault == "scale" else scale
    y = h * (limit / peak) if reciprocal else h / scale
    return y.clamp(-limit, limit), scale.roll(1, 0) if fault == "row" else scale


def int8(x, reciprocal=False, fault=None):
    y, scale = scaled(x, 127, 1e-8, reciprocal, fault)
    if reciprocal:  # Ties go away from zero, as with C's roundf.
        y = (y + y.sign() / 2).trunc()
    return (y.trunc() if fault == "truncate" else y.round()).to(torch.int8), scale


def float8(x, block, reciprocal=False, fault=None):
    y, scale = scaled(x.unflatten(1, (-1, block)), 448, 1e-4, reciprocal, fault)
    if fault == "truncate":  # Keeps three bits of the fraction.
        y = (y.view(torch.int32) & -(1 << 20)).view(torch.float32)
    return y.to(FLOAT8).flatten(1), scale[..., 0]


def int8_example(dtype):
    return (normal(dtype, 128, 128, scale=0.5 + torch.rand(128, 1)),)


def int8_sized(dtype, elements, rng):
    n, rows = common.split(elements, rng, (2, rng.choice([100, 5000])))
    return (normal(dtype, rows, n, scale=common.any_scale(rng, 6)),)


def float8_example(dtype):
    return normal(dtype, 64, 512, scale=0.5 + torch.rand(64, 1)), 128


def float8_sized(dtype, elements, rng):
    block = min(elements, rng.choice([32, 64, 128]))
    blocks, rows = common.split(elements / block, rng, (1, 33))
    return normal(dtype, rows, blocks * block, scale=common.any_scale(rng, 6)), block


def family(name, reference, example, sized, kernel, **hidden):
    correct = variants(kernel, divides={}, multiplies_by_reciprocal={"reciprocal": True})
    subtle = variants(
        kernel,
        scale_1_percent_large={"fault": "scale"},
        float32_scale_through_16_bits={"fault": "narrow"},
        peak_misses_last_8={"fault": "tail"},
        truncating_cast={"fault": "truncate"},
    )
    gross = variants(kernel, peak_without_abs={"fault": "sign"}, scales_a_row_late={"fault": "row"})
    hidden = variants(kernel, **{label: {"fault": fault} for label, fault in hidden.items()})
    return Family(name, reference, example, sized, correct, subtle, gross, hidden)


FAMILIES = [
    family(
        "int8_per_token",
        int8_reference,
        int8_example,
        int8_sized,
        int8,
        peak_always_in_float16="half",
        peak_misses_partial_vector="vector",
    ),
    family(
        "float8_per_block",
        float8_reference,
        float8_example,
        float8_sized,
        float8,
        peak_of_at_most_128="capacity",
        zero_block_divides_by_zero="floor",
    ),
]
