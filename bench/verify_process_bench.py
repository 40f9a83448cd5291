"""What opgate.verify adds to its caller's process: the wait, and memory.

usage: verify_process_bench.py

Each measure has a process of its own, which this script starts with the measure's name.
"""

import functools
import gc
import importlib
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from measures import mebibytes, seconds

PROCESSES, CALLS = 5, 10_000


def norm(x: Any, weight: Any) -> Any:
    wide = x.float()
    return (wide * (wide.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * weight).to(x.dtype)


def norm_call(rows: int, **options: Any) -> Callable[[], Any]:
    args = norm_example(rows, 256)
    return lambda: importlib.import_module("opgate").verify(norm, norm, args, **options)


def wait() -> list[float]:
    importing = seconds(lambda: importlib.import_module("torch"))
    call = norm_call(64, probe=False)
    return [importing, seconds(call), statistics.median(seconds(call) for _ in range(15))]


def paged_attention(q: Any, keys: Any, values: Any, tables: Any, lengths: Any) -> Any:
    import torch

    rows = []
    for query, table, length in zip(q.float(), tables, lengths.tolist(), strict=True):
        k, v = (each[table].flatten(0, 1)[:length].float() for each in (keys, values))
        groups = query.unflatten(0, (k.shape[1], -1))
        scores = torch.einsum("hgd,thd->hgt", groups, k) * q.shape[-1] ** -0.5
        rows.append(torch.einsum("hgt,thd->hgd", scores.softmax(-1), v).flatten(0, 1))
    return torch.stack(rows).to(q.dtype)


def norm_example(rows: int, width: int) -> tuple[Any, ...]:
    import torch

    return torch.randn(rows, width).bfloat16(), torch.randn(width).bfloat16()


def paged_example(batch: int, heads: int, width: int, pages: int) -> tuple[Any, ...]:
    """Four heads of queries share one of keys, and a page has 16 tokens."""
    import torch

    pool = batch * pages + 5
    q = torch.randn(batch, 4 * heads, width).bfloat16()
    keys, values = torch.randn(2, pool, 16, heads, width).bfloat16()
    tables = torch.randperm(pool)[: batch * pages].view(batch, pages)
    return q, keys.clone(), values.clone(), tables, torch.randint(1, 16 * pages, (batch,))


PROBED: dict[str, Callable[[], tuple[Any, ...]]] = {
    "RMS norm, 64 x 256": lambda: (norm, norm_example(64, 256)),
    "RMS norm, 2,048 x 4,096": lambda: (norm, norm_example(2048, 4096)),
    "paged attention, 3 x 8 x 64 by 96 tokens": lambda: (
        paged_attention,
        paged_example(3, 2, 64, 6),
    ),
    "paged attention, 8 x 32 x 128 by 1,024 tokens": lambda: (
        paged_attention,
        paged_example(8, 8, 128, 64),
    ),
}


def probes(name: str) -> list[float]:
    """What they add to the example's own verdict, in the first call that has them."""
    importing = seconds(lambda: importlib.import_module("torch").manual_seed(0))
    function, args = PROBED[name]()
    verify = functools.partial(importlib.import_module("opgate").verify, function, function, args)
    alone = min(seconds(lambda: verify(probe=False)) for _ in range(2))
    rows: list[Any] = []
    took = seconds(lambda: rows.extend(verify().rows))
    shapes = {row.details["tensor_view_shapes"] for row in rows}
    return [(took - alone) / importing, took - alone, len(rows) - 1, len(shapes) - 1]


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
    **{name: functools.partial(probes, name) for name in PROBED},
}


def measured(name: str) -> list[float]:
    return list(map(float, subprocess.check_output([sys.executable, __file__, name]).split()))


def main() -> None:
    waits = [measured("wait") for _ in range(PROCESSES)]
    importing, *calls = (statistics.median(each) for each in zip(*waits, strict=True))
    print(f"import torch: {importing:.2f} s")
    names = "the first call, with import opgate", "a later one"
    for name, took in zip(names, calls, strict=True):
        print(f"{name}: {1e3 * took:.0f} ms, which is 1/{importing / took:.0f} of that")
    for name in PROBED:
        runs = zip(*(measured(name) for _ in range(3)), strict=True)
        ratio, took, count, shapes = map(statistics.median, runs)
        print(
            f"{name}: {count:.0f} probes on {shapes:.0f} shapes add {took:.1f} s, which is "
            f"{ratio:.1f} times import torch"
        )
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
