"""A module's namesake in another model, as its reference."""

import contextlib
from collections.abc import Iterator
from typing import Any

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


class Twin:
    """What the two have equal at the start, the namesake takes from the module for each call.

    So it follows a cache that the module keeps, and the steps of an optimizer.
    """

    def __init__(self, modules: dict[str, Module], namesakes: dict[str, Module]) -> None:
        self.namesake = namesakes[""]
        self._lent = [
            (getattr(module, table), getattr(namesakes[path], table), name)
            for path, module in modules.items()
            if path in namesakes
            for table in TABLES
            for name, each in getattr(module, table).items()
            if name not in MACHINERY
            and name in (theirs := getattr(namesakes[path], table))
            and (name == "training" or _are_equal(each, theirs[name]))
        ]

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        before = Survey({"": self.namesake})
        try:
            for ours, theirs, name in self._lent:
                theirs[name] = ours.get(name)
            yield
        finally:
            before.restore()
