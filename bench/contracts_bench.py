"""A whole verdict by attention's Eigen golden, beside one float64 run of PyTorch's plain formula.

usage: contracts_bench.py BUILD_FOLDER

The kernel under test copies a result that PyTorch has made, so its own time does not count.
"""

import csv
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F
from measures import mebibytes, seconds

HEADS, WIDTH, TURNS = 8, 128, 3
HEADER = Path(__file__).resolve().parents[1] / "tests/contracts/given_results.h"


def plain_formula(tokens: int) -> None:
    """Prints its seconds, and the memory that it adds to the process."""
    torch.ones(64, 64, dtype=torch.float64).matrix_power(2).softmax(-1)
    before = mebibytes("VmRSS")
    q, k, v = torch.randn(3, 1, HEADS, tokens, WIDTH, dtype=torch.float64)
    spent = seconds(lambda: (q @ k.mT * WIDTH**-0.5).softmax(-1) @ v)
    print(spent, mebibytes("VmHWM") - before)


def prepared(build: Path, tokens: int, is_causal: bool) -> list[str]:
    """The runner's command."""
    shape = (1, HEADS, tokens, WIDTH)
    row = {
        "testcase_name": "case",
        "api_name": "aclnnGiven",
        "tensor_view_shapes": [*[shape] * 3, *[None] * 5, shape, None],
        "tensor_dtypes": "'bfloat16'",
        "attributes": {"file": "out.bin", "firstBytes": 2 * HEADS * tokens * WIDTH},
        "golden_api": f"opgate.contracts.attention(causal={is_causal})",
    }
    with Path("cases.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([row, row.values()])
    command = [f"{build}/bin/aclnn_runner", "-i", "cases.csv", "-o", "result.csv"]
    command += [f"--headers={HEADER}", f"--lib={build}/tests/libgiven_results.so"]
    folder = f"data_{tokens}_{is_causal}"
    flags = ["--no-prof", "--dump=in", "--dump-format=pt", f"--manual-data-dirs={folder}"]
    subprocess.run([*command, *flags], check=True, capture_output=True)
    q, k, v = (torch.load(f"{folder}/case/input_{number}_bfloat16.pt") for number in range(3))
    out = F.scaled_dot_product_attention(q, k, v, is_causal=is_causal)
    Path("out.bin").write_bytes(out.view(torch.uint8).numpy().tobytes())
    return command


def gated(command: list[str]) -> tuple[float, float]:
    """A small process starts it, since a child's peak memory counts its parent's at the start."""
    script = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, capture_output=True);"
        "print(time.perf_counter() - start, resource.getrusage(-1).ru_maxrss / 1024)"
    )
    return figures_of([sys.executable, "-S", "-c", script, *command])


def figures_of(command: list[str]) -> tuple[float, float]:
    spent, memory = map(float, subprocess.check_output(command).split())
    return spent, memory


def main(build: Path) -> None:
    command = prepared(build, 4096, is_causal=False)
    turns = [
        (*gated(command), *figures_of([sys.executable, __file__, "4096"])) for _ in range(TURNS)
    ]
    ours, our_memory, theirs, their_memory = map(statistics.median, zip(*turns, strict=True))
    print(
        f"4096 tokens: the verdict takes {ours:.2f} s and {our_memory:.0f} MiB, and the formula "
        f"{theirs:.2f} s and {their_memory:.0f} MiB; that is {ours / theirs:.2f} of its time and "
        f"{our_memory / their_memory:.2f} of its memory"
    )
    ours, our_memory = gated(prepared(build, 8192, is_causal=True))
    print(f"8192 tokens, causal: the verdict takes {ours:.2f} s and {our_memory:.0f} MiB")


if __name__ == "__main__":
    if sys.argv[1].isdigit():
        plain_formula(int(sys.argv[1]))
    else:
        folder = Path(sys.argv[1]).resolve()
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            main(folder)
