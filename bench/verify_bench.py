"""What opgate.verify costs at a million elements, in plain runs of the float64 reference.

usage: verify_bench.py

Each kernel hands out a result that was made before, so that its own cost is left out.
"""

import ctypes
import gc
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from measures import seconds

import opgate

Function = Callable[..., torch.Tensor]
ROUNDS = 7
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def widened(x: torch.Tensor) -> torch.Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def product(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return a @ b


def split_product(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    parts = [x.float() @ y.float() for x, y in zip(a.chunk(4, 1), b.chunk(4), strict=True)]
    return torch.stack(parts).to(a.dtype).sum(0)


def attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    return ((widened(q) @ widened(k).mT / 8).softmax(-1) @ widened(v)).to(q.dtype)


def flash(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    weights = (q.float() @ k.float().mT / 8).softmax(-1)
    return (weights.to(q.dtype).float() @ v.float()).to(q.dtype)


def norm(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    wide = widened(x)
    return (wide * (wide.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * weight).to(x.dtype)


def eager_norm(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * weight


def swiglu(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    return (F.silu(widened(gate)) * up).to(gate.dtype)


def eager_swiglu(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    return F.silu(gate) * up


CASES: dict[str, tuple[Function, Function, list[tuple[int, ...]]]] = {
    "product, K = 1,024": (product, split_product, [(1024, 1024)] * 2),
    "attention, 256 keys": (attention, flash, [(64, 256, 64)] * 3),
    "RMS norm": (norm, eager_norm, [(1024, 1024), (1024,)]),
    "SwiGLU": (swiglu, eager_swiglu, [(1024, 1024)] * 2),
}


def kibibytes(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field))


def keep_freed_blocks_up_to(size: int) -> None:
    """glibc's malloc moves these limits as a program runs, up to 2^25 and twice that."""
    ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, size)
    ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2 * size)


def peak_bytes(work: Callable[[], Any]) -> int:
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = kibibytes("VmRSS")
    work()
    return (kibibytes("VmHWM") - before) * 1024


def works(
    reference: Function, kernel: Function | None, shapes: list[tuple[int, ...]]
) -> tuple[Callable[[], torch.Tensor], Callable[[], opgate.Report]]:
    """A plain run, which first widens the arguments, and the verdict."""
    torch.manual_seed(0)
    args = [torch.randn(shape).bfloat16() for shape in shapes]
    result = kernel(*args) if kernel else reference(*(each.float() for each in args)).bfloat16()
    return (
        lambda: reference(*(each.double() for each in args)),
        lambda: opgate.verify(lambda *_: result, reference, args, probe=False),
    )


def main() -> None:
    # Freed blocks go back to the system at first, so that a peak is of what is in use.
    keep_freed_blocks_up_to(2**16)
    pairs = [
        (name, *works(reference, kernel, shapes))
        for name, (reference, rough, shapes) in CASES.items()
        for kernel in (None, rough)
    ]
    rows = []
    for name, plain, verify in pairs:
        level, size = verify().rows[0].level, plain().nbytes
        rows.append((name, level, (peak_bytes(verify) - peak_bytes(plain)) / size))

    keep_freed_blocks_up_to(2**25)
    print("| Reference | Level | Plain run | `verify` | In plain runs | Memory beyond a run |")
    print("|---|---|---|---|---|---|")
    for (name, level, copies), (_, plain, verify) in zip(rows, pairs, strict=True):
        # Both are timed warm, in turns.
        rounds = [
            (statistics.median(seconds(plain) for _ in range(9)), seconds(verify))
            for _ in range(ROUNDS)
        ]
        once, judged = (statistics.median(each) for each in zip(*rounds, strict=True))
        print(
            f"| {name} | `{level}` | {1e3 * once:.1f} ms | {1e3 * judged:.0f} ms "
            f"| {judged / once:.0f} | {copies:.1f} outputs |"
        )


if __name__ == "__main__":
    main()
