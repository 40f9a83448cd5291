"""Sigmoid top-k routing with a bias that steers the choice and not the weights."""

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


def reference(logits, bias, k, factor):
    scores = logits.float().sigmoid()
    ids = torch.topk(scores + bias, k, dim=-1).indices
    weights = scores.gather(-1, ids)
    return weights / weights.sum(-1, keepdim=True) * factor, ids.int()


def kernel(logits, bias, k, factor, last_wins=False, bug=None):
    z = logits.float()
    scores = 1 / (1 + (torch.exp2(-LOG2E * z) if last_wins else torch.exp(-z)))
    keys, picks = scores + bias * (bug != "choice_ignores_bias"), []
    if bug == "last_expert_never_chosen":
        keys[:, -1] = -torch.inf
    for _ in range(k + 1):
        pick = len(bias) - 1 - keys.flip(1).argmax(1) if last_wins else keys.argmax(1)
        keys.scatter_(1, pick[:, None], 0 if bug == "chosen_key_set_to_zero" else -torch.inf)
        picks.append(pick)
    if bug == "runner_up_in_last_lane":
        picks[k - 1][31::32] = picks[k][31::32]
    ids = torch.stack(picks[:k], 1)
    w = (scores + bias if bug == "bias_leaks_into_weights" else scores).gather(1, ids)
    w = through(w, logits.dtype, bug == "scores_16_bit")
    factor = 2.5 if bug == "factor_hard_coded" else factor
    w = w * (factor / (scores if bug == "normalised_over_all" else w).sum(1, keepdim=True))
    ids = ids.sort().values if bug == "ids_sorted_without_weights" else ids
    return store(w, torch.float32, bug), ids.int()


def make(dtype, t, experts, k, scale=1.0, bias=0.02):
    return randn(dtype, t, experts, scale=scale), randn(torch.float32, experts, scale=bias), k, 2.5


def sized(dtype, elements, rng):
    k, t = dims(elements, rng, 8)
    experts = k + depth(elements, rng, 120, 4_000_000)
    return make(dtype, t, experts, k, magnitude(rng, -2, 2), rng.choice([0.0, 0.02, 0.1]))


FAMILIES = [
    Family(
        "router",
        reference,
        lambda dtype: make(dtype, 256, 32, 4),
        sized,
        correct=variants(kernel, first_of_ties={}, last_of_ties={"last_wins": True}),
        subtle=variants(
            kernel,
            "output_1pct_high",
            "scores_16_bit",
            "bias_leaks_into_weights",
            "runner_up_in_last_lane",
            "last_expert_never_chosen",
        ),
        gross=variants(
            kernel, "choice_ignores_bias", "normalised_over_all", "ids_sorted_without_weights"
        ),
        hidden=variants(kernel, "chosen_key_set_to_zero", "factor_hard_coded"),
    )
]
