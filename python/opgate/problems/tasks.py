"""Finds the problems and the solutions that a command names, and pairs them."""

import functools
import hashlib
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opgate.core.errors import Problem

# As KernelBench's scripts name what they generate.
SAMPLE = re.compile(r"level_(\d+)_problem_(\d+)_sample_\d+_kernel")


@dataclass(frozen=True)
class Task:
    name: str
    problem: Path | None
    solution: Path | None
    workloads: Path | None = None
    why_unpaired: str = ""

    def digest(self, options: str) -> str:
        """Of all that its verdict depends on, but for the modules that the solution imports."""
        files = [each for each in (self.problem, self.solution, self.workloads) if each]
        for file in files:
            files += sorted(_named_in(file).difference(files))
        parts = [options, *map(digest_of, files)]
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@functools.cache
def digest_of(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else ""


@functools.cache
def _named_in(file: Path) -> frozenset[Path]:
    """The sources beside it that a compiler may read, or a workload's tensors."""
    if file.suffix not in (".py", ".json", ".jsonl"):
        return frozenset()
    names = set(map(bytes.decode, re.findall(rb"\w[\w./-]{0,199}\.\w+", file.read_bytes())))
    folders = list(file.absolute().parents) if file.suffix == ".jsonl" else [file.parent]
    paths = (os.path.normpath(folder / name) for folder in folders for name in names)
    return frozenset(map(Path, filter(os.path.isfile, paths)))


def read_json(file: Path, text: bytes | None = None, line: int = 0) -> dict[str, Any]:
    """Of the whole file, or of one of its lines."""
    where = f"{file}:{line}" if line else file
    try:
        found = json.loads(file.read_bytes() if text is None else text)
    except ValueError as error:
        raise Problem(f"{where}: it is no JSON ({error})") from error
    if not isinstance(found, dict):
        raise Problem(f"{where}: it holds a {type(found).__name__}; it must hold an object")
    return found


def _files_in(folder: Path, *signs: tuple[str, bytes]) -> list[Path]:
    """Those that have one of these suffixes, and then match its pattern."""
    return sorted(
        file
        for suffix, pattern in signs
        for file in folder.rglob(f"*{suffix}")
        if file.is_file() and re.search(pattern, file.read_bytes())
    )


def _field(file: Path, key: str) -> str:
    try:
        return str(read_json(file).get(key, ""))
    except Problem:
        return ""


def _names_of(problem: Path) -> set[str]:
    """By which a solution may refer to it."""
    if problem.suffix == ".json":
        own = problem.parent.name if problem.stem == "definition" else problem.stem
        return {own, _field(problem, "name")} - {""}
    return {problem.stem, f"{problem.absolute().parent.name} {problem.stem.partition('_')[0]}"}


def _names_in(solution: Path) -> Iterator[str]:
    """What may name its problem, the surest first."""
    if solution.suffix == ".json":
        yield _field(solution, "definition")
    if sample := SAMPLE.fullmatch(solution.stem):
        yield f"level{sample[1]} {sample[2]}"
    yield solution.stem
    yield solution.absolute().parent.name


def _workloads_of(problem: Path) -> Path | None:
    """Where SOL-ExecBench keeps them, or FlashInfer-Bench."""
    places = [problem.with_name("workload.jsonl")] * (problem.stem == "definition")
    whole = problem.absolute().with_suffix(".jsonl")
    places += [
        folder.with_name("workloads") / whole.relative_to(folder)
        for folder in whole.parents
        if folder.name == "definitions"
    ]
    return next((each for each in places if problem.suffix == ".json" and each.is_file()), None)


def _name(file: Path, given: Path) -> str:
    return str(file.relative_to(given).with_suffix("")) if given.is_dir() else file.stem


def find_tasks(problems: Path, solutions: Path, workloads: Path | None) -> list[Task]:
    """Each solution has one, and so has each problem without a solution."""
    for each in filter(None, (problems, solutions, workloads)):
        if not each.exists():
            raise Problem(f"{each} does not exist")
    posed, given = [problems], [solutions]
    if problems.is_dir():
        posed = _files_in(problems, (".py", rb"def get_inputs\b"), (".json", rb'"reference"\s*:'))
        # A solution may repeat its problem's functions, but need not.
        posed = [each for each in posed if solutions == problems or solutions not in each.parents]
    if not posed:
        raise Problem(f"{problems} has no file with get_inputs(), and no definition")
    if workloads and len(posed) > 1:
        raise Problem(f"--workloads is for one problem, and {problems} has {len(posed)}")
    if solutions.is_dir():
        signs = {(".py", rb"\bModelNew\b")} if posed[0].suffix == ".py" else set()
        signs |= {(".json", rb'"sources"\s*:') for each in posed if each.suffix == ".json"}
        given = _files_in(solutions, *signs)
        # One that is empty or cut short is still an attempt.
        named = {name for each in posed for name in _names_of(each)}
        # What lies beside a definition is its reference, or a source of a solution's JSON.
        homes = {each.parent for each in posed if each.name == "definition.json"}
        given += [
            each
            for each in solutions.rglob("*.py")
            if each.parent not in homes
            and (each.stem in named or each.parent.name in named or SAMPLE.fullmatch(each.stem))
        ]

    by_name: dict[str, list[Path]] = {}
    for problem in posed:
        for name in _names_of(problem):
            by_name.setdefault(name, []).append(problem)
    tasks = []
    for solution in sorted(set(given)):
        found = next((by_name[each] for each in _names_in(solution) if each in by_name), [])
        found = posed if len(posed) == 1 and not solutions.is_dir() else found
        found = [each for each in found if each.parent.name in solution.parts] or found
        name = _name(solution, solutions)
        if len(found) == 1:
            tasks.append(Task(name, found[0], solution, workloads or _workloads_of(found[0])))
        elif found or problems.is_dir():
            fits = " and ".join(map(str, found)) or f"no problem in {problems}"
            tasks.append(Task(name, None, solution, why_unpaired=f"{solution} names {fits}"))
    solved = {each.problem for each in tasks}
    return tasks + [
        Task(_name(each, problems), each, None, why_unpaired=f"{solutions} has no solution to it")
        for each in posed
        if each not in solved and (solutions.is_dir() or not tasks)
    ]
