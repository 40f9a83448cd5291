"""The request and the reply, and Python objects as the plain data that JSON can hold."""

import dataclasses
import enum
import math
import numbers
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

MAX_VALUES = 10_000_000
MAX_NESTING = 16


class Refusal(Exception):
    """Its text is the whole message."""


@dataclass
class Request:
    file: Path
    limit: int  # of cases
    variables: list[str]  # the first that the module has is taken
    or_tests: bool  # where it has none
    tests: list[str]
    stand_ins: list[str]


@dataclass
class Mark:
    name: str
    reason: str
    applies: bool


@dataclass
class Entry:
    place: str
    id: str
    values: object
    holds_arguments: bool
    marks: list[Mark]


@dataclass
class Collected:
    source: str
    entries: list[Entry]
    notes: list[str] = field(default_factory=list)


class Flattener:
    """Counts what it makes, so that an endless or vast value is refused."""

    def __init__(self) -> None:
        self._room = MAX_VALUES

    def flatten(self, value: object, place: str, depth: int = 0) -> object:
        self._room -= 1
        self._check_room(0, place)
        if depth > MAX_NESTING:
            raise Refusal(f"{place}: values are nested deeper than {MAX_NESTING}")
        # pytest's own is what it passes to a test with an empty list of parameters.
        if isinstance(value, enum.Enum) and not type(value).__module__.startswith("_pytest"):
            value = value.value
        if value is None or isinstance(value, bool | str):
            return value
        if isinstance(value, numbers.Integral) and abs(int(value)) < 2**63:
            return int(value)
        if isinstance(value, numbers.Real) and not isinstance(value, int):
            # JSON lacks these, and the converter reads a number in quotes.
            return float(value) if math.isfinite(value) else str(float(value))
        if dtype := dtype_name(value):
            return dtype
        if (fields := fields_of(value)) is not None:
            return {
                str(key): self.flatten(item, f"{place}: {key}", depth + 1)
                for key, item in fields.items()
            }
        return self._flatten_collection(value, place, depth)

    def _flatten_collection(self, value: Any, place: str, depth: int) -> object:
        if type(value).__module__.partition(".")[0] in {"torch", "numpy"} and hasattr(
            value, "tolist"
        ):
            self._check_room(math.prod(value.shape), place)
            return self.flatten(value.tolist(), place, depth + 1)
        if isinstance(value, range):
            self._check_room(len(value[: MAX_VALUES + 1]), place)
        if isinstance(value, Set):
            value = sorted(
                value,
                key=lambda item: (not is_number(item), item if is_number(item) else repr(item)),
            )
        if isinstance(value, Iterable) and not isinstance(value, bytes | type):
            return [self.flatten(item, place, depth + 1) for item in value]
        # Harmless under a key that is ignored. It has no address, which would vary between runs.
        return f"<{type(value).__name__} object>"

    def _check_room(self, count: int, place: str) -> None:
        if count > self._room:
            raise Refusal(
                f"{place}: the param set has over {MAX_VALUES} values, which is the limit"
            )


def is_number(value: object) -> bool:
    return isinstance(value, int | float)


def dtype_name(value: Any) -> str | None:
    """Told by the type's name, so that neither package is imported for it."""
    if isinstance(value, type):
        return value.__name__ if value.__module__ in {"numpy", "ml_dtypes"} else None
    kinds = {(kind.__module__, kind.__name__) for kind in type(value).__mro__}
    return str(value) if kinds & {("torch", "dtype"), ("numpy", "dtype")} else None


def fields_of(value: Any) -> Mapping[Any, object] | None:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    return None
