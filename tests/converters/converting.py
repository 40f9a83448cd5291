"""How tests run params_to_cases and read what it wrote."""

import ast
import json
import subprocess
import textwrap
from dataclasses import dataclass
from pathlib import Path

from support import BUILD, read_rows

CONVERTER = BUILD / "bin/params_to_cases"
OPERATOR = "recurrent_gated_delta_rule"
ACLNN_FILE = Path(f"out/aclnn_{OPERATOR}_rdv.csv")
E2E_FILE = Path(f"out/{OPERATOR}_rdv.csv")
SMALL = {"batch_size": [2], "mtp": [2], "nk": [1], "nv": [2], "dk": [4], "dv": [8]}


@dataclass
class Converted:
    status: int
    stdout: str
    stderr: str
    rows: list  # of the framework path

    def column(self, name):
        return [row.get(name, "") for row in self.rows]

    def parsed(self, name):
        return [ast.literal_eval(cell or "None") for cell in self.column(name)]


def call(*flags, converter=CONVERTER, **options):
    done = subprocess.run(
        [converter, *flags], capture_output=True, text=True, check=False, timeout=120, **options
    )
    print(done.stdout, done.stderr)  # shown when the test fails
    rows = read_rows(E2E_FILE) if E2E_FILE.is_file() else []
    return Converted(done.returncode, done.stdout, done.stderr, rows)


def write(file, text):
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return Path(file)


def convert(source, *flags, **options):
    """Takes a file, the text of a module, or what goes into a JSON file."""
    if isinstance(source, str):
        source = write("params.py", source)
    elif not isinstance(source, Path):
        source = write("params.json", json.dumps(source))
    return call("--op", OPERATOR, "--rdv-file", source, "--output-dir", "out", *flags, **options)
