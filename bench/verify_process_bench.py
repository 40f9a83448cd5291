"""What opgate.verify adds to its caller's process: the wait, and memory.

usage: verify_process_bench.py

Each measure has a process of its own, which this script starts with the measure's name.
"""

import gc
import importlib
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

PROCESSES, CALLS = 5, 10_000


def seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def mebibytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def norm(x: Any, weight: Any) -> Any:
    wide = x.float()
    return (wide * (wide.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * weight).to(x.dtype)


def norm_call(rows: int, **options: Any) -> Callable[[], Any]:
    import torch

    args = torch.randn(rows, 256).bfloat16(), torch.randn(256).bfloat16()
    return lambda: importlib.import_module("opgate").verify(norm, norm, args, **options)


def wait() -> list[float]:
    importing = seconds(lambda: importlib.import_module("torch"))
    calls = norm_call(64, probe=False), norm_call(64)
    first = seconds(calls[0])
    later = [statistics.median(seconds(call) for _ in range(15)) for call in calls]
    return [importing, first, *later]


def large(rows: int) -> list[float]:
    import torch

    import opgate

    x = torch.empty(rows, 4000, dtype=torch.bfloat16).normal_()
    Path("/proc/self/clear_refs").write_text("5")
    before = mebibytes("VmRSS")
    took = seconds(lambda: opgate.verify(lambda x: x.softmax(-1), lambda x: x.softmax(-1), (x,)))
    return [2 * x.nbytes / 2**20, mebibytes("VmHWM") - before, took]


def many() -> list[float]:
    call, sizes = norm_call(4, probe=False), []
    for count in (500, CALLS):
        for _ in range(count):
            call()
        gc.collect()
        sizes.append(mebibytes("VmRSS"))
    return sizes


MEASURES: dict[str, Callable[[], list[float]]] = {
    "wait": wait,
    "4": lambda: large(1000),
    "100": lambda: large(25_000),
    "many": many,
}


def measured(name: str) -> list[float]:
    return list(map(float, subprocess.check_output([sys.executable, __file__, name]).split()))


def main() -> None:
    waits = [measured("wait") for _ in range(PROCESSES)]
    importing, *calls = (statistics.median(each) for each in zip(*waits, strict=True))
    print(f"import torch: {importing:.2f} s")
    names = "the first call, with import opgate", "a later one", "a later one, with probes"
    for name, took in zip(names, calls, strict=True):
        print(f"{name}: {1e3 * took:.0f} ms, which is 1/{importing / took:.0f} of that")
    for millions in ("4", "100"):
        own, added, took = measured(millions)
        print(
            f"a softmax of {millions} million elements adds {added:.0f} MiB, which is "
            f"{added / own:.2f} times its input and result, and takes {took:.1f} s"
        )
    before, after = measured("many")
    print(f"{CALLS:,} calls take the process from {before:.1f} to {after:.1f} MiB")


if __name__ == "__main__":
    if sys.argv[1:]:
        print(*MEASURES[sys.argv[1]]())
    else:
        main()
