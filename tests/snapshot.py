"""Records what the runners make of the bundled cases and the examples, or compares with that.

A change that should alter no behaviour must leave the probes, the drawn data and the rows as they
were. The last digits of a row depend on the machine, so a snapshot is not committed.
"""

import argparse
import contextlib
import hashlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from support import (
    ACLNN_RUNNER,
    BUILD,
    E2E_RUNNER,
    OPERATORS,
    SOURCE,
    cases_of,
    read_rows,
    untimed,
)

EXAMPLES = SOURCE / "examples"
SWIGLU_SPEC = """
__spec__ = {"torch.ops.example.swiglu": "Swiglu"}

class Swiglu:
    tensors = {"gate": "T D", "up": "like gate"}
"""


def commands():
    """Each run's name, runner, case file and flags."""
    for operator in OPERATORS:
        yield f"{operator} on the C API", ACLNN_RUNNER, cases_of(operator), []
        yield f"{operator} eagerly", E2E_RUNNER, cases_of(operator, "e2e"), []
    folder = EXAMPLES / "own_library"
    for name in ("rms_norm", "faulty_rms_norm"):
        library = BUILD / f"examples/libexample_{name}.so"
        flags = ["--lib", library, "--headers", folder, "--plugin", folder]
        yield f"the example {name}", ACLNN_RUNNER, folder / "cases.csv", flags
    folder = EXAMPLES / "own_torch_op"
    flags = ["--import", folder / "swiglu.py", "--plugin=spec.py"]
    yield "the example swiglu", E2E_RUNNER, folder / "cases.csv", flags
    yield "the stock operators", E2E_RUNNER, EXAMPLES / "stock_operators.csv", []


def observe(runner, cases, flags):
    """What one run gave, by what each value is of."""
    fixed = [
        "-o=result.csv",
        "--probe=standard,invalid",
        "--targets=cpu",
        "--dump=in",
        "--run=1",
        "--warmup=false",
    ]
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        Path("spec.py").write_text(SWIGLU_SPEC)
        command = [runner, "-i", cases, *fixed, *flags]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode not in (0, 1):
            sys.exit(f"{runner.name} judged nothing of {cases}:\n{done.stderr}")
        # A library's checksum changes with each build.
        rows = untimed(read_rows("result.csv"), "fingerprint")
        for row in rows:
            row["rerun"] = row["rerun"].replace(scratch, ".")
        values = {"exit status": done.returncode, "rows": [row["testcase_name"] for row in rows]}
        for row in rows:
            values |= {f"{row['testcase_name']}: {column}": row[column] for column in row}
        for file in sorted(Path("dump").rglob("*.bin")):
            values[str(file)] = hashlib.sha256(file.read_bytes()).hexdigest()
    return values


def differences(before, now):
    return [
        f"{key}\n  was: {before.get(key)!r}\n  now: {now.get(key)!r}"
        for key in before | now
        if before.get(key) != now.get(key)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--check", action="store_true", help="compare with the file")
    arguments = parser.parse_args()
    before = json.loads(arguments.file.read_text()) if arguments.check else None
    now = {
        f"{name}: {key}": value
        for name, *command in commands()
        for key, value in observe(*command).items()
    }
    if before is None:
        arguments.file.write_text(json.dumps(now))
        print(f"{len(now)} values are recorded in {arguments.file}")
    elif changed := differences(before, now):
        print(*changed[:50], sep="\n")
        sys.exit(f"{len(changed)} values differ from {arguments.file}")
    else:
        print(f"all {len(now)} values are as in {arguments.file}")


if __name__ == "__main__":
    main()
