"""Causal attention with grouped heads, on [batch, heads, tokens, width]."""

import math

import torch
import torch.nn.functional as F
from user_kernels.family import Family
from user_kernels.first.common import any_scale, normal, rounded, split, store, tiles, variants


def sdpa(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)


def eager(q, k, v):
    group, tokens = q.shape[1] // k.shape[1], q.shape[2]
    k, v = k.repeat_interleave(group, 1), v.repeat_interleave(group, 1)
    mask = torch.full((tokens, tokens), torch.finfo(q.dtype).min, dtype=q.dtype).triu(1)
    scores = q @ k.transpose(2, 3) / math.sqrt(q.shape[-1]) + mask
    return F.softmax(scores, dim=-1, dtype=torch.float32).to(q.dtype) @ v


def flash(q, k, v, tile=32, wide_p=False, scale=1.0, gain=1.0, truncate=False, fault=None):
    dtype, heads, tokens = q.dtype, torch.arange(q.shape[1]), torch.arange(q.shape[2])
    kv_head = heads % k.shape[1] if fault == "heads" else heads // (len(heads) // k.shape[1])
    kv_head = heads // 2 % k.shape[1] if fault == "ratio" else kv_head
    k, v = (k[:1], v[:1]) if fault == "batch" else (k, v)
    q, k, v = q.float(), k.float()[:, kv_head], v.float()[:, kv_head]
    tokens = tokens + (k.shape[2] - len(tokens) if fault == "corner" else 0)
    hidden = torch.arange(k.shape[2]) > tokens[:, None] + (fault == "future")
    if fault == "key":
        hidden[:, len(tokens) // 2] = True
    if fault == "tail":
        hidden[:, k.shape[2] // tile * tile :] = True
    scale *= math.log2(math.e) / math.sqrt(q.shape[-1])
    peak, total, out = torch.tensor(-math.inf), 0, 0
    for keys in tiles(k.shape[2], tile):
        s = (q @ k[:, :, keys].mT * scale).masked_fill(hidden[:, keys], -math.inf)
        old, peak = peak, torch.maximum(peak, s.amax(-1, keepdim=True))
        p, shrink = torch.exp2(s - peak), torch.exp2(old - peak)
        total = total * shrink + p.sum(-1, keepdim=True)
        out = out if fault == "rescale" else out * shrink
        out = out + (p if wide_p else rounded(p, dtype)) @ v[:, :, keys]
        if fault == "narrow":
            out, total = rounded(out, dtype), rounded(total, dtype)
    if fault == "head":
        out[:, -1] *= 1.02
    return store(out / total * gain, dtype, truncate)


def example(dtype):
    return normal(dtype, 1, 4, 96, 32), normal(dtype, 1, 2, 96, 32), normal(dtype, 1, 2, 96, 32)


def sized(dtype, elements, rng):
    tokens = (1, 150 if elements < 200_000 else 40)
    d, n, group, heads, batch = split(elements, rng, (24, 128), tokens, (1, 4), (1, 3))
    q = normal(dtype, batch, heads * group, n, d, scale=any_scale(rng, 1.5))
    k, v = (normal(dtype, batch, heads, n, d, scale=s) for s in (1, any_scale(rng)))
    return q, k, v


CORRECT = variants(flash, flash={}, flash_tile_64={"tile": 64}, float32_weights={"wide_p": True})
SUBTLE = variants(
    flash,
    output_1_percent_large={"gain": 1.01},
    softmax_scale_2_percent_off={"scale": 1.02},
    one_head_2_percent_off={"fault": "head"},
    one_key_lost={"fault": "key"},
    truncating_store={"truncate": True},
)
NARROW = variants(flash, narrow_accumulator={"fault": "narrow", "tile": 1})
GROSS = variants(
    flash,
    sees_next_key={"fault": "future"},
    heads_grouped_by_remainder={"fault": "heads"},
    output_not_rescaled={"fault": "rescale"},
)
HIDDEN_SDPA = variants(
    flash, causal_from_bottom_right={"fault": "corner"}, head_ratio_fixed_at_2={"fault": "ratio"}
)
HIDDEN_EAGER = variants(
    flash, keys_of_first_batch={"fault": "batch"}, partial_key_tile_lost={"fault": "tail"}
)
FAMILIES = [
    Family("attention_sdpa", sdpa, example, sized, CORRECT, SUBTLE + NARROW, GROSS, HIDDEN_SDPA),
    Family("attention_eager", eager, example, sized, CORRECT, SUBTLE, GROSS, HIDDEN_EAGER),
]
