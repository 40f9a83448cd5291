"""The report of watch(): a row for each site, led by the first that failed."""

from dataclasses import dataclass, field

from opgate.api.report import GateFailure, Report, Row
from opgate.api.verified import FAILURES_IN_FULL, names_of


@dataclass(frozen=True, repr=False)
class Watched(Report):
    # The site whose failing call ended first, and the model's step in which it did.
    first_failure: Row | None = None
    step: int | None = None
    notes: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        return str(self)

    def _gaps(self) -> list[str]:
        groups: dict[str, list[Row]] = {}
        for row in self.rows:
            unchecked = filter(None, row.details["unchecked"].split("; "))
            texts = [f"not checked: {each}" for each in unchecked]
            for text in [f"not judged, as {row.reason}"] if row.outcome == "skip" else texts:
                groups.setdefault(text, []).append(row)
        return [f"{text} ({names_of(rows)})" for text, rows in groups.items()]

    def __str__(self) -> str:
        failed = [row for row in self.rows if row.failed and row is not self.first_failure]
        passed = [row for row in self.rows if row.outcome == "pass"]
        calls, judged = (
            sum(row.details["site"][key] for row in self.rows) for key in ("calls", "judged")
        )
        total = f"{len(passed)} of {len(self.rows)} sites passed, on {judged} of {calls} calls"
        if self.first_failure is None:
            lines = [*(f"FAIL: {each}" for each in self.problems), "PASS: " * (not self.problems)]
        else:
            others = [f"also failed: {names_of(failed)}"] * bool(failed)
            lines = [self.first_failure.diagnosis(), *others, *self.problems, ""]
        lines[-1] += total
        return "\n  ".join(["\n".join(lines), *self._gaps(), *self.notes])

    def raise_unless_passed(self) -> None:
        __tracebackhide__ = True
        if self.first_failure or self.problems:
            raise GateFailure(str(self), self)


@dataclass(frozen=True, repr=False)
class Probed(Report):
    """The rows of verify for several calls, each named `<site> in step <n>@<probe>`."""

    # For each call: what was not tried, and why.
    notes: dict[str, list[str]] = field(default_factory=dict)

    def __repr__(self) -> str:
        return str(self)

    def __str__(self) -> str:
        calls: dict[str, list[Row]] = {}
        for row in self.rows:
            calls.setdefault(row.name.partition("@")[0], []).append(row)
        failures = [next((row for row in rows if row.failed), None) for rows in calls.values()]
        lines = [row.diagnosis() for row in failures if row][:FAILURES_IN_FULL]
        for (name, (first, *probes)), failure in zip(calls.items(), failures, strict=True):
            passed = sum(row.outcome == "pass" for row in probes)
            text = f"{passed} of {len(probes)} probes passed" if probes else first.reason
            lines.append(f"{(failure or first).outcome.upper()} {name}: {text}")
            lines += [f"  {each}" for each in self.notes.get(name, ())]
        return "\n".join(lines)
