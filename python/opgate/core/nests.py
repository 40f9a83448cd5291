"""Values inside lists, tuples, dicts, dataclasses and other plain objects."""

import copy
import copyreg
import dataclasses
import enum
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from types import ModuleType, SimpleNamespace
from typing import Any

import torch

SEQUENCES = (list, tuple, deque)
INDEXED = (*SEQUENCES, dict, Mapping)


def _is_library_object(value: Any) -> bool:
    """Such as a logger, a path or a stream."""
    package = type(value).__module__.partition(".")[0]
    is_library = package in sys.stdlib_module_names or package in ("torch", "numpy")
    return is_library and not isinstance(value, SimpleNamespace)


def attributes_of(value: Any) -> dict[str, Any]:
    slots = copyreg._slotnames(type(value))  # type: ignore[attr-defined]
    own = {name: getattr(value, name) for name in slots if hasattr(value, name)}
    return own | getattr(value, "__dict__", {})


def parts_of(value: Any) -> dict[Any, Any] | None:
    """By key, index or attribute. None for what is no container."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, SEQUENCES):
        return dict(enumerate(value))
    if isinstance(value, type | torch.Tensor | torch.nn.Module | ModuleType | enum.Enum):
        return None
    is_plain = dataclasses.is_dataclass(value) or not (callable(value) or _is_library_object(value))
    return attributes_of(value) or None if is_plain else None


def label_of(key: Any, container: Any, label: str) -> str:
    """How Python would reach that part."""
    if issubclass(type(container), INDEXED):
        return f"{label}[{key!r}]"
    return f"{label}.{key}" if label else str(key)


def with_parts(container: Any, parts: dict[Any, Any]) -> Any:
    """A container of the same type."""
    if isinstance(container, deque):
        return deque(parts.values(), container.maxlen)
    if isinstance(container, list | tuple):
        make: Callable[..., Any] = getattr(container, "_make", type(container))
        return make(list(parts.values()))
    if isinstance(container, Mapping) and not isinstance(container, MutableMapping):
        return parts
    made = copy.copy(container)
    for key, part in parts.items():
        if isinstance(container, Mapping):
            made[key] = part
        else:
            object.__setattr__(made, key, part)
    return made


def with_own_containers(value: Any, depth: int, met: dict[int, Any] | None = None) -> Any:
    """A copy that shares all but the containers, down to so many objects within objects."""
    met = {} if met is None else met
    if id(value) not in met:
        met[id(value)] = value
        depth -= not isinstance(value, INDEXED)
        if depth >= 0 and (parts := parts_of(value)) is not None:
            met[id(value)] = with_parts(
                value, {key: with_own_containers(each, depth, met) for key, each in parts.items()}
            )
    return met[id(value)]


def labelled(value: Any, label: str, within: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """All in a nest that is neither a container nor None."""
    parts = parts_of(value)
    if parts is None and value is not None:
        yield label, value
    for key, part in parts.items() if parts and id(value) not in within else ():
        yield from labelled(part, label_of(key, value, label), (*within, id(value)))
