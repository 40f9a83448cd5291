"""The steps that a reference takes at two sizes of an axis, and what they show of that axis."""

import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree

from opgate.core.memory import is_out_of_memory
from opgate.core.storages import copies_of
from opgate.core.tensors import Tensors
from opgate.ensemble.operations import Operation, operation_of
from opgate.ensemble.run import Function
from opgate.ensemble.watch import Mode

FILLS = {"empty", "zeros", "ones", "full", "expand", "zero"}
# Any axis that these keep is safe, whatever their `dim` says.
KEEPING = {
    *(
        "unsqueeze",
        "squeeze",
        "permute",
        "stack",
        "_to_copy",
        "copy",
        "fill",
        "masked_fill",
        "_unsafe_view",
    ),
    *("mm", "bmm", "addmm", "baddbmm", "mv", "addmv", "_scaled_mm", "embedding"),
}
# These keep the rows of a matrix apart. Others are trusted only with a batch of matrices.
BY_ROWS = ("norm", "nll_loss")


class Step(NamedTuple):
    operator: Any
    numbers: list[float]
    along: list[int]  # the sizes of the axes on which it may join indices
    inputs: list[torch.Size]
    outputs: list[torch.Size]
    results: Any  # with a layout in the place of each tensor


class Layout:
    def __init__(self, tensor: torch.Tensor) -> None:
        self.shape, self.strides = tensor.shape, tensor.stride()
        self.dtype, self.device = tensor.dtype, tensor.device


def _shapes_in(value: Any) -> list[torch.Size]:
    return [each.shape for each in _pytree.tree_leaves(value) if isinstance(each, torch.Tensor)]


def _along(
    func: Any, operation: Operation, given: dict[str, Any], inputs: list[torch.Size]
) -> list[int]:
    name, axes = operation.name, given.get("dim", given.get("dims"))
    is_whole = (
        name == "slice"
        and not given["start"]
        and given["step"] == 1
        and (given["end"] or 2**63) > 2**62
    )
    if is_whole or name in KEEPING or set(name.split("_")) & FILLS or not inputs or not inputs[0]:
        return []
    if isinstance(axes, int) or axes:
        return [inputs[0][axis] for axis in ([axes] if isinstance(axes, int) else axes)]
    if name.startswith("index") and "indices" in given:
        return [inputs[0][axis] for axis, each in enumerate(given["indices"]) if each is not None]
    if (operation.is_pointwise or func.is_view) and name not in (
        "as_strided",
        "diagonal",
        "unfold",
        "block_diag",
    ):
        return []
    has_batch = len(inputs[0]) > 2 or (
        len(inputs[0]) == 2 and any(word in name for word in BY_ROWS)
    )
    return list(inputs[0][has_batch:])


def _step_before(func: Any, args: Any, kwargs: Any) -> Step:
    """Without its results."""
    if func.namespace not in ("aten", "prim", "prims", "profiler"):
        raise NotImplementedError(f"the steps of {func} are not known")
    operation, inputs = operation_of(func), _shapes_in((args, kwargs))
    given = operation.defaults | operation.bind(args, kwargs)
    # Other whole numbers are sizes.
    kinds = (float, int) if operation.is_pointwise else (float,)
    numbers = [each for each in given.values() if isinstance(each, kinds) and not math.isnan(each)]
    return Step(func, numbers, _along(func, operation, given, inputs), inputs, [], None)


class Trace(Mode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.steps: list[Step] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        step = _step_before(func, args, kwargs or {})
        results = func(*args, **(kwargs or {}))
        layouts = _pytree.tree_map_only(torch.Tensor, Layout, results)
        self.steps.append(step._replace(outputs=_shapes_in(results), results=layouts))
        return results


def is_alike(many: Step, few: Step, counts: tuple[int, int]) -> bool:
    """Whether a step treats each index alone."""
    if many[:3] != few[:3] or list(map(len, many[3:5])) != list(map(len, few[3:5])):
        return False
    takes_axis = many.inputs != few.inputs
    if not takes_axis and not set(operation_of(many.operator).name.split("_")) & FILLS:
        return many.outputs == few.outputs
    return (bool(many.outputs) or not takes_axis) and all(
        a.numel() * counts[1] == b.numel() * counts[0] or (a == b and not takes_axis)
        for a, b in zip(many.outputs, few.outputs, strict=True)
    )


class Rehearsal(Mode):
    """At full size, where tensors with the axis get memory that is never touched."""

    def __init__(self, pairs: Sequence[tuple[Step, Step]], reach: float) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.waiting, self._reach = list(pairs)[::-1], reach

    def _extended(self, many: Sequence[int], few: Sequence[int]) -> list[int]:
        return [round(a + (a - b) * self._reach) for a, b in zip(many, few, strict=True)]

    def _untouched(self, many: Any, few: Any) -> Any:
        if not isinstance(many, Layout):
            return many
        shape, strides = (
            self._extended(many.shape, few.shape),
            self._extended(many.strides, few.strides),
        )
        return torch.empty_strided(shape, strides, dtype=many.dtype, device=many.device)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        step, (many, few) = _step_before(func, args, kwargs), self.waiting.pop()
        shapes = [self._extended(*both) for both in zip(many.inputs, few.inputs, strict=True)]
        if step[:3] != many[:3] or list(map(list, step.inputs)) != shapes:
            raise ValueError("it takes another step at this size")
        operation = operation_of(func)
        if (
            func.is_view
            or operation.name == "_unsafe_view"
            or (many.inputs, many.outputs) == (few.inputs, few.outputs)
        ):
            return func(*args, **kwargs)
        if operation.written:
            return operation.bind(args, kwargs)[operation.written[0]]
        return _pytree.tree_map(self._untouched, many.results, few.results)


def rehearses(
    function: Function,
    tensors: Tensors,
    cut: Collection[str],
    pairs: Sequence[tuple[Step, Step]],
    reach: float,
) -> bool:
    """Whether it takes the traced steps at full size too, which lies `reach` times as far beyond
    the larger traced size as that does beyond the smaller."""
    rehearsal = Rehearsal(pairs, reach)
    try:
        shared = copies_of({label: each for label, each in tensors.items() if label not in cut})
        hollow = shared | {label: torch.empty_like(tensors[label]) for label in cut}
        with rehearsal:
            function(hollow)
    except Exception as error:
        # It has agreed for as long as it could run.
        return is_out_of_memory(error)
    return not rehearsal.waiting
