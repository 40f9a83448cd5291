"""What check() and verify() return and raise."""

import html
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from opgate.api.maps import text_map
from opgate.native.binding import engine

FAILURES_SHOWN = 8


def _figure(value: float | str) -> str:
    """JSON has Inf and NaN as text."""
    return value if isinstance(value, str) else f"{value:.{8 if value % 1 else 19}g}"


@dataclass(frozen=True)
class Row:
    """One case or probe, with its `name`, `outcome` and `reason`.

    The outcome is `pass`, `skip`, `fail`, `undecided`, `crash`, or `error` where nothing could be
    judged. `details` is its entry in the JSON report.
    """

    name: str
    outcome: str
    reason: str
    details: Mapping[str, Any] = field(repr=False)

    @property
    def failed(self) -> bool:
        return self.outcome not in ("pass", "skip", "xfail")

    @property
    def level(self) -> str | None:
        """Of a pass by a Python reference: the finest level of precision that the kernel meets."""
        levels = [each["level"] for each in self.details["outputs"] if each.get("level")]
        return levels[0] if levels and self.outcome == "pass" else None

    @property
    def smallest_seen(self) -> float | None:
        """Of such a pass: the least error of scale that would have failed in every output."""
        seen = [
            each["smallest_seen"] for each in self.details["outputs"] if each.get("smallest_seen")
        ]
        return max(seen, default=None) if self.outcome == "pass" else None

    def diagnosis(self) -> str:
        details = self.details
        lines = [f"{self.outcome.upper()} {self.name}: {self.reason}"]
        wrong = [each for each in details["outputs"] if each.get("worst")]
        for output in wrong:
            worst = output["worst"][0]
            leg = output["leg"] and f" on {output['leg']}"
            lines.append(
                f"worst{leg}: {output['name']}{worst['at']} is "
                f"{_figure(worst['actual'])}, expected {_figure(worst['golden'])}"
                + (f" (allowed: {worst['allowed']})" if worst.get("allowed") else "")
            )
            if output is wrong[0]:
                lines += [*text_map(output.get("heat_maps", [])), *output.get("unusual", [])]
        lines += [details["remark"]] if details["remark"] else []
        lines.append(f"shapes {details['tensor_view_shapes']}, dtypes {details['tensor_dtypes']}")
        return "\n".join(lines).replace("\n", "\n  ") + f"\n  rerun: {details['rerun']}"


@dataclass(frozen=True)
class Report:
    """Its `rows` have a `Row` for each case and probe. It prints as a summary."""

    rows: list[Row]
    problems: list[str]

    def __str__(self) -> str:
        """The failures, and the rows that have something to say."""
        passed = sum(row.outcome == "pass" for row in self.rows)
        lines = [
            row.diagnosis() if row.failed else f"{row.outcome.upper()} {row.name}: {row.reason}"
            for row in self.rows
            if row.reason
        ]
        total = [f"{passed} of {len(self.rows)} cases passed"] * (len(self.rows) != 1 or not lines)
        return "\n".join([*total, *lines, *self.problems])

    def html(self) -> str:
        """A whole page, which needs no other file."""
        has_failed = bool(self.problems) or any(row.failed for row in self.rows)
        return engine.report_of(
            "html", json.dumps([row.details for row in self.rows]), int(has_failed)
        )

    def _repr_html_(self) -> str:
        """For a notebook. The frame keeps the page's style from the notebook's."""
        text = f"<pre>{html.escape(str(self))}</pre>"
        if not any(row.failed for row in self.rows):
            return text
        style = "width: 100%; height: 40em; border: 0"
        page = html.escape(self.html())
        return f'{text}<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'

    def raise_unless_passed(self) -> None:
        """A run that judged nothing has not passed."""
        __tracebackhide__ = True
        failures = [row for row in self.rows if row.failed]
        if failures or self.problems:
            shown = [row.diagnosis() for row in failures[:FAILURES_SHOWN]]
            more = [f"... and {len(failures) - len(shown)} more"] * (len(failures) > len(shown))
            raise GateFailure(
                "\n".join(
                    [
                        f"{len(failures)} of {len(self.rows)} cases failed",
                        *shown,
                        *more,
                        *self.problems,
                    ]
                ),
                self,
            )
        # A call that was refused, as it had to be, has shown no value.
        skips = [row.reason for row in self.rows if row.outcome == "skip"]
        judged = any(
            row.details["outputs"] or row.outcome == "xfail"
            for row in self.rows
            if row.outcome != "skip"
        )
        if not self.rows or (skips and not judged):
            raise GateFailure("no case was judged: " + "; ".join(dict.fromkeys(skips)), self)


class GateFailure(AssertionError):
    """An `AssertionError` with the diagnosis. Its `report` is what a pass would have returned."""

    def __init__(self, text: str, report: Report | None = None) -> None:
        super().__init__(text)
        self.report = report
