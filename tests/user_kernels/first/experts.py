"""Top-k routing, and a whole mixture of experts that does not return its choice."""

import torch
import torch.nn.functional as F
from user_kernels.family import Family
from user_kernels.first import common
from user_kernels.first.common import normal, product, rounded, store, top_k, variants


def route_reference(logits, k):
    weights, ids = torch.topk(torch.softmax(logits.float(), dim=-1), k, dim=-1)
    return weights / weights.sum(dim=-1, keepdim=True), ids


def moe_reference(x, w_router, w_in, w_out, k):
    weights, ids = route_reference(F.linear(x, w_router), k)
    out = torch.zeros_like(x)
    for expert in range(w_router.shape[0]):
        token, slot = torch.where(ids == expert)
        gate, up = F.linear(x[token], w_in[expert]).chunk(2, dim=-1)
        y = F.linear(F.silu(gate) * up, w_out[expert])
        out.index_add_(0, token, y * weights[token, slot, None].to(x.dtype))
    return out


def route(logits, k, last_wins=False, fault=None):
    x = logits.float() * (1.01 if fault == "scale" else 1)
    if fault == "lanes":
        x = F.pad(x, (0, -x.shape[1] % 32))
    values, ids = top_k(x[:, :-1] if fault == "expert" else x, k + (fault == "next"), last_wins)
    if fault == "next":
        values, ids = (torch.cat((t[:, : k - 1], t[:, k:]), -1) for t in (values, ids))
    weights = x.softmax(-1).gather(1, ids) if fault == "raw" else values.softmax(-1)
    weights = weights / weights[:, :4].sum(-1, keepdim=True) if fault == "four" else weights
    weights = rounded(weights, logits.dtype) if fault == "narrow" else weights
    return weights, ids.flip(-1) if fault == "order" else ids


def moe(x, w_router, w_in, w_out, k, fused=True, fault=None):
    def between_launches(y):
        return y if fused else rounded(y, x.dtype)

    weights, ids = route(between_launches(product(x, w_router.T)), k, not fused, fault)
    slots, busiest = torch.zeros(ids.numel(), x.shape[1]), ids.flatten().mode().values
    for rank, expert in enumerate(ids.unique()):
        rows = (ids.flatten() == expert).nonzero()[:, 0]
        rows = rows[:-1] if fault == "token" and expert == busiest else rows
        rows = rows[:128] if fault == "capacity" else rows
        expert = rank if fault == "idle" else expert
        gate, up = between_launches(product(x[rows // k], w_in[expert].T)).chunk(2, -1)
        hidden = (F.silu(gate) * up).to(x.dtype)
        if fault == "unit":
            hidden[:, -1] = 0
        slots[rows] = product(hidden, w_out[expert].T) * weights.reshape(-1, 1)[rows]
    y = between_launches(slots).unflatten(0, (-1, k)).sum(1)
    return store(y * (1.01 if fault == "gain" else 1), x.dtype, fault == "truncate")


def route_example(dtype):
    """Logits on a coarse grid, so that both dtypes meet ties."""
    return (torch.randn(256, 32) * 32).round().div(32).to(dtype), 4


def route_sized(dtype, elements, rng):
    k, tokens = common.split(elements, rng, (2, 8))
    experts = k + common.affordable(rng, 4e5, tokens, 128)
    return normal(dtype, tokens, experts, scale=common.any_scale(rng, 2)), k


def make(dtype, tokens, d, hidden, experts, k, scale=1.0):
    shapes = (experts, d), (experts, 2 * hidden, d), (experts, d, hidden)
    weights = (normal(dtype, *shape, scale=shape[-1] ** -0.5) for shape in shapes)
    return normal(dtype, tokens, d, scale=scale), *weights, k


def moe_example(dtype):
    return make(dtype, 96, 64, 96, 6, 2)


def moe_sized(dtype, elements, rng):
    d, tokens = common.split(elements, rng, (32, 200))
    hidden, k = common.affordable(rng, 2e5, tokens, 100), rng.randint(1, 3)
    return make(dtype, tokens, d, hidden, k + rng.randint(1, 6), k, common.any_scale(rng, 1.5))


MISROUTED = {"last_choice_is_next_best": {"fault": "next"}, "not_renormalised": {"fault": "raw"}}
FAMILIES = [
    Family(
        "top_k_routing",
        route_reference,
        route_example,
        route_sized,
        correct=variants(route, first_wins_ties={}, last_wins_ties={"last_wins": True}),
        subtle=variants(
            route,
            logits_1_percent_large={"fault": "scale"},
            float32_weights_through_16_bits={"fault": "narrow"},
            last_expert_never_chosen={"fault": "expert"},
        ),
        gross=variants(route, ids_reversed={"fault": "order"}, **MISROUTED),
        hidden=variants(
            route,
            spare_lanes_hold_zero={"fault": "lanes"},
            normalised_over_at_most_4={"fault": "four"},
        ),
    ),
    Family(
        "mixture_of_experts",
        moe_reference,
        moe_example,
        moe_sized,
        correct=variants(moe, fused={}, separate_launches={"fused": False}),
        subtle=variants(
            moe,
            output_1_percent_large={"fault": "gain"},
            one_hidden_unit_lost={"fault": "unit"},
            one_token_dropped_by_one_expert={"fault": "token"},
            truncating_store={"fault": "truncate"},
        ),
        gross=variants(moe, **MISROUTED),
        hidden=variants(
            moe,
            at_most_128_tokens_an_expert={"fault": "capacity"},
            idle_expert_shifts_weights={"fault": "idle"},
        ),
    ),
]
