"""Causal grouped-query attention with a window, a soft cap and a log-sum-exp."""

import torch
from user_kernels.family import Family
from user_kernels.second.common import (
    LOG2E,
    depth,
    dims,
    magnitude,
    randn,
    store,
    through,
    variants,
)


def reference(q, k, v, window, cap):
    m, n = q.shape[2], k.shape[2]
    k, v = (t.float().repeat_interleave(q.shape[1] // t.shape[1], 1) for t in (k, v))
    scores = torch.einsum("bhmd,bhnd->bhmn", q.float(), k) / q.shape[-1] ** 0.5
    scores = cap * torch.tanh(scores / cap)
    seen = torch.ones(m, n, dtype=torch.bool).tril(n - m).triu(n - m - window + 1)
    scores = scores.masked_fill(~seen, torch.finfo(scores.dtype).min)
    out = torch.einsum("bhmn,bhnd->bhmd", scores.softmax(-1), v)
    return out.to(q.dtype), scores.logsumexp(-1)


def kernel(q, k, v, window, cap, tile=32, round_p=True, prescale=False, bug=None):
    dtype, (_, heads, m, d), n = q.dtype, q.shape, k.shape[2]
    head = torch.arange(heads)
    head = head % k.shape[1] if bug == "kv_head_by_modulo" else head // (heads // k.shape[1])
    if bug == "group_size_taken_for_kv_heads":
        head = torch.arange(heads) // k.shape[1] % k.shape[1]
    q, k, v = q.float(), k.float()[:, head], v.float()[:, head]
    scale = d**-0.5 * (1.01 if bug == "softmax_scale_1pct_high" else 1)
    if prescale:
        q, scale = through(q * scale, dtype), 1
    age = (
        torch.arange(m)[:, None] + (0 if bug == "causal_from_top_left" else n - m) - torch.arange(n)
    )
    hidden = (age < 0) | (age >= window + (bug == "window_one_too_wide"))
    narrow = bug == "accumulator_16_bit"
    tile = 1 if narrow else tile
    lowest = -torch.inf if bug == "masked_first_tile_gives_nan" else -1e30
    top, total, acc = torch.full_like(q[..., :1], lowest), 0, 0
    for i in range(0, n, tile):
        s = q @ k[:, :, i : i + tile].mT * scale
        s = s.clamp(-cap, cap) if bug == "hard_cap" else cap * torch.tanh(s / cap)
        s = (s * LOG2E).masked_fill(hidden[:, i : i + tile], -torch.inf)
        new = torch.maximum(top, s.amax(-1, keepdim=True))
        p, alpha, top = torch.exp2(s - new), torch.exp2(top - new), new
        total = total * alpha + p.sum(-1, keepdim=True)
        acc = acc if bug == "accumulator_not_rescaled" else acc * alpha
        acc = through(acc + through(p, dtype, round_p) @ v[:, :, i : i + tile], dtype, narrow)
    lse = (top + total.log2()).squeeze(-1) / LOG2E
    return store(acc / total, dtype, bug), through(lse, dtype, bug == "lse_kept_in_16_bits")


def make(dtype, b, kv, group, m, n, d, window, cap, sharp=1.5, scale=1.0):
    q, k = randn(dtype, b, kv * group, m, d, scale=sharp), randn(dtype, b, kv, n, d)
    return q, k, randn(dtype, b, kv, n, d, scale=scale), window, cap


def sized(dtype, elements, rng):
    d, m, group, kv, b = dims(elements, rng, 96, 23, 3, 2)
    n = m - 1 + depth(elements, rng, 300, 12_000_000)
    window, cap = rng.randint(1, 2 * n), rng.choice([10.0, 30.0, 50.0])
    return make(dtype, b, kv, group, m, n, d, window, cap, magnitude(rng, -2, 2), magnitude(rng))


FAMILIES = [
    Family(
        "window_attention",
        reference,
        lambda dtype: make(dtype, 1, 2, 2, 40, 125, 48, 96, 15.0),
        sized,
        correct=variants(
            kernel,
            flash={},
            flash_float32_p={"round_p": False, "tile": 64},
            flash_prescaled_q={"prescale": True, "tile": 16},
        ),
        subtle=variants(
            kernel,
            "softmax_scale_1pct_high",
            "window_one_too_wide",
            "truncating_store",
            "accumulator_16_bit",
            "lse_kept_in_16_bits",
        ),
        gross=variants(
            kernel,
            "hard_cap",
            "kv_head_by_modulo",
            "causal_from_top_left",
            "accumulator_not_rescaled",
        ),
        hidden=variants(kernel, "group_size_taken_for_kv_heads", "masked_first_tile_gives_nan"),
    )
]
