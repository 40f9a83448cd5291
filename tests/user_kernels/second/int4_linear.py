"""A product with packed 4-bit weights, against dequantising in 16 bits."""

import torch
from user_kernels.family import Family
from user_kernels.second.common import depth, dims, dot, magnitude, randn, store, truncate, variants


def reference(x, packed, zeros, scales):
    codes = torch.stack((packed & 15, packed >> 4), 1).view(len(scales), -1, packed.shape[1])
    weight = (codes.to(x.dtype) - zeros[:, None].to(x.dtype)) * scales[:, None]
    return x @ weight.flatten(0, 1)


def kernel(x, packed, zeros, scales, scale_late=False, bug=None):
    dtype, k = x.dtype, x.shape[1]
    at, size = torch.arange(k), k // len(scales)
    size = max(size, 128) if bug == "group_size_at_least_128" else size
    if bug == "one_row_path_ignores_zeros" and len(x) == 1:
        zeros = torch.full_like(zeros, 8)
    shift = 4 * ((at + (bug == "nibbles_swapped")) % 2)
    codes = (packed[at // 2].int() >> shift[:, None]) & 15
    w = (codes - zeros[at // size].int() - int(bug == "zero_point_off_by_one")).float()
    if scale_late:
        parts = zip(x.split(size, 1), w.split(size), scales, strict=True)
        return sum(dot(a, b) * s for a, b, s in parts).to(dtype)
    group = (at - int(bug == "scale_reloaded_a_row_late")).clamp(min=0) // size
    w = w * scales[group]
    w = truncate(w, dtype) if bug == "weights_truncated" else w.to(dtype)
    y = dot(x, w, 8, total=dtype) if bug == "accumulator_16_bit" else dot(x, w)
    return store(y, dtype, bug)


def make(dtype, m, n, groups, size, scale=1.0):
    packed = torch.randint(256, (groups * size // 2, n), dtype=torch.uint8)
    zeros = torch.randint(6, 10, (groups, n), dtype=torch.uint8)
    scales = (0.01 + 0.005 * torch.rand(groups, n)).to(dtype)
    return randn(dtype, m, groups * size, scale=scale), packed, zeros, scales


def sized(dtype, elements, rng):
    n, m = dims(elements, rng, 700)
    groups = depth(elements, rng, 17, 2_000_000)
    return make(dtype, m, n, groups, rng.choice([2, 16, 32]), magnitude(rng, -3, 6))


FAMILIES = [
    Family(
        "int4_linear",
        reference,
        lambda dtype: make(dtype, 33, 88, 7, 128),
        sized,
        correct=variants(kernel, dequantises_first={}, scales_each_group={"scale_late": True}),
        subtle=variants(
            kernel,
            "output_1pct_high",
            "scale_reloaded_a_row_late",
            "weights_truncated",
            "accumulator_16_bit",
        ),
        gross=variants(kernel, "nibbles_swapped", "zero_point_off_by_one"),
        hidden=variants(kernel, "group_size_at_least_128", "one_row_path_ignores_zeros"),
    )
]
