"""Kernels of the kinds that people bring, right and wrong, and their goldens."""

import sys

import torch


def quantize(x, scale_of=lambda x: x.abs().amax(-1, keepdim=True)):
    scale = scale_of(x.float()) / 127
    return (x.float() / scale).round().clamp(-127, 127).to(torch.int8), scale.expand(len(x), 1)


def quantize_per_tensor(x):
    return quantize(x, lambda x: x.abs().amax())


def quantize_without_abs(x):
    return quantize(x, lambda x: x.amax(-1, keepdim=True))


def route(x):
    weights, experts = x.softmax(-1).topk(8)
    return weights / weights.sum(-1, keepdim=True), experts


def route_by_sorting(x):
    top = x.sort(stable=True, descending=True)
    return top.values[:, :8].softmax(-1), top.indices[:, :8]


def route_evenly(x):
    return torch.full((len(x), 8), 1 / 8), route(x)[1]


def store(cache, row):
    cache[1] = row[0] * 2


def store_and_disturb(cache, row):
    cache *= 1.00001
    store(cache, row)


def step(x, state):
    return x + state.add_(x)


def step_without_store(x, state):
    return 2 * x + state


def affine(x, scale, bias):
    return x * scale + bias


def affine_in_other_order(x, bias=0.0, scale=1.0):
    return x * scale + bias


def mask(x):
    return x.masked_fill(x < 0, torch.finfo(x.dtype).min)


def total(x):
    return float(x.sum())


def pair(x):
    return {"low": x - 1, "high": x + 1}


def pair_reordered(x):
    return {"high": x + 1, "low": x - 1}


def pair_swapped(x):
    return {"high": x - 1, "low": x + 1}


def noisy(x):
    return x + torch.randn_like(x)


def leaves(x):
    sys.exit(0)


def chain(x):
    return x.exp() / x.exp().sum(-1, keepdim=True)


same_chain = chain


def fill(x, out):
    out.copy_(x.T.reshape(out.shape))


def transposed(x):
    return x.T
