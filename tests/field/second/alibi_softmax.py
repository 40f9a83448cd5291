"""ggml-org/llama.cpp#10683. A fused softmax worked out each row's head from its flat row number and
never wrapped it at the number of heads. Every sequence of a batch but the first got the ALiBi
slopes of heads that do not exist."""

import math

import torch


def reference(scores, mask, scale, max_bias):
    heads = scores.shape[1]
    wide = torch.promote_types(scores.dtype, torch.float32)
    base = 2 ** math.floor(math.log2(heads))
    powers = [h + 1 for h in range(base)] + [h + 0.5 for h in range(heads - base)]
    slopes = torch.tensor([2 ** (-max_bias * power / base) for power in powers], dtype=wide)
    logits = scores.to(wide) * scale + slopes[:, None, None] * mask.to(wide)
    return logits.softmax(-1).to(scores.dtype)


def _softmax(scores, mask, scale, max_bias, *, wrap_head):
    batch, heads, queries, keys = scores.shape
    assert mask.shape == (queries, keys)
    assert max_bias >= 0
    wide = torch.promote_types(scores.dtype, torch.float32)
    base = 1 << (heads.bit_length() - 1)
    rows = scores.reshape(batch * heads * queries, keys)
    out = scores.new_empty(rows.shape)
    for first in range(0, len(rows), 32):
        row = torch.arange(first, min(first + 32, len(rows)))
        head = row // queries
        if wrap_head:
            head = head % heads
        halves = torch.where(head < base, 2 * (head + 1), 2 * (head - base) + 1)
        slope = torch.exp2(halves.double() * (-max_bias / (2 * base))).to(wide)
        logits = rows[row].to(wide) * scale + slope[:, None] * mask[row % queries].to(wide)
        weights = torch.exp(logits - logits.amax(1, keepdim=True))
        out[first : first + 32] = weights / weights.sum(1, keepdim=True)
    return out.view(scores.shape)


def good(scores, mask, scale, max_bias):
    return _softmax(scores, mask, scale, max_bias, wrap_head=True)


def bad(scores, mask, scale, max_bias):
    return _softmax(scores, mask, scale, max_bias, wrap_head=False)


def example():
    torch.manual_seed(1)
    return torch.randn(1, 8, 16, 32).half(), (torch.rand(16, 32) * 2 - 1).half(), 0.1, 8.0


def trigger():
    return torch.zeros(2, 4, 1, 3).half(), torch.tensor([[-16.0, -8.0, 0.0]]).half(), 0.1, 8.0
