"""How the runners' time grows: from one small case, to ten times the cases and the tensors."""

import argparse
import csv
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

ASSETS = Path(__file__).resolve().parents[1] / "assets"
ONCE = ["--run=1", "--warmup=false"]
WIDTH = 4096


def seconds_of(runner: Path, cases: Path, *flags: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [str(runner), "-i", str(cases), "-o", f"{folder}/result.csv", *flags]
        start = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - start


def write_norms(file: Path, count: int, rows: int) -> Path:
    shapes = ((rows, WIDTH), (WIDTH,), (rows, WIDTH), (rows, 1))
    dtypes = ("bfloat16", "bfloat16", "bfloat16", "float32")
    with file.open("w", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(
            ["testcase_name", "api_name", "tensor_view_shapes", "tensor_dtypes", "attributes"]
        )
        writer.writerows(
            [f"case_{i}", "aclnnRmsNorm", shapes, dtypes, {"epsilon": 1e-6}] for i in range(count)
        )
    return file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path)
    programs = parser.parse_args().programs
    aclnn, e2e = programs / "aclnn_runner", programs / "e2e_runner"
    folder = ASSETS / "recurrent_gated_delta_rule"

    small = statistics.median(
        seconds_of(aclnn, folder / "smoke_aclnn.csv", "--ti=0") for _ in range(21)
    )
    print(f"one small case, from start to exit: {small * 1e3:.0f} ms")

    with tempfile.TemporaryDirectory() as scratch:
        sizes = {
            "4 cases of 128 MiB": (4, 8192),
            "40 cases": (40, 8192),
            "4 cases of 1280 MiB": (4, 81920),
        }
        files = {
            name: write_norms(Path(scratch, f"{name}.csv"), *size) for name, size in sizes.items()
        }
        turns = [
            {name: seconds_of(aclnn, file, *ONCE) for name, file in files.items()} for _ in range(3)
        ]
    for name in sizes:
        ratio = statistics.median(turn[name] / next(iter(turn.values())) for turn in turns)
        print(f"{name}: {statistics.median(turn[name] for turn in turns):.2f} s, {ratio:.1f} times")

    start_up = min(seconds_of(e2e, folder / "smoke_e2e.csv", "--ti=0") for _ in range(3))
    ratios = [
        (seconds_of(e2e, folder / "rgdr_rdv_e2e.csv", *ONCE) - start_up)
        / (seconds_of(aclnn, folder / "rgdr_rdv_aclnn.csv", *ONCE) - small)
        for _ in range(3)
    ]
    print(f"e2e_runner takes {start_up:.2f} s to start")
    print(f"after that, the sweep takes {statistics.median(ratios):.2f} times aclnn_runner's time")


if __name__ == "__main__":
    main()
