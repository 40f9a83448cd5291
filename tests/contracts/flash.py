"""Attention by tiles of keys, as FlashAttention computes it, with faults to choose from."""

import math
from itertools import pairwise

import torch

TILE = 48
FAULTS = ["tail", "no_rescale", "own_key_hidden", "narrow_sum", "no_maximum", "scale", "one_head"]


def _scores(q, k, first, keys, fault, causal, left, softcap, slopes):
    scores = q.float() @ k.float().mT * (q.shape[-1] ** -0.5 * (1.02 if fault == "scale" else 1))
    if softcap:
        scores = (scores / softcap).tanh() * softcap
    queries = q.shape[-2]
    places = torch.arange(queries)[:, None] + (0 if causal == "top_left" else keys - queries)
    behind = places - torch.arange(first, first + k.shape[-2])
    if slopes is not None:
        scores = scores - slopes[:, None, None] * behind.abs()
    if causal:
        scores = scores.masked_fill(behind < (fault == "own_key_hidden") * (places > 0), -math.inf)
    return scores if left is None else scores.masked_fill(behind > left, -math.inf)


def flash(
    q, k, v, slopes=None, sinks=None, *, causal=None, left=None, softcap=0, lse=False, fault=""
):
    k, v = (each.repeat_interleave(q.shape[-3] // each.shape[-3], -3) for each in (k, v))
    keys = k.shape[-2]
    top = torch.full((*q.shape[:-1], 1), -math.inf)
    top = top if sinks is None else top.maximum(sinks[:, None, None])
    total = torch.full_like(top, float(sinks is not None))
    total = total if sinks is None else (sinks[:, None, None] - top).exp()
    sums = torch.zeros(*q.shape[:-1], v.shape[-1])
    is_cut = fault == "tail" and keys > TILE and keys % 16
    for first in range(0, keys - keys % 16 * bool(is_cut), TILE):
        end = min(first + TILE, keys - keys % 16 * bool(is_cut))
        scores = _scores(q, k[..., first:end, :], first, keys, fault, causal, left, softcap, slopes)
        before, top = top, top.maximum(scores.detach().amax(-1, keepdim=True))
        shift = top.nan_to_num(neginf=0) * (fault != "no_maximum")
        weights, kept = (scores - shift).exp(), (before - shift).exp()
        kept = torch.ones_like(kept) if fault == "no_maximum" else kept
        total = total * kept + weights.sum(-1, keepdim=True)
        weights = weights.to(v.dtype).float()
        sums = sums * (1 if fault == "no_rescale" else kept)
        if fault == "narrow_sum":
            for key in range(end - first):
                sums = (
                    (sums + weights[..., key, None] * v[..., first + key, None, :])
                    .bfloat16()
                    .float()
                )
        else:
            sums = sums + weights @ v[..., first:end, :].float()
    out = sums / total.masked_fill(total == 0, 1)
    if fault == "one_head":
        out[..., -1, :, :] *= 1.02
    return (out.to(q.dtype), (top + total.log())[..., 0]) if lse else out.to(q.dtype)


def _joined(parts, lse):
    if not lse:
        return torch.cat(parts, 1).transpose(0, 1)
    return _joined([out for out, _ in parts], False), torch.cat([sums for _, sums in parts], 1)


def packed(q, k, v, query_starts, key_starts, lse=False, **options):
    spans = zip(pairwise(query_starts.tolist()), pairwise(key_starts.tolist()), strict=True)
    q, k, v = (each.transpose(0, 1) for each in (q, k, v))
    return _joined(
        [flash(q[:, a:b], k[:, c:d], v[:, c:d], lse=lse, **options) for (a, b), (c, d) in spans],
        lse,
    )


def paged(q, k, v, table, lengths, **options):
    """Pages are [P, S, H, D], and queries [B, H, Q, D]."""

    def own(pages, row, length):
        return (
            pages[row[: -(-length // pages.shape[1])].long()].flatten(0, 1)[:length].transpose(0, 1)
        )

    rows = zip(q, table, lengths.tolist(), strict=True)
    return torch.stack(
        [flash(each, own(k, *rest), own(v, *rest), **options) for each, *rest in rows]
    )
