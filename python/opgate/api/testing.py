"""parametrize(): a pytest test for each case, target and provider."""

import fnmatch
import functools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pytest

from opgate.api import observers
from opgate.api.gate import Cases, Job, calling_module
from opgate.api.report import Report
from opgate.core.errors import Unable
from opgate.paths.staging import open_device


@dataclass(frozen=True)
class Case:
    name: str
    target: str
    provider: str
    _report: Callable[[], Report]

    def check(self) -> Report:
        """Raises GateFailure if the case or one of its probes failed."""
        __tracebackhide__ = True
        whole = self._report()
        rows = [
            row
            for row in whole.rows
            if row.name == self.name or row.name.startswith(self.name + "@")
        ]
        report = Report(rows, whole.problems)
        observers.tell(report)
        if rows and not whole.problems and all(row.outcome == "skip" for row in rows):
            pytest.skip(rows[0].reason)
        report.raise_unless_passed()
        if known := [row for row in rows if row.outcome == "xfail"]:
            pytest.xfail(known[0].reason)
        return report


def default_targets() -> list[str]:
    """Instruction sets and cuda-sim are for opgate's own kernels, so they mean the CPU."""
    names = re.findall(r"[^,;\s]+", os.environ.get("OPGATE_TEST_TARGETS", "").lower())
    for name in names:
        if not re.fullmatch(r"all|cuda(-sim)?|cpu(-\w+)?", name):
            raise ValueError(
                f"OPGATE_TEST_TARGETS holds {name!r}; it must be cpu, cuda or all. Give any other "
                "torch device in targets="
            )
    devices = [name.partition("-")[0] if name != "cuda-sim" else "cpu" for name in names]
    return ["cpu", "cuda"] if "all" in names else list(dict.fromkeys(devices)) or ["cpu"]


def why_unusable(target: str) -> str | None:
    try:
        open_device(target)
    except Unable as problem:
        if os.environ.get("OPGATE_REQUIRE_TARGETS", "0") not in ("", "0"):
            raise
        return f"the target {target} is absent: {problem}"
    return None


def parametrize(
    providers: Callable[..., Any] | Mapping[str, Callable[..., Any]],
    op: str | None = None,
    cases: Cases | None = None,
    *,
    targets: Sequence[str] | None = None,
    skip: Mapping[str, str] | None = None,
    xfail: Mapping[str, str] | None = None,
    **options: Any,
) -> pytest.MarkDecorator:
    """Gives the test an argument `case`, whose check() is the verdict.

    A test's id is "<case>-<target>-<provider>". `skip` and `xfail` map patterns of ids, such as
    "big*-cuda-*", to reasons. A target is a torch device, and is skipped where it is absent,
    unless OPGATE_REQUIRE_TARGETS is 1. The default is OPGATE_TEST_TARGETS, else the CPU. The other
    options are those of check(). All cases of one target and provider run together, once.
    """
    if targets is None:
        targets = default_targets()
    if callable(providers):
        providers = {getattr(providers, "__name__", "function"): providers}
    job = Job(None, op, cases, calling_module(), **options)
    names = job.case_names()
    patterns = {**(skip or {}), **(xfail or {})}
    ids = [
        f"{name}-{target}-{provider}"
        for name in names
        for target in targets
        for provider in providers
    ]
    for pattern in patterns:
        if not fnmatch.filter(ids, pattern):
            raise ValueError(f"the pattern {pattern!r} matches no test; the first is {ids[:1]}")

    def reason_in(table: Mapping[str, str] | None, test: str) -> str | None:
        return next(
            (text for pattern, text in (table or {}).items() if fnmatch.fnmatch(test, pattern)),
            None,
        )

    parameters = []
    for target in targets:
        unusable = why_unusable(target)
        for provider, function in providers.items():
            tests = {name: f"{name}-{target}-{provider}" for name in names}
            skips = {name: unusable or reason_in(skip, test) for name, test in tests.items()}
            wanted = [name for name in names if skips[name] is None]
            run = functools.cache(
                replace(job, fn=function, device=target, only=wanted if wanted != names else ()).run
            )
            for name, test in tests.items():
                marks = [] if skips[name] is None else [pytest.mark.skip(reason=str(skips[name]))]
                if (reason := reason_in(xfail, test)) is not None:
                    marks.append(
                        pytest.mark.xfail(reason=reason, strict=True, raises=AssertionError)
                    )
                parameters.append(
                    pytest.param(Case(name, target, provider, run), id=test, marks=marks)
                )
    return pytest.mark.parametrize("case", parameters)
