"""Finds axes along which a reference treats each index alone, so that it can be run in slices.

The reference runs on five indices of an axis, and then on the last three of them. The axis is
independent if each step of both runs treats each index alone, the results agree, and a rehearsal
at full size takes the same steps.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from opgate.core.storages import is_plain
from opgate.core.tensors import Tensors, as_doubles
from opgate.ensemble.jumps import Choices
from opgate.ensemble.opaque import plain_run
from opgate.ensemble.references import WatchedReference
from opgate.ensemble.roundings import Precision
from opgate.ensemble.run import Function
from opgate.ensemble.surroundings import OnDevice, attention_by_its_formula
from opgate.verifying.traces import Trace, is_alike, rehearses

# In elements: from where arguments are worth slicing, and a slice's largest tensor.
LARGE, SLICE = 2**22, 2**18
MOST_GUESSES = 32

Cuts = dict[str, tuple[int, int]]  # by label: the axis, and how many of its indices make one


def narrowed(tensors: Tensors, cuts: Cuts, start: int, count: int) -> Tensors:
    return {
        label: each.narrow(cuts[label][0], start * cuts[label][1], count * cuts[label][1])
        if label in cuts
        else each
        for label, each in tensors.items()
    }


def _compact(tensors: Tensors, cuts: Sequence[Cuts]) -> Tensors:
    return {
        label: each.clone() if any(label in one for one in cuts) else each
        for label, each in tensors.items()
    }


@dataclass
class Axis:
    inputs: Cuts
    outputs: Cuts
    size: int
    step: int  # the indices in one slice
    largest: int  # the elements of the largest tensor of a run, for each index
    shared: int  # those of the largest tensor that does not have the axis


def agree_in_slices(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Roughly, since a sum may take another order at another size."""
    x, y = (as_doubles(each).nan_to_num(0, 0, 0) for each in (a, b))
    return a.shape == b.shape and bool((x - y).norm() <= 2**-6 * x.norm())


def _axis_of(
    function: Function, tensors: Tensors, device: torch.device, cuts: Cuts, size: int
) -> Axis | None:
    counts = (5, 3) if size >= 5 else (size, size - 1)
    runs: list[Tensors] = []
    traces: list[Trace] = []
    for count in counts:
        part = _compact(narrowed(tensors, cuts, counts[0] - count, count), [cuts])
        traces.append(Trace())

        def traced(each: Tensors) -> dict[str, Any]:
            with attention_by_its_formula(), traces[-1]:
                return function(each)

        try:
            # A wrong guess could crash code outside PyTorch, which gets no memory under the watch.
            if not runs:
                WatchedReference(function, part, device, Precision(None)).golden(Choices())
            runs.append(plain_run(traced, part, device))
        except Exception:
            return None
    (many, few), pairs = runs, list(zip(traces[0].steps, traces[1].steps, strict=False))
    if (
        many.keys() != few.keys()
        or len(traces[0].steps) != len(traces[1].steps)
        or not all(is_alike(*pair, counts) for pair in pairs)
    ):
        return None
    # Slices are copies, in which a write would not reach another view of the storage.
    storages = [each.untyped_storage() for each in tensors.values() if is_plain(each)]
    if any(storages.count(tensors[label].untyped_storage()) > 1 for label in many.keys() & cuts):
        return None
    outputs: Cuts = {}
    for label, each in many.items():
        axes = [
            axis
            for axis, sizes in enumerate(zip(each.shape, few[label].shape, strict=False))
            if len(set(sizes)) > 1
        ]
        if len(axes) != 1 or each.shape[axes[0]] % counts[0]:
            return None
        outputs[label] = axes[0], each.shape[axes[0]] // counts[0]
    last = narrowed(many, outputs, counts[0] - counts[1], counts[1])
    if not all(agree_in_slices(last[label], few[label]) for label in few):
        return None
    if size > counts[0]:
        with OnDevice(device), attention_by_its_formula():
            if not rehearses(function, tensors, cuts.keys(), pairs, (size - counts[0]) / 2):
                return None
    shapes = [
        both
        for a, b in pairs
        for both in zip(a.inputs + a.outputs, b.inputs + b.outputs, strict=True)
    ]
    largest = max((a.numel() // counts[0] for a, b in shapes if a != b), default=1)
    shared = max((each.numel() for label, each in tensors.items() if label not in cuts), default=0)
    # What is shared is widened and rounded anew for each slice, which must be worth that.
    step = min(size, -(-max(SLICE, shared) // max(largest, 1)))
    return Axis(cuts, outputs, size, step, largest, shared)


def _ways_to_share(
    tensors: Tensors, leader: str, axis: int, size: int
) -> Iterator[tuple[Cuts, int]]:
    def choices(label: str) -> list[tuple[int, int] | None]:
        shape = tensors[label].shape
        is_alike = len(shape) == tensors[leader].dim() and shape[axis] and shape[axis] % size == 0
        found: list[tuple[int, int] | None] = [(axis, shape[axis] // size)] if is_alike else []
        others = [
            (other, 1)
            for other, each in enumerate(shape)
            if each == size and (other, 1) not in found
        ]
        return found if label == leader else [*found, None, *others]

    for picks in itertools.islice(itertools.product(*map(choices, tensors)), MOST_GUESSES):
        yield {label: pick for label, pick in zip(tensors, picks, strict=True) if pick}, size


def guesses_of(tensors: Tensors, fixed: Sequence[str]) -> list[tuple[Cuts, int]]:
    """The axes of the larger tensors, each with every way in which others may share it."""
    tensors = {
        label: each for label, each in tensors.items() if label not in fixed and is_plain(each)
    }
    by_size = sorted(tensors, key=lambda label: -tensors[label].numel())
    axes = [
        (-min(size, 16), rank, axis, size, label)
        for rank, label in enumerate(by_size[:3])
        for axis, own in enumerate(tensors[label].shape)
        # Several heads of a query may belong to one of a key.
        for size in {own}
        | {each.shape[axis] for each in tensors.values() if each.dim() == tensors[label].dim() > 2}
        if size > 1 and own % size == 0
    ]
    ways = [
        _ways_to_share(tensors, leader, axis, size) for _, _, axis, size, leader in sorted(axes)
    ]
    # The likeliest way for each axis comes first.
    guesses = (each for some in itertools.zip_longest(*ways) for each in some if each)
    return list({repr(each): each for each in guesses}.values())[:MOST_GUESSES]


class Slices:
    """`axes` is empty where the reference must run whole."""

    def __init__(
        self, function: Function, tensors: Tensors, device: torch.device, fixed: Sequence[str]
    ) -> None:
        self.axes: list[Axis] = []
        while not self.axes or self.axes[-1].largest > 2 * max(SLICE, self.axes[-1].shared):
            found = (
                _axis_of(function, tensors, device, *guess) for guess in guesses_of(tensors, fixed)
            )
            axis = next((each for each in found if each and 2 * each.step <= each.size), None)
            if axis is None:
                break
            self.axes.append(axis)
            tensors = narrowed(tensors, axis.inputs, 0, axis.step)

    def __iter__(self) -> Iterator[tuple[tuple[int, int], ...]]:
        """Each slice, as its start and its count on each axis."""

        def spans(axis: Axis) -> list[tuple[int, int]]:
            count = axis.size // axis.step
            ends = [axis.size * index // count for index in range(count + 1)]
            return [(start, end - start) for start, end in itertools.pairwise(ends)]

        return itertools.product(*map(spans, self.axes))

    def inputs_in(self, tensors: Tensors, spans: Sequence[tuple[int, int]]) -> Tensors:
        for axis, span in zip(self.axes, spans, strict=True):
            tensors = narrowed(tensors, axis.inputs, *span)
        return _compact(tensors, [axis.inputs for axis in self.axes])

    def place_of(
        self, label: str, shape: Sequence[int], spans: Sequence[tuple[int, int]]
    ) -> tuple[list[int], list[int]]:
        """Of an output with this shape in the slice: the whole shape, and the slice's start."""
        whole, origin = list(shape), [0] * len(shape)
        for axis, (start, _) in zip(self.axes[::-1], spans[::-1], strict=True):
            if label in axis.outputs:
                place, factor = axis.outputs[label]
                whole[place] = axis.size * factor
                origin[place] += start * factor
        return whole, origin
