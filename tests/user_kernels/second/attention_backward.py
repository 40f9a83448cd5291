"""The gradients of causal attention, against autograd through the fused operator."""

import torch
import torch.nn.functional as F
from user_kernels.family import Family
from user_kernels.second.common import dims, dot, magnitude, randn, store, through, variants


def reference(q, k, v, grad):
    with torch.enable_grad():
        leaves = [t.detach().requires_grad_() for t in (q, k, v)]
        out = F.scaled_dot_product_attention(*leaves, is_causal=True)
        return torch.autograd.grad(out, leaves, grad)


def kernel(q, k, v, grad, tile=32, rounds=True, bug=None):
    dtype, (n, d) = q.dtype, q.shape[-2:]
    d = 32 if bug == "scale_hard_coded" else d
    q, k, v, grad = (t.float() for t in (q, k, v, grad))
    s = (q @ k.mT * d**-0.5).masked_fill(torch.ones(n, n).triu(1).bool(), -torch.inf)
    lse = s.exp().sum(-1).log() if bug == "lse_without_maximum" else s.logsumexp(-1)
    p = (s - lse[..., None]).exp()
    p16 = through(p, dtype, rounds)
    terms = through(p16 @ v, dtype, rounds) * grad
    delta = (terms[..., :-1] if bug == "delta_loses_a_feature" else terms).sum(-1, keepdim=True)
    ds = through(p * (grad @ v.mT - (0 if bug == "no_delta" else delta)), dtype, rounds)
    dq = dot(ds, k, tile) * (1 if bug == "dq_not_scaled" else d**-0.5)
    rows = slice(-1 if bug == "dk_loses_last_query" else None)
    dk = dot(ds[:, :, rows].mT, q[:, :, rows], tile) * d**-0.5
    dk = dk * 1.01 if bug == "dk_1pct_high" else dk
    dv = (
        dot(p16.mT, grad, 1, total=dtype) if bug == "dv_16_bit_atomics" else dot(p16.mT, grad, tile)
    )
    return tuple(store(t, dtype, bug) for t in (dq, dk, dv))


def make(dtype, shape, scales=(1, 1, 1, 1)):
    return tuple(randn(dtype, *shape, scale=s) for s in scales)


def sized(dtype, elements, rng):
    d, n, h, b = dims(elements, rng, 80, 19 if elements > 100_000 else 150, 3)
    return make(dtype, (b, h, n, d), (magnitude(rng, -2, 1), 1, magnitude(rng), magnitude(rng)))


FAMILIES = [
    Family(
        "attention_backward",
        reference,
        lambda dtype: make(dtype, (1, 2, 120, 32)),
        sized,
        correct=variants(kernel, flash_backward={}, float32_backward={"rounds": False, "tile": 64}),
        subtle=variants(
            kernel,
            "dk_1pct_high",
            "dk_loses_last_query",
            "delta_loses_a_feature",
            "dv_16_bit_atomics",
            "truncating_store",
        ),
        gross=variants(kernel, "no_delta", "dq_not_scaled"),
        hidden=variants(kernel, "scale_hard_coded", "lse_without_maximum"),
    )
]
