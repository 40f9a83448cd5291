"""Gets between a model and a module, a function or an operator that it calls, and out again.

PyTorch's hooks and modes are not used: under them, some layers leave their fused kernels.
"""

import contextlib
import functools
import gc
import inspect
import operator
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from types import CellType, FunctionType, MethodDescriptorType, MethodType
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
        return operator.getitem, ([self.__wrapped__], 0)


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


def entrance_of(module: torch.nn.Module) -> str:
    """After module.compile(), its forward runs only under the compiler."""
    return "_compiled_call_impl" if vars(module).get("_compiled_call_impl") else "forward"


def tap_module(stack: ExitStack, module: torch.nn.Module, listener: Listener) -> None:
    name = entrance_of(module)
    stack.enter_context(_attribute_set(module, name, Tap(getattr(module, name), listener)))


def _replace_in_holders(old: list[Callee], new: Callee) -> None:
    """Such as the modules that have imported it by its name, registries, layers and closures."""
    known = set(map(id, old))

    def swapped(values: Any) -> list[Any]:
        return [new if id(each) in known else each for each in values]

    tuples = []
    for holder in gc.get_referrers(*old):
        if type(holder) is dict and "__module__" not in holder and "__wrapped__" not in holder:
            if str(holder.get("__name__")).partition(".")[0] not in ("torch", "opgate"):
                holder.update({name: new for name, each in holder.items() if id(each) in known})
        elif type(holder) is list and holder is not old:
            holder[:] = swapped(holder)
        elif type(holder) is CellType:
            holder.cell_contents = new
        elif type(holder) is functools.partial:
            holder.__setstate__((new, holder.args, holder.keywords, vars(holder)))  # type: ignore[attr-defined]
        elif type(holder) is tuple:
            tuples.append(holder)
    for user in gc.get_referrers(*tuples):
        if type(user) is FunctionType and user.__defaults__:
            user.__defaults__ = tuple(swapped(user.__defaults__))


def tap_function(
    stack: ExitStack, function: Callee, owner: Any, name: str, listener: Listener
) -> None:
    """`owner` has it under `name`, or is None."""
    is_method = isinstance(owner, type) and isinstance(
        inspect.getattr_static(owner, name), FunctionType | MethodDescriptorType
    )
    tap = (MethodTap if is_method else Tap)(function, listener)
    if owner is not None:
        stack.enter_context(_attribute_set(owner, name, tap))
    aliases = [function]
    # A bound method is made anew each time that it is named.
    if getattr(function, "__self__", None) is owner is not None:
        others = gc.get_referrers(owner)
        aliases += filter(
            function.__eq__, [each for each in others if type(each) is type(function)]
        )
    stack.callback(lambda: _replace_in_holders([tap], tap.__wrapped__))
    _replace_in_holders(aliases, tap)


def tap_operator(
    stack: ExitStack, callee: Callee, from_python: Listener, from_anywhere: Listener
) -> None:
    """Python's calls are taken above autograd. Others, as from C++, are taken below it."""
    overloads = overloads_of(callee)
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
