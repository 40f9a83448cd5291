"""Top-k then top-p sampling by a race of exponential noise, with the probabilities."""

import torch
from user_kernels.family import Family
from user_kernels.second.common import depth, dims, magnitude, randn, through, variants


def reference(logits, noise, temperature, k, top_p):
    scaled = logits.float() / temperature[:, None]
    values, ids = scaled.topk(k)
    probs = values.softmax(-1)
    values = values.masked_fill(probs.cumsum(-1) - probs > top_p, -float("inf"))
    slot = (values.softmax(-1) / noise.gather(-1, ids)).argmax(-1, keepdim=True)
    logprob = values.log_softmax(-1).gather(-1, slot)
    return ids.gather(-1, slot).squeeze(-1), logprob.squeeze(-1), probs


def kernel(logits, noise, temperature, k, top_p, gumbel=False, bug=None):
    inverse = 1 / temperature[:, None] / (1.01 if bug == "temperature_1pct_high" else 1)
    z = through(logits.float() * inverse, logits.dtype, bug == "scaled_logits_16_bit")
    if bug == "ties_overflow_candidates":  # Room for 2k values that reach the k-th largest.
        place = (z >= z.topk(k).values[:, -1:]).cumsum(1)
        z = z.masked_fill(place > 2 * k, -torch.inf)
    ids = z.argsort(dim=1, descending=True, stable=True)[:, :k] if gumbel else z.topk(k).indices
    z = z.gather(1, ids)
    z = z - z[:, :1]
    mass = z.exp()
    before = mass.cumsum(1) - (0 if bug == "crossing_token_dropped" else mass)
    keep = before <= top_p * mass.sum(1, keepdim=True)
    keep[:, -1] &= bug != "last_candidate_never_kept"
    keep[:, 0] = True
    race = noise[:, :k] if bug == "noise_by_rank" else noise.gather(1, ids)
    race = 1 / race if bug == "noise_multiplied" else race
    slot = (z - race.log() if gumbel else mass / race).where(keep, -torch.inf).argmax(1, True)
    total = (mass if bug == "not_renormalised_after_top_p" else mass * keep).sum(1)
    token = ids.gather(1, slot)[:, 0]
    if bug == "race_over_whole_vocabulary":
        token = (mass.new_zeros(noise.shape).scatter(1, ids, mass * keep) / noise).argmax(1)
    return token, z.gather(1, slot)[:, 0] - total.log(), z.softmax(1)


def make(dtype, rows, vocab, k, top_p, scale=2.0):
    noise = torch.empty(rows, vocab).exponential_().clamp(min=1e-10)
    return randn(dtype, rows, vocab, scale=scale), noise, 0.6 + 0.7 * torch.rand(rows), k, top_p


def sized(dtype, elements, rng):
    k, rows = dims(elements, rng, 50)
    vocab = k + depth(rows, rng, 2000, 500_000)
    return make(dtype, rows, vocab, k, rng.uniform(0.5, 0.98), magnitude(rng, -1, 2))


FAMILIES = [
    Family(
        "sampling",
        reference,
        lambda dtype: make(dtype, 128, 300, 12, 0.95),
        sized,
        correct=variants(kernel, exponential_race={}, sorted_gumbel={"gumbel": True}),
        subtle=variants(
            kernel,
            "temperature_1pct_high",
            "scaled_logits_16_bit",
            "last_candidate_never_kept",
            "crossing_token_dropped",
        ),
        gross=variants(kernel, "noise_by_rank", "noise_multiplied", "not_renormalised_after_top_p"),
        hidden=variants(kernel, "ties_overflow_candidates", "race_over_whole_vocabulary"),
    )
]
