"""Takes a caller's functions to a worker, which is another process.

The worker imports the modules that define or register them, and gets the rest through cloudpickle.
"""

import importlib
import importlib.util
import pickle
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import torch
from torch._library.custom_ops import CustomOpDef

from opgate.core.environment import import_file, overloads_of

MODULE = "opgate_shipped"
STUB = """from opgate.api.shipping import unpack

globals().update(unpack(__file__))
"""


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        name = operator_path(value) if callable(value) and not isinstance(value, type) else None
        return (find_operator, (name,)) if name else super().reducer_override(value)


def operator_path(function: Any) -> str | None:
    """Of one of the dispatcher's operators. None for any other callable."""
    if not isinstance(function, torch._ops.OpOverload | torch._ops.OpOverloadPacket | CustomOpDef):
        return None
    return f"torch.ops.{getattr(function, '_opoverload', function)}".removesuffix(".default")


def find_operator(path: str) -> Any:
    found: Any = torch
    for part in path.split(".")[1:]:
        found = getattr(found, part)
    return found


def modules_behind(values: list[Any], caller: str) -> dict[str, str]:
    """Their files by their names. A script is run again only for an operator that it registers."""
    functions = [getattr(each, "_init_fn", each) for each in values]
    names = [caller, *(getattr(each, "__module__", None) or "" for each in functions)]
    has_operator = any(overloads_of(each) for each in values)
    files = {
        name: getattr(sys.modules.get(name), "__file__", None)
        for name in names
        if name != "__main__" or has_operator
    }
    return {
        name: file for name, file in files.items() if file and name.partition(".")[0] != "torch"
    }


def pack(folder: Path, values: dict[str, Any], sources: list[Any], caller: str) -> Path:
    """Writes a module that has the values under their names, and returns its file."""
    file = folder / f"{MODULE}.py"
    file.write_text(STUB)
    with file.with_suffix(".pickle").open("wb") as stream:
        search_path = [str(Path(each).absolute()) for each in sys.path]
        pickle.dump(
            (search_path, sorted(torch.ops.loaded_libraries), modules_behind(sources, caller)),
            stream,
        )
        Pickler(stream).dump(values)
    return file


def unpack(file: str) -> dict[str, Any]:
    with Path(file).with_suffix(".pickle").open("rb") as stream:
        search_path, libraries, modules = pickle.load(stream)
        sys.path[:] = dict.fromkeys([*search_path, *sys.path])
        for name, source in modules.items():
            import_as_caller_did(name, Path(source))
        for library in libraries:
            torch.ops.load_library(library)  # type: ignore[no-untyped-call]
        values: dict[str, Any] = pickle.load(stream)
    return values


def import_as_caller_did(name: str, file: Path) -> None:
    """pytest may have imported a test module under a name that no search path leads to."""
    try:
        spec = None if name == "__main__" else importlib.util.find_spec(name)
    except (ImportError, ValueError):
        spec = None
    # A plugin has a __spec__ of its own.
    if getattr(spec, "origin", None) == str(file):
        importlib.import_module(name)
        return
    parts = name.split(".")
    for count in range(1, len(parts)):
        parent = ".".join(parts[:count])
        sys.modules.setdefault(parent, ModuleType(parent))
    import_file(file.absolute(), "__opgate_main__" if name == "__main__" else name)
