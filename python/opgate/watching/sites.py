"""A place in the model where a kernel is called, and the verdicts on its calls so far."""

import json
import math
from collections import Counter
from dataclasses import dataclass, field

from opgate.api.report import Row
from opgate.native.binding import engine
from opgate.verifying.judges import LEVELS
from opgate.verifying.plans import Entry
from opgate.watching.sampling import Sampler
from opgate.watching.targets import Target

# The worst first.
OUTCOMES = ("fail", "error", "undecided", "pass")


def entry_saying(outcome: str, reason: str, name: str = "") -> Entry:
    entry: Entry = json.loads(engine.entry_of_error(name, reason, 0))
    return entry | {"outcome": outcome}


def _severity_of(entry: Entry) -> float:
    """The error over its allowance, by the test that came nearest to failing."""
    found = max((float(each.get("severity", 0)) for each in entry["outputs"]), default=0)
    return math.inf if entry["outcome"] == "fail" and not found > 1 else found


def _rank_of(entry: Entry) -> tuple[float, ...]:
    if entry["outcome"] != "pass":
        return (-OUTCOMES.index(entry["outcome"]),)
    levels = (LEVELS.index(each.get("level") or "") for each in entry["outputs"])
    return -OUTCOMES.index("pass"), max(levels, default=0), _severity_of(entry)


def _figure(value: float | None) -> float | str | None:
    return value if value is None or math.isfinite(value) else "inf"


@dataclass(eq=False)
class Site:
    name: str
    target: Target
    sampler: Sampler
    judged: int = 0
    backward_passes: int = 0
    # Of its worst call; and when that ended, among the calls of all sites.
    worst: Entry | None = None
    step: int = 0
    time: int = 0
    smallest_seen: float | None = None
    drift: float | None = None
    unchecked: dict[str, None] = field(default_factory=dict)
    # Why calls that were due were not judged.
    passed_over: Counter[str] = field(default_factory=Counter)

    @property
    def outcome(self) -> str:
        return self.worst["outcome"] if self.worst else "skip"

    def note(self, entry: Entry, step: int, time: int) -> None:
        self.unchecked |= dict.fromkeys(filter(None, entry["unchecked"].split("; ")))
        if self.smallest_seen is None:
            self.smallest_seen = Row("", entry["outcome"], "", entry).smallest_seen
        if self.worst is None or _rank_of(entry) > _rank_of(self.worst):
            self.worst, self.step, self.time = entry, step, time

    def _reason_of_pass(self, row: Row) -> str:
        parts = [f"{self.judged} of {self.sampler.calls} calls were judged"]
        parts += [f"{self.backward_passes} with their gradients"] * bool(self.backward_passes)
        parts += [f"it meets the level {row.level}"] * bool(row.level)
        if self.smallest_seen is not None:
            parts.append(f"an error of {100 * self.smallest_seen:.2g}% in scale would have failed")
        outputs = row.details["outputs"]
        remarks = dict.fromkeys(each["warning"] for each in outputs if each.get("warning"))
        return ". ".join(["; ".join(parts), *remarks])

    def row(self, why_never_called: str) -> Row:
        entry = dict(self.worst or entry_saying("skip", next(iter(self.passed_over), "")))
        lines = [f"{count} of its calls, as {why}" for why, count in self.passed_over.items()]
        if self.outcome == "pass":
            entry["outputs"] = [
                each | {"smallest_seen": self.smallest_seen} for each in entry["outputs"]
            ]
            entry["reason"] = self._reason_of_pass(Row("", "pass", "", entry))
        elif self.worst:
            entry["reason"] = f"in step {self.step}, {entry['reason']}"
        entry |= {
            "name": self.name,
            "reason": entry["reason"] or why_never_called,
            "implementation": self.target.key,
            "rerun": "save(folder) writes a test for the first failure" * bool(self.worst),
            "unchecked": "; ".join([*self.unchecked, *lines]),
            "site": {
                "calls": self.sampler.calls,
                "judged": self.judged,
                "step": self.step,
                "severity": _figure(_severity_of(entry) if entry["outputs"] else None),
                "drift": _figure(self.drift),
            },
        }
        return Row(self.name, entry["outcome"], entry["reason"], entry)
