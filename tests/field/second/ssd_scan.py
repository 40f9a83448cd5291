"""vllm-project/vllm#23279. A Mamba-2 scan cuts a row of packed sequences into chunks and hands a
state from each chunk to the next. When a sequence began partway through a chunk, its initial state
was handed on with the decay of the whole chunk, the previous sequence's tokens included."""

import itertools
import math

import torch


def reference(inputs, steps, rates, writes, reads, initial, bounds):
    outputs, finals = torch.zeros(inputs.shape), []
    for sequence, (start, end) in enumerate(itertools.pairwise(bounds.tolist())):
        state = initial[sequence].float()
        for token in range(start, end):
            step = steps[token].float()[:, None, None]
            update = step * inputs[token].float()[..., None] * writes[token].float()
            state = state * torch.exp(step * rates.float()[:, None, None]) + update
            outputs[token] = state @ reads[token].float()
        finals.append(state)
    return outputs.to(inputs.dtype), torch.stack(finals)


def _scan(inputs, steps, rates, writes, reads, initial, bounds, *, from_sequence_start):
    (tokens, heads, width), bounds, chunk = inputs.shape, bounds.tolist(), 16
    assert (steps.shape, rates.shape) == ((tokens, heads), (heads,))
    assert writes.shape == reads.shape == (tokens, initial.shape[3])
    assert initial.shape[:3] == (len(bounds) - 1, heads, width)
    assert bounds == sorted(bounds)
    assert (bounds[0], bounds[-1]) == (0, tokens)
    decays = steps.float() * rates.float()
    assert not (decays > 0).any()
    outputs, states = inputs.new_empty(inputs.shape), initial.to(torch.float32, copy=True)
    for first in range(0, tokens, chunk):
        for sequence, (start, end) in enumerate(itertools.pairwise(bounds)):
            low, high = max(start, first), min(end, first + chunk)
            if low >= high:
                continue
            decay, write, read = decays[low:high], writes[low:high].float(), reads[low:high].float()
            fed = inputs[low:high].float() * steps[low:high, :, None].float()
            lag = (torch.arange(high - low)[:, None] - torch.arange(high - low))[..., None]
            fade = decay[:, None].where(lag > 0, 0.0).cumsum(0).where(lag >= 0, -math.inf).exp()
            within = torch.einsum("tsh,shp->thp", fade * (read @ write.T)[..., None], fed)
            carried = torch.einsum("hpn,tn->thp", states[sequence], read)
            outputs[low:high] = within + carried * decay.cumsum(0).exp()[..., None]
            origin = low if from_sequence_start or high == end else first
            states[sequence] *= decays[origin:high].sum(0).exp()[:, None, None]
            states[sequence] += torch.einsum("shp,sn->hpn", fed * fade[-1, ..., None], write)
    return outputs, states


def good(inputs, steps, rates, writes, reads, initial, bounds):
    return _scan(inputs, steps, rates, writes, reads, initial, bounds, from_sequence_start=True)


def bad(inputs, steps, rates, writes, reads, initial, bounds):
    return _scan(inputs, steps, rates, writes, reads, initial, bounds, from_sequence_start=False)


def _inputs(*bounds):
    torch.manual_seed(1)
    tokens, heads, width, size = bounds[-1], 4, 8, 12
    inputs = torch.randn(tokens, heads, width).bfloat16()
    steps = torch.nn.functional.softplus(torch.randn(tokens, heads) - 4).bfloat16()
    writes, reads = (torch.randn(tokens, size).bfloat16() for _ in range(2))
    initial = torch.randn(len(bounds) - 1, heads, width, size)
    return inputs, steps, -torch.rand(heads).exp(), writes, reads, initial, torch.tensor(bounds)


def example():
    return _inputs(0, 32, 64)


def trigger():
    return _inputs(0, 13, 24)
