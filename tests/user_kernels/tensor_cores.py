"""Matrix products as NVIDIA's tensor cores compute them.

Each block of products is aligned to its largest exponent, with the running sum; every term is cut
toward zero there, and so is the new sum.
"""

import torch

# The products of a block, and the fraction bits that its terms keep.
V100, A100, H100, H100_TF32, H100_FLOAT8 = (4, 23), (8, 24), (16, 25), (8, 25), (32, 13)


def exponent(x, least):
    return torch.where(x == 0, -1000, (torch.frexp(x).exponent - 1).clamp(min=least))


def cut(x, top, bits):
    unit = torch.exp2((top - bits).clamp(min=-900).double())
    return (x / unit).trunc() * unit


def product(a, b, core, promoted_every=None):
    """In float32. With `promoted_every`, sums of so many terms are added outside the core."""
    if promoted_every:
        parts = zip(a.split(promoted_every, 1), b.split(promoted_every), strict=True)
        return sum(product(left, right, core) for left, right in parts)
    block, bits = core
    least = int(torch.tensor(torch.finfo(a.dtype).smallest_normal).log2())
    if a.dtype == torch.float32:
        a, b = (cut(x.double(), exponent(x.double(), least), 10) for x in (a, b))
    a, b = a.double(), b.double()
    total = a.new_zeros(len(a), b.shape[1])
    operands = (a, exponent(a, least), b.T, exponent(b.T, least))
    for left, left_top, right, right_top in zip(
        *(x.split(block, 1) for x in operands), strict=True
    ):
        top = (left_top[:, None] + right_top).amax(2).maximum(exponent(total, -126))
        total = cut(total, top, bits) + cut(left[:, None] * right, top[..., None], bits).sum(2)
        total = cut(total, exponent(total, -126), min(bits, 23))
    return total.float()
