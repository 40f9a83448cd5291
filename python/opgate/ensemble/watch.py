"""Runs a reference in float64, step by step, while it believes that it has its own dtypes."""

import functools
import sys
import weakref
from collections.abc import Callable, Sequence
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
# An inexact tensor among a step's arguments, with its parameter's name.
Operand = tuple[str, torch.Tensor, Shadow]
SEQUENCES = list, tuple
PLAIN = {bool, int, float, type(None)}
JUMPING = Kind.COMPARISON, Kind.STAIRCASE


def _tensors_in(value: Any) -> Sequence[torch.Tensor]:
    if isinstance(value, SEQUENCES):
        return [each for each in value if isinstance(each, torch.Tensor)]
    return (value,) if isinstance(value, torch.Tensor) else ()


def _wide(dtype: torch.dtype) -> torch.dtype:
    if not is_inexact_dtype(dtype):
        return dtype
    return torch.complex128 if dtype.is_complex else torch.float64


@functools.cache
def _watched_as(func: Any) -> Operation | None:
    """None for a plain view, as most of a loop's steps are."""
    if func.namespace in ("prim", "profiler"):
        return None
    if func.namespace not in ("aten", "prims"):
        raise Unwatchable(f"it calls {func}, which is not PyTorch's own")
    operation = operation_of(func)
    is_special = func is torch.ops.aten.view.dtype or operation.name == "lift_fresh"
    is_plain_view = func.namespace == "aten" and func.is_view and not is_special
    return None if is_plain_view and not operation.is_composite else operation


def _call(func: Any, step: Step, written: dict[str, Any], positional: int) -> Any:
    arguments = step.arguments
    if written:
        # Noise has replaced an operand that the step also writes.
        for name, target in written.items():
            if arguments[name] is not target:
                target.copy_(arguments[name])
        arguments = arguments | written
    args = list(arguments.values())[:positional]
    kwargs = dict(list(arguments.items())[positional:]) if len(arguments) > positional else {}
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
        self._rounds_all = noise is not None and Rounding.WIDE_STEPS in noise.rounding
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
        operands: list[Operand] = []
        values: torch.Tensor = self._widened("", tensor, operands)
        if is_used and self._noise is None:
            self._note_use(operands)
        return values

    def _note_use(self, operands: list[Operand]) -> None:
        for _, _, shadow in operands:
            self.record.read_steps |= shadow.unread_steps
            shadow.unread_steps = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        operation, kwargs = _watched_as(func), kwargs or {}
        results = (
            self._dispatch(func, operation, args, kwargs) if operation else func(*args, **kwargs)
        )
        if type(results) is torch.Tensor:
            self.handed_out.append(weakref.ref(results))
        else:
            self.handed_out += map(weakref.ref, _tensors_in(results))
        return results

    def make_real(self) -> bool:
        """Gives values to the stand-ins that the reference has kept, as in a cache. Says if any."""
        kept = {id(tensor): tensor for each in self.handed_out if (tensor := each()) is not None}
        return self.shadows.make_real(list(kept.values()))

    def _dispatch(self, func: Any, operation: Operation, args: Any, kwargs: dict[str, Any]) -> Any:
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
        if not self._rounds_all or not (inner := decompositions.where_all_steps_round(func, name)):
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
            recast = self.shadows.adopt(recast.to(_wide(dtype)), dtype.to_real(), lineage, set())
        self._recast.add(recast.untyped_storage())
        return recast

    def _widened(self, name: str, value: Any, found: list[Operand]) -> Any:
        if not isinstance(value, torch.Tensor):
            if isinstance(value, SEQUENCES):
                return [self._widened(name, each, found) for each in value]
            return _wide(value) if isinstance(value, torch.dtype) else value
        _require_plain(value)
        if is_inexact_dtype(value.dtype):
            found.append((name, value, shadow := self.shadows.of(value)))
            return shadow.values_of(value)
        if self._unread_orders:
            self.idle_orders.discard(self._unread_orders.pop(value.untyped_storage(), -1))
        return value

    def _step_of(
        self, operation: Operation, given: dict[str, Any], targets: list[torch.Tensor]
    ) -> tuple[Step, list[Operand], list[Shadow]]:
        """With all its inexact tensors, and the shadows of those that it reads."""
        found: list[Operand] = []
        arguments = {
            name: each if type(each) in PLAIN else self._widened(name, each, found)
            for name, each in given.items()
        }
        inexact, shadows, lineages, temporaries, dtypes = [], [], {}, set(), set()
        for name, tensor, shadow in found:
            if name not in operation.unread:
                inexact.append(tensor)
                shadows.append(shadow)
                dtypes.add(tensor.dtype.to_real())
                if tensor is given[name]:
                    lineages[name] = shadow.lineage
                if shadow.is_temporary():
                    temporaries.add(name)
        dtype = nominal_dtype(operation, given, inexact, targets)
        step = Step(
            self._steps,
            operation,
            operation.kind_of(given),
            operation.with_limits_of(dtype, arguments),
            lineages,
            dtype,
            dtypes != {dtype} if inexact else not operation.makes_constants,
            not inexact or torch.float64 in dtypes,
            temporaries,
        )
        self._steps += 1
        return step, found, shadows

    def _record(
        self, step: Step, given: dict[str, Any], found: list[Operand], shadows: list[Shadow]
    ) -> set[int]:
        """Gives the steps whose results lie unused in this one's."""
        operation = step.operation
        self.read_storages.update(
            each.untyped_storage()
            for name in given.keys() - operation.unread - set(operation.written)
            for each in _tensors_in(given[name])
        )
        made_by = set[int]().union(*(each.unread_steps for each in shadows))
        is_used = step.kind is not Kind.MOVE or step.changes_dtype
        if is_used:
            self._note_use(found)
        self.record.note(step, self._precision, made_by)
        return {step.number} if is_used else {step.number} | made_by

    def _step(self, func: Any, operation: Operation, given: dict[str, Any], positional: int) -> Any:
        targets = [each for name in operation.written for each in _tensors_in(given.get(name))]
        if targets:
            self._prepare_targets(targets)
        step, found, shadows = self._step_of(operation, given, targets)
        written = {name: step.arguments[name] for name in operation.written if name in given}
        if self._noise is None:
            unread = self._record(step, given, found, shadows)
        else:
            unread = set()
            self._noise.before(step)
        lineage = _lineage_of(step, shadows)
        if self._may_share(step, shadows):
            made = self._finish_one(step, step.arguments["self"], lineage, unread)
            shadows[0].is_shared = self.shadows.of(made).is_shared = True
            return made
        results = self._through_jumps(step, lambda: _call(func, step, written, positional))
        if "empty" in operation.name and is_float(results):
            results.copy_(unspecified())
        if not targets and type(results) is torch.Tensor:
            return self._finish_one(step, results, lineage, unread)
        changed = [each for value in written.values() for each in _tensors_in(value)]
        return self._finish(
            step, results, list(zip(changed, targets, strict=True)), lineage, unread
        )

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
            _require_plain(tensor)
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
        may_jump = step.kind in JUMPING or step.operation.name in KINKS or step.changes_dtype
        if not (may_jump and step.operands):
            return call()
        if any(step.arguments[name].is_complex() for name in step.operands):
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

    def _round(self, step: Step, results: list[torch.Tensor]) -> None:
        for each in results:
            if each.dtype not in (torch.float64, torch.complex128):
                raise Unwatchable(f"{step.operation.name} gives no float64")
        if self._noise is not None:
            self._noise.after(step, results)

    def _finish_one(
        self, step: Step, values: torch.Tensor, lineage: Lineage, unread: set[int]
    ) -> torch.Tensor:
        """As `_finish`, for the usual step, which makes one new tensor."""
        if not is_inexact(values):
            return values
        self._round(step, [values])
        return self.shadows.adopt(values, step.dtype, lineage, unread)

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
        inexact = [each for each, _ in changed if is_inexact(each)] + list(filter(is_inexact, new))
        self._round(step, inexact)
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
            return self.shadows.adopt(each, step.dtype, lineage, set(unread))

        if isinstance(results, SEQUENCES):
            return (list if isinstance(results, list) else tuple)(map(stand_in, results))
        return stand_in(results)


def _require_plain(tensor: torch.Tensor) -> None:
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.is_nested:
        raise Unwatchable(f"it works on a {type(tensor).__name__}")
    if tensor.layout != torch.strided or tensor.is_quantized:
        raise Unwatchable("it works on a sparse or quantised tensor")


def _lineage_of(step: Step, sources: list[Shadow]) -> Lineage:
    """That of its results."""
    joined = sources[0].lineage if sources else Lineage(frozenset())
    for each in sources[1:]:
        if each.lineage != joined:
            joined = joined.joined(each.lineage)
    if step.kind not in (Kind.MOVE, Kind.ORDER):
        return Lineage(joined.origins, False, step.product_noise)
    if not step.changes_dtype or step.dtype.itemsize > 2:
        return joined
    is_exact = joined.is_exact and not roundings_of(step)
    return Lineage(frozenset([step.dtype]), is_exact, joined.product_noise)
