"""The caller's own hooks, which a reference must not fire where they only look on.

One that collects activations would otherwise get those of every run of the ensemble.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn.modules import module as all_modules

from opgate.core.nests import labelled
from opgate.verifying.states import State

Hook = Callable[..., Any]
Table = dict[int, Hook]
KINDS = ("forward_pre_hooks", "forward_hooks", "backward_pre_hooks", "backward_hooks")


def _nothing(*_: Any) -> None:
    pass


def _version_of(values: Any) -> int:
    tensors = (each for _, each in labelled(values, "") if isinstance(each, torch.Tensor))
    return sum(each._version for each in tensors if not each.is_inference())


@contextlib.contextmanager
def _replaced(tables: list[Table], change: Callable[[Hook], Hook]) -> Iterator[None]:
    """But for PyTorch's own, such as that of a weight norm."""
    own = [
        (table, number, hook, change(hook))
        for table in {id(each): each for each in tables}.values()
        for number, hook in table.items()
        if not str(getattr(hook, "__module__", "")).startswith("torch.nn.utils")
    ]
    try:
        for table, number, _, other in own:
            table[number] = other
        yield
    finally:
        for table, number, hook, _ in own:
            if number in table:
                table[number] = hook


class UsersHooks:
    def __init__(self, states: list[State], passed: list[Any]) -> None:
        """`passed` are a call's arguments, which may be modules."""
        roots = [*(root for each in states for root in each.roots.values()), *passed]
        modules = [
            one for each in roots if isinstance(each, torch.nn.Module) for one in each.modules()
        ]
        self._tables: list[Table] = [
            *(getattr(module, f"_{kind}") for module in modules for kind in KINDS),
            *(getattr(all_modules, f"_global_{kind}") for kind in KINDS),
        ]
        self._tensors = [tensor for each in states for tensor in each.tensors.values()]
        # Those that have changed a value, and so are a part of what the module computes.
        self._acting: set[int] = set()

    def _run(self, hook: Hook, *args: Any) -> Any:
        before = _version_of(args)
        returned = hook(*args)
        if returned is not None or _version_of(args) != before:
            self._acting.add(id(hook))
        return returned

    def observed(self) -> contextlib.AbstractContextManager[None]:
        """For the real call."""
        return _replaced(self._tables, lambda hook: functools.partial(self._run, hook))

    def muted(self) -> contextlib.AbstractContextManager[None]:
        """A parameter's hooks come after the gradient that is judged."""
        tables = self._tables + [each._backward_hooks or {} for each in self._tensors]
        return _replaced(tables, lambda hook: hook if id(hook) in self._acting else _nothing)
