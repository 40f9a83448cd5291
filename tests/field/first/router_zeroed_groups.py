"""sgl-project/sglang#3705 (compare vllm-project/vllm#13474). A router first picks groups of experts
and then experts within them. It ruled out the other groups by setting their scores to zero, which
beats every real score once the correction bias makes those negative. This version keeps 2 of 3
groups and sends a token to 3 experts."""

import math

import torch

_GROUPS, _OPEN, _CHOSEN = 3, 2, 3


def reference(gating, correction):
    affinity = torch.sigmoid(gating.float())
    ranking = affinity + correction.float()
    best = ranking.reshape(len(gating), _GROUPS, -1).amax(2)
    shut = torch.ones_like(best, dtype=torch.bool).scatter(1, best.topk(_OPEN).indices, False)
    shut = shut.repeat_interleave(gating.shape[1] // _GROUPS, 1)
    experts = ranking.masked_fill(shut, -math.inf).topk(_CHOSEN).indices
    return experts, affinity.gather(1, experts)


def _places(scores):
    """Each column's place in its row, from 0 for the largest. The earlier one wins a tie."""
    scores = scores.masked_fill(scores.isnan(), math.inf)  # As in torch.topk, NaN comes first.
    mine, other = scores[:, :, None], scores[:, None]
    column = torch.arange(scores.shape[1])
    return ((other > mine) | ((other == mine) & (column < column[:, None]))).sum(2)


def _route(gating, correction, ruled_out):
    size = gating.shape[1] // _GROUPS
    assert size * _GROUPS == gating.shape[1]
    affinity = torch.sigmoid(gating.float())
    ranking = affinity + correction.float()
    groups = ranking.split(size, 1)
    places = _places(torch.stack([group.amax(1) for group in groups], 1))
    for group, place in zip(groups, places.T, strict=True):
        group[place >= _OPEN] = ruled_out
    experts = _places(ranking).argsort(1)[:, :_CHOSEN].contiguous()
    return experts, affinity.gather(1, experts)


def good(gating, correction):
    return _route(gating, correction, -math.inf)


def bad(gating, correction):
    return _route(gating, correction, 0.0)


def example():
    torch.manual_seed(1)
    return torch.randn(20, 48), torch.randn(48) * 0.05


def trigger():
    return torch.tensor([[2.0, 0.5, -1.0, -3.0, 1.5, 1.0]]), torch.full((6,), -1.5)
