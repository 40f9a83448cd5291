"""A module's list of dicts."""

import importlib.util
import itertools
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from opgate.collector.marks import read_marks
from opgate.collector.plain import Collected, Entry, Flattener, Refusal, Request


def load_module(file: Path) -> ModuleType:
    """Its siblings can be imported, and in a package so can its relatives."""
    sys.path.insert(0, str(file.parent))
    packages = list(
        itertools.takewhile(lambda folder: (folder / "__init__.py").exists(), file.parents)
    )
    if packages:
        sys.path.insert(0, str(packages[-1].parent))
    name = ".".join([*(folder.name for folder in reversed(packages)), file.stem.replace(".", "_")])
    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None or spec.loader is None:
        raise Refusal("Python does not take it for a module")
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(name, module)
    spec.loader.exec_module(module)
    return module


def collect_list(module: ModuleType, request: Request) -> Collected | None:
    """None if the module has none of the variables."""
    names = [name for name in request.variables if name in vars(module)]
    if not names:
        return None
    name, items = names[0], vars(module)[names[0]]
    if isinstance(items, Mapping):
        items = [items]
    if not isinstance(items, Iterable) or isinstance(items, str):
        raise Refusal(f"{name} is of type {type(items).__name__}; it must be a list of dicts")
    items = list(itertools.islice(items, request.limit + 1))
    if len(items) > request.limit:
        raise Refusal(f"{name} has over {request.limit} entries, which is the limit")
    flattener = Flattener()
    entries = [make_entry(item, f"{name}[{i}]", module, flattener) for i, item in enumerate(items)]
    others = [other for other in names[1:] if vars(module)[other] is not vars(module)[name]]
    return Collected(
        name, entries, [f"{other} is left out; --variable picks it" for other in others]
    )


def make_entry(item: Any, place: str, module: ModuleType, flattener: Flattener) -> Entry:
    if type(item).__name__ != "ParameterSet":  # what pytest.param returns
        return Entry(place, "", flattener.flatten(item, place), False, [])
    values = item.values[0] if len(item.values) == 1 else item.values
    name = item.id if isinstance(item.id, str) else ""
    return Entry(
        place, name, flattener.flatten(values, place), False, read_marks(item.marks, module)
    )


def no_param_set(module: ModuleType | None, request: Request) -> Refusal:
    wanted = [*request.variables, *(["parametrized test"] if request.or_tests else [])]
    lists = [
        name
        for name, value in (vars(module) if module else {}).items()
        if isinstance(value, list | tuple) and value and isinstance(value[0], Mapping)
    ]
    advice = f"; --variable can pick {' or '.join(lists)}" if lists else ""
    return Refusal(f"it has no {' and no '.join(wanted)}{advice}")
