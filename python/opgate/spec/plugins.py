"""Finds the specs of --plugin. docs/files.md describes their members."""

import difflib
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from opgate.core.environment import BACKWARD, find
from opgate.core.errors import Invalid, Problem, blamed_on
from opgate.spec.plugin_files import SPECS, SUFFIX, TABLES, PluginFile, letters_of, source_files

HOOKS = ("golden", "customize_inputs", "compare", "pre_compare", "third_party", "describe")
MEMBERS = (
    *HOOKS,
    "tolerance",
    "torch_graph",
    "npu_preprocess",
    "tensors",
    "axes",
    "constraints",
    "values",
    "repeatable",
    "may_refuse",
)
ANY_API = "*"


@dataclass
class Spec:
    """A plugin's class, and the functions that tables add to it. It may have neither."""

    source: type | None = None
    file: Path = Path()
    functions: dict[str, tuple[Any, Path]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return self.source is not None or bool(self.functions)

    def __str__(self) -> str:
        if self.source is None and self.functions:
            return self.owner_of(next(iter(self.functions)))
        return f"{getattr(self.source, '__name__', '')} of {self.file.name}"

    def owner_of(self, name: str) -> str:
        if name in self.functions:
            return f"{TABLES[name]} of {self.functions[name][1].name}"
        return str(self)

    def member(self, name: str) -> Any:
        return (
            self.functions[name][0] if name in self.functions else getattr(self.source, name, None)
        )

    def hook(self, name: str) -> Callable[..., Any] | None:
        """A function or a class. A dotted name is looked up."""
        member = self.member(name)
        if name == "third_party" and isinstance(member, dict):
            if "torch" not in member:
                raise self.refusal(
                    f"third_party has the providers {list(member)}; only 'torch' can run here"
                )
            member = member["torch"]
        with blamed_on(f"{name} of {self.owner_of(name)}", "GOLDEN_FAILURE"):
            member = find(member) if isinstance(member, str) else member
        if member is not None and not callable(member):
            raise self.refusal(
                f"{name} is {member!r}; it must be a dotted name, a function or a callable class"
            )
        hook: Callable[..., Any] | None = member
        return hook

    def takes_context(self, name: str) -> bool:
        """A library's function, or a reference of check(), may hand its **kwargs on."""
        member = self.member(name)
        member = member.get("torch") if isinstance(member, dict) else member
        return not isinstance(member, str) and not (name == "golden" and self.member("_is_plain"))

    def holds(self, rule: str, sizes: dict[str, int]) -> bool:
        test = self.member("constraints")[rule]
        with blamed_on(f"the constraint {rule!r} of {self}", "", Invalid):
            names = inspect.signature(test).parameters
            # An absent optional may take its axes with it.
            return any(name not in sizes for name in names) or bool(
                test(**{name: sizes[name] for name in names})
            )

    def refusal(self, text: str) -> Invalid:
        return Invalid(f"{self}: {text}")

    def check_members(self) -> None:
        """A hook that was only misspelt would never run."""
        for name in dir(self.source):
            near = difflib.get_close_matches(name.lower(), MEMBERS, 1, 0.85)
            if near and name not in MEMBERS and not hasattr(self.source, near[0]):
                raise self.refusal(f"it has a member {name}; did you mean {near[0]}?")


Entry = tuple[PluginFile, tuple[str, ...]]  # and the keys that lead to it there


class Plugins:
    def __init__(self, places: list[str], level: str) -> None:
        self._level = level
        self._files: list[PluginFile] = []
        for place in map(Path, places):
            paths = [place] if place.is_file() else source_files(place)
            files = [PluginFile.read(path, place.is_file()) for path in paths]
            if not any(each.offers_anything for each in files):
                for each in files:
                    if each.problem:
                        raise each.problem
                raise Problem(
                    f"--plugin {place} has no spec: no {SPECS}, no {' or '.join(TABLES.values())}, "
                    f"and no class named ...{SUFFIX}"
                )
            known = {each.path for each in self._files}
            self._files += [each for each in files if each.path not in known]
        self._entries: dict[str, tuple[list[Entry], dict[str, list[Entry]]]] = {}

    def _functions(self, member: str, names: list[str]) -> list[Entry]:
        """As in TTK, the last file comes first."""
        return [
            (file, (TABLES[member], self._level, name))
            for name in names
            for file in reversed(self._files)
            if name in file.functions(member, self._level)
        ]

    def _specs(self, name: str, may_be_bare: bool) -> list[Entry]:
        """By __spec__, else by the class's name: that of the API, or of its last part."""
        found: list[Entry] = [(file, (SPECS, name)) for file in self._files if name in file.specs]
        last = name.rpartition(".")[2]
        bare = [last, last.removeprefix("npu_"), name.removeprefix("aclnn")]
        for part in [name, *bare * (may_be_bare and not name.endswith(BACKWARD))]:
            key = letters_of(part)
            found = found or [
                (file, (file.classes[key],))
                for file in self._files
                if key in file.classes and (part == name or not file.is_for_kernel_mode)
            ]
        return found

    def _look_up(self, api_name: str) -> tuple[list[Entry], dict[str, list[Entry]]]:
        """The specs of an API, and its functions by member. The first of each counts."""
        if api_name not in self._entries:
            names = list(dict.fromkeys((api_name, api_name.removesuffix(BACKWARD))))
            for file in self._files:
                if file.problem and file.may_be_meant_for(names[-1]):
                    raise file.problem
            functions = {member: self._functions(member, names) for member in TABLES}
            # In TTK, a class that is named after the bare operator is for its kernel mode.
            found = [self._specs(name, not functions["golden"]) for name in names]
            fallback: list[Entry] = [
                (file, (SPECS, ANY_API))
                for file in self._files
                if ANY_API in file.specs and not functions["golden"]
            ]
            self._entries[api_name] = next(filter(None, found), fallback), functions
        return self._entries[api_name]

    def find(self, api_name: str) -> Spec:
        specs, functions = self._look_up(api_name)
        spec = Spec()
        for file, keys in specs[:1]:
            spec = Spec(file.resolve(*keys), file.path)
        for member, entries in functions.items():
            for file, keys in entries[: spec.member(member) is None]:
                spec.functions[member] = file.resolve(*keys), file.path
        return spec

    def remarks_on(self, api_names: list[str]) -> list[str]:
        """A spec under a misspelt name would leave its cases to a weaker golden."""
        used = set[str]()
        remarks = [
            f"a plugin for another API was left out: {str(file.problem).splitlines()[0]}"
            for file in self._files
            if file.problem
        ]
        for name in api_names:
            specs, functions = self._look_up(name)
            for entries in (specs, *functions.values()):
                used |= {keys[-1] for _, keys in entries}
                if len(files := dict.fromkeys(str(file.path) for file, _ in entries)) > 1:
                    first, *rest = files
                    remarks.append(f"{first} serves {name}, in place of {', '.join(rest)}")
        spare = {
            key
            for file in self._files
            for keys in (
                file.specs,
                file.classes.values(),
                *(file.functions(member, self._level) for member in TABLES),
            )
            for key in keys
        } - used
        for name in api_names:
            near = difflib.get_close_matches(name, sorted(spare), 1, 0.4)
            is_stock = name.startswith("torch.") and not name.startswith("torch.ops.")
            is_served = self._entries[name][0] or any(self._entries[name][1].values())
            if not is_served and (near or not is_stock):
                question = "".join(f"; is {each} meant to?" for each in near)
                remarks.append(f"no spec of --plugin serves {name}{question}")
        return remarks
