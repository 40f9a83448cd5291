"""Quantising to FP8 with one float32 scale for each group of a row."""

import torch
from user_kernels.family import Family
from user_kernels.second.common import dims, magnitude, randn, store, through, variants

FP8 = torch.float8_e4m3fn


def reference(x, group):
    blocks = x.float().unflatten(-1, (-1, group))
    scale = blocks.abs().amax(-1, keepdim=True).clamp(min=1e-4) / torch.finfo(FP8).max
    return (blocks / scale).clamp(-448, 448).to(FP8).flatten(-2), scale.squeeze(-1)


def kernel(x, group, reciprocal=False, bug=None):
    blocks = x.float().view(len(x), -1, group)
    seen = blocks[..., :-1] if bug == "maximum_misses_last_lane" else blocks
    if bug == "group_taken_for_power_of_2":
        seen = seen[..., : 1 << (group.bit_length() - 1)]
    top = (
        (seen if bug == "maximum_without_abs" else seen.abs())
        .amax(-1, keepdim=True)
        .clamp(min=1e-4)
    )
    limit = 240 if bug == "limit_of_other_format" else 448
    scale = through(top * (1 / limit), x.dtype, bug == "scale_16_bit")
    scale = scale.clamp(min=1e-4) if bug == "floor_applied_to_scale" else scale
    y = blocks * (limit / top) if reciprocal else blocks / scale
    y = y.where(y.abs() >= 2**-6, 0) if bug == "subnormals_flushed" else y
    y = y * 0.99 if bug == "codes_1pct_low" else y
    scale = scale.transpose(0, 1).reshape(scale.shape) if bug == "scales_column_major" else scale
    return store(y.clamp(-448, 448), FP8, bug).view(x.shape), scale[..., 0]


def make(dtype, m, groups, group, scale=1.0):
    channels = torch.full((groups * group,), scale)
    channels[5::150] *= 200
    return randn(dtype, m, groups * group, scale=channels), group


def sized(dtype, elements, rng):
    group, groups, m = dims(elements, rng, 128, 9)
    return make(dtype, m, groups, group, magnitude(rng, -10, 4))


FAMILIES = [
    Family(
        "quantise_fp8",
        reference,
        lambda dtype: make(dtype, 64, 6, 32),
        sized,
        correct=variants(kernel, divides={}, multiplies={"reciprocal": True}),
        subtle=variants(
            kernel,
            "scale_16_bit",
            "codes_1pct_low",
            "truncating_store",
            "maximum_misses_last_lane",
            "subnormals_flushed",
        ),
        gross=variants(
            kernel, "maximum_without_abs", "limit_of_other_format", "scales_column_major"
        ),
        hidden=variants(kernel, "group_taken_for_power_of_2", "floor_applied_to_scale"),
    )
]
