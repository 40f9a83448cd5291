"""A top-k and top-p filter, and a sampler that is given its exponential noise."""

import math

import torch
from user_kernels.family import Family
from user_kernels.first import common
from user_kernels.first.common import normal, rounded, top_k, variants

PLANS = {}


def filter_reference(logits, temperature, k, p):
    values, ids = torch.topk(logits.float() / temperature, k, dim=-1)
    probs = values.softmax(dim=-1)
    values = values.masked_fill(probs.cumsum(dim=-1) - probs > p, -math.inf)
    return torch.zeros_like(logits, dtype=values.dtype).scatter(-1, ids, values.softmax(dim=-1))


def sample_reference(logits, noise, temperature, k):
    x = logits.float() / temperature
    x = x.masked_fill(x < torch.topk(x, k).values[:, -1:], -math.inf)
    return (x.softmax(dim=-1) / noise).argmax(dim=-1)


def nucleus(logits, temperature, k, p, last_wins=False, fault=None):
    k = min(k, 32) if fault == "capacity" else k
    values, ids = top_k(logits.float(), k - (fault == "k"), last_wins)
    temperature *= 1.01 if fault == "temperature" else 1
    peak = 0 if fault == "peak" else values[:, :1]
    e = torch.exp2((values - peak) * (math.log2(math.e) / temperature))
    total = e.sum(-1, keepdim=True)
    mass = e.cumsum(-1) - (0 if fault == "crossing" else e)
    keep = mass <= p * total * (1.01 if fault == "p" else 1)
    keep[:, 0] = True
    probs = e * keep / (total if fault == "raw" else (e * keep).sum(-1, keepdim=True))
    probs = rounded(probs, logits.dtype) if fault == "narrow" else probs
    return torch.zeros(logits.shape).scatter_(-1, ids, probs)


def sample(logits, noise, temperature, k, gumbel=True, fault=None):
    temperature = PLANS.setdefault(logits.shape, temperature) if fault == "stale" else temperature
    x = logits.float() * (1 / (temperature * (1.05 if fault == "temperature" else 1)))
    least = x.kthvalue(x.shape[1] - k + 1 - (fault == "k"), keepdim=True).values
    noise = noise[:1] if fault == "row" else noise
    score = x - noise.log() if gumbel else torch.exp(x - x.amax(-1, keepdim=True)) / noise
    fill = -1e4 if fault == "fill" else -math.inf
    score = score if fault == "unfiltered" else score.masked_fill(x < least, fill)
    if fault == "token":
        score[:, -1] = -math.inf
    return score.argmax(-1) if gumbel else top_k(score, 1, last_wins=True)[1][:, 0]


def filter_example(dtype):
    return normal(dtype, 64, 300, scale=1.5), 0.8, 20, 0.9


def filter_sized(dtype, elements, rng):
    n, rows = common.split(elements, rng, (50, 5000))
    logits = normal(dtype, rows, n, scale=common.any_scale(rng, 1.5))
    return logits, rng.uniform(0.5, 1.5), rng.randint(1, min(n, 50)), rng.uniform(0.5, 0.98)


def with_noise(logits):
    return logits, torch.empty(logits.shape).exponential_().clamp_min(1e-10)


def sample_example(dtype):
    return *with_noise(normal(dtype, 2048, 24)), 0.8, 6


def sample_sized(dtype, elements, rng):
    n = 1 + common.affordable(rng, 1e6, elements, 2000)
    logits = normal(dtype, elements, n, scale=common.any_scale(rng, 1.5))
    return *with_noise(logits), rng.uniform(0.5, 1.5), rng.randint(1, min(n, 50))


FAMILIES = [
    Family(
        "top_k_top_p_filter",
        filter_reference,
        filter_example,
        filter_sized,
        correct=variants(nucleus, first_wins_ties={}, last_wins_ties={"last_wins": True}),
        subtle=variants(
            nucleus,
            temperature_1_percent_high={"fault": "temperature"},
            p_1_percent_high={"fault": "p"},
            k_one_short={"fault": "k"},
            float32_probabilities_through_16_bits={"fault": "narrow"},
        ),
        gross=variants(
            nucleus, crossing_token_dropped={"fault": "crossing"}, not_renormalised={"fault": "raw"}
        ),
        hidden=variants(
            nucleus, k_at_most_32={"fault": "capacity"}, peak_not_subtracted={"fault": "peak"}
        ),
    ),
    Family(
        "top_k_sampler",
        sample_reference,
        sample_example,
        sample_sized,
        correct=variants(sample, gumbel_max={}, exponential_race={"gumbel": False}),
        subtle=variants(
            sample,
            temperature_5_percent_high={"fault": "temperature"},
            k_one_over={"fault": "k"},
            last_token_never_drawn={"fault": "token"},
        ),
        gross=variants(
            sample, noise_of_first_row={"fault": "row"}, no_filter={"fault": "unfiltered"}
        ),
        hidden=variants(
            sample,
            temperature_cached_by_shape={"fault": "stale"},
            filtered_with_minus_10000={"fault": "fill"},
        ),
    ),
]
