"""What opgate.watch adds to distilgpt2's generation, with every norm, MLP and attention swapped.

usage: watch_bench.py

Each measure of memory has a process of its own, which this script starts with its arguments.
"""

import contextlib
import importlib
import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import torch
from measures import mebibytes, seconds

import opgate

TOKENS, TURNS = 256, 3
FEW, MANY = 100, 1000
swaps = importlib.import_module("watch.swaps")  # of tests/


def generation(dtype: torch.dtype) -> Callable[[int, bool], Any]:
    plain = swaps.distilgpt2(dtype)
    model = swaps.swapped(plain, swaps.RIGHT)

    def run(tokens: int, is_watched: bool) -> Any:
        with opgate.watch(model, like=plain) if is_watched else contextlib.nullcontext() as seen:
            swaps.generated(model, tokens)
        return seen and (seen.check(), seen)

    run(2, False)
    return run


def time_it(dtype: torch.dtype) -> None:
    run = generation(dtype)
    turns = [
        (seconds(lambda: run(TOKENS, False)), seconds(lambda: run(TOKENS, True)))
        for _ in range(TURNS)
    ]
    plain, watched = map(statistics.median, zip(*turns, strict=True))
    print(
        f"{TOKENS} tokens in {dtype}: {plain:.1f} s, and watched {watched:.1f} s, "
        f"which is {watched / plain:.2f} times"
    )


def memory(tokens: int, is_watched: bool) -> tuple[float, float]:
    """At the peak, and afterwards with the watch still held."""
    run = generation(torch.float32)
    _held = run(tokens, is_watched)
    return mebibytes("VmHWM"), mebibytes("VmRSS")


def measured(tokens: int, is_watched: bool) -> list[float]:
    # With a fixed threshold, glibc gives freed tensors back at once.
    environment = os.environ | {"MALLOC_MMAP_THRESHOLD_": "65536"}
    command = [sys.executable, __file__, str(tokens), "watched" * is_watched]
    return list(map(float, subprocess.check_output(command, env=environment).split()))


def main() -> None:
    for dtype in (torch.float32, torch.bfloat16):
        time_it(dtype)
    for tokens in (FEW, MANY):
        pairs = zip(measured(tokens, True), measured(tokens, False), strict=True)
        peak, held = (watched - plain for watched, plain in pairs)
        print(f"{tokens} tokens: the watch adds {peak:.0f} MiB at the peak, and keeps {held:.0f}")


if __name__ == "__main__":
    swaps.transformers.logging.disable_progress_bar()
    if sys.argv[1:]:
        print(*memory(int(sys.argv[1]), bool(sys.argv[2])))
    else:
        main()
