"""What of the caller's process a verification could change, and puts back."""

import contextlib
import functools
import random
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from opgate.native.binding import engine

Setting = tuple[Callable[[], Any], Callable[[Any], Any]]  # how to read it, and how to write it

# PyTorch's settings belong to the process, so calls from several threads take turns.
_turn = threading.RLock()

ATTRIBUTES = """
    backends.cuda.matmul.allow_fp16_reduced_precision_reduction
    backends.cuda.matmul.allow_bf16_reduced_precision_reduction
    backends.cuda.matmul.allow_fp16_accumulation backends.cudnn.allow_tf32 backends.cudnn.benchmark
    backends.cudnn.deterministic backends.cudnn.enabled backends.mkldnn.enabled
    backends.fp32_precision backends.cuda.matmul.fp32_precision
    backends.mkldnn.matmul.fp32_precision utils.deterministic.fill_uninitialized_memory""".split()  # noqa: SIM905


def _attribute(path: str) -> Setting:
    *owners, name = path.split(".")

    def owner() -> Any:
        return functools.reduce(getattr, owners, torch)

    return lambda: getattr(owner(), name), lambda value: setattr(owner(), name, value)


@functools.cache
def _settings() -> list[Setting]:
    cuda = torch.backends.cuda
    return [
        (torch.is_grad_enabled, torch._C._set_grad_enabled),
        (torch.get_default_dtype, torch.set_default_dtype),
        *(
            (
                functools.partial(torch.is_autocast_enabled, kind),
                functools.partial(torch.set_autocast_enabled, kind),
            )
            for kind in ("cpu", "cuda")
        ),
        *(
            (
                functools.partial(torch.get_autocast_dtype, kind),
                functools.partial(torch.set_autocast_dtype, kind),
            )
            for kind in ("cpu", "cuda")
        ),
        (torch.get_num_threads, torch.set_num_threads),
        (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
        (
            lambda: (
                torch.are_deterministic_algorithms_enabled(),
                torch.is_deterministic_algorithms_warn_only_enabled(),
            ),
            lambda both: torch._C._set_deterministic_algorithms(both[0], warn_only=both[1]),
        ),
        *(
            (getattr(cuda, f"{name}_sdp_enabled"), getattr(cuda, f"enable_{name}_sdp"))
            for name in ("flash", "math", "mem_efficient", "cudnn")
        ),
        *map(_attribute, ATTRIBUTES),
    ]


def read_settings() -> dict[int, Any]:
    values = {}
    for number, (read, _) in enumerate(_settings()):
        # Releases of PyTorch differ in their settings, and some refuse to tell an unused one.
        with contextlib.suppress(AttributeError, RuntimeError):
            values[number] = read()
    return values


def write_settings(values: dict[int, Any]) -> None:
    now = read_settings()
    for number, value in values.items():
        if now.get(number) != value:
            _settings()[number][1](value)


def _leave_modes(functions: int, dispatches: int) -> None:
    """Ctrl-C may have come while one was being entered or left."""
    while torch._C._len_torch_function_stack() > functions:
        torch._C._pop_torch_function_stack()
    while torch._C._len_torch_dispatch_stack() > dispatches:
        torch._C._pop_torch_dispatch_stack(None)


def _saved() -> list[Callable[[], Any]]:
    """Functions that each put something back."""
    modes = torch._C._len_torch_function_stack(), torch._C._len_torch_dispatch_stack()
    steps: list[Callable[[], Any]] = [
        functools.partial(_leave_modes, *modes),
        functools.partial(write_settings, read_settings()),
        engine.FloatControl().restore,
        functools.partial(random.setstate, random.getstate()),
        functools.partial(np.random.set_state, np.random.get_state()),
        functools.partial(torch.set_rng_state, torch.get_rng_state()),
    ]
    # Asking a device that is not in use would start it.
    for backend in (
        getattr(torch, name, None)
        for name in ("cuda", "xpu", torch._C._get_privateuse1_backend_name())
    ):
        if getattr(backend, "is_initialized", bool)() and hasattr(backend, "get_rng_state_all"):
            steps.append(functools.partial(backend.set_rng_state_all, backend.get_rng_state_all()))  # type: ignore[union-attr]
    return steps


@contextlib.contextmanager
def _interrupts_put_off() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread() or not signal.getsignal(
        signal.SIGINT
    ):
        yield
        return
    interrupts = []
    handler = signal.signal(signal.SIGINT, lambda *_: interrupts.append(True))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if interrupts:
            signal.raise_signal(signal.SIGINT)


@contextlib.contextmanager
def restored_surroundings() -> Iterator[list[Callable[[], Any]]]:
    """Gives the list of what is called at the end, however that comes."""
    with _turn:
        steps = _saved()
        try:
            engine.FloatControl.set_default()
            yield steps
        finally:
            with _interrupts_put_off():
                for step in steps:
                    # A device that has faulted takes nothing back.
                    with contextlib.suppress(RuntimeError):
                        step()
