"""A short depthwise causal convolution with SiLU and a carried state."""

import torch
import torch.nn.functional as F
from user_kernels.family import Family
from user_kernels.second.common import dims, magnitude, randn, store, through, variants


def reference(x, state, weight, bias):
    padded = torch.cat([state, x], dim=-1)
    out = F.conv1d(padded, weight.unsqueeze(1), bias, groups=x.shape[1])
    return F.silu(out), padded[..., x.shape[-1] :].contiguous()


def kernel(x, state, weight, bias, spill=False, bug=None):
    t, width = x.shape[-1], weight.shape[1]
    padded = torch.cat([state * (bug != "state_ignored"), x], -1)
    weight = weight.flip(1) if bug == "taps_reversed" else weight
    acc = bias.float()[:, None] * (1.01 if bug == "bias_1pct_high" else 1)
    for tap in reversed(range(width)) if spill else range(width):
        term = padded[..., tap : tap + t].float() * weight[:, tap, None].float()
        if bug == "halo_one_short" and tap == 0:
            term[..., 64::64] = 0
        if bug == "at_most_4_taps" and tap >= 4:
            break
        acc = acc + term
    acc = through(acc, x.dtype, spill)
    if bug == "short_input_clears_state":  # The new state is taken from x alone.
        padded = F.pad(x, (width - 1, 0))
    start = t - (bug == "state_one_step_stale")
    return store(acc / (1 + (-acc).exp()), x.dtype, bug), padded[
        ..., start : start + width - 1
    ].clone()


def make(dtype, b, c, t, width, scale=1.0):
    x, state = (randn(dtype, b, c, n, scale=scale) for n in (t, width - 1))
    return x, state, randn(dtype, c, width, scale=0.5), randn(dtype, c)


def sized(dtype, elements, rng):
    t, c, b = dims(elements, rng, 900, 70)
    return make(dtype, b, c, t, rng.randint(2, min(4, t + 1)), magnitude(rng))


FAMILIES = [
    Family(
        "causal_conv",
        reference,
        lambda dtype: make(dtype, 2, 40, 101, 4),
        sized,
        correct=variants(kernel, fused={}, separate_activation={"spill": True}),
        subtle=variants(
            kernel, "output_1pct_high", "bias_1pct_high", "halo_one_short", "truncating_store"
        ),
        gross=variants(kernel, "state_ignored", "taps_reversed", "state_one_step_stale"),
        hidden=variants(kernel, "short_input_clears_state", "at_most_4_taps"),
    )
]
