"""Finds the modules, functions and operators that the keys of a watch name."""

import difflib
import fnmatch
import inspect
import pkgutil
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import MethodType
from typing import Any

from torch.nn import Module

from opgate.core.environment import overloads_of
from opgate.core.pickling import operator_path
from opgate.watching.taps import Callee, entrance_of
from opgate.watching.twins import Twin


@dataclass(eq=False)
class Target:
    key: str  # as messages give it
    kernel: Callee
    reference: Callee
    # A module's path in the model, or the dotted path of a function or an operator.
    path: str
    module: Module | None = None
    twin: Twin | None = None
    owner: Any = None  # that has the function


def modules_of(model: Module | None) -> dict[str, Module]:
    """By their paths. One that is compiled stands for the module that it wraps."""
    found: dict[str, Module] = {}
    for path, each in model.named_modules() if model is not None else ():
        found.setdefault(".".join(part for part in path.split(".") if part != "_orig_mod"), each)
    return found


def class_of(module: Module) -> type:
    return type(getattr(module, "_orig_mod", module))


def _forward_of(module: Module) -> Callee:
    """Without the caller's hooks, which have made the arguments already."""
    forward = module.forward
    is_own = inspect.ismethod(forward) and forward.__self__ is module
    return forward if is_own and entrance_of(module) == "forward" else module


def _differs(module: Module, namesake: Module) -> bool:
    """Libraries also swap a kernel in by setting one module's `forward`."""
    forwards = [getattr(each.forward, "__func__", each.forward) for each in (module, namesake)]
    kinds = [(type(each), entrance_of(each)) for each in (module, namesake)]
    return kinds[0] != kinds[1] or forwards[0] is not forwards[1]


def _names(key: Any, path: str, module: Module) -> bool:
    if isinstance(key, str):
        return fnmatch.fnmatchcase(path, key)
    if isinstance(key, re.Pattern):
        return key.fullmatch(path) is not None
    return issubclass(class_of(module), key) if isinstance(key, type) else key is module


def _text_of(key: Any) -> str:
    if isinstance(key, str | re.Pattern):
        return str(getattr(key, "pattern", key))
    return operator_path(key) or str(getattr(key, "__qualname__", type(key).__name__))


class Targets:
    def __init__(self, model: Module | None, keys: Any, like: Module | None) -> None:
        self.modules, self.namesakes = modules_of(model), modules_of(like)
        self.found: list[Target] = []
        # Of modules that differ from their namesakes, and hold others that do.
        self.outer: list[str] = []
        if keys is None and like is None:
            raise TypeError("watch needs a dict of references, or like=")
        if keys is None:
            self._add_different()
            return
        if not isinstance(keys, Mapping):
            keys = dict.fromkeys(keys if isinstance(keys, list | tuple | set) else [keys])
        if not keys:
            raise ValueError("there is nothing to watch: the dict of references is empty")
        for key, reference in keys.items():
            if not (callable(reference) or (reference is None and like is not None)):
                raise TypeError(
                    f"the reference of {_text_of(key)} is {reference!r}; it must be callable, "
                    "or None together with like="
                )
            for target in self._named_by(key, reference):
                if other := next((each for each in self.found if each.path == target.path), None):
                    raise ValueError(f"both {other.key} and {target.key} name {target.path}")
                self.found.append(target)

    def _add_different(self) -> None:
        paths = [
            path
            for path, each in self.modules.items()
            if path in self.namesakes and _differs(each, self.namesakes[path])
        ]
        above = {
            ".".join(path.split(".")[:count])
            for path in filter(None, paths)
            for count in range(path.count(".") + 1)
        }
        self.outer = [path for path in paths if path in above]
        self.found = [
            self._of_module(class_of(self.modules[path]).__name__, path, None)
            for path in paths
            if path not in above
        ]
        if not self.found:
            raise ValueError(
                "there is nothing to watch: no module has another class than its namesake in "
                'like=; name those to judge, as in watch(model, ["*.attn"], like=...)'
            )

    def _of_module(self, key: str, path: str, reference: Callee | None) -> Target:
        module = self.modules[path]
        if reference is not None:
            kernel, bound = _forward_of(module), MethodType(reference, module)
            return Target(key, kernel, bound, path, module)
        if (namesake := self.namesakes.get(path)) is None or namesake is module:
            raise ValueError(f"{key} names {path!r}, but like= has no module of its own there")
        twin = Twin(modules_of(module), modules_of(namesake))
        if twin.is_copy and not any(map(_differs, module.modules(), namesake.modules())):
            raise ValueError(
                f"{key} names {path!r}, which runs the same code as its namesake in like=. "
                "A patch of a class changes both models, so give a reference of your own"
            )
        return Target(key, _forward_of(module), _forward_of(namesake), path, module, twin)

    def _named_by(self, key: Any, reference: Callee | None) -> Iterator[Target]:
        text, owner = _text_of(key), None
        if isinstance(key, str) and not any(_names(key, *each) for each in self.modules.items()):
            key, owner = self._imported(key)
        if paths := [path for path, each in self.modules.items() if _names(key, path, each)]:
            yield from (self._of_module(text, path, reference) for path in paths)
        elif isinstance(key, type | Module) or not callable(key):
            raise ValueError(self._no_match(text))
        elif reference is None:
            raise TypeError(f"{text} is no module, so it needs a reference of its own")
        else:
            if owner is None and isinstance(getattr(key, "__self__", None), type):
                owner = key.__self__
                text = f"{owner.__qualname__}.{key.__name__}"
            path = operator_path(key) or text
            yield Target(text, key, reference, path, owner=owner)

    def _imported(self, path: str) -> tuple[Any, Any]:
        """With what has it."""
        stem, _, name = path.rpartition(".")
        try:
            owner = pkgutil.resolve_name(stem)
            found = getattr(owner, name)
        except (ImportError, AttributeError, ValueError) as error:
            raise ValueError(self._no_match(path) + ", and no function has that path") from error
        return found, None if overloads_of(found) else owner

    def _no_match(self, text: str) -> str:
        classes = {class_of(each).__name__ for each in self.modules.values()}
        hint = "".join(f" (did you mean {each}?)" for each in _nearest(text, self.modules, classes))
        return f"there is nothing to watch: {text} names no module of the model{hint}"


def _nearest(text: str, paths: Iterable[str], classes: set[str]) -> list[str]:
    if text in classes:
        return [f"the model's own class {text}"]
    if any(path.endswith(f".{text}") for path in paths):
        return [f"'*.{text}'"]
    return list(map(repr, difflib.get_close_matches(text, list(paths), 1)))
