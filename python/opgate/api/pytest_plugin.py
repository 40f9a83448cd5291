"""The options --opgate-probe and --opgate-html, and a closing summary. It is idle unless used."""

import json
from collections import Counter
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from opgate.api import observers

if TYPE_CHECKING:
    from opgate.api.report import Report

PROBES: dict[str | None, bool | str] = {"off": False, "on": True, "thorough": "thorough"}
FAILURES_SHOWN = 10
PAGE_MARK = '"format":"opgate-results"'


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("opgate")
    group.addoption(
        "--opgate-probe",
        choices=list(PROBES),
        help="the probes of every opgate.verify, whatever the call says",
    )
    group.addoption("--opgate-html", metavar="FILE", help="write all of opgate's rows to a page")


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(Collector(config))


class Collector:
    """Rows travel on the tests' reports, which xdist sends from its workers."""

    def __init__(self, config: pytest.Config) -> None:
        self._is_worker = hasattr(config, "workerinput")
        file = config.getoption("opgate_html")
        self._page: Path | None = file and config.invocation_params.dir / Path(file).expanduser()
        if self._page and self._page.exists() and not self._is_worker and not _is_ours(self._page):
            raise pytest.UsageError(
                f"--opgate-html is {file}, which is no page of opgate's; choose another name"
            )
        self._pending: list[list[dict[str, Any]]] = []
        self._calls = 0
        self._rows: list[dict[str, Any]] = []
        self._earlier_probe = observers.probe
        observers.probe = PROBES.get(config.getoption("opgate_probe"))
        observers.listeners.append(self._take)

    def pytest_unconfigure(self) -> None:
        observers.probe = self._earlier_probe
        observers.listeners.remove(self._take)

    def _take(self, report: "Report") -> None:
        keys = ("name", "outcome", "reason")
        self._pending.append(
            [
                dict(row.details) if self._page else {key: row.details[key] for key in keys}
                for row in report.rows
            ]
        )

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if self._pending:
            report.opgate, self._pending = json.dumps(self._pending), []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for rows in json.loads(getattr(report, "opgate", "[]")) if not self._is_worker else ():
            self._calls += 1
            for row in rows:
                # The test has counted on it.
                is_known = row["outcome"] not in ("pass", "skip") and not report.failed
                self._rows.append(
                    row
                    | {
                        "name": f"{report.nodeid} {row['name']}",
                        "outcome": "xfail" if is_known else row["outcome"],
                    }
                )

    def _failures(self) -> list[dict[str, Any]]:
        return [row for row in self._rows if row["outcome"] not in ("pass", "skip", "xfail")]

    def pytest_sessionfinish(self) -> None:
        if self._page and not self._is_worker:
            from opgate.native.binding import engine

            self._page.parent.mkdir(parents=True, exist_ok=True)
            status = 1 if self._failures() else 0 if self._rows else 2
            self._page.write_text(
                engine.report_of("html", json.dumps(self._rows), status), "utf-8", "replace"
            )

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not self._calls and not self._page:
            return
        write, failures = terminalreporter.write_line, self._failures()
        counts = Counter(row["outcome"] for row in self._rows)
        parts = [f"{counts['pass']} passed", f"{len(failures)} failed"]
        parts += [
            f"{counts[key]} {word}"
            for key, word in (("xfail", "failed as their tests expect"), ("skip", "skipped"))
            if counts[key]
        ]
        terminalreporter.section("opgate")
        write(
            f"{self._calls} call{'s' * (self._calls != 1)}; examples and probes: {', '.join(parts)}"
        )
        for row in failures[:FAILURES_SHOWN]:
            write(f"{row['outcome'].upper()} {row['name']}: {row['reason'].partition(chr(10))[0]}")
        if len(failures) > FAILURES_SHOWN:
            write(f"... and {len(failures) - FAILURES_SHOWN} more")
        if self._page:
            write(f"report: {self._page}")


def _is_ours(page: Path) -> bool:
    return page.is_file() and (not page.stat().st_size or PAGE_MARK.encode() in page.read_bytes())
