"""What torch.compile has made in this process. Nothing here imports the compiler."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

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


def hidden_from_dynamo(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a callback, which dynamo would compile if a compiled function reached it eagerly."""
    frames: Any = torch._C._dynamo.eval_frame

    def hidden(*args: Any, **kwargs: Any) -> Any:
        before = frames.set_eval_frame(None)
        try:
            return function(*args, **kwargs)
        finally:
            frames.set_eval_frame(before)

    if hasattr(frames, "set_code_exec_strategy"):
        actions = frames._FrameAction.SKIP, frames._FrameAction.DEFAULT
        frames.set_code_exec_strategy(hidden.__code__, frames._FrameExecStrategy(*actions))
    else:
        frames.skip_code(hidden.__code__)
    return hidden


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
