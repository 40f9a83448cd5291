"""Gated linear attention in chunks, against the float32 recurrence."""

import torch
import torch.nn.functional as F
from user_kernels.family import Family
from user_kernels.second.common import depth, dims, magnitude, randn, store, through, variants


def reference(q, k, v, gate, initial):
    decay = (F.logsigmoid(gate.float()) / 16).exp()
    state, out = initial.clone(), torch.zeros_like(v)
    for t in range(q.shape[1]):
        update = torch.einsum("bk,bv->bkv", k[:, t].float(), v[:, t].float())
        state = state * decay[:, t, None, None] + update
        out[:, t] = torch.einsum("bk,bkv->bv", q[:, t].float() * q.shape[-1] ** -0.5, state)
    return out, state


def kernel(q, k, v, gate, initial, chunk=32, rounds=True, bug=None):
    dtype, scale = q.dtype, (v if bug == "scale_from_value_width" else q).shape[-1] ** -0.5
    g = F.logsigmoid(gate.float()) / 16 * (1.01 if bug == "log_decay_1pct_high" else 1)
    g = -(-gate.float()).exp().log1p() / 16 if bug == "log_sigmoid_overflows" else g
    g = through(g.exp(), dtype).log() if bug == "decay_16_bit" else g
    narrow = bug == "state_16_bit"
    chunk, rounds = (1, False) if narrow else (chunk, rounds)
    state, outs = initial * (bug != "initial_state_ignored"), []
    for i in range(0, q.shape[1], chunk):
        qc, kc, vc, gc = (t[:, i : i + chunk].float() for t in (q, k, v, g[..., None]))
        run = gc.cumsum(1)
        scores = (qc @ kc.mT * (run - run.mT).exp()).tril(-1 if bug == "diagonal_lost" else 0)
        carried = (run - gc if bug == "carry_decays_a_step_late" else run).exp()
        inter = qc @ through(state, dtype, rounds) * carried
        outs.append((inter + through(scores, dtype, rounds) @ vc) * scale)
        last = run[:, -1:]
        update = through(kc * (last - run).exp(), dtype, rounds).mT @ vc
        if bug == "padding_decays_state":
            last = last + (chunk - qc.shape[1]) * F.logsigmoid(torch.tensor(0.0)) / 16
        state = through(state * last.exp() + update, dtype, narrow)
    return store(torch.cat(outs, 1), dtype, bug), state


def make(dtype, b, t, dk, dv, scale=1.0, bias=2.5):
    q, k, v = randn(dtype, b, t, dk), randn(dtype, b, t, dk), randn(dtype, b, t, dv, scale=scale)
    return q, k, v, randn(dtype, b, t, mean=bias), randn(torch.float32, b, dk, dv, scale=scale)


def sized(dtype, elements, rng):
    t, dv, b = dims(elements, rng, rng.choice([20, 90]), 48)
    dk = depth(elements, rng, min(t, 32), 5_000_000)
    return make(dtype, b, t, dk, dv, magnitude(rng), rng.uniform(-3, 4))


FAMILIES = [
    Family(
        "chunked_scan",
        reference,
        lambda dtype: make(dtype, 8, 108, 16, 16),
        sized,
        correct=variants(
            kernel,
            chunks_of_32={},
            chunks_of_64={"chunk": 64},
            float32_chunks={"chunk": 16, "rounds": False},
        ),
        subtle=variants(
            kernel,
            "decay_16_bit",
            "state_16_bit",
            "log_decay_1pct_high",
            "carry_decays_a_step_late",
            "truncating_store",
        ),
        gross=variants(kernel, "diagonal_lost", "initial_state_ignored", "padding_decays_state"),
        hidden=variants(kernel, "scale_from_value_width", "log_sigmoid_overflows"),
    )
]
