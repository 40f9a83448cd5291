"""Runs the tasks of one command: what is kept from earlier runs, the progress, and the reports."""

import argparse
import contextlib
import json
import shlex
import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch

from opgate.api.report import Row
from opgate.core.errors import Problem
from opgate.native.binding import engine
from opgate.problems.judging import FAILURES, entry_of
from opgate.problems.tasks import Task, digest_of, find_tasks, read_json
from opgate.problems.trials import Settings
from opgate.problems.workers import judged
from opgate.verifying.plans import Entry

BAR = 30


def _settings_of(flags: argparse.Namespace) -> Settings:
    # Counting them, unlike asking whether one is available, leaves CUDA fit for a fork.
    device = flags.device or ("cuda" if torch.cuda.device_count() else "cpu")
    try:
        torch.device(device)
    except RuntimeError as error:
        raise Problem(f"--device is {device!r}, which PyTorch does not know") from error
    words = {"on": True, "off": False, "thorough": "thorough"}
    kinds = flags.probe.split(",")
    if flags.probe not in words and not set(kinds) <= set(engine.probe_kinds()):
        known = ", ".join([*words, *engine.probe_kinds()])
        raise Problem(f"--probe is {flags.probe!r}; it must be one of {known}")
    return Settings(
        device,
        flags.dtype,
        flags.memory,
        words.get(flags.probe, tuple(kinds)),  # type: ignore[arg-type]
        tuple(filter(None, flags.skip.split(","))),
        flags.compute_dtype,
        flags.seed,
        flags.timeout,
    )


def _rerun(task: Task, settings: Settings) -> str:
    probe = "on" if settings.probe is True else settings.probe or "off"
    flags = vars(settings) | {"probe": probe, "workloads": task.workloads}
    words = (
        f"--{name.replace('_', '-')}={','.join(value) if isinstance(value, tuple) else value}"
        for name, value in flags.items()
        if value
    )
    return shlex.join(["opgate", "verify", str(task.problem), str(task.solution), *words])


def _journal_of(file: Path) -> Path:
    """It has a line for each row of a run that has not ended."""
    return file.with_name(f"{file.name}.rows")


def _earlier_rows(files: list[Path]) -> Iterator[Entry]:
    for file in files:
        yield from read_json(file).get("cases", []) if file.exists() else ()
        journal = _journal_of(file)
        for line in journal.read_bytes().splitlines() if journal.exists() else ():
            # The last may be cut short.
            with contextlib.suppress(ValueError):
                yield json.loads(line)


def _still_holds(row: Entry) -> bool:
    """A solution that has not run to its end has not told which modules it uses."""
    return row.get("outcome") not in ("crash", "timeout", "error") and all(
        digest_of(Path(file)) == digest for file, digest in row.get("modules", {}).items()
    )


def _make_room(reports: dict[str, Path], inputs: set[Path | None]) -> None:
    """An earlier report is set aside, so that a run that stops leaves nothing green."""
    read = {each.resolve() for each in inputs if each}
    for kind, file in reports.items():
        if file.resolve() in read or file.is_dir() or not file.absolute().parent.is_dir():
            raise Problem(
                f"--{kind} is {file}; it must be a file of its own, in a folder that exists"
            )
        read.add(file.resolve())
    for file in reports.values():
        if file.is_file():
            file.replace(file.with_name(f"{file.name}.old"))


def _show(entry: Entry, done: int, total: int) -> None:
    row = Row(entry["name"], entry["outcome"], entry["reason"], entry)
    text = f"{row.outcome.upper()} {row.name}: {row.reason}"
    text = row.diagnosis() if row.outcome in FAILURES and total == 1 else text
    if entry["set_rule"] and (entry["set_rule"] == "pass") != (row.outcome == "pass"):
        text += f"\n  the set's own rule says {entry['set_rule']}"
    has_bar = sys.stderr.isatty() and total > 1
    print("\r\033[K" * has_bar, end="", file=sys.stderr, flush=True)
    print("".join(each if each.isprintable() or each == "\n" else "?" for each in text), flush=True)
    if has_bar and done < total:
        bar = f"[{'#' * (BAR * done // total):{BAR}}] {done}/{total}"
        print(bar[: shutil.get_terminal_size().columns - 1], end="", file=sys.stderr, flush=True)


def _status_of(outcomes: Counter[str], is_complete: bool, may_be_empty: bool) -> int:
    if outcomes.keys() & FAILURES:
        return 1
    is_judged = outcomes["pass"] or may_be_empty
    return 0 if is_complete and is_judged and outcomes.keys() <= {"pass", "skip"} else 2


def run(flags: argparse.Namespace) -> int:
    settings = _settings_of(flags)
    tasks = find_tasks(flags.problem, flags.solution, flags.workloads)
    inputs = {file for each in tasks for file in (each.problem, each.solution, each.workloads)}
    part, parts = flags.shard
    tasks = tasks[part - 1 :: parts]
    options = repr(replace(settings, device=torch.device(settings.device).type))
    digests = {task: task.digest(options) for task in tasks}
    resumed = filter(_still_holds, _earlier_rows([flags.json] * flags.resume))
    earlier = [*resumed, *_earlier_rows(flags.merge)]
    kept = {(each.get("name"), each.get("digest")): each for each in earlier}
    rows = {task: kept[key] for task in tasks if (key := (task.name, digests[task])) in kept}
    reports = {kind: file for kind in ("json", "html", "junit") if (file := getattr(flags, kind))}
    _make_room(reports, inputs | set(flags.merge))

    def results() -> Iterator[tuple[Task, Entry]]:
        left = [each for each in tasks if each not in rows]
        for task in left:
            if task.why_unpaired or flags.merge:
                reason = (
                    task.why_unpaired or "no file of --merge has it, with these files and flags"
                )
                yield task, entry_of("error" if task.solution else "skip", reason, settings.seed)
        yield from judged([each for each in left if each not in rows], settings, flags.jobs)

    with contextlib.ExitStack() as stack:
        journal = flags.json and stack.enter_context(_journal_of(flags.json).open("w"))
        if journal:
            print(*map(json.dumps, rows.values()), sep="\n", file=journal, flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            for task, entry in stack.enter_context(contextlib.closing(results())):  # type: ignore[type-var]
                rows[task] = entry | {
                    "name": task.name,
                    "api_name": str(task.problem or ""),
                    "implementation": str(task.solution or ""),
                    "rerun": _rerun(task, settings) if task.problem and task.solution else "",
                    "digest": digests[task],
                }
                if journal:
                    print(json.dumps(rows[task]), file=journal, flush=True)
                _show(rows[task], len(rows), len(tasks))

    entries = [rows[task] for task in tasks if task in rows]
    outcomes = Counter(each["outcome"] for each in entries)
    status = _status_of(outcomes, len(entries) == len(tasks), parts > 1)
    for kind, file in reports.items():
        file.write_text(engine.report_of(kind, json.dumps(entries), status), "utf-8")
    if flags.json:
        _journal_of(flags.json).unlink()
    if len(tasks) != 1 or kept:
        counts = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
        print(f"{len(entries)} of {len(tasks)} rows: {counts or 'none'}")
    return status
