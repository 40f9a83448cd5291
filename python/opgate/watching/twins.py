"""A module's namesake in another model, as its reference."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch.nn import Module

from opgate.core.nests import labelled
from opgate.core.storages import differ, is_plain
from opgate.verifying.surveys import MACHINERY, Survey

TABLES = ("_parameters", "_buffers", "__dict__")


def _is_same(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, torch.Tensor) and isinstance(theirs, torch.Tensor):
        are_alike = is_plain(ours) and is_plain(theirs) and ours.device == theirs.device
        return are_alike and not ours.is_meta and not differ(ours.detach(), theirs.detach())
    return isinstance(ours, int | float | str) and type(ours) is type(theirs) and ours == theirs


def _are_equal(ours: Any, theirs: Any) -> bool:
    own, other = dict(labelled(ours, "")), dict(labelled(theirs, ""))
    return (
        type(ours) is type(theirs)
        and own.keys() == other.keys()
        and all(_is_same(each, other[label]) for label, each in own.items())
    )


class Place(NamedTuple):
    table: dict[str, Any]
    name: str

    @property
    def value(self) -> Any:
        return self.table.get(self.name)


def _places_in(modules: dict[str, Module]) -> dict[tuple[str, str], Place]:
    return {
        (path, name): Place(table, name)
        for path, module in modules.items()
        for kind in TABLES
        for table in [getattr(getattr(module, "_orig_mod", module), kind)]
        for name in table.keys()  # noqa: SIM118 (that of a scripted module is no dict)
        if name not in MACHINERY
    }


class Twin:
    """What the two have equal at the start, the namesake takes from the module for each call.

    So it follows a cache that the module keeps, and the steps of an optimizer.
    """

    def __init__(self, modules: dict[str, Module], namesakes: dict[str, Module]) -> None:
        self.namesake = namesakes[""]
        ours, theirs = _places_in(modules), _places_in(namesakes)
        self._lent = [
            (ours.pop(key), theirs.pop(key))
            for key in list(ours)
            if key in theirs
            and (key[1] == "training" or _are_equal(ours[key].value, theirs[key].value))
        ]
        # No attribute tells them apart, such as a configuration.
        self.is_copy = not (ours or theirs)
        # A weight may have another name.
        for own in (each for each in ours.values() if isinstance(each.value, torch.nn.Parameter)):
            equal = (key for key, each in theirs.items() if _are_equal(own.value, each.value))
            if key := next(equal, None):
                self._lent.append((own, theirs.pop(key)))

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        before = Survey({"": self.namesake})
        try:
            for ours, theirs in self._lent:
                theirs.table[theirs.name] = ours.value
            yield
        finally:
            before.restore()
