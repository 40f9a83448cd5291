"""Takes a caller's functions to a worker, which is another process.

The worker imports the modules that define or register them, and gets the rest through cloudpickle.
"""

import importlib
import importlib.util
import io
import pickle
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch._library.custom_ops import OPDEFS

from opgate.core.environment import import_file, overloads_of
from opgate.core.pickling import Pickler, Redefinition

MODULE = "opgate_shipped"
STUB = """from opgate.core.shipping import unpack

globals().update(unpack(__file__))
"""


def modules_behind(values: list[Any], caller: str, may_run_script: bool = True) -> dict[str, str]:
    """Their files by their names. A script is run again only for an operator that it registers."""
    functions = [getattr(each, "_init_fn", each) for each in values]
    names = [caller, *(getattr(each, "__module__", None) or "" for each in functions)]
    has_operator = may_run_script and any(overloads_of(each) for each in values)
    files = {
        name: getattr(sys.modules.get(name), "__file__", None)
        for name in names
        if name != "__main__" or has_operator
    }
    return {
        name: file for name, file in files.items() if file and name.partition(".")[0] != "torch"
    }


def dumps(values: dict[str, Any], modules: dict[str, str]) -> bytes:
    stream = io.BytesIO()
    search_path = [str(Path(each).absolute()) for each in sys.path]
    pickle.dump((search_path, sorted(torch.ops.loaded_libraries), modules), stream)
    # Without its module, a script's own operators have to be defined anew.
    operators = [
        each
        for each in OPDEFS.values()
        if each._init_fn.__module__ == "__main__" and "__main__" not in modules
    ]
    Pickler(stream).dump((list(map(Redefinition, operators)), values))
    return stream.getvalue()


def loads(data: bytes) -> dict[str, Any]:
    stream = io.BytesIO(data)
    search_path, libraries, modules = pickle.load(stream)
    sys.path[:] = dict.fromkeys([*search_path, *sys.path])
    for name, source in modules.items():
        import_as_caller_did(name, Path(source))
    for library in libraries:
        torch.ops.load_library(library)  # type: ignore[no-untyped-call]
    values: dict[str, Any] = pickle.load(stream)[1]
    return values


def pack(folder: Path, values: dict[str, Any], modules: dict[str, str]) -> Path:
    """Writes a module that has the values under their names, and returns its file."""
    file = folder / f"{MODULE}.py"
    file.with_suffix(".pickle").write_bytes(dumps(values, modules))
    file.write_text(STUB)
    return file


def unpack(file: str) -> dict[str, Any]:
    return loads(Path(file).with_suffix(".pickle").read_bytes())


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
