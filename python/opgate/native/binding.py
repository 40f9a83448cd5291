"""Loads the engine, whose Python side is python/native/."""

import importlib.util
import os
import sys
import sysconfig
from importlib.machinery import ExtensionFileLoader
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from opgate.native.tree import tree

__all__ = ["engine"]


def _load() -> ModuleType:
    """A runner with further operators names a module of its own to its workers."""
    stem = Path(os.environ.get("OPGATE_ENGINE") or tree() / "lib/opgate_engine")
    has_stable_abi = sys.version_info >= (3, 12) and "t" not in sys.abiflags
    file = Path(f"{stem}.{'abi3' if has_stable_abi else sysconfig.get_config_var('SOABI')}.so")
    spec = importlib.util.spec_from_file_location("opgate_engine", file)
    if spec is None or not file.exists():
        raise ImportError(
            f"this opgate was not built for {sys.executable}, which needs {file}; use another "
            "Python, or add this one to OPGATE_PYTHONS when you build opgate"
        )
    module = importlib.util.module_from_spec(spec)
    ExtensionFileLoader(spec.name, str(file)).exec_module(module)
    return module


if TYPE_CHECKING:
    import opgate_engine as engine
else:
    engine = _load()
