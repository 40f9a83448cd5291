"""What a param-set module finds when it imports: fixed seeds, and stand-ins for device packages."""

import importlib.abc
import random
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any


class StandIn(ModuleType):
    """Can be imported from, called and tested for truth. A comparison by order or a sum fails."""

    def __getattr__(self, name: str) -> "StandIn":
        if name.startswith(("__", "_pytest", "pytest")):
            raise AttributeError(name)
        return StandIn(f"{self.__name__}.{name}")

    def __call__(self, *arguments: object, **keywords: object) -> "StandIn":
        return StandIn(f"{self.__name__}()")


class Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Acts on an import only when it comes, since torch takes seconds and few modules need it."""

    def __init__(self, packages: set[str], notes: list[str]) -> None:
        self._packages = packages
        self._notes = notes
        self._unseeded = {"torch", "numpy.random"}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] not in self._packages and name not in self._unseeded:
            return None
        others = (finder.find_spec(name, path) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, others), None)
        if name not in self._unseeded:
            return spec or ModuleSpec(name, self, is_package=True)
        if spec is not None and spec.loader is not None:
            spec.loader = Seeder(spec.loader)
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return StandIn(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        if name in self._packages:
            self._notes.append(f"{name} is not installed, so a stand-in was imported")
            attach_to_torch()


class Seeder(importlib.abc.Loader):
    def __init__(self, loader: importlib.abc.Loader) -> None:
        self._loader = loader

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        if module.__name__ == "torch":
            module.default_generator.manual_seed(0)
            attach_to_torch()
        else:
            module.seed(0)


def attach_to_torch() -> None:
    """torch_<device> adds torch.<device> when it is imported."""
    torch = sys.modules.get("torch")
    for name, module in list(sys.modules.items()):
        if torch and isinstance(module, StandIn) and name.startswith("torch_") and "." not in name:
            device = name.removeprefix("torch_")
            vars(torch).setdefault(device, StandIn(f"torch.{device}"))


def prepare_imports(stand_ins: list[str]) -> list[str]:
    """Returns a list, which gets a note for each stand-in that is imported."""
    random.seed(0)
    # As under `python -m pytest`, but last, so that it shadows nothing.
    sys.path.append(str(Path.cwd()))
    notes: list[str] = []
    sys.meta_path.insert(0, Finder(set(stand_ins), notes))
    return notes
