"""watch(): the block in which a model's calls are judged, and what can be had from it after."""

import fnmatch
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

from opgate.api import observers
from opgate.api.report import GateFailure, Report, Row
from opgate.api.verification import checked_seed, listed, word_of
from opgate.native.binding import engine
from opgate.verifying.options import Options
from opgate.verifying.probes import EXAMPLE
from opgate.watching import saving
from opgate.watching.kept import MOST_KEPT_BYTES, KeptCall
from opgate.watching.repeats import probed
from opgate.watching.report import Probed, Watched
from opgate.watching.session import Session
from opgate.watching.sites import entry_saying
from opgate.watching.targets import Targets

TRACED = "it ran only where it was compiled, traced or captured"


class Watcher:
    """What `watch` gives."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._taps = ExitStack()

    def __enter__(self) -> "Watcher":
        with ExitStack() as taps:
            self._session.start(taps)
            self._taps = taps.pop_all()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._taps:
            if kind is None:
                self._session.judge_gradients()

    @property
    def report(self) -> Watched:
        """Of the calls so far."""
        session = self._session
        session.judge_gradients()
        sites = session.all_sites()
        rows = {
            site: site.row(TRACED if session.was_traced(site.target) else "it was never called")
            for site in sites
        }
        keys: dict[str, list[Row]] = {}
        for site, row in rows.items():
            keys.setdefault(site.target.key, []).append(row)
        problems = [
            f"no call of {key} was judged, as {own[0].reason}"
            for key, own in keys.items()
            if all(row.outcome == "skip" for row in own)
        ]
        if session.wants_gradients and not any(site.backward_passes for site in sites):
            has_reason = any(site.passed_over for site in sites)
            hint = "" if has_reason else "; call backward() inside the block"
            problems.append(f"no gradient was judged{hint}")
        first = min(
            (site for site in sites if rows[site].failed),
            key=lambda site: (site.outcome != "fail", site.time),
            default=None,
        )
        return Watched(
            list(rows.values()),
            problems,
            rows[first] if first else None,
            first.step if first else None,
            session.notes(),
        )

    def check(self) -> Watched:
        """Raises GateFailure unless each site has passed, and each key has had a call judged."""
        __tracebackhide__ = True
        report = self.report
        observers.tell(report)
        report.raise_unless_passed()
        return report

    def save(self, folder: str | os.PathLike[str], *, cases: bool = False) -> Path:
        """Writes report.html, and a pytest file that repeats the first failure. Returns the folder.

        cases: also writes the shapes that were judged as a case file for e2e_runner.
        """
        session, report = self._session, self.report
        outlines = list(session.kept.outlines.values()) if cases else []
        with session.judging():
            saving.save(Path(folder), report, session.kept.failure, outlines, session.caller)
        return Path(folder)

    def probe(self, sites: str = "*", **options: Any) -> Report:
        """Runs verify, with its probes, on each distinct call. Raises GateFailure as that does.

        sites: a pattern of the names of those to probe. The options are those of verify.
        """
        __tracebackhide__ = True
        session, rows, notes = self._session, list[Row](), {}
        for kept in list(session.kept.calls.values()):
            site = kept.site if isinstance(kept, KeptCall) else kept
            if not fnmatch.fnmatchcase(site.name, sites):
                continue
            if not isinstance(kept, KeptCall):
                reason = f"the calls before it took the {MOST_KEPT_BYTES >> 20} MiB that are kept"
                rows.append(Row(site.name, "skip", reason, entry_saying("skip", reason, site.name)))
                continue
            with session.judging():
                found = probed(kept.call, options)
            notes[f"{site.name} in step {kept.step}"] = found.notes
            for row in found.rows:
                name = f"{site.name} in step {kept.step}{row.name.removeprefix(EXAMPLE)}"
                rerun = f"probe({site.name!r}, {row.details['rerun']})"
                details = {**row.details, "name": name, "rerun": rerun}
                rows.append(Row(name, row.outcome, row.reason, details))
        if not rows:
            raise GateFailure(f"there is nothing to probe: no call was kept of a site {sites!r}")
        report = Probed(rows, [], notes)
        if any(row.failed for row in rows) or all(row.outcome == "skip" for row in rows):
            raise GateFailure(str(report), report)
        return report


def watch(
    model: torch.nn.Module | None,
    references: Mapping[Any, Any] | Sequence[Any] | None = None,
    *,
    like: torch.nn.Module | None = None,
    every: int | None = None,
    backward: bool = False,
    compute_dtype: str | torch.dtype | None = None,
    accumulate: str | torch.dtype | None = None,
    scratch: str | int | Sequence[str | int] = (),
    seed: int = 0,
) -> Watcher:
    """Inside a `with` block, judges the model's calls of kernels, each on its own real inputs.

    Args:
        model: The model that holds or calls the kernels.
        references: By a module's class, a pattern of module paths, a function or its dotted path,
            or an operator of `torch.ops`. A module's reference gets the module, and then the
            call's arguments.
        like: A model whose modules are the references of those with the same paths. With it,
            `references` may be a list of keys, or absent.
        every: The most calls of a site from one that is judged to the next. By default that gap
            grows.
        backward: Also judges the gradients, for the incoming ones of the real backward pass.
        compute_dtype: As for `verify`.
        accumulate: As for `verify`.
        scratch: As for `verify`. A name holds for the sites that have it.
        seed: As for `verify`.
    """
    for name, each in (("model", model), ("like", like)):
        if not isinstance(each, torch.nn.Module | None):
            raise TypeError(f"{name} is a {type(each).__name__}; it must be an nn.Module")
    if every is not None and (type(every) is not int or every < 1):
        raise ValueError(f"every is {every!r}; it must be None, or a whole number from 1 up")
    options = Options(
        compute_dtype=word_of("compute_dtype", compute_dtype, engine.compute_dtypes()),
        accumulate=word_of("accumulate", accumulate, engine.accumulators()),
        seed=checked_seed(seed),
        scratch=listed(scratch),
        caller=str(sys._getframe(1).f_globals.get("__name__", "__main__")),
    )
    return Watcher(Session(Targets(model, references, like), options, every, bool(backward)))
