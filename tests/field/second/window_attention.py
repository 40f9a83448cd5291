"""huggingface/transformers#39408. A model's sliding window counts the query's own token, but the
attention kernel it was handed to counts only the tokens before it. Each query far enough into the
sequence therefore saw one key too many."""

import math

import torch


def reference(query, key, value, window):
    age = torch.arange(query.shape[1])[:, None] - torch.arange(key.shape[1])
    logits = query.float() @ key.float().mT / math.sqrt(query.shape[2])
    weights = logits.masked_fill((age < 0) | (age >= window), -math.inf).softmax(2)
    return (weights @ value.float()).to(query.dtype)


def _attend(query, key, value, reach):
    heads, tokens, width = query.shape
    assert key.shape == query.shape
    assert value.shape[:2] == (heads, tokens)
    assert reach >= 0
    out, positions = query.new_empty(value.shape), torch.arange(tokens)
    for top in range(0, tokens, 32):
        rows = slice(top, top + 32)
        tile = query[:, rows].float()
        peak, mass = torch.full(tile.shape[:2], -math.inf), torch.zeros(tile.shape[:2])
        mix = torch.zeros(*tile.shape[:2], value.shape[2])
        for first in range(max(top - reach, 0) // 16 * 16, min(top + 32, tokens), 16):
            block = slice(first, first + 16)
            age = positions[rows, None] - positions[block]
            logits = torch.bmm(tile, key[:, block].float().mT) / math.sqrt(width)
            logits = logits.masked_fill((age < 0) | (age > reach), -math.inf)
            before, peak = peak, peak.maximum(logits.amax(2))
            origin = peak.masked_fill(peak.isneginf(), 0.0)
            fade, weights = (before - origin).exp(), (logits - origin[..., None]).exp()
            mass = mass * fade + weights.sum(2)
            mix = mix * fade[..., None] + torch.bmm(weights, value[:, block].float())
        out[:, rows] = mix / mass[..., None]
    return out


def good(query, key, value, window):
    return _attend(query, key, value, window - 1)


def bad(query, key, value, window):
    return _attend(query, key, value, window)


def _inputs(heads, tokens, width, window):
    torch.manual_seed(1)
    return *(torch.randn(heads, tokens, width).bfloat16() for _ in range(3)), window


def example():
    return _inputs(2, 48, 32, 128)


def trigger():
    return _inputs(1, 6, 4, 2)
