"""pytest's skip, skipif and xfail marks, with their conditions decided."""

import os
import platform
import sys
from collections.abc import Iterable
from types import ModuleType
from typing import Any

from opgate.collector.plain import Mark


def read_marks(marks: Iterable[Any], module: ModuleType, config: object = None) -> list[Mark]:
    names = {"os": os, "sys": sys, "platform": platform, "config": config} | vars(module)
    return [read_mark(mark, names) for mark in marks if mark.name in {"skip", "skipif", "xfail"}]


def read_mark(mark: Any, names: dict[str, Any]) -> Mark:
    if mark.name == "skip":
        return Mark("skip", str(mark.kwargs.get("reason", "".join(map(str, mark.args)))), True)
    conditions = [mark.kwargs["condition"]] if "condition" in mark.kwargs else mark.args
    texts = [condition for condition in conditions if isinstance(condition, str)]
    # As in pytest, a condition in quotes is an expression over the module's names.
    holds = [eval(each, names) if isinstance(each, str) else each for each in conditions]
    reason = mark.kwargs.get("reason") or " or ".join(texts)
    name = mark.name if mark.kwargs.get("run", True) else "skip"
    return Mark(name, str(reason), not conditions or any(holds))
