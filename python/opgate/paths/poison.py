"""Poison in what a call allocates, where opgate's own allocator cannot put it there."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch

_is_on = False


def poison(tensor: torch.Tensor) -> torch.Tensor:
    """Its whole storage. These bytes are a NaN in every float dtype."""
    tensor.untyped_storage().fill_(0xFF)  # type: ignore[attr-defined]
    return tensor


@functools.cache
def reach_inductors_buffers() -> None:
    """Its code allocates past the dispatcher, by functions that it looks up as it is loaded."""

    def poisoning(allocate: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
        return lambda *arguments: poison(allocate(*arguments)) if _is_on else allocate(*arguments)

    guards = torch._C._dynamo.guards
    for name in dir(guards):
        if name.startswith("_empty_strided_"):
            setattr(guards, name, poisoning(getattr(guards, name)))


@contextlib.contextmanager
def poisoned_allocations() -> Iterator[None]:
    """PyTorch fills new tensors only in its deterministic mode, which chooses other kernels."""
    global _is_on
    settings: Any = torch.utils.deterministic
    is_deterministic = torch.are_deterministic_algorithms_enabled()
    only_warns = torch.is_deterministic_algorithms_warn_only_enabled()
    fills = settings.fill_uninitialized_memory
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    # torch_npu fills only once this has been assigned, whatever it held.
    settings.fill_uninitialized_memory = _is_on = True
    try:
        yield
    finally:
        _is_on, settings.fill_uninitialized_memory = False, fills
        torch._C._set_deterministic_algorithms(is_deterministic, warn_only=only_warns)
