"""Rotary position embedding on [tokens, heads, width], with the halves of a head paired."""

import torch
from user_kernels.family import Family
from user_kernels.first import common
from user_kernels.first.common import normal, rounded, store, variants

PLANS = {}


def angles(positions, inv_freq):
    freqs = torch.outer(positions.float(), inv_freq)
    return torch.cat((freqs, freqs), dim=-1).unsqueeze(1)


def rotate_half(x):
    first, second = x.chunk(2, dim=-1)
    return torch.cat((-second, first), dim=-1)


def widened(x, positions, inv_freq):
    emb = angles(positions, inv_freq)
    return (x.float() * emb.cos() + rotate_half(x.float()) * emb.sin()).to(x.dtype)


def eager(x, positions, inv_freq):
    emb = angles(positions, inv_freq)
    return x * emb.cos().to(x.dtype) + rotate_half(x) * emb.sin().to(x.dtype)


def rope(x, positions, inv_freq, narrow_table=False, three_products=False, fault=None):
    dtype = x.dtype
    x = common.as_dense(x) if fault == "strides" else x
    positions = positions % 2048 if fault == "table" else positions
    if fault == "stale":
        inv_freq = PLANS.setdefault((x.shape, inv_freq.dtype, x.device), inv_freq.clone())
    inv_freq = rounded(inv_freq, dtype) if fault == "frequency" else inv_freq
    angle = (positions + (fault == "position")).float()[:, None, None] * inv_freq
    angle = rounded(angle, dtype) if fault == "angle" else angle
    cos, sin = (rounded(t, dtype) if narrow_table else t for t in (angle.cos(), angle.sin()))
    a, b = (
        x.float().unflatten(-1, (-1, 2)).unbind(-1) if fault == "pairs" else x.float().chunk(2, -1)
    )
    if three_products:
        shared = cos * (a + b)
        halves = shared - b * (cos + sin), shared + a * (sin - cos)
    else:
        halves = a * cos - b * sin, b * cos + a * sin
    y = torch.stack(halves, -1).flatten(-2) if fault == "pairs" else torch.cat(halves, -1)
    if fault == "heads":
        y[:, x.shape[1] // 4 * 4 :] = x[:, x.shape[1] // 4 * 4 :]
    return store(y * (1.01 if fault == "gain" else 1), dtype, fault == "truncate")


def make(dtype, half, heads, tokens, scale=1.0):
    x = normal(dtype, tokens, heads, 2 * half, scale=scale)
    return x, torch.randint(1024, (tokens,)), 10000 ** -(torch.arange(half) / half)


def example(dtype):
    return make(dtype, 32, 4, 48)


def sized(dtype, elements, rng):
    return make(dtype, *common.split(elements / 2, rng, (4, 64), (1, 8)), common.any_scale(rng))


CORRECT = variants(rope, fused={}, three_products={"three_products": True})
TABLE = variants(rope, table_in_16_bits={"narrow_table": True})
SUBTLE = variants(
    rope,
    angle_in_16_bits={"fault": "angle"},
    frequency_in_16_bits={"fault": "frequency"},
    output_1_percent_large={"fault": "gain"},
    truncating_store={"fault": "truncate"},
)
GROSS = variants(rope, position_off_by_one={"fault": "position"}, pairs_adjacent={"fault": "pairs"})
HIDDEN_FLOAT32 = variants(
    rope, table_of_2048_positions={"fault": "table"}, frequencies_cached_by_shape={"fault": "stale"}
)
HIDDEN_EAGER = variants(
    rope, strides_ignored={"fault": "strides"}, heads_turned_only_in_fours={"fault": "heads"}
)
FAMILIES = [
    Family("rotary_float32", widened, example, sized, CORRECT, SUBTLE, GROSS, HIDDEN_FLOAT32),
    Family("rotary_eager", eager, example, sized, CORRECT + TABLE, SUBTLE, GROSS, HIDDEN_EAGER),
]
