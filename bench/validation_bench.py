"""Times a case file on aclnn_runner and on the stock Python flow, and compares their memory.

The runner goes before and after the stock flow, so that both meet the same machine. Its time is
that of the whole command; the stock flow's leaves out its imports, and it runs no kernel.
"""

import argparse
import ast
import csv
import math
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

MIB = 1 << 20
ELEMENT_BYTES = {"bfloat16": 2, "float16": 2, "float32": 4, "int32": 4}
RUNS_ON_EACH_SIDE = 2


@dataclass
class Measurement:
    seconds: float
    peak_bytes: int
    largest_case_bytes: int


def family_peaks(process: int) -> dict[int, int]:
    """The most memory that the process and each of its descendants has held so far."""
    peaks = {}
    with suppress(FileNotFoundError, ProcessLookupError):  # it may end at any time
        for line in Path(f"/proc/{process}/status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                peaks[process] = int(line.split()[1]) * 1024
        for child in Path(f"/proc/{process}/task/{process}/children").read_text().split():
            peaks.update(family_peaks(int(child)))
    return peaks


def tensor_bytes(result: dict[str, str]) -> int:
    """Of a result row, whose per-tensor columns have an entry for every tensor."""
    shapes = ast.literal_eval(result["tensor_storage_shapes"])
    dtypes = ast.literal_eval(result["tensor_dtypes"])
    return sum(
        math.prod(shape) * ELEMENT_BYTES[dtype]
        for shape, dtype in zip(shapes, dtypes, strict=True)
        if shape is not None
    )


def measure_runner(runner: Path, cases: Path) -> Measurement:
    """The peak is the sum of each process's own peak, so it can only be too high."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "result.csv")
        command = [str(runner), "-i", str(cases), "-o", str(output), "--run=1", "--warmup=false"]
        peaks: dict[int, int] = {}
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                peaks.update(family_peaks(process.pid))
                time.sleep(0.05)
        seconds = time.perf_counter() - start
        if process.returncode != 0:
            sys.exit(f"{runner} ended with status {process.returncode}")
        with output.open(newline="") as file:
            results = list(csv.DictReader(file))
    if any(result["outcome"] != "pass" for result in results):
        sys.exit(f"{runner} skipped cases, so its time means nothing")
    if len(peaks) < 2:
        sys.exit("no worker showed in /proc, so the memory cannot be measured")
    return Measurement(seconds, sum(peaks.values()), max(map(tensor_bytes, results)))


def measure_stock_flow(cases: Path) -> tuple[float, int]:
    script = Path(__file__).with_name("stock_flow.py")
    seconds, mebibytes = subprocess.check_output([sys.executable, script, cases]).split()
    return float(seconds), int(mebibytes) * MIB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runner", type=Path)
    parser.add_argument("cases", type=Path)
    arguments = parser.parse_args()

    runs = [measure_runner(arguments.runner, arguments.cases) for _ in range(RUNS_ON_EACH_SIDE)]
    stock_seconds, stock_peak = measure_stock_flow(arguments.cases)
    runs += [measure_runner(arguments.runner, arguments.cases) for _ in range(RUNS_ON_EACH_SIDE)]

    seconds = statistics.median(run.seconds for run in runs)
    peak = max(run.peak_bytes for run in runs)
    largest = runs[0].largest_case_bytes
    print(f"{'':14}{'seconds':>9}{'peak MiB':>10}{'peak / largest case':>21}")
    for name, took, held in ("stock flow", stock_seconds, stock_peak), ("opgate", seconds, peak):
        print(f"{name:14}{took:9.1f}{held // MIB:10}{held / largest:21.2f}")
    each = ", ".join(f"{run.seconds:.1f}" for run in runs)
    print(f"opgate is {stock_seconds / seconds:.1f} times as fast (the median of {each} s)")
    print(f"the largest case's tensors take {largest // MIB} MiB")


if __name__ == "__main__":
    main()
