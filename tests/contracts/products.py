"""Products by tiles of terms, which unpack their own codes, with faults to choose from."""

import torch
import torch.nn.functional as F

TILE = 32
FAULTS = ["tail", "narrow_sum", "term_twice", "truncated", "last_column", "scale"]
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def tiled(a, b, fault="", scales=None):
    """In float32. `scales(first)` is for the tile that starts there."""
    terms = a.shape[-1]
    sums = torch.zeros(*a.shape[:-1], b.shape[-1])
    end = terms - terms % TILE if fault == "tail" and terms > TILE else terms
    step = 1 if fault == "narrow_sum" else getattr(scales, "tile", TILE)
    for first in range(0, end, step):
        part = a[..., first : first + step].float() @ b[..., first : first + step, :].float()
        sums = sums + (part * scales(first) if scales else part)
        sums = sums.bfloat16().float() if fault == "narrow_sum" else sums
    if fault == "term_twice":
        sums += a[..., -1:].float() @ b[..., -1:, :].float()
    if fault == "last_column":
        sums[..., -1] *= 1.03
    if fault == "truncated":
        sums = (sums.view(torch.int32) & -0x10000).view(torch.float32)
    return sums * 1.005 if fault == "scale" else sums


def plain(a, b, fault=""):
    return tiled(a, b, fault).to(a.dtype)


def with_epilogue(a, b, bias):
    return F.gelu(tiled(a, b) + bias, approximate="tanh").to(a.dtype)


def grouped(a, b, ends):
    out = torch.empty(len(a), b.shape[-1], dtype=a.dtype)
    for each, first, end in zip(b, [0, *ends.tolist()], ends.tolist(), strict=False):
        out[first:end] = plain(a[first:end], each)
    return out


def by_rows(a, b, a_scale, b_scale):
    return (tiled(a, b) * a_scale * b_scale).bfloat16()


def by_blocks(a, b, a_scale, b_scale, terms=128, columns=128):
    def scales(first):
        own = b_scale[first // terms].float().repeat_interleave(columns)[: b.shape[1]]
        return a_scale[:, first // terms, None].float() * own

    scales.tile = min(terms, TILE)
    return tiled(a, b, scales=scales)


def floats4(pairs):
    """Along the last axis."""
    pairs = pairs.view(torch.uint8).long()
    return E2M1[torch.stack([pairs % 16, pairs // 16], -1).flatten(-2)]


def mxfp4(a, b, a_scale, b_scale):
    return by_blocks(floats4(a), floats4(b.T).T, a_scale, b_scale, 32, 1).bfloat16()


def nvfp4(a, b, a_scale, b_scale, a_global, b_global):
    sums = by_blocks(floats4(a), floats4(b.T).T, a_scale, b_scale, 16, 1)
    return (sums * (a_global * b_global)).bfloat16()


def gptq(a, b, scales, zeros):
    """The weights are rounded to the activations' dtype, as in a tensor core's operand."""
    shifts = torch.arange(0, 32, 4)
    codes = (b[:, None] >> shifts[:, None] & 15).flatten(0, 1)
    zeros = (zeros[..., None] >> shifts & 15).flatten(1) + 1
    groups = torch.arange(len(codes)) // 128
    return plain(a, ((codes - zeros[groups]) * scales[groups].float()).to(a.dtype))
