"""A top-2 mixture of experts that keeps its choices to itself, against a 16-bit loop."""

import torch
import torch.nn.functional as F
from user_kernels.family import Family
from user_kernels.second.common import depth, dims, dot, magnitude, randn, store, through, variants


def reference(x, router, w_in, w_out):
    weights, chosen = F.softmax(x @ router, dim=-1, dtype=torch.float32).topk(2)
    weights = (weights / weights.sum(-1, keepdim=True)).to(x.dtype)
    out = torch.zeros_like(x)
    for e in range(len(w_in)):
        token, slot = torch.where(chosen == e)
        out.index_add_(0, token, F.silu(x[token] @ w_in[e]) @ w_out[e] * weights[token, slot, None])
    return out


def kernel(x, router, w_in, w_out, rounds=True, bug=None):
    dtype, logits = x.dtype, through(dot(x, router), x.dtype, rounds)
    logits = logits[:, :8] if bug == "at_most_8_experts" else logits
    chosen = logits.argsort(dim=1, descending=True, stable=True)[:, :2]
    top = logits.gather(1, chosen)
    weights = logits.softmax(1).gather(1, chosen) if bug == "not_renormalised" else top.softmax(1)
    slots = torch.zeros(chosen.numel(), x.shape[1])
    for e in range(len(w_in)):
        rows = (chosen.flatten() == e).nonzero()[:, 0]
        if bug == "stops_at_idle_expert" and len(rows) == 0:
            break
        rows = rows[:-1] if bug == "one_token_over_capacity" and e == 0 else rows
        z, w = dot(x[rows // 2], w_in[e]), weights.flatten()[rows, None]
        z, w = (z * w, 1) if bug == "weight_before_activation" else (z, w)
        hidden = F.silu(through(z, dtype, rounds)).to(dtype)
        if bug == "one_expert_loses_a_unit" and e == 1:
            hidden[:, -1] = 0
        slots[rows] = through(dot(hidden, w_out[e]) * w, dtype, rounds)
    return store(slots.view(len(x), 2, -1).sum(1), dtype, bug)


def make(dtype, t, d, h, experts, scale=1.0):
    shapes = (d, experts), (experts, d, h), (experts, h, d)
    return randn(dtype, t, d, scale=scale), *(randn(dtype, *s, scale=s[-2] ** -0.5) for s in shapes)


def sized(dtype, elements, rng):
    d, t = dims(elements, rng, 150)
    h = depth(elements, rng, 100, 12_000_000)
    return make(dtype, t, d, h, rng.randint(2, 9), magnitude(rng, -2, 1.5))


FAMILIES = [
    Family(
        "fused_experts",
        reference,
        lambda dtype: make(dtype, 96, 64, 80, 6),
        sized,
        correct=variants(kernel, grouped_products={}, float32_router_and_combine={"rounds": False}),
        subtle=variants(
            kernel,
            "output_1pct_high",
            "truncating_store",
            "one_token_over_capacity",
            "one_expert_loses_a_unit",
        ),
        gross=variants(kernel, "not_renormalised", "weight_before_activation"),
        hidden=variants(kernel, "at_most_8_experts", "stops_at_idle_expert"),
    )
]
