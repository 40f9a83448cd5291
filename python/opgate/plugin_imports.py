"""Imports plugins so that each gets its own helpers, which may well share their names."""

import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

from opgate.environment import import_source

# For the folder of each plugin that has run: itself, and what it has added to the search path.
_places: dict[Path, list[str]] = {}
_preferred: list[Path] = []


def _places_of_others(folder: Path) -> list[str]:
    own = _places.setdefault(folder, [str(folder)])
    return list(
        dict.fromkeys(each for all_of in _places.values() for each in all_of if each not in own)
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


def import_plugin(file: Path) -> ModuleType:
    """It runs a second time if the places that it adds show that it has met another's helper."""
    folder = file.parent
    others = _places_of_others(folder)
    for is_last in (False, True):
        _forget_namesakes(folder)
        sys.path[:] = before = [each for each in sys.path if each not in others]
        module, failure = None, None
        try:
            module = import_source(file)
        except Exception as error:
            failure = error
        _places[folder] += [each for each in sys.path if each not in (*before, *_places[folder])]
        sys.path += [each for each in others if each not in sys.path]
        is_settled = not _forget_namesakes(folder) or is_last
        if is_settled and module is not None:
            break
        for name, each in list(sys.modules.items()):
            if getattr(each, "__dict__", {}).get("__file__") == str(file):
                del sys.modules[name]
        if is_settled and failure is not None:
            raise failure
    assert module is not None
    _preferred[:] = [folder]
    return module
