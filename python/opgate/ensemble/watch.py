"""Runs a reference in float64, step by step, while it believes that it has its own dtypes."""

import functools
import sys
import weakref
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from opgate.core.storages import whole_storage
from opgate.core.tensors import default_dtype, is_float, is_inexact, is_inexact_dtype
from opgate.ensemble import decompositions
from opgate.ensemble.binding import is_dense, is_discrete, unspecified
from opgate.ensemble.jumps import Jumps
from opgate.ensemble.noise import Noise
from opgate.ensemble.operations import (
    KINKS,
    Kind,
    Operation,
    nominal_dtype,
    operation_of,
)
from opgate.ensemble.roundings import Precision, Record, Rounding, roundings_of
from opgate.ensemble.shadows import Lineage, Shadow, Shadows, Unwatchable, Widened
from opgate.ensemble.step import NARROW, Step

Call = Callable[[], Any]


def _tensors_in(value: Any) -> Iterator[torch.Tensor]:
    for each in value if isinstance(value, list | tuple) else (value,):
        if isinstance(each, torch.Tensor):
            yield each


def _wide(dtype: torch.dtype) -> torch.dtype:
    if not is_inexact_dtype(dtype):
        return dtype
    return torch.complex128 if dtype.is_complex else torch.float64


@functools.cache
def _needs_no_watch(func: Any) -> bool:
    """Most of a loop's steps are such views."""
    if func.namespace != "aten":
        return func.namespace in ("prim", "profiler")
    operation = operation_of(func)
    is_special = func is torch.ops.aten.view.dtype or operation.name == "lift_fresh"
    return bool(func.is_view) and not (is_special or operation.is_composite)


def _call(func: Any, step: Step, written: dict[str, Any], positional: int) -> Any:
    # Noise has replaced an operand that the step also writes.
    arguments = step.arguments | written
    for name, target in written.items():
        if step.arguments[name] is not target:
            target.copy_(step.arguments[name])
    args, kwargs = list(arguments.values())[:positional], dict(list(arguments.items())[positional:])
    if step.operands:
        return func(*args, **kwargs)
    # A ratio of integers, or a new tensor, has the default dtype.
    with default_dtype(torch.float64):
        return func(*args, **kwargs)


class Mode(TorchDispatchMode):  # type: ignore[no-untyped-call]
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise the first step imports the compiler, which takes seconds."""
        return False


class Watch(Mode):
    """Without `noise` it gives the golden, and fills in `record`."""

    def __init__(
        self,
        jumps: Jumps,
        precision: Precision,
        record: Record,
        noise: Noise | None,
        keeps_casts: bool,
        widened: Widened,
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.shadows = Shadows(widened)
        self.record = record
        self._jumps = jumps
        self._precision = precision
        self._noise = noise
        self._keeps_casts = keeps_casts
        self._steps = 0
        self.handed_out: list[weakref.ref[torch.Tensor]] = []
        # An order matters only if its indices are used.
        self.idle_orders: set[int] = set()
        self._unread_orders = weakref.WeakKeyDictionary[torch.UntypedStorage, int]()
        # Copies that stand for views of other bits. A write would not reach the original.
        self._recast = weakref.WeakSet[torch.UntypedStorage]()
        # Those whose values some step has taken, other than to update them.
        self.read_storages = weakref.WeakSet[torch.UntypedStorage]()
        self._integers_before = weakref.WeakKeyDictionary[torch.UntypedStorage, torch.Tensor]()

    def restore_integers(self) -> None:
        """Integers have no shadows, so those that the reference holds itself were changed."""
        for storage, before in list(self._integers_before.items()):
            whole_storage(storage)[: len(before)] = before

    def has_written(self, tensor: torch.Tensor) -> bool:
        """To its storage, even if the values are as before."""
        return self.shadows.is_written(tensor) or tensor.untyped_storage() in self._integers_before

    def read(self, tensor: torch.Tensor, is_used: bool) -> torch.Tensor:
        """Its values. `is_used` says that more is done with them than to store them."""
        _require_plain(tensor)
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
        results = self._dispatch(func, args, kwargs or {})
        self.handed_out += map(weakref.ref, _tensors_in(results))
        return results

    def make_real(self) -> bool:
        """Gives values to the stand-ins that the reference has kept, as in a cache. Says if any."""
        kept = {id(tensor): tensor for each in self.handed_out if (tensor := each()) is not None}
        return self.shadows.make_real(list(kept.values()))

    def _dispatch(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if _needs_no_watch(func):
            return func(*args, **kwargs)
        if func.namespace not in ("aten", "prims"):
            raise Unwatchable(f"it calls {func}, which is not PyTorch's own")
        operation = operation_of(func)
        if (results := self._by_inner_steps(func, operation, args, kwargs)) is not NotImplemented:
            return results
        if func is torch.ops.aten.view.dtype:
            return self._view_bits(*args)
        if operation.is_random or operation.name == "nextafter":
            raise Unwatchable(f"it calls {func}, whose values depend on the dtype")
        if operation.kind is not Kind.VIEW:
            return self._step(func, operation, operation.bind(args, kwargs), len(args))
        if operation.name in ("resize", "resize_as", "set") and is_inexact(args[0]):
            raise Unwatchable(f"it calls {func}")
        if operation.name == "lift_fresh" and self._noise is None:
            self.record.lifts_data |= args[0].numel() > 1
        return func(*args, **kwargs)

    def _by_inner_steps(self, func: Any, operation: Operation, args: Any, kwargs: Any) -> Any:
        name = operation.name
        inner = (
            func.decompose if operation.is_composite else decompositions.in_every_run(func, name)
        )
        if inner is not None:
            # PyTorch's own kernel may be rougher than these steps.
            self.record.has_unknown_steps |= name in decompositions.CANCELLING_INSIDE
            with self:
                return inner(*args, **kwargs)
        rounds_all = self._noise is not None and Rounding.WIDE_STEPS in self._noise.rounding
        if not rounds_all or (inner := decompositions.where_all_steps_round(func, name)) is None:
            return NotImplemented
        # Other runs take it as one step, so the later steps must keep their numbers.
        number, self._steps = self._steps, -sys.maxsize
        with self, self._jumps.suspended():
            results = inner(*args, **kwargs)
        self._steps = number + 1
        return results

    def _view_bits(self, tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        is_plain_view = not (is_inexact(tensor) or is_inexact_dtype(dtype))
        if is_plain_view or tensor.dtype.to_real() == dtype.to_real():
            return tensor.view(dtype)
        self.read_storages.add(tensor.untyped_storage())
        values = self.read(tensor, is_used=True)
        if is_inexact(tensor):
            operands = {"self": self.shadows.of(tensor).lineage}
            operation = operation_of(torch.ops.aten.view.dtype)
            step = Step(-1, operation, Kind.STAIRCASE, {"self": values}, operands, dtype, True)
            values = self._jumps.staircase(step, lambda: step.arguments["self"].to(tensor.dtype))
        recast = values.clone().view(dtype)
        if is_inexact_dtype(dtype):
            lineage = Lineage(frozenset([dtype]))
            recast = self.shadows.adopt(recast.to(_wide(dtype)), dtype.to_real(), lineage)
        self._recast.add(recast.untyped_storage())
        return recast

    def _widened(self, value: Any, is_used: bool) -> Any:
        if isinstance(value, torch.Tensor):
            return self.read(value, is_used)
        if isinstance(value, list | tuple):
            return [self._widened(each, is_used) for each in value]
        return _wide(value) if isinstance(value, torch.dtype) else value

    def _step(self, func: Any, operation: Operation, given: dict[str, Any], positional: int) -> Any:
        kind = operation.kind_of(given)
        targets = [each for name in operation.written for each in _tensors_in(given.get(name))]
        sources = [
            (name, each)
            for name, value in given.items()
            if operation.reads(name)
            for each in _tensors_in(value)
        ]
        for tensor in (*targets, *(each for _, each in sources)):
            _require_plain(tensor)
        self.read_storages.update(
            each.untyped_storage() for name, each in sources if name not in operation.written
        )
        inexact = [each for _, each in sources if is_inexact(each)]
        dtype = nominal_dtype(operation, given, inexact, targets)
        shadows = [self.shadows.of(each) for each in inexact]
        made_by = set[int]().union(*(each.unread_steps for each in shadows))
        changes_dtype = any(each.dtype.to_real() != dtype for each in inexact) or (
            not inexact and not operation.makes_constants
        )
        is_used = kind is not Kind.MOVE or changes_dtype
        self._prepare_targets(targets)
        step = Step(
            self._steps,
            operation,
            kind,
            operation.with_limits_of(
                dtype, {n: self._widened(v, is_used) for n, v in given.items()}
            ),
            {
                name: self.shadows.of(each).lineage
                for name, each in sources
                if is_inexact(each) and each is given[name]
            },
            dtype,
            changes_dtype,
            narrows=not inexact or any(each.dtype.to_real().itemsize > 4 for each in inexact),
            temporaries={
                name
                for name, each in sources
                if is_inexact(each) and self.shadows.of(each).is_temporary()
            },
        )
        self._steps += 1
        written = {name: step.arguments[name] for name in operation.written if name in given}
        if self._noise is None:
            self.record.note(step, self._precision, made_by)
        else:
            self._noise.before(step)
        lineage = _lineage_of(step, [each.lineage for each in shadows])
        call = functools.partial(_call, func, step, written, positional)
        shares = self._may_share(step, shadows)
        results = step.arguments["self"] if shares else self._through_jumps(step, call)
        if "empty" in operation.name and is_float(results):
            results.copy_(unspecified())
        changed = [each for value in written.values() for each in _tensors_in(value)]
        unread = {step.number} | (set() if is_used else made_by) if self._noise is None else set()
        pairs = list(zip(changed, targets, strict=True))
        made = self._finish(step, results, pairs, lineage, unread)
        if shares:
            shadows[0].is_shared = self.shadows.of(made).is_shared = True
        return made

    def _may_share(self, step: Step, shadows: list[Shadow]) -> bool:
        """Whether it is a cast that leaves the values, and their layout, as they are."""
        if step.operation.name != "_to_copy" or not shadows or is_discrete(step.dtype):
            return False
        values, arguments = step.arguments["self"], step.arguments
        return (
            values.dtype == arguments.get("dtype")
            and values.numel() == shadows[0].values.numel()
            and is_dense(values)
            and arguments.get("device", values.device) == values.device
            and arguments.get("memory_format") in (None, torch.preserve_format)
            and not (self._keeps_casts and step.dtype in NARROW)
            and (self._noise is None or not self._noise.changes_results(step))
        )

    def _prepare_targets(self, targets: list[torch.Tensor]) -> None:
        for tensor in targets:
            storage = tensor.untyped_storage()
            if storage in self._recast:
                raise Unwatchable("it writes through a view of another dtype")
            if is_inexact(tensor):
                self.shadows.own(tensor)
            elif storage not in self._integers_before:
                self._integers_before[storage] = whole_storage(storage).clone()

    def _through_jumps(self, step: Step, call: Call) -> Any:
        if step.kind is Kind.ORDER:
            number = self._jumps.count
            results = self._jumps.order(step, call)
            if isinstance(results, tuple) and not step.operation.written:
                self._unread_orders[results[1].untyped_storage()] = number
                self.idle_orders.add(number)
            return results
        if not step.operands or any(step.arguments[name].is_complex() for name in step.operands):
            return call()
        is_exact = all(each.is_exact for each in step.operands.values())
        if step.kind is Kind.COMPARISON:
            # PyTorch rounds a number to the tensor's dtype, and a kernel need not.
            is_certain = is_exact and step.number_as_rounded() is None
            return call() if is_certain else self._jumps.comparison(step, call)
        is_kept = is_discrete(step.dtype) or (self._keeps_casts and step.dtype in NARROW)
        if step.operation.name in ("_to_copy", "copy") and step.changes_dtype and is_kept:

            def cast() -> torch.Tensor:
                result: torch.Tensor = call()
                return result.copy_(result.to(step.dtype)) if is_inexact(result) else result

            is_certain = is_exact or step.dtype == torch.bool
            return cast() if is_certain else self._jumps.staircase(step, cast)
        if step.operation.name in KINKS and not is_exact and list(step.operands) == ["self"]:
            return self._jumps.staircase(step, call)
        if step.kind is Kind.STAIRCASE and not (is_exact and len(step.arguments) == 1):
            return self._jumps.staircase(step, call)
        return call()

    def _finish(
        self,
        step: Step,
        results: Any,
        changed: list[tuple[torch.Tensor, torch.Tensor]],
        lineage: Lineage,
        unread: set[int],
    ) -> Any:
        """Rounds the results, and gives the reference their stand-ins."""
        targets = {id(values): target for values, target in changed}
        new = [each for each in _tensors_in(results) if id(each) not in targets]
        inexact = [each for each in (*(values for values, _ in changed), *new) if is_inexact(each)]
        if any(each.dtype != _wide(each.dtype) for each in inexact):
            raise Unwatchable(f"{step.operation.name} gives no float64")
        if self._noise is not None:
            self._noise.after(step, inexact)
        for values, target in changed:
            if values.shape != target.shape:
                raise Unwatchable("it resizes an out= argument")
            if is_inexact(target):
                shadow = self.shadows.of(target)
                shadow.is_written = True
                shadow.has_exact_parts |= shadow.lineage.is_exact
                shadow.lineage = shadow.lineage.joined(lineage)
                shadow.unread_steps |= unread

        def stand_in(each: Any) -> Any:
            if not isinstance(each, torch.Tensor) or id(each) in targets or not is_inexact(each):
                return targets.get(id(each), each)
            made = self.shadows.adopt(each, step.dtype, lineage)
            self.shadows.of(made).unread_steps |= unread
            return made

        if isinstance(results, list | tuple):
            return (list if isinstance(results, list) else tuple)(map(stand_in, results))
        return stand_in(results)


def _require_plain(tensor: torch.Tensor) -> None:
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.is_nested:
        raise Unwatchable(f"it works on a {type(tensor).__name__}")
    if tensor.layout != torch.strided or tensor.is_quantized:
        raise Unwatchable("it works on a sparse or quantised tensor")


def _lineage_of(step: Step, sources: list[Lineage]) -> Lineage:
    """That of its results."""
    joined = functools.reduce(Lineage.joined, sources, Lineage(frozenset()))
    if step.kind not in (Kind.MOVE, Kind.ORDER):
        return Lineage(joined.origins, False, step.product_noise)
    if not step.changes_dtype or step.dtype.itemsize > 2:
        return joined
    return replace(
        joined,
        origins=frozenset([step.dtype]),
        is_exact=joined.is_exact and not roundings_of(step),
    )
