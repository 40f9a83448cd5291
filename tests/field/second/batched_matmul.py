"""pytorch/pytorch#195163. A batched matrix product has a separate path for sums of 32,767 terms or
more with at least 16 rows and columns of output. That path did not clip its last tile, so whatever
followed the operands in memory was multiplied and added in as well."""

import torch

TILE = 512


def reference(left, right):
    return torch.bmm(left, right)


def _load_unclipped(operand, first):
    # Memory beyond the allocation reads as zeros, as fresh pages do.
    memory = operand.as_strided((operand.untyped_storage().nbytes() // operand.itemsize,), (1,), 0)
    batch, lines, _ = operand.shape
    address = (
        operand.storage_offset()
        + torch.arange(batch)[:, None, None] * operand.stride(0)
        + torch.arange(lines)[:, None] * operand.stride(1)
        + torch.arange(first, first + TILE) * operand.stride(2)
    )
    return torch.where(address < len(memory), memory[address.clamp(max=len(memory) - 1)], 0.0)


def _multiply(left, right, *, clip_long_sums):
    (batch, rows, depth), columns = left.shape, right.shape[2]
    assert right.shape == (batch, depth, columns)
    assert left.dtype == right.dtype
    assert left.is_floating_point()
    wide = torch.promote_types(left.dtype, torch.float32)
    clip = clip_long_sums or depth < 32_767 or min(rows, columns) < 16
    total = torch.zeros(batch, rows, columns, dtype=wide)
    for first in range(0, depth, TILE):
        if clip or first + TILE <= depth:
            a, b = left[:, :, first : first + TILE], right[:, first : first + TILE]
        else:
            a, b = _load_unclipped(left, first), _load_unclipped(right.mT, first).mT
        total += torch.bmm(a.to(wide), b.to(wide))
    return total.to(left.dtype)


def good(left, right):
    return _multiply(left, right, clip_long_sums=True)


def bad(left, right):
    return _multiply(left, right, clip_long_sums=False)


def example():
    torch.manual_seed(1)
    return torch.randn(3, 32, 96).half(), torch.randn(3, 96, 48).half()


def trigger():
    torch.manual_seed(1)
    return torch.randn(2, 16, 32_800).half(), torch.randn(2, 32_800, 16).half()
