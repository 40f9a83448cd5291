"""Finds the specs of --plugin. docs/plugins.md describes their members."""

import difflib
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opgate.environment import BACKWARD, find, import_source
from opgate.problems import Invalid, Problem, blamed_on

HOOKS = ("golden", "customize_inputs", "compare", "pre_compare", "third_party", "describe")
MEMBERS = (
    *HOOKS,
    "tolerance",
    "torch_graph",
    "tensors",
    "axes",
    "constraints",
    "values",
    "repeatable",
)
SUFFIX = "TestSpec"
ANY_API = "*"


@dataclass
class Spec:
    """A plugin's class. Without one, it has no members."""

    source: type | None = None
    file: Path = Path()

    def __bool__(self) -> bool:
        return self.source is not None

    def __str__(self) -> str:
        return f"{getattr(self.source, '__name__', '')} of {self.file.name}"

    def member(self, name: str) -> Any:
        return getattr(self.source, name, None)

    def hook(self, name: str) -> Callable[..., Any] | None:
        """A dotted name is looked up, and a class is made."""
        member = self.member(name)
        with blamed_on(f"{name} of {self}", "GOLDEN_FAILURE"):
            member = find(member) if isinstance(member, str) else member
            member = member() if inspect.isclass(member) else member
        if member is not None and not callable(member):
            raise self.refusal(
                f"{name} is {member!r}; it must be a dotted name, a function or a callable class"
            )
        hook: Callable[..., Any] | None = member
        return hook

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


def letters_of(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def source_files(place: Path) -> list[Path]:
    if place.is_file():
        return [place]
    return sorted(
        file
        for file in place.rglob("*.py")
        if not any(part.startswith(("_", ".")) for part in file.relative_to(place).parts)
    )


class Plugins:
    def __init__(self, places: list[str]) -> None:
        self._by_api: dict[str, Spec] = {}
        self._by_class: dict[str, Spec] = {}
        for place in places:
            count = sum(self._add(file) for file in source_files(Path(place)))
            if count == 0:
                raise Problem(
                    f"--plugin {place} has no spec: no __spec__, and no class named ...{SUFFIX}"
                )

    def _add(self, file: Path) -> int:
        with blamed_on(f"the plugin {file}", "", Problem):
            module = import_source(file)
            table = vars(module)["__spec__"]
            table = table if isinstance(table, dict) else {}
            listed = {
                api: getattr(module, each) if isinstance(each, str) else each
                for api, each in table.items()
            }
        named = {
            letters_of(name.removesuffix(SUFFIX)): each
            for name, each in vars(module).items()
            if name.endswith(SUFFIX) and inspect.isclass(each) and each not in listed.values()
        }
        for known, found in ((self._by_api, listed), (self._by_class, named)):
            for key, source in found.items():
                other = known.setdefault(key, Spec(source, file))
                if other.source is not source and other.file != file:
                    raise Problem(
                        f"{other} and {Spec(source, file)} are specs of the same operator"
                    )
        return len(listed) + len(named)

    def find(self, api_name: str) -> Spec:
        """By __spec__, else by the class's name: that of the API, or of its last part."""
        for name in dict.fromkeys((api_name, api_name.removesuffix(BACKWARD))):
            if name in self._by_api:
                return self._by_api[name]
            last = name.rpartition(".")[2]
            for part in (name, last, last.removeprefix("npu_"), name.removeprefix("aclnn")):
                if letters_of(part) in self._by_class and part != BACKWARD[1:]:
                    return self._by_class[letters_of(part)]
        return self._by_api.get(ANY_API, Spec())

    def remarks_on(self, api_names: list[str]) -> list[str]:
        """A spec under a misspelt name would leave its cases to a weaker golden."""
        used = {self.find(name).source for name in api_names}
        spare = [key for key, spec in self._by_api.items() if spec.source not in used]
        spare += [
            spec.source.__name__
            for spec in self._by_class.values()
            if spec.source and spec.source not in used
        ]
        return [
            f"no spec of --plugin serves {name}"
            + "".join(
                f"; is {near} meant to?" for near in difflib.get_close_matches(name, spare, 1, 0.4)
            )
            for name in api_names
            if not self.find(name)
        ]
