"""Linear attention with a decay, on [heads, steps, width], with a float32 final state."""

import math

import torch
from user_kernels.family import Family
from user_kernels.first import common
from user_kernels.first.common import normal, rounded, store, variants


def reference(q, k, v, log_decay):
    dtype = q.dtype
    q, k, v = q.float(), k.float(), v.float()
    state, outputs = q.new_zeros(q.shape[0], q.shape[2], v.shape[2]), []
    for t in range(q.shape[1]):
        state = state * log_decay[:, t, None, None].exp() + k[:, t, :, None] * v[:, t, None, :]
        outputs.append(torch.einsum("hk,hkv->hv", q[:, t], state))
    return torch.stack(outputs, dim=1).to(dtype), state


def chunked(q, k, v, log_decay, chunk=32, wide_operands=False, fault=None):
    def operand(x):
        return x if wide_operands else rounded(x, q.dtype)

    state, outputs = torch.zeros(q.shape[0], q.shape[2], v.shape[2]), []
    for steps in common.tiles(q.shape[1], chunk):
        qc, kc, vc = (x[:, steps].float() for x in (q, k, v))
        g = log_decay[:, steps, None].cumsum(1) * (1.01 if fault == "decay" else 1)
        g = rounded(g, q.dtype) if fault == "gate" else g
        seen = torch.ones(g.shape[1], g.shape[1]).tril(-1 if fault == "diagonal" else 0).bool()
        scores = qc @ kc.mT * (g - g.mT).masked_fill(~seen, -math.inf).exp()
        if fault == "factored":
            scores = ((qc * g.exp()) @ (kc * (-g).exp()).mT).masked_fill(~seen, 0)
        outputs.append(qc @ operand(state) * g.exp() + operand(scores) @ vc)
        if fault == "tail" and g.shape[1] < chunk:
            break
        kc = operand(kc * (g[:, -1:] - g).exp())
        if fault == "term" and steps.start == 0:
            kc[:, -1] = 0
        state = state * (1 if fault == "carry" else g[:, -1:].exp()) + kc.mT @ vc
        state = rounded(state, q.dtype) if fault == "narrow" else state
    return store(torch.cat(outputs, 1), q.dtype, fault == "truncate"), state


def make(dtype, heads, steps, dk, dv, scale=1.0):
    q, k = normal(dtype, heads, steps, dk, scale=dk**-0.5), normal(dtype, heads, steps, dk)
    log_decay = -torch.logspace(-2.5, 0.3, heads)[:, None] * torch.rand(heads, steps)
    return q, k, normal(dtype, heads, steps, dv, scale=scale), log_decay


def example(dtype):
    return make(dtype, 4, 96, 16, 32)


def sized(dtype, elements, rng):
    dv, steps, heads = common.split(elements, rng, (16, 64), (1, 100))
    dk = common.affordable(rng, 6e6, elements, min(steps, 32))
    return make(dtype, heads, steps, dk, dv, common.any_scale(rng))


CORRECT = variants(
    chunked, chunks_of_32={}, chunks_of_16={"chunk": 16}, float32_operands={"wide_operands": True}
)
SUBTLE = variants(
    chunked,
    summed_gate_in_16_bits={"fault": "gate", "chunk": 64},
    state_in_16_bits_each_step={"fault": "narrow", "chunk": 1},
    decay_1_percent_off={"fault": "decay"},
    one_key_lost_from_state={"fault": "term"},
    truncating_store={"fault": "truncate"},
)
GROSS = variants(chunked, diagonal_lost={"fault": "diagonal"}, state_not_decayed={"fault": "carry"})
HIDDEN = variants(
    chunked,
    factored_decay_overflows={"fault": "factored"},
    partial_chunk_lost_from_state={"fault": "tail"},
)
FAMILIES = [Family("chunked_scan", reference, example, sized, CORRECT, SUBTLE, GROSS, HIDDEN)]
