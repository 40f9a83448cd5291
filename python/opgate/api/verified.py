"""The report of verify(): a short summary, and a folder that repeats a failure."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from opgate.api.report import Report, Row
from opgate.core import shipping
from opgate.core.errors import in_a_line
from opgate.core.tensors import Tensors

FAILURES_IN_FULL, NAMES_SHOWN = 3, 6
OPTIONS = ("assume", "spec", "backward")  # that may be objects
HEADER = (
    '"""Repeats a failure of opgate.verify. tensors.pt has its inputs, results and goldens."""\n'
)
SCRIPT = """
from {module} import {names}

import opgate

use_the_callers_settings()
args, kwargs = arguments()
print(opgate.verify(kernel, reference, args, kwargs, {options}))
"""


@dataclass(frozen=True)
class Failure:
    """All that is needed to repeat it."""

    # The kernel, the reference, a function that gives the arguments, and options that are objects.
    objects: dict[str, Any]
    options: dict[str, Any]
    tensors: dict[str, Tensors]
    caller: str


def some_of(names: list[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN} more" * (len(names) > NAMES_SHOWN)
    return ", ".join(names[:NAMES_SHOWN]) + more


def names_of(rows: list[Row]) -> str:
    return some_of([row.name.partition("@")[2] or row.name for row in rows])


def begin_saving(report: Report, folder: Path, files: dict[str, str]) -> None:
    """Writes report.html, if no file of another's is in the way. `files` has how each begins."""
    page = folder / "report.html"
    is_ours = page.is_file() and b"opgate-results" in page.read_bytes()
    for name, start in ({page.name: ""} | files).items():
        if (file := folder / name).exists() and not (
            is_ours and (not start or file.read_bytes().startswith(start.encode()))
        ):
            raise FileExistsError(f"{file} is not from an earlier report; choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    page.write_text(report.html(), "utf-8", "replace")


def save_tensors(tensors: dict[str, Tensors], folder: Path) -> None:
    on_host = {
        kind: {label: each.cpu().clone() for label, each in some.items()}
        for kind, some in tensors.items()
    }
    torch.save(on_host, folder / "tensors.pt")


@dataclass(frozen=True, repr=False)
class Verified(Report):
    """The `Report` of `verify`. Its `spec` is what was learnt of the legal calls."""

    notes: list[str] = field(default_factory=list)
    failure: Failure | None = field(default=None, repr=False, compare=False)
    # What was learnt, as a class that can be corrected and given as `spec`.
    spec: str = ""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"failure": None}

    def __repr__(self) -> str:
        return str(self)

    @property
    def unchecked(self) -> list[str]:
        """The checks that could not be made, such as guard bands that a result did not get."""
        lines = (line for row in self.rows for line in row.details["unchecked"].split("; "))
        return list(dict.fromkeys(filter(None, lines)))

    def _failures(self) -> list[str]:
        failed = [row for row in self.rows if row.failed]
        # Many probes have one cause.
        causes = [
            row.details.get("cause") or row.details["remark"].rpartition("skip=")[2]
            for row in failed
        ]
        first = [row for i, row in enumerate(failed) if causes[i] not in causes[:i]]
        shown = [row for row in failed if any(row is each for each in first)][:FAILURES_IN_FULL]
        rest = [row for row in failed if all(row is not each for each in shown)]
        return [row.diagnosis() for row in shown] + [f"also failed: {names_of(rest)}"] * bool(rest)

    def __str__(self) -> str:
        if lines := self._failures():
            return "\n".join([*lines, *(each for each in self.notes if "left out" in each)])
        first, probes = self.rows[0], self.rows[1:]
        passed = sum(row.outcome == "pass" for row in probes)
        lines = [f"{passed} of {len(probes)} probes passed"] * bool(probes)
        reasons: dict[str, list[Row]] = {}
        for row in probes:
            if row.outcome == "skip":
                reasons.setdefault(
                    row.reason.partition(" (")[0].rpartition(": ")[2][:40], []
                ).append(row)
        lines += [f"skipped {names_of(rows)}: {rows[0].reason}" for rows in reasons.values()]
        lines += [*self.notes, *(f"not checked: {line}" for line in self.unchecked)]
        return "\n  ".join([f"{first.outcome.upper()} {first.name}: {first.reason}", *lines])

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Writes report.html, and for a failure tensors.pt and repeat.py. Returns the folder."""
        folder = Path(folder)
        script = folder / "repeat.py"
        others = "tensors.pt", f"{shipping.MODULE}.py", f"{shipping.MODULE}.pickle"
        begin_saving(self, folder, {script.name: HEADER} | dict.fromkeys(others, ""))
        if (failure := self.failure) is None:
            return folder
        save_tensors(failure.tensors, folder)
        modules = shipping.modules_behind(
            list(failure.objects.values()), failure.caller, may_run_script=False
        )
        try:
            shipping.pack(folder, failure.objects, modules)
        except Exception as error:
            raise RuntimeError(
                f"the tensors are in {folder}, but the functions cannot be saved "
                f"({in_a_line(error)})"
            ) from error
        options = [f"{name}={value!r}" for name, value in failure.options.items()]
        options += [f"{name}={name}" for name in failure.objects if name in OPTIONS]
        script.write_text(
            HEADER
            + SCRIPT.format(
                module=shipping.MODULE,
                names=", ".join(sorted(failure.objects)),
                options=", ".join(options),
            ),
            "utf-8",
        )
        return folder
