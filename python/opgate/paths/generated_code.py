"""What torch.compile has made in this process. Nothing here imports the compiler."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

import torch


def generated_modules() -> list[ModuleType]:
    prefix = "torch._inductor.runtime.compile_tasks."
    has_any = prefix[:-1] in sys.modules
    return (
        [each for name, each in list(sys.modules.items()) if name.startswith(prefix)]
        if has_any
        else []
    )


def compilations() -> int:
    """A count that grows whenever a graph is compiled."""
    counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", {})
    return int(counters.get("stats", {}).get("unique_graphs", 0))


def _kernels_generated() -> int:
    return getattr(sys.modules.get("torch._inductor.metrics"), "generated_kernel_count", 0)


@contextmanager
def subnormals_restored_after_compiling() -> Iterator[None]:
    """Older releases link it with -ffast-math, which makes it flush subnormals as it is loaded."""
    before = _kernels_generated()
    try:
        yield
    finally:
        if _kernels_generated() != before:
            torch.set_flush_denormal(False)
