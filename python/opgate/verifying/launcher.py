"""Launches a kernel on guarded copies of its tensors, and checks their memory afterwards."""

import contextlib
import faulthandler
import functools
from bdb import BdbQuit
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from opgate.core.errors import DeviceFault, Finding, Unable, in_a_line
from opgate.core.memory import is_out_of_memory
from opgate.core.storages import (
    as_integers,
    differ,
    digest_of,
    is_plain,
    same_view_of,
    whole_storage,
    write,
)
from opgate.core.tensors import Tensors, as_tensor
from opgate.ensemble.binding import is_dense
from opgate.paths import autotuners, schemas
from opgate.paths.allocations import guarded_call
from opgate.paths.far_offsets import Reach, far_away
from opgate.paths.generated_code import subnormals_restored_after_compiling
from opgate.paths.guards import Bands, fill, filler_of, findings_in, guarded_storage
from opgate.paths.refusals import is_refusal
from opgate.paths.replays import replayed
from opgate.paths.staging import arriving_late, has_streams, synchronize
from opgate.verifying.compiling import NotCompiled, compiled, room_to_recompile
from opgate.verifying.fills import Fills, spoil
from opgate.verifying.functions import Function, NoGradient, Remarks, is_gradient, is_result
from opgate.verifying.states import KERNELS

# Results up to so many bytes are kept, to see that the next launch leaves them alone.
MOST_KEPT = 2**26


@dataclass
class Order:
    name: str  # of the example or the probe
    tensors: Tensors  # which stay as they are
    values: dict[str, Any]  # in place of those that the caller gave
    written: list[str]  # and judged
    scratch: list[str]
    kept: list[str]  # from one launch to the next
    fills: Fills
    compiles: str = ""  # or "static" or "dynamic"
    moves: bool = False  # to other addresses
    guards_allocations: bool = False
    arrives_late: bool = False
    checks_schema: bool = False
    reaches: dict[str, Reach] = field(default_factory=dict)
    config: int | None = None  # that autotuners are to take
    replays: bool = False


@dataclass
class Launched:
    # They last until the next launch.
    results: Tensors = field(default_factory=dict)
    remarks: Remarks = field(default_factory=Remarks)
    findings: list[Finding] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    has_compiled_code: bool = False
    configs: list[int] = field(default_factory=list)  # how many each autotuner has
    unable: str = ""

    # Why there are no results.
    failure: str = ""
    cause: BaseException | None = None
    is_refusal: bool = False
    has_broken_device: bool = False
    has_crashed: bool = False
    is_recorded: bool = False
    # A model has gone on with them, so a None among them stands for what nobody needs.
    may_omit_results: bool = False


@dataclass
class Buffer:
    label: str
    storage: torch.UntypedStorage
    bands: Bands
    is_loaded: bool = False
    retired_with: torch.Tensor | None = None


@contextlib.contextmanager
def _crashes_traced() -> Iterator[None]:
    is_on = faulthandler.is_enabled()
    try:
        if not is_on:
            faulthandler.enable(2, all_threads=False)
        yield
    finally:
        if not is_on:
            faulthandler.disable()


def _in_frame_named(name: str, call: Callable[[], Any]) -> Any:
    """A crash leaves only Python's traceback, which so names the probe."""

    def frame() -> Any:
        return call()

    frame.__code__ = frame.__code__.replace(co_name=f"<opgate is running {name}>")
    with _crashes_traced():
        return frame()


class Launcher:
    def __init__(self, kernel: Function) -> None:
        self._kernel = kernel
        self._buffers: dict[str, Buffer] = {}  # by the label of the first view
        self._retired: list[Buffer] = []
        self._compiled: dict[str, Callable[..., Any]] = {}
        self._earlier: tuple[Tensors, dict[str, int]] = {}, {}
        self._name = ""

    def _buffer_for(self, order: Order, label: str, views: Tensors) -> Buffer:
        tensor, buffer = views[label], self._buffers.get(label)
        source = tensor.untyped_storage()
        if buffer is not None:
            own = buffer.storage
            fits = own.nbytes() == source.nbytes()
            # A module may keep the addresses of its own tensors.
            if label in self._kernel.state.tensors or (
                fits and not order.moves and order.name == self._name
            ):
                return buffer
            if order.moves:
                buffer.retired_with = fill(
                    whole_storage(own), filler_of(tensor.dtype, 0, own.device)
                ).clone()
                self._retired.append(buffer)
        is_read_only = not any(each in order.written or each in order.scratch for each in views)
        filler = filler_of(
            tensor.dtype if is_read_only else None, 8 + len(self._buffers) % 64, tensor.device
        )
        # A kernel that takes the views for dense ones still stays inside.
        reach = (
            max(
                each.nbytes + int(each.storage_offset()) * each.element_size()
                for each in views.values()
            )
            - source.nbytes()
        )
        self._buffers.pop(label, None)
        self._buffers[label] = Buffer(label, *guarded_storage(tensor, filler, min(reach, 2**28)))
        return self._buffers[label]

    def _load(self, order: Order, groups: list[tuple[Buffer, Tensors]]) -> Tensors:
        # An empty tensor may be resized, which a guarded one forbids.
        passed = {
            label: each.clone()
            for label, each in order.tensors.items()
            if not (is_plain(each) and each.numel())
        }
        for buffer, views in groups:
            if not (buffer.is_loaded and all(label in order.kept for label in views)):
                buffer.storage.copy_(views[buffer.label].untyped_storage())
            buffer.is_loaded = True
            passed |= {label: same_view_of(buffer.storage, each) for label, each in views.items()}
        for label, filled in order.fills.items():
            spoil(passed[label], filled)
        return passed

    def launch(self, order: Order) -> Launched:
        by_storage: dict[torch.UntypedStorage, Tensors] = {}
        for label, each in order.tensors.items():
            if is_plain(each) and each.numel():
                by_storage.setdefault(each.untyped_storage(), {})[label] = each
        if order.name != self._name:
            self._retired = []
        groups = [
            (self._buffer_for(order, next(iter(views)), views), views)
            for views in by_storage.values()
        ]
        self._name = order.name
        passed, launched = self._load(order, groups), Launched()
        try:
            self._call(order, passed, launched, lambda: passed.update(self._load(order, groups)))
        except (BdbQuit, KeyboardInterrupt):
            raise
        except Unable as error:
            launched.unable = str(error)
            return launched
        except Exception as error:
            self._note_failure(error, order, launched)
        if not launched.has_broken_device:
            self._check_memory(order, groups, passed, launched)
        return launched

    def _note_failure(self, error: Exception, order: Order, launched: Launched) -> None:
        try:
            # What was raised may have been a fault of the device.
            for device in {each.device for each in order.tensors.values()}:
                synchronize(device)
        except DeviceFault as fault:
            error = error if isinstance(error, DeviceFault) else fault
        launched.cause, launched.is_refusal = error, is_refusal(error, is_legal=True)
        if isinstance(error, DeviceFault):
            launched.failure = f"the device reported a fault while {order.name} ran: {error}"
            launched.has_broken_device, launched.is_refusal = True, False
        elif isinstance(error, NoGradient | NotCompiled):
            launched.failure, launched.is_refusal = str(error), False
        elif is_out_of_memory(error):
            launched.failure = f"the kernel ran out of memory: {in_a_line(error)}"
        else:
            launched.failure = f"the kernel raised {in_a_line(error)}"

    def _function_for(self, order: Order) -> Function:
        kernel = replace(self._kernel, template=self._kernel.template.with_values(order.values))
        if order.compiles and order.compiles not in self._compiled:
            self._compiled[order.compiles] = compiled(kernel.callee, order.compiles == "dynamic")
        return replace(kernel, callee=self._compiled[order.compiles]) if order.compiles else kernel

    def _call(
        self, order: Order, passed: Tensors, launched: Launched, reload: Callable[[], None]
    ) -> None:
        kernel = self._function_for(order)
        devices = {each.device for each in passed.values()}

        def call() -> dict[str, Any]:
            with contextlib.ExitStack() as stack:
                for device in filter(has_streams, devices) if order.arrives_late else ():
                    storages = [
                        each.storage
                        for each in self._buffers.values()
                        if each.storage.device == device
                    ]
                    launched.unchecked += stack.enter_context(
                        arriving_late(device, list(map(whole_storage, storages)))
                    )
                stack.enter_context(autotuners.choosing(order.config, launched.configs))
                launch = functools.partial(
                    kernel, stack.enter_context(far_away(passed, order.reaches))
                )
                results: dict[str, Any] = replayed(launch, reload) if order.replays else launch()
                if order.reaches:
                    returned = kernel.remarks.returned_arguments
                    results |= {label: passed[each] for label, each in returned.items()}
                for device in devices:
                    synchronize(device)
            return results

        named = functools.partial(_in_frame_named, order.name, call)
        with room_to_recompile(), subnormals_restored_after_compiling():
            returned, allocations = (
                guarded_call(named, reload) if order.guards_allocations else (named(), None)
            )
        results = {label: as_tensor(each) for label, each in returned.items()}
        launched.results, launched.remarks = results, kernel.remarks
        own = {
            label: each
            for label, each in results.items()
            if isinstance(returned[label], torch.Tensor) and not self._is_in_a_buffer(each)
        }
        if allocations is not None:
            launched.findings += allocations.findings(own)
            launched.unchecked += allocations.unguarded(own)
            launched.has_compiled_code = allocations.has_compiled_code
        kept = {passed[label].untyped_storage() for label in order.kept}
        own |= {
            label: each
            for label, each in results.items()
            if is_plain(each) and each.untyped_storage() in kept
        }
        self._check_earlier_results(
            {label: each for label, each in own.items() if is_result(label) or is_gradient(label)},
            launched,
        )
        if order.checks_schema and schemas.is_custom_operator(kernel.callee):
            self._check_schema(kernel, order, launched)

    def _is_in_a_buffer(self, tensor: torch.Tensor) -> bool:
        return (
            any(tensor.untyped_storage() is each.storage for each in self._buffers.values())
            if is_plain(tensor)
            else False
        )

    def _check_earlier_results(self, results: Tensors, launched: Launched) -> None:
        earlier, digests = self._earlier
        for label, each in earlier.items():
            if digest_of({label: each}) != digests[label]:
                text = "the call wrote over the result of an earlier call, which is still in use"
                launched.findings.append(Finding(label, "fresh", text))
        kept = {
            label: each
            for label, each in results.items()
            if is_plain(each) and not each.is_meta and each.nbytes <= MOST_KEPT
        }
        self._earlier = kept, {label: digest_of({label: each}) for label, each in kept.items()}

    def _check_schema(self, kernel: Function, order: Order, launched: Launched) -> None:
        names = list(kernel.template.arguments)
        written = {
            label.partition("[")[0] if label not in names else label for label in order.written
        }
        undeclared = schemas.undeclared_writes(
            kernel.callee, names[: kernel.template.positional], written & set(names)
        )
        launched.findings += map(schemas.undeclared_write, undeclared)
        forward = replace(kernel, backward=False, differentiated={})
        findings = schemas.broken_promises(
            kernel.callee,
            lambda: list(
                forward(
                    {label: schemas.on_meta(each) for label, each in order.tensors.items()}
                ).values()
            ),
            list(launched.results.values()),
        )
        launched.findings += findings or []
        launched.unchecked += [schemas.NO_META_KERNEL] * (findings is None)

    def _check_memory(
        self,
        order: Order,
        groups: list[tuple[Buffer, Tensors]],
        passed: Tensors,
        launched: Launched,
    ) -> None:
        findings, writable = launched.findings, {*order.written, *order.scratch}
        for buffer, views in groups:
            findings += findings_in(buffer.bands, buffer.label)
            findings += _stray_writes(buffer, views, writable)
        for label, each in passed.items():
            source = order.tensors[label]
            if label in launched.remarks.private and label not in order.written:
                continue
            if label in order.written:
                launched.results.setdefault(label, as_tensor(each))
            elif label not in writable and (
                label in launched.results
                or not self._is_in_a_buffer(each)
                or each.shape != source.shape
            ):
                findings += changes_to(label, launched.results.get(label, each), source)
        for buffer in self._retired:
            assert buffer.retired_with is not None
            if not torch.equal(whole_storage(buffer.storage), buffer.retired_with):
                text = "the call wrote to the memory that this argument had in an earlier call"
                findings.append(Finding(buffer.label, "retired", text, is_stray_write=True))


def changes_to(label: str, now: torch.Tensor, before: torch.Tensor) -> list[Finding]:
    if not differ(now, before):
        return []
    text = f"the kernel changes {label}, which the reference leaves alone"
    if (now.shape, now.dtype) == (before.shape, before.dtype):
        changed = as_integers(now) != as_integers(before)
        first = np.unravel_index(int(changed.flatten().byte().argmax()), tuple(changed.shape))
        text += f": {int(changed.sum()):,} of its {changed.numel():,} elements"
        text += f", the first at {[int(each) for each in first]}"
    name = label.removeprefix(KERNELS)
    return [
        Finding(
            "",
            f"read-only {label}",
            f"{text}. If that is meant, pass scratch={name!r}",
            is_stray_write=True,
        )
    ]


def _stray_writes(buffer: Buffer, views: Tensors, writable: set[str]) -> list[Finding]:
    """To views that are read-only, or between the views."""
    source = whole_storage(views[buffer.label].untyped_storage())
    now = {label: same_view_of(buffer.storage, each) for label, each in views.items()}
    open_views = [label for label in views if label in writable]
    if any(is_dense(views[label]) and views[label].nbytes == len(source) for label in open_views):
        return []
    # With the writable views painted over, all must be as it was.
    contents = {label: now[label].clone() for label in open_views}
    for label in open_views:
        write(now[label], views[label])
    findings = []
    if not torch.equal(whole_storage(buffer.storage), source):
        findings = [each for label in views for each in changes_to(label, now[label], views[label])]
        count = int((whole_storage(buffer.storage) != source).sum())
        text = f"{count:,} bytes of its storage were written that lie outside the view"
        findings = findings or [Finding(buffer.label, "gap", text, is_stray_write=True)]
    for label, content in contents.items():
        write(now[label], content)
    return findings
