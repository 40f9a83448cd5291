"""What the files of --plugin offer. One is run only if it is needed, or cannot be read so."""

import ast
import difflib
import re
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from opgate.core.errors import Problem, blamed_on
from opgate.spec.plugin_imports import import_plugin, prefer_helpers_of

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


def _entries(node: ast.expr) -> dict[Any, ast.expr]:
    """Raises ValueError for anything but a dict whose keys are spelled out."""
    if not isinstance(node, ast.Dict) or None in node.keys:
        raise ValueError("it is no plain dict")
    pairs = zip(node.keys, node.values, strict=True)
    return {ast.literal_eval(key): value for key, value in pairs if key is not None}


def _spelled(node: ast.expr) -> dict[Any, Any]:
    """With names for its values."""
    return {
        key: value.value if isinstance(value, ast.Constant) else ast.unparse(value)
        for key, value in _entries(node).items()
    }


def _spelled_levels(node: ast.expr) -> dict[Any, Any]:
    """What kernel mode has does not matter, and a level that is no dict is left to be refused."""
    levels: dict[Any, Any] = {}
    for level, value in _entries(node).items():
        if level == "kernel":
            levels[level] = {"": None}
        else:
            levels[level] = value.value if isinstance(value, ast.Constant) else _spelled(value)
    return levels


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
                outline[name] = (_spelled if name == SPECS else _spelled_levels)(statement.value)
            elif name.startswith("__"):
                outline[name] = None
    if any(names.count(name) != (name in outline) for name in (SPECS, *TABLES.values())):
        raise ValueError("a table is computed")
    return outline


@dataclass
class PluginFile:
    path: Path
    outline: dict[str, Any] = field(default_factory=dict)
    # Why it cannot serve. That stops only a run whose API it names.
    problem: Problem | None = None
    _text: str = ""
    _is_computed: bool = False
    _module: ModuleType | None = None

    @classmethod
    def read(cls, path: Path, is_named: bool) -> "PluginFile":
        """A file that --plugin names itself is always run."""
        file = cls(path)
        try:
            file._read_outline(is_named)
            file._refuse_misspelt()
        except Problem as problem:
            if is_named:
                raise
            file.outline, file.problem = {}, problem
        return file

    def _read_outline(self, is_named: bool) -> None:
        with blamed_on(f"the plugin {self.path}", "", Problem):
            source = self.path.read_bytes()
            self._text = source.decode(errors="replace")
            tree = ast.parse(source, self.path.name)
        try:
            self.outline = outline_of(tree)
        except (ValueError, TypeError):
            self._is_computed = True
        if is_named or self._is_computed:
            self.outline = vars(self.module())

    def may_be_meant_for(self, api_name: str) -> bool:
        """A table that is computed may put the name together from its parts."""
        operator = letters_of(api_name.rpartition(".")[2].removeprefix("aclnn"))
        sign = operator if self._is_computed else operator + SUFFIX.lower()
        is_named = re.search(rf"['\"]{re.escape(api_name)}(['\"]|\.backward)", self._text)
        return bool(is_named or sign in letters_of(self._text))

    def module(self) -> ModuleType:
        if self._module is None:
            with blamed_on(f"the plugin {self.path}", "", Problem):
                self._module = import_plugin(self.path)
        prefer_helpers_of(self.path.parent)
        return self._module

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
            # A table's function may be a dotted name, which the spec looks up.
            is_own = isinstance(found, str) and (keys[0] == SPECS or "." not in found)
            return getattr(module, found) if is_own else found
