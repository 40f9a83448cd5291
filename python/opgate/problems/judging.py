"""Judges one solution: each trial by verify(), and then all of them together."""

import functools
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from opgate.api.report import GateFailure, Report, Row
from opgate.api.verification import verify, verify_result
from opgate.core.errors import Problem, in_a_line
from opgate.core.memory import TooLarge
from opgate.core.storages import differ
from opgate.native.binding import engine
from opgate.problems import kernelbench, workloads
from opgate.problems.solutions import Solution, may_need_more
from opgate.problems.tasks import Task
from opgate.problems.trials import Settings, Trial
from opgate.problems.weakness import float_inputs, ignored_inputs, is_finite, plain_run, tensors_in
from opgate.verifying.plans import Entry
from opgate.verifying.templates import parameters_of

FAILURES = {"fail", "crash", "timeout"}
# The sets pass only dense tensors of one dtype, so a solution need not take others.
KINDS = ("sizes", "values", "procedures")
# Of what verify() advises, these parts name its own arguments.
ADVICE = re.compile(r"\. If that is meant, pass scratch=\S+|\n[^\n]*pass (skip|assume)=[^\n]*")
SIZES = re.compile(r"(?i)\b(shape|size|dimension)s?\b")


def _for_the_command(text: str) -> str:
    return ADVICE.sub("", text).replace('compute_dtype="tf32"', "--compute-dtype tf32")


def entry_of(outcome: str, reason: str, seed: int) -> Entry:
    entry: Entry = json.loads(engine.entry_of_error("", reason, seed))
    return entry | {"outcome": outcome, "smallest_seen": None, "set_rule": None}


def _report(function: Any, *args: Any, **options: Any) -> Report:
    try:
        report: Report | None = function(*args, **options)
    except GateFailure as failure:
        report = failure.report
    assert report is not None
    return report


def _on_copies(trial: Trial) -> Trial:
    """The sets judge only what is returned, also where the reference writes to an input."""
    own = trial.reference

    @functools.wraps(getattr(own, "forward", own))
    def reference(*args: Any) -> Any:
        return own(*tree_map_only(torch.Tensor, torch.clone, args))

    return replace(trial, reference=reference)


@dataclass
class Judging:
    task: Task
    settings: Settings
    solution: Solution
    passes: list[Row] = field(default_factory=list)  # of the trials' examples
    probes: list[Row] | None = None
    remarks: dict[str, None] = field(default_factory=dict)
    doubts: list[Entry] = field(default_factory=list)
    set_rule: str | None = None
    ignored: set[int] | None = None  # in every trial that has passed

    def _entry(self, row: Row, trial: Trial, outcome: str = "", more: str = "") -> Entry:
        probe = row.name.partition("@")[2]
        where = f"on {trial.name}" + f", in the probe {probe}" * bool(probe)
        return dict(row.details) | {
            "outcome": outcome or row.outcome,
            "reason": f"{where}: {_for_the_command(row.reason)}{more}",
            "remark": _for_the_command("\n" + row.details["remark"]).strip(),
        }

    def _blame(self, row: Row, trial: Trial, plain: Any) -> Entry:
        """For a row that has not passed."""
        settings, first = self.settings, self.solution.first
        if row.outcome == "crash":
            return self._entry(row, trial, "timeout" if self.solution.has_timed_out else "")
        if row.outcome != "fail" or "@" in row.name or first is None:
            return self._entry(row, trial)
        assert self.task.solution
        if not self.passes and may_need_more(
            first, self.task.solution.read_bytes(), settings.device
        ):
            return self._entry(row, trial, "error", "; it may need a GPU, or a package")
        is_about_sizes = first.is_refusal or (not self.passes and SIZES.search(first.failure))
        if is_about_sizes and trial.is_smaller:
            return self._entry(
                row, trial, "undecided", "; it may take only the problem's own sizes"
            )
        if any(not each["pass"] for each in row.details["outputs"]) and not first.findings:
            options = {"compute_dtype": settings.compute_dtype, "seed": settings.seed}
            own = _report(verify_result, plain, trial.reference, trial.args, **options).rows[0]
            if own.outcome in ("fail", "undecided"):
                return self._entry(
                    row, trial, "undecided", "; nor does the reference as written pass"
                )
        return self._entry(row, trial)

    def failure_in(self, trial: Trial) -> Entry | None:
        settings = self.settings
        plain, after = plain_run(trial, trial.args, settings.device)
        expected = tensors_in(plain)
        if trial.rule is None and not is_finite(plain):
            self.remarks[f"the reference's result is not finite on {trial.name}"] = None
            return None
        written = [
            place
            for place, each in enumerate(trial.args)
            if any(map(differ, tensors_in(each), tensors_in(after[place])))
        ]
        is_probed = bool(settings.probe) and trial.may_be_probed and self.probes is None
        self.remarks |= dict.fromkeys(trial.remarks)
        self.solution.recipe, trial = trial.recipe, _on_copies(trial) if written else trial
        self.solution.wants_smallest_seen = not any(each.smallest_seen for each in self.passes)
        with torch.no_grad():
            report = _report(
                verify,
                self.solution,
                trial.reference,
                trial.args,
                probe=is_probed and (KINDS if settings.probe is True else settings.probe),
                skip=settings.skip,
                scratch=written,
                spec=trial.spec if is_probed else None,
                assume=trial.assume,
                compute_dtype=settings.compute_dtype,
                seed=settings.seed,
            )
        example, first = report.rows[0], self.solution.first
        is_random = "the reference is random" in example.reason
        if trial.rule and first and not is_random and self.set_rule != "fail":
            results = list(first.results.values())[: len(expected)]
            is_accepted = len(results) == len(expected) and all(
                map(trial.rule.accepts, results, expected)
            )
            self.set_rule = "pass" if is_accepted else "fail"
        # An error or a doubt among the probes is no reason to overlook a later failure.
        for row in (each for each in report.rows if each.failed):
            entry = self._blame(row, trial, plain)
            if entry["outcome"] in FAILURES:
                return entry
            self.doubts.append(entry)
        if example.outcome == "pass":
            self.passes.append(example)
            self.probes = report.rows[1:] if is_probed else self.probes
            places = float_inputs(trial) if self.ignored is None else self.ignored
            self.ignored = (
                set() if is_random else ignored_inputs(trial, plain, places, settings.device)
            )
        return None

    def verdict(self, trials: Iterator[Trial]) -> Entry:
        latest = None
        for trial in trials:
            if failure := self.failure_in(trial):
                return failure
            latest = trial if latest is None or trial.rule else latest
            if self.doubts and self.doubts[0]["outcome"] == "error" and not self.passes:
                break
        is_unprobed = self.passes and self.settings.probe and self.probes is None
        if (
            latest
            and is_unprobed
            and (failure := self.failure_in(replace(latest, may_be_probed=True)))
        ):
            return failure
        if not self.passes or latest is None:
            nothing = entry_of("undecided", "no call could be judged", self.settings.seed)
            return next(iter(self.doubts), nothing)
        self.remarks |= {f"nothing was decided {each['reason']}": None for each in self.doubts}
        entry = dict(self.passes[0].details)
        if self.ignored:
            names = parameters_of(latest.reference)
            listed = ", ".join(
                names[i] if i < len(names) else f"args[{i}]" for i in sorted(self.ignored)
            )
            is_constant = self.ignored == float_inputs(latest)
            what = "a constant" if is_constant else f"a solution that ignores {listed}"
            return entry | {
                "outcome": "undecided",
                "reason": f"the problem is undecidable: {what} would pass on all data tried",
            }
        seen = next((each.smallest_seen for each in self.passes if each.smallest_seen), None)
        passed = sum(each.outcome == "pass" for each in self.probes or ())
        reason = f"{len(self.passes)} calls and {passed} of {len(self.probes or ())} probes passed"
        reason += f", and an error of {100 * seen:.2g}% in scale would have failed" if seen else ""
        skips = Counter(each.reason for each in self.probes or () if each.outcome == "skip")
        for why, count in skips.most_common(1):
            reason += f"; {count} skipped ({why})"
        return entry | {"reason": reason, "smallest_seen": seen}


def judge(task: Task, settings: Settings, solution: Solution, folder: Path) -> Entry:
    assert task.problem
    judging = Judging(task, settings, solution)
    try:
        entry = judging.verdict(
            workloads.trials_of(task, settings, folder, judging.remarks)
            if task.problem.suffix == ".json"
            else kernelbench.trials_of(task, settings)
        )
    except (Problem, TooLarge) as error:
        entry = entry_of("error", str(error), settings.seed)
    except Exception as error:
        entry = entry_of("error", f"{task.problem} raised {in_a_line(error)}", settings.seed)
    reason = "; ".join([entry["reason"], *judging.remarks])
    return {"smallest_seen": None} | entry | {"reason": reason, "set_rule": judging.set_rule}
