"""Gives a kernel small tensors at offsets beyond 32 bits, in memory that is only reserved."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import torch

from opgate.core.errors import Unable
from opgate.core.storages import extent_of
from opgate.core.tensors import Tensors
from opgate.native.binding import engine


class Reach(NamedTuple):
    """As in core/call.h."""

    lead_rows: int = 0
    index_shift: int = 0
    row_stride: int = 0

    @classmethod
    def of(cls, view: engine.TensorView) -> "Reach":
        return cls(view.reach.lead_rows, view.reach.index_shift, view.reach.row_stride)


def _moved(tensor: torch.Tensor, reach: Reach) -> torch.Tensor:
    if reach.index_shift:
        return tensor.where(tensor < 0, tensor + reach.index_shift)
    shape = (len(tensor) + reach.lead_rows, *tensor.shape[1:])
    strides = (reach.row_stride or tensor.stride(0), *tensor.stride()[1:])
    if reach.row_stride:
        strides = (reach.row_stride, *torch.empty(tensor.shape, device="meta").stride()[1:])
    extent = extent_of(torch.empty_strided(shape, strides, device="meta"))
    # As much again lies before it, for an offset that wraps to a negative one.
    start = -(-extent // 256) * 256
    try:
        storage = torch.UntypedStorage(  # type: ignore[no-untyped-call]
            (start + extent) * tensor.element_size(), device=tensor.device
        )
    except RuntimeError as error:
        raise Unable("there is too little memory to reserve") from error
    far = tensor.new_empty(0).set_(storage, start, shape, strides)
    far[reach.lead_rows :] = tensor
    return far


@contextmanager
def far_away(tensors: Tensors, reaches: Mapping[str, Reach]) -> Iterator[Tensors]:
    """What the kernel leaves in the moved rows is copied back."""
    moved = {label: _moved(tensors[label], each) for label, each in reaches.items() if any(each)}
    yield tensors | moved
    for label, each in moved.items():
        if not reaches[label].index_shift:
            tensors[label].copy_(each[reaches[label].lead_rows :])
