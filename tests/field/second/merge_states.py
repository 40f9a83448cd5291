"""vllm-project/vllm#39148. A kernel that merges attention over a prefix with attention over a
suffix subtracted the larger log-sum-exp from both. Where neither part had any keys, both are minus
infinity, and the result was NaN where it should be zero."""

import math

import torch


def reference(prefix, prefix_lse, suffix, suffix_lse):
    wide = torch.promote_types(prefix.dtype, torch.float32)
    lse = torch.stack([prefix_lse.T, suffix_lse.T]).to(wide)
    empty = lse.isinf()
    weights = lse.masked_fill(empty, -math.inf).softmax(0).masked_fill(empty.all(0), 0.0)
    return (torch.stack([prefix, suffix]).to(wide) * weights[..., None]).sum(0).to(prefix.dtype)


def _merge(prefix, prefix_lse, suffix, suffix_lse, *, guard_empty):
    tokens, heads, _ = prefix.shape
    assert suffix.shape == prefix.shape
    assert prefix_lse.shape == suffix_lse.shape == (heads, tokens)
    wide = torch.promote_types(prefix.dtype, torch.float32)
    out = prefix.new_empty(prefix.shape)
    for first in range(0, tokens, 16):
        tile = slice(first, first + 16)
        a, b = (lse[:, tile].T.to(wide)[..., None] for lse in (prefix_lse, suffix_lse))
        # Some attention kernels mark a part with no keys by plus infinity.
        a, b = (lse.masked_fill(lse.isposinf(), -math.inf) for lse in (a, b))
        peak = a.maximum(b)
        if guard_empty:
            peak = peak.masked_fill(peak.isneginf(), 0.0)
        a, b = torch.exp(a - peak), torch.exp(b - peak)
        mass = a + b
        if guard_empty:
            mass = mass.masked_fill(mass == 0, 1.0)
        out[tile] = prefix[tile].to(wide) * (a / mass) + suffix[tile].to(wide) * (b / mass)
    return out


def good(prefix, prefix_lse, suffix, suffix_lse):
    return _merge(prefix, prefix_lse, suffix, suffix_lse, guard_empty=True)


def bad(prefix, prefix_lse, suffix, suffix_lse):
    return _merge(prefix, prefix_lse, suffix, suffix_lse, guard_empty=False)


def example():
    torch.manual_seed(1)
    prefix, suffix = (torch.randn(24, 4, 32).bfloat16() for _ in range(2))
    return prefix, torch.randn(4, 24), suffix, torch.randn(4, 24)


def trigger():
    part = torch.tensor([[[1.0, 2.0]], [[0.0, 0.0]]]).bfloat16()
    lse = torch.tensor([[0.5, -math.inf]])
    return part, lse, part.clone(), lse.clone()
