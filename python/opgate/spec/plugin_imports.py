"""Imports plugins so that each gets its own helpers, which may well share their names."""

import contextlib
import functools
import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

from opgate.core.environment import import_source

# For the folder of each plugin that has run: itself, and what it has added to the search path.
_places: dict[Path, list[str]] = {}
_preferred: list[Path] = []


@functools.cache
def _common_places() -> set[str]:
    """The search path before any plugin has run, which stays open to all."""
    return set(sys.path)


def _places_of_others(folder: Path) -> list[str]:
    kept = {*_places.setdefault(folder, [str(folder)]), *_common_places()}
    return list(
        dict.fromkeys(each for some in _places.values() for each in some if each not in kept)
    )


def _forget_namesakes(folder: Path) -> bool:
    """The modules of other plugins for which this one has its own. Says whether there were any."""
    others, own = (
        set(map(os.path.realpath, each)) for each in (_places_of_others(folder), _places[folder])
    )
    foreign = set()
    for name, module in list(sys.modules.items()) if others - own else ():
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str):
            above = Path(file).parents[name.count(".") + file.endswith("__init__.py") :][:1]
            if any(os.path.realpath(each) in others - own for each in above):
                foreign.add(name.partition(".")[0])
    namesakes = {name for name in foreign if PathFinder.find_spec(name, _places[folder])}
    for name in [each for each in sys.modules if each.partition(".")[0] in namesakes]:
        del sys.modules[name]
    return bool(namesakes)


def prefer_helpers_of(folder: Path) -> None:
    """For the imports that its functions make."""
    others = _places_of_others(folder)
    if others and _preferred != [folder]:
        _preferred[:] = [folder]
        sys.path[:] = [each for each in sys.path if each not in others] + others
        _forget_namesakes(folder)


def _run(file: Path, hidden: list[str]) -> ModuleType:
    folder = file.parent
    _forget_namesakes(folder)
    sys.path[:] = before = [each for each in sys.path if each not in hidden]
    try:
        return import_source(file)
    finally:
        _places[folder] += [each for each in sys.path if each not in (*before, *_places[folder])]
        sys.path += [each for each in hidden if each not in sys.path]
        _preferred[:] = [folder]


def import_plugin(file: Path) -> ModuleType:
    """It runs again if it has met another plugin's helper in the place of its own, or needs one."""
    others = _places_of_others(file.parent)
    if not others:
        return _run(file, [])
    with contextlib.suppress(Exception):
        module = _run(file, others)
        if not _forget_namesakes(file.parent):
            return module
    for name, each in list(sys.modules.items()):
        if getattr(each, "__dict__", {}).get("__file__") == str(file):
            del sys.modules[name]
    return _run(file, [])
