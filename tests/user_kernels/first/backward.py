"""Backward passes of causal attention and of an RMS norm, against autograd."""

import math

import torch
from user_kernels.family import Family
from user_kernels.first import common
from user_kernels.first.common import any_scale, normal, product, rounded, row_sum, store, variants


@torch.enable_grad()
def attention_reference(q, k, v, grad_out):
    q, k, v = (x.detach().requires_grad_() for x in (q, k, v))
    scores = q.float() @ k.float().mT * q.shape[-1] ** -0.5
    future = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1)
    out = scores.masked_fill(future, -math.inf).softmax(-1).to(v.dtype) @ v
    return torch.autograd.grad(out, (q, k, v), grad_out)


@torch.enable_grad()
def norm_reference(x, weight, grad_out, eps):
    x, weight = x.detach().requires_grad_(), weight.detach().requires_grad_()
    h = x.float()
    y = h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + eps) * weight.float()
    return torch.autograd.grad(y.to(x.dtype), (x, weight), grad_out)


def attention(q, k, v, grad_out, tile=32, saved_output=True, fault=None):
    dtype, scale, tokens = q.dtype, q.shape[-1] ** -0.5, torch.arange(q.shape[1])
    scale = v.shape[-1] ** -0.5 if fault == "width" else scale
    grad_out = common.as_dense(grad_out) if fault == "strides" else grad_out
    q, k, v, grad_out = (x.float() for x in (q, k, v, grad_out))
    s = (q @ k.mT * scale).masked_fill(tokens > tokens[:, None], -math.inf)
    lse = s.logsumexp(-1, keepdim=True)
    p, dp = torch.exp(s - (rounded(lse, dtype) if fault == "lse" else lse)), grad_out @ v.mT
    if saved_output:  # FlashAttention takes this sum from the forward pass's 16-bit output.
        out = rounded(product(s.softmax(-1).to(dtype), v, tile), dtype)
        delta = (out * grad_out).sum(-1, keepdim=True)
    else:
        delta = (p * dp).sum(-1, keepdim=True)
    ds = (p * (dp if fault == "delta" else dp - delta)).to(dtype)
    dq = product(ds, k, tile) * scale * (1.01 if fault == "dq" else 1)
    dk = product(ds.mT, q, tile) * (1 if fault == "unscaled" else scale)
    if fault == "query":
        p[:, -1] = 0
    dv = product(p.to(dtype).mT, grad_out, *((1, dtype) if fault == "narrow" else (tile,)))
    return tuple(store(x, dtype, fault == "truncate") for x in (dq, dk, dv))


def norm(x, weight, grad_out, eps, rows_per_block=32, expanded=False, fault=None):
    h, dy, n = x.float(), grad_out.float(), x.shape[1]
    r = torch.rsqrt(row_sum(h * h) / n + (1e-6 if fault == "eps" else eps))
    g = dy if fault == "weight" else dy * weight.float()
    dot = 0 if fault == "projection" else row_sum((g * h)[:, :-1] if fault == "term" else g * h) / n
    dx = g * r - h * (dot * r**3) if expanded else (g - h * r * (dot * r)) * r
    terms = (dy * h * r)[: -1 if fault == "row" else None].T
    if fault == "tail":
        terms[:, len(x) // rows_per_block * rows_per_block :] = 0
    dw = row_sum(terms, 1, x.dtype) if fault == "narrow" else row_sum(terms, rows_per_block)
    dx = dx * (1.01 if fault == "dx" else 1)
    return tuple(store(y, x.dtype, fault == "truncate") for y in (dx, dw[:, 0]))


def attention_example(dtype):
    return tuple(normal(dtype, 3, 96, 32) for _ in range(4))


def attention_sized(dtype, elements, rng):
    d, n, heads = common.split(elements, rng, (32, 128), (2, 130 if elements < 200_000 else 24))
    scales = any_scale(rng, 1), 1, any_scale(rng, 2), any_scale(rng, 2)
    return tuple(normal(dtype, heads, n, d, scale=scale) for scale in scales)


def make(dtype, n, rows, scale=1.0, grad_scale=1.0):
    x, weight = normal(dtype, rows, n, scale=scale), normal(dtype, n, scale=0.2, mean=1)
    return x, weight, normal(dtype, rows, n, scale=grad_scale), 1e-6


def norm_example(dtype):
    return make(dtype, 128, 192)


def norm_sized(dtype, elements, rng):
    shape = common.split(elements, rng, (32, rng.choice([100, 3000])))
    return make(dtype, *shape, any_scale(rng, 3), any_scale(rng, 2))


FAMILIES = [
    Family(
        "attention_backward",
        attention_reference,
        attention_example,
        attention_sized,
        correct=variants(attention, flash={}, sum_recomputed={"saved_output": False, "tile": 64}),
        subtle=variants(
            attention,
            dq_1_percent_large={"fault": "dq"},
            last_query_lost_from_dv={"fault": "query"},
            log_sum_exp_in_16_bits={"fault": "lse"},
            narrow_accumulator_for_dv={"fault": "narrow"},
            truncating_store={"fault": "truncate"},
        ),
        gross=variants(
            attention, row_sum_left_out={"fault": "delta"}, dk_unscaled={"fault": "unscaled"}
        ),
        hidden=variants(
            attention,
            scale_from_value_width={"fault": "width"},
            gradient_strides_ignored={"fault": "strides"},
        ),
    ),
    Family(
        "rms_norm_backward",
        norm_reference,
        norm_example,
        norm_sized,
        correct=variants(norm, factored={}, expanded={"expanded": True, "rows_per_block": 256}),
        subtle=variants(
            norm,
            dx_1_percent_large={"fault": "dx"},
            last_term_lost={"fault": "term"},
            last_row_lost_from_dw={"fault": "row"},
            narrow_accumulator_for_dw={"fault": "narrow"},
            truncating_store={"fault": "truncate"},
        ),
        gross=variants(
            norm, projection_left_out={"fault": "projection"}, weight_left_out={"fault": "weight"}
        ),
        hidden=variants(
            norm, eps_hard_coded={"fault": "eps"}, partial_block_lost_from_dw={"fault": "tail"}
        ),
    ),
]
