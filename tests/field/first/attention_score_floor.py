"""flashinfer-ai/flashinfer#4401. An attention kernel seeded its running maximum, which it keeps
before scaling, with -50,000. A query whose every product is well under that number never raises
the maximum, so all of its weights vanish and it returns zeros."""

import math

import torch


def reference(query, key, value):
    logits = torch.einsum("hqd,hkd->hqk", query.float(), key.float()) / math.sqrt(query.shape[2])
    return torch.einsum("hqk,hkd->hqd", logits.softmax(2), value.float()).to(query.dtype)


def _attend(query, key, value, seed):
    heads, queries, width = query.shape
    peak, mass = torch.full((heads, queries), seed), torch.zeros(heads, queries)
    mix = torch.zeros(heads, queries, value.shape[2])
    for first in range(0, key.shape[1], 24):
        block = slice(first, first + 24)
        products = torch.bmm(query.float(), key[:, block].float().mT)
        before, peak = peak, peak.maximum(products.amax(2))
        origin = peak.masked_fill(peak.isneginf(), 0.0)
        fade = torch.exp((before - origin) / math.sqrt(width))
        weights = torch.exp((products - origin[..., None]) / math.sqrt(width))
        mass = mass * fade + weights.sum(2)
        mix = mix * fade[..., None] + torch.bmm(weights, value[:, block].float())
    return (mix / mass.masked_fill(mass == 0, 1.0)[..., None]).to(query.dtype)


def good(query, key, value):
    return _attend(query, key, value, -math.inf)


def bad(query, key, value):
    return _attend(query, key, value, -50_000.0)


def example():
    torch.manual_seed(1)
    return tuple(torch.randn(2, tokens, 32).bfloat16() for tokens in (12, 72, 72))


def trigger():
    return tuple(torch.full((1, 2, 4), fill).bfloat16() for fill in (160.0, -160.0, 3.0))
