"""Poison and guard bands for the tensors that a call allocates, in any build of PyTorch.

A dispatch mode would not do. Under one, compiled code runs eagerly, and the inside of a custom
operator is not seen. So the two operators that make empty tensors get kernels under a dispatch key
that nothing else uses, and which only the calling thread turns on. Another thread that had to enter
Python could wait for ever, since an extension may hold the interpreter's lock.
"""

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import torch

from opgate.core.errors import DeviceFault, Finding
from opgate.core.storages import is_plain
from opgate.core.tensors import Tensors
from opgate.paths.generated_code import compilations, generated_modules, hidden_from_dynamo
from opgate.paths.guards import Bands, filler_of, findings_in, guarded_storage, poison

Result = TypeVar("Result")

KEY_NAME = "TESTING_ONLY_GenericMode"
KEY = torch._C._dispatch_key_parse(KEY_NAME)
MOST_BUFFERS, SWEPT_BYTES = 1000, 2**25


def _unguarded() -> Any:
    return torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(KEY))


class Buffer(NamedTuple):
    storage: weakref.ref[torch.UntypedStorage]
    bands: Bands
    name: str


class Allocations:
    """Those of one launch."""

    def __init__(self, obstacle: str = "") -> None:
        self._obstacle = obstacle
        self._buffers: list[Buffer] = []
        self._findings: list[Finding] = []
        self._count = self._bytes_since_sweep = 0
        self.has_compiled_code = False

    def guard(self, tensor: torch.Tensor) -> torch.Tensor:
        if not is_plain(tensor) or tensor.is_meta or not tensor.numel():
            return tensor
        self._count += 1
        # PyTorch's operators go on to resize a tensor without axes, which a guarded one forbids.
        if tensor.dim() > 0 and self._count <= MOST_BUFFERS:
            if self._bytes_since_sweep > SWEPT_BYTES:
                self._sweep()
            storage, bands = guarded_storage(
                tensor, filler_of(None, self._count % 8, tensor.device)
            )
            with torch._C._AutoDispatchBelowADInplaceOrView():
                tensor.set_(storage, 0, tensor.shape, tensor.stride())
            name = f"a tensor of shape {tuple(tensor.shape)} that the call allocated"
            self._buffers.append(Buffer(weakref.ref(storage), bands, name))
            self._bytes_since_sweep += storage.nbytes()
        return poison(tensor)

    def _sweep(self) -> None:
        """Checks the buffers that the call has freed, and lets them go."""
        kept = []
        for buffer in self._buffers:
            if buffer.storage() is None:
                self._findings += findings_in(buffer.bands, buffer.name)
            else:
                kept.append(buffer)
        self._buffers, self._bytes_since_sweep = kept, 0

    def findings(self, results: Tensors) -> list[Finding]:
        """Once the launch's work is done. The results lend their labels."""
        labels = {
            each.untyped_storage(): label for label, each in results.items() if is_plain(each)
        }
        for buffer in self._buffers:
            self._findings += findings_in(buffer.bands, labels.get(buffer.storage(), buffer.name))  # type: ignore[arg-type]
        return self._findings

    def unguarded(self, results: Tensors) -> list[str]:
        """Lines for the list of what was not checked."""
        if self._obstacle:
            return [f"guard bands around what the call allocates, since {self._obstacle}"]
        storages = {each.storage() for each in self._buffers}
        labels = [
            label
            for label, each in results.items()
            if each.numel() and not (is_plain(each) and each.untyped_storage() in storages)
        ]
        lines = [
            f"guard bands around {', '.join(labels)}, whose memory came from an operator of "
            "PyTorch or from elsewhere, and not from torch.empty or its like"
        ] * bool(labels)
        return lines + [f"guard bands around all but the call's first {MOST_BUFFERS:,} tensors"] * (
            self._count > MOST_BUFFERS
        )


_current: list[Allocations] = []


def _allocating(
    allocate: Callable[..., torch.Tensor], is_generated: bool
) -> Callable[..., torch.Tensor]:
    def guarded(*args: Any, **kwargs: Any) -> torch.Tensor:
        is_on = (
            _current
            and not kwargs.get("pin_memory")
            and torch._C._dispatch_tls_is_dispatch_key_included(KEY)
        )
        with _unguarded():
            tensor = allocate(*args, **kwargs)
            if (
                not is_on
                or torch._C._len_torch_dispatch_stack()
                or torch._guards.TracingContext.try_get()
            ):
                return tensor
            _current[-1].has_compiled_code |= is_generated
            return _current[-1].guard(tensor)

    return hidden_from_dynamo(guarded)


@functools.cache
def _registrations() -> tuple[Any, ...]:
    """They last as long as these objects, and do nothing while the key is off."""
    others = torch._C._dispatch_library("IMPL", "_", KEY_NAME)
    others.fallback_fallthrough(KEY_NAME)
    # Higher-order operators, such as flex_attention, dispatch in Python.
    torch._ops._HIGHER_ORDER_OP_DEFAULT_FALLTHROUGH_DISPATCH_KEYS.append(KEY)
    for each in torch._ops._higher_order_ops.values():
        each.fallthrough(KEY)  # type: ignore[no-untyped-call]
    library = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]
    for operator in (torch.ops.aten.empty.memory_format, torch.ops.aten.empty_strided.default):
        library.impl(operator, _allocating(operator, is_generated=False), KEY_NAME)  # type: ignore[no-untyped-call]
    return others, library


@contextlib.contextmanager
def _inductors_buffers_reached() -> Iterator[None]:
    """Its code allocates past the dispatcher, by functions that it looks up as it is loaded."""
    source = torch._C._dynamo.guards
    own = {
        name: getattr(source, name)
        for name in dir(source)
        if name.startswith("_empty_strided_") and "pinned" not in name
    }
    guarded = {name: _allocating(each, is_generated=True) for name, each in own.items()}

    def install(functions: dict[str, Any]) -> None:
        for name, function in functions.items():
            setattr(source, name, function)
            for module in generated_modules():
                if hasattr(module, name[1:]):
                    setattr(module, name[1:], function)

    try:
        install(guarded)
        yield
    finally:
        install(own)


def guarded_call(
    call: Callable[[], Result], reload: Callable[[], object]
) -> tuple[Result, Allocations]:
    """`reload` gives the arguments their contents again, where the call has to be repeated."""
    _registrations()
    allocations, before = Allocations(), compilations()
    try:
        for is_repeated in (False, True):
            _current.append(allocations)
            with _inductors_buffers_reached(), torch._C._IncludeDispatchKeyGuard(KEY):
                result = call()
            _current.pop()
            # Code that is compiled during a call may run unguarded in it.
            if compilations() == before or is_repeated:
                break
            allocations.has_compiled_code = True
            reload()
        return result, allocations
    except DeviceFault:
        raise
    except Exception as error:
        if "not resizable" not in str(error):
            raise
    finally:
        _current[:] = [each for each in _current if each is not allocations]
    reload()
    return call(), Allocations(obstacle="it resizes a tensor, which a guarded one forbids")
