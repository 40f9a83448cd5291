"""vllm-project/vllm#50979. A sampler's top-k used the k-th largest logit as a threshold, so more
than k tokens survived whenever others equalled it. Random float32 logits almost never tie. Real
ones often do, since they were computed in 16 bits and only then widened."""

import math

import torch


def reference(scores, count):
    winners = scores.argsort(dim=1, descending=True, stable=True)[:, :count]
    return torch.full_like(scores, -math.inf).scatter(1, winners, scores.gather(1, winners))


def _filter(scores, count, *, ration_ties):
    assert count > 0
    blocks = scores.split(96, 1)
    finalists = torch.cat([block.sort(1, descending=True).values[:, :count] for block in blocks], 1)
    finalists = finalists.sort(1, descending=True).values[:, :count]
    threshold = finalists[:, -1:]
    room, kept = (finalists == threshold).sum(1, keepdim=True), []
    for block in blocks:
        drop, tied = block < threshold, block == threshold
        if ration_ties:
            drop |= tied & (tied.cumsum(1) > room)
            room = room - tied.sum(1, keepdim=True)
        kept.append(block.masked_fill(drop, -math.inf))
    return torch.cat(kept, 1)


def good(scores, count):
    return _filter(scores, count, ration_ties=True)


def bad(scores, count):
    return _filter(scores, count, ration_ties=False)


def example():
    torch.manual_seed(1)
    return torch.randn(6, 1500) * 3, 40


def trigger():
    return torch.tensor([[0.5, 4.0, 0.5, -1.0, 2.0, 0.5]]), 3
