"""What of the caller's process a verification could change, and puts back."""

import contextlib
import functools
import random
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from opgate.native.binding import engine
from opgate.verifying.interrupts import Interrupts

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
def _settings() -> dict[str, Setting]:
    cuda = torch.backends.cuda
    settings: dict[str, Setting] = {
        "grad": (torch.is_grad_enabled, torch._C._set_grad_enabled),
        "dtype": (torch.get_default_dtype, torch.set_default_dtype),
        "threads": (torch.get_num_threads, torch.set_num_threads),
        "matmul": (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
        "deterministic": (
            lambda: (
                torch.are_deterministic_algorithms_enabled(),
                torch.is_deterministic_algorithms_warn_only_enabled(),
            ),
            lambda both: torch._C._set_deterministic_algorithms(both[0], warn_only=both[1]),
        ),
    }
    for kind in ("cpu", "cuda"):
        for name, read, write in (
            ("autocast", torch.is_autocast_enabled, torch.set_autocast_enabled),
            ("autocast dtype", torch.get_autocast_dtype, torch.set_autocast_dtype),
        ):
            settings[f"{kind} {name}"] = (
                functools.partial(read, kind),
                functools.partial(write, kind),
            )
    for name in ("flash", "math", "mem_efficient", "cudnn"):
        settings[name] = getattr(cuda, f"{name}_sdp_enabled"), getattr(cuda, f"enable_{name}_sdp")
    return settings | {path: _attribute(path) for path in ATTRIBUTES}


def read_settings() -> dict[str, Any]:
    values = {}
    for name, (read, _) in _settings().items():
        # Releases of PyTorch differ in their settings, and some refuse to tell an unused one.
        with contextlib.suppress(AttributeError, RuntimeError):
            values[name] = read()
    return values


def write_settings(values: dict[str, Any]) -> None:
    for name, value in values.items():
        read, write = _settings()[name]
        with contextlib.suppress(AttributeError, RuntimeError):
            if read() == value:
                continue
        write(value)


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
def with_settings(values: dict[str, Any]) -> Iterator[None]:
    earlier = read_settings()
    try:
        write_settings(values)
        yield
    finally:
        write_settings(earlier)


@contextlib.contextmanager
def restored_surroundings() -> Iterator[list[Callable[[], Any]]]:
    """Gives the list of what is called at the end, however that comes."""
    with _turn, Interrupts() as interrupts:
        steps = _saved()
        try:
            engine.FloatControl.set_default()
            yield steps
        finally:
            interrupts.is_put_off = True
            for step in steps:
                # A device that has faulted takes nothing back.
                with contextlib.suppress(RuntimeError):
                    step()
