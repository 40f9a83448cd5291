"""The SwiGLU block of a transformer."""

import torch
import torch.nn.functional as F
from user_kernels.family import Family
from user_kernels.first import common
from user_kernels.first.common import normal, product, rounded, store, variants


def reference(x, w_gate, w_up, w_down):
    return F.linear(F.silu(F.linear(x, w_gate)) * F.linear(x, w_up), w_down)


def mlp(x, w_gate, w_up, w_down, fused=True, act=F.silu, gain=1.0, fault=None):
    gate, up = product(x, w_gate.T), product(x, w_up.T)
    if not fused:
        gate, up = rounded(gate, x.dtype), rounded(up, x.dtype)
    hidden = (act(up) * gate if fault == "swap" else act(gate) * up).to(x.dtype)
    if fault == "unit":
        hidden[:, -1] = 0
    y = product(hidden, w_down.T, *((1, x.dtype) if fault == "narrow" else ()))
    if fault == "width":
        y[:, x.shape[1] :] = 0
    return store(y * gain, x.dtype, fault == "truncate")


def make(dtype, tokens, d, hidden, scale=1.0):
    weights = (normal(dtype, *s, scale=s[1] ** -0.5) for s in [(hidden, d)] * 2 + [(d, hidden)])
    return normal(dtype, tokens, d, scale=scale), *weights


def example(dtype):
    return make(dtype, 48, 96, 384)


def sized(dtype, elements, rng):
    d, tokens = common.split(elements, rng, (32, 300))
    hidden = common.affordable(rng, 5e5, tokens, 500)
    return make(dtype, tokens, d, hidden, common.any_scale(rng, 2))


CORRECT = variants(mlp, fused={}, projections_stored={"fused": False})
SUBTLE = variants(
    mlp,
    output_half_percent_large={"gain": 1.005},
    one_hidden_unit_lost={"fault": "unit"},
    truncating_store={"fault": "truncate"},
    narrow_accumulator={"fault": "narrow"},
)
GROSS = variants(
    mlp,
    gate_and_up_swapped={"fault": "swap"},
    quick_gelu_for_silu={"act": lambda x: x * torch.sigmoid(1.702 * x)},
)
HIDDEN = variants(
    mlp,
    output_as_wide_as_input={"fault": "width"},
    sigmoid_overflows={"act": lambda x: x * (x.exp() / (1 + x.exp()))},
)
FAMILIES = [Family("gated_mlp", reference, example, sized, CORRECT, SUBTLE, GROSS, HIDDEN)]
