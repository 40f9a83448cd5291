"""What a callable refers to, through its closure, its globals and what it is bound to."""

import contextlib
import dis
import functools
import inspect
import sys
import sysconfig
from collections.abc import Mapping
from types import CodeType, ModuleType
from typing import Any

import torch
from torch._library.custom_ops import CustomOpDef

from opgate.core.nests import SEQUENCES, attributes_of, label_of, parts_of

MOST_DEPTH, MOST_PARTS, MOST_CODES = 4, 64, 512
INSTALLED = tuple({sysconfig.get_path(each) for each in ("stdlib", "purelib", "platlib")})


def is_users(value: Any) -> bool:
    """Whether a function, class or module is the caller's own, and of no installed package."""
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    file = getattr(sys.modules.get(str(name)), "__file__", None)
    is_ours = str(name).partition(".")[0] in ("opgate", "torch")
    return name == "__main__" or not (file is None or is_ours or file.startswith(INSTALLED))


@functools.lru_cache(MOST_CODES)
def _stores_outside(code: CodeType) -> bool:
    return any(
        step.opname == "STORE_GLOBAL"
        or (step.opname == "STORE_DEREF" and step.argval in code.co_freevars)
        for step in dis.get_instructions(code)
    )


def names_in(code: CodeType) -> set[str]:
    """Of globals and attributes, and the words that may be keys."""
    inner = (names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return {*code.co_names, *(each for each in code.co_consts if isinstance(each, str))}.union(
        *inner
    )


def values_named_by(function: Any) -> dict[str, Any]:
    if isinstance(function, functools.partial):
        bound = {f"args[{index}]": each for index, each in enumerate(function.args)}
        return {"self": function.func} | bound | function.keywords
    if inspect.ismethod(function):
        return {"self": function.__self__, "method": function.__func__}
    if not inspect.isfunction(function):
        return {"method": type(function).__call__} if is_users(type(function)) else {}
    code, known = function.__code__, function.__globals__
    values = (
        {name: known[name] for name in sorted(names_in(code) & known.keys())}
        if is_users(function)
        else {}
    )
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it is empty
            values[name] = cell.cell_contents
    defaults = (function.__defaults__ or ())[::-1]
    return values | dict(zip(code.co_varnames[: code.co_argcount][::-1], defaults, strict=False))


class Reach:
    """Modules are not entered. Of other objects, only the parts count that the code names."""

    def __init__(self, function: Any) -> None:
        self.names: set[str] = set()
        # An object may be met before the function that names its parts.
        count = -1
        while count < len(self.names):
            count, self.values = len(self.names), self._walk(function)

    def _parts(self, value: Any, label: str) -> dict[str, Any]:
        if isinstance(
            value, torch.nn.Module | torch.optim.Optimizer | torch.Tensor | type | ModuleType
        ):
            return {}
        if inspect.isfunction(value) and is_users(value):
            self.names |= names_in(value.__code__)
        found = values_named_by(value) if callable(value) else {}
        if isinstance(value, (Mapping, *SEQUENCES)):
            parts = (parts_of(value) or {}) if len(value) <= MOST_PARTS else {}
            parts = {key: each for key, each in parts.items() if key in self.names} or parts
        else:
            is_own = is_users(type(value))
            own = attributes_of(value) if is_own else parts_of(value) or {}
            parts = {name: each for name, each in own.items() if name in self.names}
            methods = (getattr(type(value), name, None) for name in self.names if is_own)
            found |= {each.__qualname__: each for each in methods if inspect.isfunction(each)}
        return found | {label_of(key, value, label): each for key, each in parts.items()}

    def _walk(self, function: Any) -> list[tuple[str, Any]]:
        """The nearest first, each with a name."""
        found = {id(function): ("self", function)}
        level = list(found.values())
        for _ in range(MOST_DEPTH):
            parts = [part for label, value in level for part in self._parts(value, label).items()]
            level = [
                found.setdefault(id(part[1]), part) for part in parts if id(part[1]) not in found
            ]
        return list(found.values())

    def may_fill_a_cache(self) -> bool:
        """Outside any module."""
        functions = [each for _, each in self.values if inspect.isfunction(each) and is_users(each)]
        return any(
            hasattr(type(each), "cache_info") or isinstance(each, dict | list)
            for _, each in self.values
        ) or any(_stores_outside(each.__code__) for each in functions)


def globals_behind(function: Any) -> dict[tuple[str, str], Any]:
    """By module and name: the numbers, words and functions of the caller's modules that it uses."""
    found: dict[tuple[str, str], Any] = {}
    waiting = [each for _, each in Reach(function).values]
    for owner in [
        type(each)
        for root in waiting
        if isinstance(root, torch.nn.Module)
        for each in root.modules()
    ]:
        waiting += vars(owner).values()
    while waiting:
        each = waiting.pop()
        each = getattr(each, "_init_fn", each) if isinstance(each, CustomOpDef) else each
        if not (inspect.isfunction(each) and is_users(each)):
            continue
        names = names_in(each.__code__)
        named = [
            one
            for one in values_named_by(each).values()
            if isinstance(one, ModuleType) and is_users(one)
        ]
        for module in filter(None, [sys.modules.get(each.__module__), *named]):
            for name in names & vars(module).keys() if module.__name__ != "__main__" else ():
                value = vars(module)[name]
                is_sent = isinstance(
                    value, int | float | str | torch.dtype | None
                ) or inspect.isfunction(value)
                if is_sent and (module.__name__, name) not in found:
                    found[module.__name__, name] = value
                    waiting.append(value)
    return found
