"""A linear layer with a bias, alone and followed by GELU."""

from functools import partial

import torch
import torch.nn.functional as F
from user_kernels.family import Family
from user_kernels.first import common
from user_kernels.first.common import normal, product, rounded, store, variants


def linear(x, weight, bias):
    return F.linear(x, weight, bias)


def linear_gelu(x, weight, bias):
    return F.gelu(x.float() @ weight.float().T + bias.float()).to(x.dtype)


def gemm(x, weight, bias, epilogue, tile=64, splits=1, wide_partials=True, gain=1.0, fault=None):
    dtype, depth = x.dtype, x.shape[1]
    depth -= {"term": 1, "tile": tile}.get(fault, 0)
    depth = max(1, depth // tile * tile) if fault == "tail" else depth
    weight = common.as_dense(weight) if fault == "strides" else weight
    total = 0
    for part in common.tiles(depth, -(-depth // splits)):
        y = product(x[:, part], weight.T[part], tile, dtype if fault == "narrow" else torch.float32)
        total = total + (y if wide_partials else rounded(y, dtype))
    y = epilogue(total + bias.float() * (splits if fault == "bias" else 1))
    y = y.clamp(-65504, 65504) if fault == "range" else y
    if fault == "rows":
        y[len(y) // 16 * 16 :] = 0
    return store(y * gain, dtype, fault == "truncate")


def make(dtype, m, n, k, scale=1.0):
    x, weight = normal(dtype, m, k, scale=scale), normal(dtype, n, k, scale=k**-0.5)
    return x, weight, normal(dtype, n, scale=scale / 2)


def example(dtype):
    return make(dtype, 32, 48, 4096)


def sized(dtype, elements, rng):
    n, m = common.split(elements, rng, (1 + elements // 5000, 1500))
    k = common.affordable(rng, 1e6, max(m + n, elements / 200), 4500)
    return make(dtype, m, n, k, common.any_scale(rng, 3))


def family(reference, epilogue, **hidden):
    kernel = partial(gemm, epilogue=epilogue)
    correct = variants(
        kernel,
        tiled={},
        split_k_float32_partials={"splits": 8, "tile": 32},
        split_k_four_16_bit_partials={"splits": 4, "wide_partials": False},
    )
    subtle = variants(
        kernel,
        output_half_percent_large={"gain": 1.005},
        last_term_lost={"fault": "term"},
        truncating_store={"fault": "truncate"},
        narrow_accumulator={"fault": "narrow", "tile": 16},
    )
    gross = variants(
        kernel, last_tile_lost={"fault": "tile"}, bias_in_each_split={"fault": "bias", "splits": 4}
    )
    hidden = variants(kernel, **{label: {"fault": fault} for label, fault in hidden.items()})
    return Family(reference.__name__, reference, example, sized, correct, subtle, gross, hidden)


FAMILIES = [
    family(linear, lambda y: y, partial_depth_tile_lost="tail", weight_strides_ignored="strides"),
    family(linear_gelu, F.gelu, partial_row_tile_lost="rows", clamped_to_float16_range="range"),
]
