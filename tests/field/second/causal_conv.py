"""fla-org/flash-linear-attention#1141. The backward pass of a causal convolution assumed that a
chunk has enough tokens to refill the state it hands on. For a shorter chunk it gave each token the
gradient of the wrong state slot, and gave none to the old state that was still being carried."""

import torch
from torch.nn import functional


def reference(grad_output, grad_final_state, weight):
    """Gradients of the tokens and the initial state, both laid out as (batch, time, channel)."""
    wide = torch.promote_types(grad_output.dtype, torch.float32)
    tokens, (channels, width) = grad_output.shape[1], weight.shape
    taps = weight.to(wide)[:, None]
    grad = functional.conv_transpose1d(grad_output.to(wide).mT, taps, groups=channels).mT
    grad[:, tokens:] += grad_final_state.to(wide)
    grad = grad.to(grad_output.dtype)
    return grad[:, width - 1 :].contiguous(), grad[:, : width - 1].contiguous()


def _backward(grad_output, grad_final_state, weight, *, short_chunks):
    (batch, tokens, channels), slots = grad_output.shape, weight.shape[1] - 1
    assert weight.shape == (channels, slots + 1)
    assert grad_final_state.shape == (batch, slots, channels)
    wide = torch.promote_types(grad_output.dtype, torch.float32)

    def gather(times):
        total = torch.zeros(batch, len(times), channels, dtype=wide)
        for tap in range(slots + 1):
            reader = times + slots - tap
            valid = (reader >= 0) & (reader < tokens)
            total[:, valid] += grad_output[:, reader[valid]].to(wide) * weight[:, tap].to(wide)
        return total

    oldest_kept = tokens - slots if short_chunks else max(tokens - slots, 0)
    grad_tokens = grad_output.new_empty(batch, tokens, channels)
    for first in range(0, tokens, 32):
        times = torch.arange(first, min(first + 32, tokens))
        total, kept = gather(times), times >= oldest_kept
        total[:, kept] += grad_final_state[:, times[kept] - oldest_kept].to(wide)
        grad_tokens[:, first : first + 32] = total
    grad_state = gather(torch.arange(-slots, 0))
    if short_chunks and tokens < slots:
        grad_state[:, tokens:] += grad_final_state[:, : slots - tokens].to(wide)
    return grad_tokens, grad_state.to(grad_output.dtype)


def good(grad_output, grad_final_state, weight):
    return _backward(grad_output, grad_final_state, weight, short_chunks=True)


def bad(grad_output, grad_final_state, weight):
    return _backward(grad_output, grad_final_state, weight, short_chunks=False)


def example():
    torch.manual_seed(1)
    return tuple(torch.randn(shape).bfloat16() for shape in ((2, 64, 48), (2, 3, 48), (48, 4)))


def trigger():
    torch.manual_seed(1)
    return tuple(torch.randn(shape).bfloat16() for shape in ((1, 2, 5), (1, 3, 5), (5, 4)))
