"""Other values and other layouts for the example's tensors, as probes ask for them."""

import torch

from opgate.core.storages import is_plain, write
from opgate.native.binding import engine
from opgate.paths.guards import poison

SAMPLE = 2**14


def _axis_to_roll(tensor: torch.Tensor) -> int | None:
    return next(
        (axis for axis, size in enumerate(tensor.shape) if size > 1 and tensor.stride(axis)), None
    )


def looks_like_noise(tensor: torch.Tensor) -> bool:
    """Then its rows are legal in any order, unlike those of a mask or a running sum."""
    if not (is_plain(tensor) and tensor.is_floating_point() and tensor.element_size() > 1):
        return False
    if (axis := _axis_to_roll(tensor)) is None or not all(
        each.isfinite() for each in tensor.aminmax()
    ):
        return False
    rows = tensor.movedim(axis, 0)
    rows = rows[:: -(-len(rows) // 128)].flatten(1) if rows.dim() > 1 else rows[:SAMPLE, None]
    rows = rows[:, :: -(-rows.shape[1] // 128)].cpu().double()
    is_square = tensor.dim() == axis + 2 and tensor.shape[-1] == tensor.shape[-2]
    if is_square and torch.equal(tensor, tensor.mT):
        return False
    rises = (rows[1:] > rows[:-1]).double().mean()
    commonest = torch.unique(rows, return_counts=True)[1].max()
    return bool(0.2 < rises < 0.8 and commonest <= max(rows.numel() / 4, 1))


def rolled(tensor: torch.Tensor, step: int) -> torch.Tensor:
    axis = _axis_to_roll(tensor)
    assert axis is not None
    # Neighbours in a row may belong together, as those of a rotation do.
    return tensor.roll(
        step * (2 if axis == tensor.dim() - 1 and tensor.shape[axis] > 2 else 1), axis
    )


def layout_of(tensor: torch.Tensor) -> engine.Layout:
    return engine.Layout(
        shape=list(tensor.shape), strides=list(tensor.stride()), offset=tensor.storage_offset()
    )


def has_layout(tensor: torch.Tensor, layout: engine.Layout) -> bool:
    return (list(tensor.stride()), tensor.storage_offset()) == (layout.strides, layout.offset)


def laid_out(values: torch.Tensor, layout: engine.Layout) -> torch.Tensor:
    """With poison in the gaps."""
    shape, strides = values.shape, layout.strides
    storage = poison(values.new_empty(torch.Size(layout.storage_shape).numel()))
    made = storage.as_strided(shape, strides, layout.offset)
    write(made, values)
    return made
