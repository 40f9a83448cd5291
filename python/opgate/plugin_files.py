"""What the files of --plugin offer. One is run only if it is needed, or cannot be read so."""

import ast
import difflib
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

from opgate.environment import import_source
from opgate.problems import Problem, blamed_on

SPECS = "__spec__"
# The function tables, by the member of a spec for which each stands.
TABLES = {"golden": "__golden__", "customize_inputs": "__input__"}
LEVELS = ("kernel", "aclnn", "e2e")
SUFFIX = "TestSpec"


def letters_of(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def source_files(folder: Path) -> list[Path]:
    return sorted(
        file
        for file in folder.rglob("*.py")
        if not any(part.startswith(("_", ".")) for part in file.relative_to(folder).parts)
    )


def _spelled(node: ast.expr, depth: int) -> Any:
    """Dicts of this depth, with names for their values. Raises ValueError for any other."""
    if depth == 0:
        return node.value if isinstance(node, ast.Constant) else ast.unparse(node)
    if not isinstance(node, ast.Dict) or None in node.keys:
        raise ValueError("it is no plain dict")
    return {
        ast.literal_eval(key): _spelled(value, depth - 1)
        for key, value in zip(node.keys, node.values, strict=True)
        if key is not None
    }


def _names_in(tree: ast.Module) -> list[str]:
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Name | ast.ClassDef):
            names.append(node.id if isinstance(node, ast.Name) else node.name)
        elif isinstance(node, ast.alias):
            names.append(node.asname or node.name)
    return names


def outline_of(tree: ast.Module) -> dict[str, Any]:
    """The part of a module's namespace that tells what it serves. May raise ValueError."""
    names = _names_in(tree)
    outline: dict[str, Any] = {name: name for name in names if name.endswith(SUFFIX)}
    for statement in tree.body:
        if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value is not None:
            target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
            name = ast.unparse(target)
            if name == SPECS or name in TABLES.values():
                outline[name] = _spelled(statement.value, 1 if name == SPECS else 2)
            elif name.startswith("__"):
                outline[name] = None
    if any(names.count(name) != (name in outline) for name in (SPECS, *TABLES.values())):
        raise ValueError("a table is computed")
    return outline


@dataclass
class PluginFile:
    path: Path
    outline: dict[str, Any] = field(default_factory=dict)
    # Set for a file that is no valid Python: its letters, which tell what it may be meant to serve.
    unread_letters: str = ""
    _module: ModuleType | None = None
    _folders: ClassVar[set[Path]] = set()  # of those that have run

    @classmethod
    def read(cls, path: Path, is_named: bool) -> "PluginFile":
        """A file that --plugin names itself is always run."""
        file, source = cls(path), b""
        try:
            source = path.read_bytes()
            file.outline = vars(file.module()) if is_named else outline_of(ast.parse(source))
        except (SyntaxError, OSError):
            file.unread_letters = letters_of(source.decode(errors="replace"))
        except (ValueError, TypeError):
            file.outline = vars(file.module())
        file._refuse_misspelt()
        return file

    def module(self) -> ModuleType:
        self._prefer_neighbours()
        if self._module is None:
            with blamed_on(f"the plugin {self.path}", "", Problem):
                self._module = import_source(self.path)
        return self._module

    def _prefer_neighbours(self) -> None:
        """The plugins of two operators may well have helpers of one name."""
        folder = self.path.parent
        self._folders.add(folder)
        others = [str(each) for each in self._folders - {folder}]
        if not others or sys.path[-len(others) - 1] == str(folder):
            return
        sys.path[:] = [each for each in sys.path if Path(each) not in self._folders]
        sys.path += [str(folder), *others]
        neighbours = {each.stem for each in folder.iterdir()}
        for name, module in list(sys.modules.items()):
            if name.partition(".")[0] in neighbours:
                place = getattr(module, "__file__", None) or next(iter(module.__path__), "")
                homes = [each for each in Path(place).parents if each in self._folders]
                if homes and folder not in homes[:1]:
                    del sys.modules[name]

    def _refuse_misspelt(self) -> None:
        """A table that was only misspelt would never be read."""
        known = (SPECS, *TABLES.values())
        slips = [(name, known) for name in self.outline if name.startswith("__")]
        for table in TABLES.values():
            levels = self.outline.get(table, {})
            if not isinstance(levels, dict) or not all(
                isinstance(each, dict) for each in levels.values()
            ):
                raise Problem(
                    f"{self.path}: {table} must be a dict by level ({', '.join(LEVELS)}), of dicts "
                    "of functions by API"
                )
            slips += [(str(level), LEVELS) for level in levels]
        for name, choices in slips:
            meant = difflib.get_close_matches(
                letters_of(name), [letters_of(each) for each in choices], 1, 0.85
            )
            if meant and name not in choices:
                right = next(each for each in choices if letters_of(each) == meant[0])
                raise Problem(f"{self.path} has {name}; did you mean {right}?")

    @property
    def specs(self) -> dict[str, Any]:
        """Every module has a __spec__ of Python's own."""
        table = self.outline.get(SPECS)
        return table if isinstance(table, dict) else {}

    def functions(self, member: str, level: str) -> dict[str, Any]:
        found: dict[str, Any] = self.outline.get(TABLES[member], {}).get(level, {})
        return found

    @property
    def classes(self) -> dict[str, str]:
        """The names of those that go by their name, by its letters."""
        listed = {getattr(each, "__name__", each) for each in self.specs.values()}
        return {
            letters_of(name.removesuffix(SUFFIX)): name
            for name in self.outline
            if name.endswith(SUFFIX) and name not in listed
        }

    @property
    def is_for_kernel_mode(self) -> bool:
        return any(self.functions(member, "kernel") for member in TABLES) or any(
            key != "*" and "." not in key and "aclnn" not in key for key in self.specs
        )

    @property
    def offers_anything(self) -> bool:
        return bool(self.specs or self.classes) or any(map(self.outline.get, TABLES.values()))

    def resolve(self, *keys: str) -> Any:
        """The class or function of an entry of a table, or of a name. This runs the file."""
        module = self.module()
        with blamed_on(f"the plugin {self.path}", "", Problem):
            found: Any = vars(module)
            for key in keys:
                found = found[key]
            return getattr(module, found) if isinstance(found, str) and "." not in found else found
