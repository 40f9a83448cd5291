"""Runs a reference in float64, step by step, while it believes that it has its own dtypes."""

import sys
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode

from opgate.ensemble.binding import is_discrete, unspecified
from opgate.ensemble.jumps import Jumps
from opgate.ensemble.noise import NARROW, Noise, Precision, Rounding, Step, roundings_of
from opgate.ensemble.noise import operand_grid as grid_of_operands
from opgate.ensemble.operations import (
    BACKWARD_PASSES,
    FORWARD_PASSES,
    Kind,
    Operation,
    is_inexact_dtype,
    nominal_dtype,
    operation_of,
)
from opgate.ensemble.shadows import Shadow, Shadows, Unwatchable, whole_storage
from opgate.tensors import is_inexact

# They take only the shape and dtype of their tensor.
MAKERS = ("_like", "new_")


@dataclass
class Record:
    """What the golden's run finds out, for the runs after it."""

    # The steps whose results a later step uses. The others are only stored.
    read_steps: set[int] = field(default_factory=set)
    step_roundings: dict[int, Rounding] = field(default_factory=dict)
    # Those that the reference has any use for, besides.
    other_roundings: Rounding = Rounding.NONE
    has_thin_products: bool = False
    has_loop: bool = False
    dtypes: set[torch.dtype] = field(default_factory=set)
    draws_numbers: bool = False

    def roundings(self) -> Rounding:
        found = self.other_roundings
        for rounding in {self.step_roundings.get(step, Rounding.NONE) for step in self.read_steps}:
            found |= rounding
        return found | (Rounding.OPERANDS if self.has_thin_products and self.has_loop else 0)


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    for each in value if isinstance(value, list | tuple) else (value,):
        if isinstance(each, torch.Tensor):
            yield each


def _scaled_mm(a: Any, b: Any, scale_a: Any, scale_b: Any, *rest: Any, **named: Any) -> Any:
    named |= zip(("bias", "scale_result", "out_dtype"), rest, strict=False)
    if scale_a.numel() not in (1, len(a)) or scale_b.numel() not in (1, b.shape[1]):
        raise Unwatchable("it calls _scaled_mm with block scales")
    product = a.float() @ b.float() * scale_a.reshape(-1, 1) * scale_b.reshape(1, -1)
    biased = product if named.get("bias") is None else product + named["bias"]
    return biased.to(named.get("out_dtype") or a.dtype)


class Watch(TorchDispatchMode):
    """Without `noise` it gives the golden. Only the first such run fills in `record`."""

    def __init__(
        self,
        shadows: Shadows,
        jumps: Jumps,
        precision: Precision,
        record: Record,
        noise: Noise | None,
        keeps_casts: bool,
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.shadows = shadows
        self.record = record
        self._jumps = jumps
        self._precision = precision
        self._noise = noise
        self._keeps_casts = keeps_casts
        self._steps = 0
        # An order matters only if its indices are used.
        self._unread_orders = weakref.WeakKeyDictionary[torch.UntypedStorage, int]()
        self.idle_orders: set[int] = set()
        # Copies that stand for views of other bits. A write would not reach the original.
        self._recast = weakref.WeakSet[torch.UntypedStorage]()
        self._integers_before = weakref.WeakKeyDictionary[torch.UntypedStorage, torch.Tensor]()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise the first step imports the compiler, which takes seconds."""
        return False

    def restore_integers(self) -> None:
        """Integers have no shadows, so those that the reference holds itself were changed."""
        for storage, before in list(self._integers_before.items()):
            whole_storage(storage, torch.uint8)[: len(before)] = before

    def read(self, tensor: torch.Tensor, is_used: bool) -> torch.Tensor:
        """Its values. `is_used` says that more is done with them than to store them."""
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.is_nested:
            raise Unwatchable(f"it works on a {type(tensor).__name__}")
        if tensor.layout != torch.strided or tensor.is_quantized:
            raise Unwatchable("it works on a sparse or quantised tensor")
        if not is_inexact(tensor):
            if self._unread_orders:
                self.idle_orders.discard(self._unread_orders.pop(tensor.untyped_storage(), -1))
            return tensor
        if is_used and self._noise is None:
            shadow = self.shadows.of(tensor)
            self.record.read_steps |= shadow.unread_steps
            shadow.unread_steps = set()
        return self.shadows.values_of(tensor)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.namespace not in ("aten", "prims", "prim", "profiler"):
            raise Unwatchable(f"it calls {func}, which is not PyTorch's own")
        if func.namespace in ("prim", "profiler"):
            return func(*args, **kwargs)
        operation = operation_of(func)
        if inner := self._inner_steps(func, operation):
            with self:
                results = inner(*args, **kwargs)
            if results is not NotImplemented:
                return results
        if func is torch.ops.aten.view.dtype:
            return self._view_bits(*args)
        if operation.kind is Kind.VIEW:
            if operation.name in ("resize", "resize_as", "set") and is_inexact(args[0]):
                raise Unwatchable(f"it calls {func}")
            return func(*args, **kwargs)
        arguments = operation.bind(args, kwargs)
        if operation.is_random or operation.name == "nextafter":
            self.record.draws_numbers |= operation.is_random
            raise Unwatchable(f"it calls {func}, whose values depend on the dtype")
        return self._step(func, operation, arguments, len(args))

    def _inner_steps(self, func: Any, operation: Operation) -> Callable[..., Any] | None:
        if operation.is_composite:
            return func.decompose  # type: ignore[no-any-return]
        if operation.name == "_scaled_mm":
            return _scaled_mm
        rounds_all = self._noise is not None and Rounding.WIDE_STEPS in self._noise.rounding
        if operation.name in BACKWARD_PASSES or (operation.name in FORWARD_PASSES and rounds_all):
            inner = decomposition_table.get(func)
            return inner and (lambda *args, **kwargs: self._as_one_step(inner, args, kwargs))
        return None

    def _as_one_step(self, inner: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Not every run takes these steps, so they must not move the numbers of later ones."""
        steps, self._steps = self._steps, -sys.maxsize
        try:
            results = inner(*args, **kwargs)
        finally:
            self._steps = steps + 1
        return results

    def _view_bits(self, tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        if tensor.dtype.to_real() == dtype.to_real() or not (
            is_inexact(tensor) or is_inexact_dtype(dtype)
        ):
            return tensor.view(dtype)
        values = self.read(tensor, is_used=True)
        if is_inexact(tensor):
            self._steps += 1
            operation = operation_of(torch.ops.aten.view.dtype)
            step = Step(operation, Kind.STAIRCASE, {"self": values}, {"self": frozenset()}, [], dtype, True)
            values = self._jumps.staircase(step, lambda: step.arguments["self"].to(tensor.dtype))
        recast = values.clone().view(dtype)
        if is_inexact_dtype(dtype):
            like = Shadow(recast, frozenset([dtype]), is_exact=True)
            recast = self.shadows.adopt(recast.to(_wide(dtype)), dtype.to_real(), like)
        self._recast.add(recast.untyped_storage())
        return recast

    def _widened(self, value: Any, is_used: bool) -> Any:
        if isinstance(value, torch.Tensor):
            return self.read(value, is_used)
        if isinstance(value, list | tuple):
            return [self._widened(each, is_used) for each in value]
        return _wide(value) if isinstance(value, torch.dtype) else value

    def _step(self, func: Any, operation: Operation, given: dict[str, Any], positional: int) -> Any:
        name, kind = operation.name, operation.kind_of(given)
        targets = [each for place in operation.written for each in tensors_in(given.get(place))]
        is_maker = name.endswith(MAKERS[0]) or name.startswith(MAKERS[1])
        ignores_self = is_maker or name in ("copy", "fill", "zero")
        sources = {
            place: tensors
            for place, value in given.items()
            if (place == "self" and not ignores_self)
            or (place != "self" and place not in operation.written)
            if (tensors := list(tensors_in(value)))
        }
        inexact = [each for tensors in sources.values() for each in tensors if is_inexact(each)]
        models = [given["self"]] if ignores_self and is_inexact(given["self"]) else inexact
        dtype = targets[0].dtype.to_real() if targets else nominal_dtype(operation, given, models)
        if name in ("_to_copy", "copy"):
            dtype = (given.get("dtype") or given["self"].dtype).to_real()
            changes_dtype = dtype != given.get("src", given["self"]).dtype.to_real()
        else:
            changes_dtype = not inexact or any(each.dtype.to_real() != dtype for each in inexact)
        if kind is Kind.COMPARISON and inexact:
            dtype = nominal_dtype(operation, given, inexact)
        is_cast = kind is Kind.MOVE and changes_dtype
        is_used = kind is not Kind.MOVE or is_cast

        shadows = [self.shadows.of(each) for each in inexact]
        origins = frozenset().union(*(each.origins for each in shadows))
        made = Shadow(
            unspecified(),
            frozenset([dtype]) if is_cast and dtype.itemsize <= 2 else origins,
            kind in (Kind.MOVE, Kind.ORDER) and all(each.is_exact for each in shadows),
        )
        self._prepare_targets(targets)
        arguments = {place: self._widened(value, is_used) for place, value in given.items()}
        if name == "nan_to_num" and inexact:
            limits = torch.finfo(dtype)
            for place, limit in (("posinf", limits.max), ("neginf", limits.min)):
                arguments[place] = limit if arguments.get(place) is None else arguments[place]
        operands = {
            place: self.shadows.of(given[place])
            for place in sources
            if isinstance(given[place], torch.Tensor) and is_inexact(given[place])
        }
        step = Step(
            operation,
            kind,
            arguments,
            {place: shadow.origins for place, shadow in operands.items()},
            [
                place
                for place, shadow in operands.items()
                if shadow.is_exact and torch.float32 in shadow.origins
            ],
            dtype,
            changes_dtype and (bool(sources) or name not in ("zeros", "ones", "empty")),
        )
        written = {place: arguments[place] for place in operation.written if place in arguments}
        if self._noise is not None:
            self._noise.before(step)

        def call() -> Any:
            return _call(func, step.arguments, written, positional, widens=not inexact)

        is_exact = all(each.is_exact for each in shadows)
        results = self._through_jumps(step, call, is_exact, is_cast and bool(inexact), written)
        if name.startswith(("empty", "new_empty")) and results.is_floating_point():
            results.copy_(unspecified())
        return self._finish(step, results, targets, written, made, shadows)

    def _prepare_targets(self, targets: list[torch.Tensor]) -> None:
        for tensor in targets:
            storage = tensor.untyped_storage()
            if storage in self._recast:
                raise Unwatchable("it writes through a view of another dtype")
            if not is_inexact(tensor) and storage not in self._integers_before:
                self._integers_before[storage] = whole_storage(storage, torch.uint8).clone()

    def _through_jumps(
        self,
        step: Step,
        call: Callable[[], Any],
        is_exact: bool,
        is_cast: bool,
        written: dict[str, Any],
    ) -> Any:
        if step.kind is Kind.ORDER:
            number = self._jumps.count
            results = self._jumps.order(step, call, is_exact)
            if isinstance(results, tuple):
                self._unread_orders[results[1].untyped_storage()] = number
                self.idle_orders.add(number)
            return results
        if not step.operands or any(step.arguments[name].is_complex() for name in step.operands):
            return call()
        if step.kind is Kind.COMPARISON:
            other = step.arguments["other"]
            # PyTorch rounds a number to the tensor's dtype, and a kernel need not.
            is_held = not isinstance(other, float | int) or other == float(
                torch.tensor(float(other), dtype=step.dtype, device="cpu")
            )
            return call() if is_exact and is_held else self._jumps.comparison(step, call)
        is_kept = is_discrete(step.dtype) or (self._keeps_casts and step.dtype in NARROW)
        if is_cast and is_kept and step.dtype != torch.bool:
            step.kind = Kind.STAIRCASE

            def cast() -> torch.Tensor:
                result: torch.Tensor = call()
                return result.copy_(result.to(step.dtype)) if is_inexact(result) else result

            return cast() if is_exact else self._jumps.staircase(step, cast)
        if step.kind is Kind.STAIRCASE and not (is_exact and len(step.arguments) == 1):
            return self._jumps.staircase(step, call)
        return call()

    def _finish(
        self,
        step: Step,
        results: Any,
        targets: list[torch.Tensor],
        written: dict[str, Any],
        made: Shadow,
        sources: list[Shadow],
    ) -> Any:
        """Rounds the results, and gives the reference their stand-ins."""
        number, self._steps = self._steps, self._steps + 1
        changed = [each for value in written.values() for each in tensors_in(value)]
        originals = {id(values): each for values, each in zip(changed, targets, strict=True)}
        new = [each for each in tensors_in(results) if id(each) not in originals]
        inexact = [each for each in (*changed, *new) if is_inexact(each)]
        if any(each.dtype != _wide(each.dtype) for each in inexact):
            raise Unwatchable(f"{step.operation.name} gives no float64")
        if self._noise is not None:
            self._noise.after(step, inexact, number < 0 or number in self.record.read_steps)
        elif inexact:
            self._note(step, number, made, sources)
        if step.kind is Kind.MOVE and roundings_of(step):
            made.is_exact &= not sources and step.operation.name.startswith(("zero", "empty"))
        for values, target in zip(changed, targets, strict=True):
            if values.shape != target.shape:
                raise Unwatchable("it resizes an out= argument")
            if is_inexact(target):
                shadow = self.shadows.of(target)
                shadow.is_written = True
                shadow.origins |= made.origins
                shadow.is_exact &= made.is_exact
                shadow.unread_steps |= made.unread_steps

        def stand_in(each: Any) -> Any:
            if not isinstance(each, torch.Tensor):
                return each
            if id(each) in originals:
                return originals[id(each)]
            return self.shadows.adopt(each, step.dtype, made) if is_inexact(each) else each

        if isinstance(results, list | tuple):
            return (list if isinstance(results, list) else tuple)(map(stand_in, results))
        return stand_in(results)

    def _note(self, step: Step, number: int, made: Shadow, sources: list[Shadow]) -> None:
        record = self.record
        record.dtypes.add(step.dtype)
        made.unread_steps = {number}.union(*(each.unread_steps for each in sources))
        record.step_roundings[number] = roundings_of(step)
        if step.kind in (Kind.MOVE, Kind.ORDER, Kind.COMPARISON):
            return
        if step.kind is not Kind.ARITHMETIC or step.given_wide:
            record.other_roundings |= Rounding.WIDE_STEPS
        if step.dtype in NARROW and isinstance(step.arguments.get("other"), float | int):
            record.other_roundings |= Rounding.NARROW_STEPS
        if grid_of_operands(step, self._precision, has_loop=False):
            record.other_roundings |= Rounding.OPERANDS
        elif grid_of_operands(step, self._precision, has_loop=True):
            record.has_thin_products = True


def _wide(dtype: torch.dtype) -> torch.dtype:
    if not is_inexact_dtype(dtype):
        return dtype
    return torch.complex128 if dtype.is_complex else torch.float64


def _call(
    func: Any, arguments: dict[str, Any], written: dict[str, Any], positional: int, widens: bool
) -> Any:
    """`widens` makes float64 of what would have the default dtype, such as a ratio of integers."""
    # Noise has replaced an operand that the step also writes.
    for place, target in written.items():
        if arguments[place] is not target:
            arguments[place] = target.copy_(arguments[place])
    values = list(arguments.values())
    named = dict(list(arguments.items())[positional:])
    if not widens:
        return func(*values[:positional], **named)
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        return func(*values[:positional], **named)
    finally:
        torch.set_default_dtype(before)
