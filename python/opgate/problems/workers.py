"""Judges tasks side by side, each in a fork of this process, which has imported PyTorch once."""

import contextlib
import importlib
import multiprocessing
import os
import signal
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from multiprocessing import connection
from pathlib import Path

import torch

from opgate.problems.judging import entry_of, judge
from opgate.problems.solutions import Solution
from opgate.problems.tasks import Task, digest_of
from opgate.problems.trials import Settings
from opgate.verifying.isolation import end_with_caller, how_it_ended
from opgate.verifying.plans import Entry

Pipe = tuple[connection.Connection, connection.Connection]


def _work(
    task: Task,
    settings: Settings,
    folder: Path,
    channel: connection.Connection,
    lifeline: Pipe,
    threads: int,
) -> None:
    os.setsid()
    lifeline[1].close()
    # What a problem or a solution prints must not mix with the verdicts.
    os.dup2(2, 1)
    assert task.solution
    if settings.device == "cpu" and b"triton" in task.solution.read_bytes():
        os.environ.setdefault("TRITON_INTERPRET", "1")
    torch.set_num_threads(threads)
    solution = Solution(settings, [channel, lifeline[0]])
    threading.Thread(target=end_with_caller, args=(lifeline[0].fileno(),), daemon=True).start()
    entry = judge(task, settings, solution, folder)
    files = (each for each in solution.own_modules() if folder not in each.parents)
    channel.send(entry | {"modules": {str(each): digest_of(each) for each in files}})


class Worker:
    def __init__(self, task: Task, settings: Settings, lifeline: Pipe, threads: int) -> None:
        self.task, self._settings, self._start = task, settings, time.monotonic()
        self.deadline = self._start + most_seconds(settings)
        self._folder = tempfile.TemporaryDirectory(prefix="opgate-", ignore_cleanup_errors=True)
        self.channel, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(
            target=_work, args=(task, settings, Path(self._folder.name), theirs, lifeline, threads)
        )
        self._process.start()
        theirs.close()

    def end(self) -> None:
        """With the solution, and whatever that has started."""
        assert self._process.pid
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.join()
        self.channel.close()
        self._folder.cleanup()

    def entry(self) -> Entry:
        entry, is_late = None, not self.channel.poll()
        with contextlib.suppress(EOFError):
            entry = None if is_late else self.channel.recv()
        self.end()
        how = (
            f"took over {most_seconds(self._settings):g} s"
            if is_late
            else how_it_ended(self._process.exitcode or 0)
        )
        entry = entry or entry_of(
            "error", f"the process of the reference {how}", self._settings.seed
        )
        return entry | {"seconds": round(time.monotonic() - self._start, 3)}


def most_seconds(settings: Settings) -> float:
    """For a whole task."""
    return 600 + 4 * settings.timeout


def judged(tasks: Sequence[Task], settings: Settings, jobs: int) -> Iterator[tuple[Task, Entry]]:
    """As they end."""
    waiting, running = list(tasks)[::-1], list[Worker]()
    lifeline = multiprocessing.Pipe(duplex=False)
    if len(tasks) > 1:
        # Each fork would need it for a run without data.
        importlib.import_module("torch._dynamo")
    threads = max(1, torch.get_num_threads() // jobs)
    try:
        while waiting or running:
            while waiting and len(running) < jobs:
                running.append(Worker(waiting.pop(), settings, lifeline, threads))
            soonest = min(each.deadline for each in running)
            ready = connection.wait([each.channel for each in running], soonest - time.monotonic())
            for each in [w for w in running if w.channel in ready or w.deadline < time.monotonic()]:
                running.remove(each)
                yield each.task, each.entry()
    finally:
        for each in running:
            each.end()
