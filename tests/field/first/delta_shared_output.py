"""flashinfer-ai/flashinfer#4219. A gated-delta decode allocated its default output once, when it
compiled a kernel for a shape, and stored it with that kernel. All calls of the shape then return
one tensor. No single call is wrong: keep a result, call again with new values, and look at the
kept one."""

import functools

import torch


def reference(memory, query, key, value):
    k = key.float().unsqueeze(-1)
    written = memory.float() + k @ (value.float().unsqueeze(-2) - k.mT @ memory.float())
    return (query.float().unsqueeze(-2) @ written).squeeze(-2).to(value.dtype)


def _launch(memory, query, key, value, out):
    for head in range(memory.shape[1]):
        tile, k = memory[:, head].float(), key[:, head, :, None].float()
        miss = value[:, head].float() - (k * tile).sum(1)
        out[:, head] = (query[:, head, :, None].float() * (tile + k * miss[:, None])).sum(1)
    return out


@functools.cache
def _compiled(shape, dtype):
    return functools.partial(_launch, out=torch.empty(shape, dtype=dtype))


def good(memory, query, key, value):
    return _launch(memory, query, key, value, torch.empty(value.shape, dtype=value.dtype))


def bad(memory, query, key, value):
    return _compiled(value.shape, value.dtype)(memory, query, key, value)


def _inputs(batch, heads, keys, values):
    torch.manual_seed(1)
    vectors = (torch.randn(batch, heads, width).half() for width in (keys, keys, values))
    return torch.randn(batch, heads, keys, values), *vectors


def example():
    return _inputs(3, 2, 16, 24)


def trigger():
    return _inputs(1, 1, 2, 3)
