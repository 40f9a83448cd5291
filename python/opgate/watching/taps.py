"""Gets between a model and a module, a function or an operator that it calls, and out again.

PyTorch's hooks and modes are not used: under them, some layers leave their fused kernels.
"""

import contextlib
import functools
import gc
import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from types import MethodType
from typing import Any, Protocol

import torch
from torch._C._dynamo.eval_frame import set_eval_frame

from opgate.core.environment import overloads_of

Callee = Callable[..., Any]
# The key of the dispatcher that every call of an operator passes, and that few operators use.
LAST_KEY = "BackendSelect"


class Listener(Protocol):
    # Whether some call was only traced or captured, and so had no values.
    was_traced: bool

    def __call__(self, call: Callee, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any: ...


def _is_traced() -> bool:
    compiler = set_eval_frame(None)
    set_eval_frame(compiler)
    return (
        compiler is not None
        or torch._C._get_tracing_state() is not None
        or torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None
        or torch._C._are_functorch_transforms_active()
        or (torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())  # type: ignore[no-untyped-call]
    )


def _itself(value: Any) -> Any:
    return value


class Tap:
    def __init__(self, original: Callee, listener: Listener) -> None:
        self.__wrapped__, self._listener = original, listener

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() or _is_traced():
            self._listener.was_traced = True
            return self.__wrapped__(*args, **kwargs)
        return self._listener(self.__wrapped__, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        if name == "__deepcopy__":
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of the model is not watched."""
        return _itself, (self.__wrapped__,)


class MethodTap(Tap):
    def __get__(self, owner: Any, _: Any = None) -> Callee:
        return self if owner is None else MethodType(self, owner)


@contextlib.contextmanager
def _attribute_set(owner: Any, name: str, value: Any) -> Iterator[None]:
    earlier = vars(owner).get(name, value)
    write = setattr if isinstance(owner, type) else object.__setattr__
    write(owner, name, value)
    try:
        yield
    finally:
        # The caller may have set another since.
        if vars(owner).get(name) is value:
            if earlier is value and value is not None:
                delattr(owner, name)
            else:
                write(owner, name, earlier)


def tap_module(stack: ExitStack, module: torch.nn.Module, listener: Listener) -> None:
    stack.enter_context(_attribute_set(module, "forward", Tap(module.forward, listener)))


def _replace_in_dicts(old: Callee, new: Callee) -> None:
    """Modules that have imported it by its name are such dicts, as are registries and layers."""
    for table in gc.get_referrers(old):
        if type(table) is not dict or "__module__" in table or "__wrapped__" in table:
            continue
        if str(table.get("__name__")).partition(".")[0] not in ("torch", "opgate"):
            table.update({name: new for name, each in table.items() if each is old})


def tap_function(
    stack: ExitStack, function: Callee, owner: Any, name: str, listener: Listener
) -> None:
    """`owner` has it under `name`, or is None."""
    is_method = isinstance(owner, type) and isinstance(
        inspect.getattr_static(owner, name), type(_itself) | type(torch.Tensor.add)
    )
    tap = (MethodTap if is_method else Tap)(function, listener)
    if owner is not None:
        stack.enter_context(_attribute_set(owner, name, tap))
    stack.callback(_replace_in_dicts, tap, function)
    _replace_in_dicts(function, tap)


def tap_operator(
    stack: ExitStack, operator: Callee, from_python: Listener, from_anywhere: Listener
) -> None:
    """Python's calls are taken above autograd. Others, as from C++, are taken below it."""
    overloads = overloads_of(operator)
    packet = overloads[0].overloadpacket
    for each in [*overloads, *[packet] * (len(overloads) == len(packet.overloads()))]:
        stack.enter_context(_attribute_set(each, "_op", Tap(each._op, from_python)))
        if vars(each).get("_pyobj_dispatcher"):  # with which a call would pass `_op` by
            stack.enter_context(_attribute_set(each, "_pyobj_dispatcher", None))
    library = torch.library.Library(overloads[0].namespace, "IMPL")  # type: ignore[no-untyped-call]
    stack.callback(library._destroy)
    later = torch._C._dispatch_keyset_full_after(getattr(torch._C.DispatchKey, LAST_KEY))

    def kernel(overload: Any, keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        onward = functools.partial(overload.redispatch, keys & later)
        return Tap(onward, from_anywhere)(*args, **kwargs)

    for each in overloads:
        is_dispatched = torch._C._dispatch_has_kernel(each.name())
        if is_dispatched and not each.has_kernel_for_dispatch_key(LAST_KEY):
            library.impl(each, functools.partial(kernel, each), LAST_KEY, with_keyset=True)  # type: ignore[no-untyped-call]
