"""Dao-AILab/flash-attention#2374 (also vllm-project/vllm#47305). A decode kernel masked the scores
beyond a sequence's end but still multiplied the whole block of values. Cache rows that nobody has
written can hold NaN, which a weight of zero does not remove."""

import math

import torch


def reference(query, key_cache, value_cache, used):
    out = torch.empty_like(query)
    for seq, count in enumerate(used.tolist()):
        logits = query[seq].float() @ key_cache[seq, :count].float().T / math.sqrt(query.shape[2])
        out[seq] = logits.softmax(1) @ value_cache[seq, :count].float()
    return out


def _decode(query, key_cache, value_cache, used, *, mask_values):
    assert ((used >= 0) & (used <= key_cache.shape[1])).all()
    out = query.new_zeros(query.shape)
    for seq, count in enumerate(used.tolist()):
        peaks, masses, parts = [], [], []
        for first in range(0, count, 32):
            keys = key_cache[seq, first : first + 32].float()
            values = value_cache[seq, first : first + 32].to(torch.float32, copy=True)
            logits = query[seq].float() @ keys.T / math.sqrt(query.shape[2])
            logits[:, count - first :] = -math.inf
            if mask_values:
                values[count - first :] = 0.0
            peaks.append(logits.amax(1, keepdim=True).clamp_min(torch.finfo().min))
            weights = torch.exp(logits - peaks[-1])
            masses.append(weights.sum(1, keepdim=True))
            parts.append(weights @ values)
        if parts:
            share = torch.stack(peaks).softmax(0)
            out[seq] = (share * torch.stack(parts)).sum(0) / (share * torch.stack(masses)).sum(0)
    return out


def good(query, key_cache, value_cache, used):
    return _decode(query, key_cache, value_cache, used, mask_values=True)


def bad(query, key_cache, value_cache, used):
    return _decode(query, key_cache, value_cache, used, mask_values=False)


def _inputs(used, heads, capacity, width):
    torch.manual_seed(1)
    tensors = (torch.randn(len(used), rows, width).half() for rows in (heads, capacity, capacity))
    return *tensors, torch.tensor(used, dtype=torch.int32)


def example():
    return _inputs([45, 96, 11], 4, 96, 32)


def trigger():
    query, key_cache, value_cache, used = _inputs([3], 1, 4, 2)
    value_cache[0, 3] = math.nan
    return query, key_cache, value_cache, used
