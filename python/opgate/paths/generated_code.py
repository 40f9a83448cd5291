"""What loading inductor's generated code does to the process is no fault of the operator."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch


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
