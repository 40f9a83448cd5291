"""torch.abs as a user would write it in Triton, once right and once wrong."""

import torch
import triton
import triton.language as tl

BLOCK = 256


@triton.jit
def absolute(source, target, count, block: tl.constexpr):
    places = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(target + places, tl.abs(tl.load(source + places, places < count)), places < count)


def right(x, blocks=None):
    out = torch.empty_like(x)
    absolute[(blocks or triton.cdiv(x.numel(), BLOCK),)](x, out, x.numel(), BLOCK)
    return out


def drops_the_tail(x):
    return right(x, x.numel() // BLOCK)
