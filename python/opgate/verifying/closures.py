"""What a callable refers to, through its closure, its globals and what it is bound to."""

import contextlib
import functools
import inspect
import sys
import sysconfig
from collections.abc import Iterator
from types import CodeType, ModuleType
from typing import Any

import torch
from torch._library.custom_ops import CustomOpDef

from opgate.core.nests import attributes_of, label_of, parts_of

MOST_DEPTH, MOST_PARTS = 4, 64
INSTALLED = tuple({sysconfig.get_path(each) for each in ("stdlib", "purelib", "platlib")})


def is_users(value: Any) -> bool:
    """Whether a function, class or module is the caller's own, and of no installed package."""
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    file = getattr(sys.modules.get(str(name)), "__file__", None)
    is_ours = str(name).partition(".")[0] in ("opgate", "torch")
    return name == "__main__" or not (file is None or is_ours or file.startswith(INSTALLED))


def names_in(code: CodeType) -> set[str]:
    inner = (names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)


def values_named_by(function: Any) -> dict[str, Any]:
    if isinstance(function, functools.partial):
        bound = {f"args[{index}]": each for index, each in enumerate(function.args)}
        return {"self": function.func} | bound | function.keywords
    if inspect.ismethod(function):
        return {"self": function.__self__}
    if not inspect.isfunction(function):
        return attributes_of(function) if is_users(type(function)) else {}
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


def reachable_from(function: Any) -> Iterator[tuple[str, Any]]:
    """The nearest first, each with a name. Modules are not entered."""
    seen, level = {id(function)}, [("self", function)]
    for _ in range(MOST_DEPTH):
        yield from level
        found = []
        for label, value in level:
            if isinstance(value, torch.nn.Module | torch.Tensor | type | ModuleType):
                continue
            if callable(value):
                parts = values_named_by(value)
            else:
                parts = {
                    label_of(key, value, label): each
                    for key, each in (parts_of(value) or {}).items()
                }
            for name, each in parts.items() if len(parts) <= MOST_PARTS else ():
                if id(each) not in seen:
                    seen.add(id(each))
                    found.append((name, each))
        level = found
    yield from level


def globals_behind(function: Any) -> dict[tuple[str, str], Any]:
    """By module and name: the numbers, words and functions of the caller's modules that it uses."""
    found: dict[tuple[str, str], Any] = {}
    waiting = [each for _, each in reachable_from(function)]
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
