"""What is unusual in the inputs, at the place where an output is worst."""

import math
from collections.abc import Iterator, Sequence

import torch

from opgate.core.storages import is_plain
from opgate.core.tensors import Tensors

MOST_LINES = 3
# How far beyond the others a slice must be, and how many of them may be like it.
FAR, FEW = 4, 0.25


def _number(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def _rounded_away(value: float, up: bool) -> float:
    """To two digits."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 1) if value else 1
    return (math.floor(value / unit) + up) * unit


def _slicings(
    tensor: torch.Tensor, shape: Sequence[int], at: Sequence[int]
) -> Iterator[tuple[list[int], list[int]]]:
    """Axes of the input that the output has too, by their sizes, with the place's index on each."""
    rank, own = len(shape), tensor.shape
    leading = list(range(tensor.dim() - 1))
    if len(leading) > 1 and own[:-1] == tuple(shape[: len(leading)]):
        yield leading, list(at[: len(leading)])
    for axis, size in enumerate(own):
        from_end = rank - tensor.dim() + axis
        places = (from_end, axis) if axis == tensor.dim() - 1 else (axis, from_end)
        matches = [
            each for each in (*places, *range(rank)) if 0 <= each < rank and shape[each] == size
        ]
        if matches and size > 1:
            yield [axis], [at[matches[0]]]


def _noun(tensor: torch.Tensor, axes: list[int]) -> str:
    if tensor.dim() == 1:
        return "element"
    return {tensor.dim() - 2: "row", tensor.dim() - 1: "column"}.get(
        axes[-1], f"axis-{axes[0]} slice"
    )


def _remark(label: str, tensor: torch.Tensor, axes: list[int], index: list[int]) -> str:
    others = [axis for axis in range(tensor.dim()) if axis not in axes]
    low, high = (
        each.double().cpu()
        for each in ((tensor.amin(others), tensor.amax(others)) if others else (tensor, tensor))
    )
    sizes, place = torch.maximum(high, -low), tuple(index)
    size, noun = float(sizes[place]), _noun(tensor, axes)
    name = f"{noun} {index[0] if len(index) == 1 else index} of `{label}`"
    held = float(high[place] if high[place] == size else low[place])

    def the_others(alike: torch.Tensor) -> str:
        count = int(alike.sum())
        if count > max(1, FEW * sizes.numel()):
            return ""
        return f"the other {noun}s" if count == 1 else f"all but {count} {noun}s"

    if not math.isfinite(size):
        return f"{name} holds {held}" if the_others(~sizes.isfinite()) else ""
    sizes = sizes.nan_to_num(math.inf)
    if not tensor.is_floating_point():
        is_extreme = (
            tensor.dim() == 1 and held in (high.min(), high.max()) and the_others(high == held)
        )
        return (
            f"{name} is {held:,.0f}, its {'greatest' if held == high.max() else 'least'}"
            if is_extreme
            else ""
        )
    if size == 0:
        return f"{name} is all zeros" if others and the_others(sizes == 0) else ""
    if (rest := the_others(alike := sizes * FAR > size)) and not alike.all():
        bound = _rounded_away(float(sizes[~alike].max()), up=True)
        return f"{name} holds {_number(held)}; {rest} stay below {_number(bound)}"
    if others and (rest := the_others(alike := sizes < size * FAR**2)) and not alike.all():
        bound = _rounded_away(min(float(sizes[~alike].min()), 1e308), up=False)
        return f"{name} stays within {_number(size)}; {rest} reach at least {_number(bound)}"
    if others and held == low[place] == high[place] and the_others(low == high):
        return f"{name} is {_number(held)} throughout"
    return ""


def unusual_at(shape: Sequence[int], at: Sequence[int], inputs: Tensors) -> list[str]:
    """`at` is an element of an output of that shape."""
    lines = []
    for label, tensor in inputs.items():
        is_ordinary = tensor.dtype in (torch.int32, torch.int64) or (
            tensor.is_floating_point() and tensor.element_size() > 1
        )
        if is_plain(tensor) and is_ordinary and tensor.numel():
            remarks = (_remark(label, tensor, *each) for each in _slicings(tensor, shape, at))
            lines += [line for line in [next(filter(None, remarks), "")] if line]
    return lines[:MOST_LINES]
