"""Measures `opgate verify` on local copies of KernelBench's levels or of FlashInfer-Bench's trace.

Each problem gets solutions that are made from its reference by rule. Run it again to resume.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from measures import seconds

RIGHT = ("own", "compiled")
WRONG = ("zeros", "scaled", "stale", "last_row", "dropped")
# It follows the reference's source, and defines made(), which turns a function into a solution.
RULES = '''
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only


class Dropping(TorchDispatchMode):
    """Of the steps that change a tensor's values and not its shape, skips the one so numbered."""

    def __init__(self, skipped):
        super().__init__()
        self.skipped, self.count = skipped, 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        made = func(*args, **(kwargs or {}))
        first = made[0] if isinstance(made, tuple) and made else made
        if not (args and torch.is_tensor(args[0]) and torch.is_tensor(first)):
            return made
        is_like = (first.shape, first.dtype) == (args[0].shape, args[0].dtype)
        is_like = is_like and first.is_floating_point() and not func.is_view
        if is_like and not torch.equal(first, args[0]):
            self.count += 1
            if self.count == self.skipped:
                first.copy_(args[0])
        return made


def with_wrong_last_row(result):
    result = result.clone(memory_format=torch.contiguous_format)
    row = result.view(-1, result.shape[-1] if result.dim() > 1 else 1)[-1]
    row.copy_(row * 2 + 1)
    return result


def made(function, kind):
    kept = []

    def solution(*args):
        if kind == "dropped":
            with Dropping(0) as counted:
                function(*args)
            if not counted.count:
                raise ModuleNotFoundError("it has no step to drop")
            with Dropping(counted.count):
                return function(*args)
        if kind == "stale":
            kept[:] = kept or [function(*args)]
        change = {
            "zeros": torch.zeros_like,
            "scaled": lambda each: (each * 1.01).to(each.dtype),
            "last_row": with_wrong_last_row,
            "stale": torch.clone,
        }[kind]
        return tree_map_only(torch.Tensor, change, kept[0] if kept else function(*args))

    if kind == "compiled":
        return torch.compile(function)
    return function if kind == "own" else solution
'''
MODEL = """
class ModelNew(Model):
    def __init__(self, *args):
        super().__init__(*args)
        self.forward = made(super().forward, {!r})
"""


def write_solution(problem: Path, kind: str, folder: Path) -> None:
    folder = folder / problem.parent.name / problem.stem
    folder.mkdir(parents=True, exist_ok=True)
    if problem.suffix == ".py":
        (folder / f"{kind}.py").write_text(RULES + MODEL.format(kind))
        return
    definition = json.loads(problem.read_bytes())
    source = f"{definition['reference']}\n{RULES}\nrun = made(run, {kind!r})"
    spec = {"language": "python", "entry_point": "main.py::run", "destination_passing_style": False}
    sources = [{"path": "main.py", "content": source}]
    solution = {"definition": definition["name"], "spec": spec, "sources": sources}
    (folder / f"{kind}.json").write_text(json.dumps(solution))


def tell(kind: str, rows: list[dict[str, Any]]) -> None:
    rows = [row for row in rows if "it has no step to drop" not in row["reason"]]
    outcomes = dict(Counter(row["outcome"] for row in rows))
    caught = sum(row["set_rule"] == "fail" for row in rows)
    median = statistics.median([row["seconds"] for row in rows] or [0])
    print(f"{kind}: {outcomes}; the set's rule fails {caught}; median {median:.1f} s")
    for row in rows:
        if row["outcome"] != ("pass" if kind in RIGHT else "fail"):
            print(f"  {row['outcome']} {row['name']}: {row['reason'][:200]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to opgate verify.")
    parser.add_argument("problems", type=Path, help="such as KernelBench/level1, or definitions")
    parser.add_argument("work", type=Path, help="a folder for the solutions and the report")
    parser.add_argument("--kinds", nargs="+", choices=[*RIGHT, *WRONG], default=["own", *WRONG])
    parser.add_argument("--sample", type=int, help="so many problems, drawn with a fixed seed")
    flags, others = parser.parse_known_args()
    problems = sorted([*flags.problems.rglob("*.py"), *flags.problems.rglob("*.json")])
    for problem in random.Random(0).sample(problems, flags.sample or len(problems)):
        for kind in flags.kinds:
            write_solution(problem, kind, flags.work / "solutions")
    report = flags.work / "rows.json"
    command = [sys.executable, "-m", "opgate", "verify", flags.problems, flags.work / "solutions"]
    with (flags.work / "log.txt").open("w") as log:
        command += ["--json", report, "--resume", *others]
        subprocess.run(command, stdout=log, stderr=log, check=False)
    rows = json.loads(report.read_bytes())["cases"]
    for kind in flags.kinds:
        tell(kind, [row for row in rows if row["name"].endswith(f"/{kind}")])
    importing = [sys.executable, "-c", "import torch"]
    print(f"import torch: {seconds(lambda: subprocess.run(importing, check=True)):.1f} s")


if __name__ == "__main__":
    main()
