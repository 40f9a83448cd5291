"""FlagOpen/FlagGems#6448. The two-dimensional path of an in-place scatter-add read its index as if
it were packed row after row. An index made by expanding one column is not, so values were added at
the wrong places and reads ran past the end of the index."""

import torch


def reference(target, axis, index, source):
    target.scatter_add_(axis, index, source)


def _scatter(target, axis, index, source, index_strides):
    assert target.ndim == index.ndim == source.ndim == 2
    assert -2 <= axis < 2
    axis, (height, width) = axis % 2, index.shape
    assert height <= source.shape[0]
    assert width <= source.shape[1]
    assert index.shape[1 - axis] <= target.shape[1 - axis]
    assert ((index >= 0) & (index < target.shape[axis])).all()
    stored = index.untyped_storage().nbytes() // index.element_size()
    memory = index.as_strided((stored,), (1,), 0)
    wide = torch.float32 if target.dtype in (torch.float16, torch.bfloat16) else target.dtype
    sums = target.to(wide, copy=True)
    for first in range(0, height * width, 128):
        lanes = torch.arange(first, min(first + 128, height * width))
        rows, columns = lanes // width, lanes % width
        at = index.storage_offset() + rows * index_strides[0] + columns * index_strides[1]
        # Past the end of an allocation, loads give zero and stores are lost.
        places = memory[at.clamp_max(stored - 1)].where(at < stored, 0).long()
        inside = (places >= 0) & (places < target.shape[axis])
        rows, columns, places = rows[inside], columns[inside], places[inside]
        cells = (places, columns) if axis == 0 else (rows, places)
        sums.index_put_(cells, source[rows, columns].to(wide), accumulate=True)
    target.copy_(sums)


def good(target, axis, index, source):
    _scatter(target, axis, index, source, index.stride())


def bad(target, axis, index, source):
    _scatter(target, axis, index, source, (index.shape[-1], 1))


def example():
    torch.manual_seed(1)
    return torch.randn(16, 12), 0, torch.randint(16, (40, 12)), torch.randn(40, 12)


def trigger():
    index = torch.tensor([2, 0, 1, 2])[:, None].expand(4, 3)
    return torch.zeros(3, 3), 0, index, torch.arange(1.0, 13.0).view(4, 3)
