"""Writes problems and solutions, and runs `opgate verify` on them."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

from support import BUILD, SOURCE

PROBLEM = """
import torch
from torch import nn

class Model(nn.Module):
    def __init__(self, width):
        super().__init__()
        {init}

    def forward(self, {inputs}):
        return {result}

rows = {rows}
width = {width}
shape = (rows, width)

def get_inputs():
    return [torch.rand(shape) for _ in "{inputs}".split(",")]

def get_init_inputs():
    return [width]
"""


@dataclass
class Run:
    status: int
    stdout: str
    stderr: str
    rows: dict


def write(file, text):
    file = Path(file)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(text) if isinstance(text, dict) else textwrap.dedent(text))
    return file


def problem(result, init="pass", inputs="x", rows=12, width=40):
    return PROBLEM.format(**locals())


def solution(body, init="pass", before=""):
    """`body` is that of forward(self, x), and `before` comes ahead of the class."""
    body = textwrap.indent(textwrap.dedent(body), " " * 8)
    return (
        f"{textwrap.dedent(before)}\nclass ModelNew(nn.Module):\n"
        f"    def __init__(self, width):\n        super().__init__()\n        {init}\n"
        f"    def forward(self, x):\n{body}\n"
    )


def verify(*words, report="rows.json", folder="."):
    paths = os.pathsep.join(map(str, [BUILD / "lib/python", SOURCE / "build/published"]))
    done = subprocess.run(
        [sys.executable, "-m", "opgate", "verify", *map(str, words), f"--json={report}"],
        env=os.environ | {"PYTHONPATH": paths},
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    file = Path(folder, report)
    rows = json.loads(file.read_text())["cases"] if file.exists() else []
    return Run(done.returncode, done.stdout, done.stderr, {row["name"]: row for row in rows})


def assert_row(run, name, outcome, reason=""):
    row = run.rows[name]
    assert (row["outcome"], reason in row["reason"]) == (outcome, True), row["reason"]
    return row
