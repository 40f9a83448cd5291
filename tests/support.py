"""Where the build is, and how tests write case files and read a runner's results."""

import csv
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("OPGATE_BUILD_DIR", SOURCE / "build")).resolve()
LIB = BUILD / "lib"
ASSETS = SOURCE / "assets/recurrent_gated_delta_rule"
OPERATORS = sorted(file.parent.name for file in SOURCE.glob("assets/*/smoke_params.py"))
# The delta rule has tests of its own.
FAMILY = [name for name in OPERATORS if name != ASSETS.name]

ACLNN_RUNNER = BUILD / "bin/aclnn_runner"
E2E_RUNNER = BUILD / "bin/e2e_runner"
HAS_TORCH = (LIB / "libopgate_torch.so").exists()
IS_SANITIZED = BUILD.name == "asan"
# A worker's segfault and its failed allocations must reach the runner as they do without ASan.
ASAN_DEFAULTS = {"ASAN_OPTIONS": "handle_segv=0:allocator_may_return_null=1"}
# ./dev test --full sets it. Some tests then take more cases, more steps or a real compiler.
IS_FULL = os.environ.get("OPGATE_FULL_TESTS") == "1"
# Without it, a test about opgate's side of compiling needs no generated code.
COMPILER = [] if IS_FULL else ["--compile-backend=aot_eager"]
FOREACH_ACLNN_RUNNER = BUILD / "tests/foreach_aclnn_runner"
FOREACH_E2E_RUNNER = BUILD / "tests/foreach_e2e_runner"


def read_rows(file):
    with Path(file).open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def write_rows(rows, file="cases.csv", **dialect):
    columns = list(dict.fromkeys(column for row in rows for column in row))
    with Path(file).open("w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, columns, **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return Path(file)


@dataclass
class Run:
    status: int
    stdout: str
    stderr: str
    rows: list

    def column(self, name):
        return [row[name] for row in self.rows]


def run(runner, cases, *flags, **environment):
    """Runs on a case file, or on rows. The result file is result.csv."""
    file = write_rows(cases) if isinstance(cases, list) else cases
    return run_with(runner, "-i", file, *flags, **environment)


def run_with(runner, *flags, **environment):
    output = Path("result.csv")
    output.unlink(missing_ok=True)
    done = subprocess.run(
        [runner, "-o", output, *flags],
        capture_output=True,
        text=True,
        env=ASAN_DEFAULTS | os.environ | environment,
        check=False,
    )
    print(done.stdout, done.stderr)  # shown when the test fails
    rows = read_rows(output) if output.exists() else []
    return Run(done.returncode, done.stdout, done.stderr, rows)


def torch_row(name, api, shapes="((4, 6),)", **cells):
    return {
        "testcase_name": name,
        "api_name": api,
        "tensor_view_shapes": shapes,
        "tensor_dtypes": "'float32'",
        **cells,
    }


def untimed(rows, *more):
    """The rows without the columns that differ from run to run."""
    varying = ("_perf_us", "_kernel_details", *more)
    return [{key: row[key] for key in row if not key.endswith(varying)} for row in rows]


def zoo(name="zoo"):
    """The flag that selects one build of the fault zoo."""
    return f"--lib={BUILD}/tests/zoo/lib{name}.so"


def cases_of(operator, path="aclnn"):
    return SOURCE / f"assets/{operator}/smoke_{path}.csv"


def family_rows(path):
    """The bundled cases of the whole family, each named after its operator."""
    return [
        row | {"testcase_name": f"{operator}.{row['testcase_name']}"}
        for operator in FAMILY
        for row in read_rows(cases_of(operator, path))
    ]
