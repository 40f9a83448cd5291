"""Values inside lists, tuples, dicts, dataclasses and other plain objects."""

import copy
import dataclasses
import enum
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from types import ModuleType
from typing import Any

import torch


def parts_of(value: Any) -> dict[Any, Any] | None:
    """By key, index or attribute. None for what is no container."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if isinstance(value, type | torch.Tensor | torch.nn.Module | ModuleType | enum.Enum):
        return None
    if dataclasses.is_dataclass(value):
        names = [each.name for each in dataclasses.fields(value) if hasattr(value, each.name)]
        return {name: getattr(value, name) for name in names} | getattr(value, "__dict__", {})
    return None if callable(value) else getattr(value, "__dict__", None)


def label_of(key: Any, container: Any, label: str) -> str:
    """How Python would reach that part."""
    return (
        f"{label}[{key!r}]" if isinstance(container, Mapping | list | tuple) else f"{label}.{key}"
    )


def with_parts(container: Any, parts: dict[Any, Any]) -> Any:
    """A container of the same type."""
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


def labelled(value: Any, label: str, within: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """All in a nest that is neither a container nor None."""
    parts = parts_of(value)
    if parts is None and value is not None:
        yield label, value
    for key, part in parts.items() if parts and id(value) not in within else ():
        yield from labelled(part, label_of(key, value, label), (*within, id(value)))
