"""Puts the engine's tensors on a torch device, guard bands included, and brings them back."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from opgate.core.arguments import Argument
from opgate.core.errors import DeviceFault, Problem, Unable
from opgate.core.storages import write
from opgate.core.tensors import bytes_of, view_of
from opgate.native.binding import engine

# About 30 ms on a GPU, which outlasts a call's work on the host.
HOLD_CYCLES = 50_000_000
ARRIVING_LATE = "the inputs arrive late on the current stream"


def open_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
        torch.ones(1, device=device).cpu()
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        # A device that is there and does not open is an error, and no reason to skip.
        backend = getattr(torch, name.partition(":")[0], None)
        is_there = getattr(backend, "is_available", bool)()
        raise (Problem if is_there else Unable)(
            f"PyTorch {torch.__version__} cannot use {name if is_there else 'it'}: {reason}"
        ) from error
    if device.type != "cpu" and device.index is not None:
        getattr(torch, device.type).set_device(device)
    return device


def device_count(device: torch.device) -> int:
    """0 where it is not known."""
    return torch.cuda.device_count() if device.type == "cuda" else 0


def hardware_of(device: torch.device) -> str:
    if device.type == "cpu":
        return torch.backends.cpu.get_cpu_capability()
    return str(getattr(getattr(torch, device.type, None), "get_device_name", str)(device))


@functools.cache
def _side_stream(backend: Any, device: torch.device) -> Any:
    """Always the same, since each stream has a pool of memory."""
    return backend.Stream(device)


def has_streams(device: torch.device) -> bool:
    return str(device) != "cpu" and hasattr(getattr(torch, device.type, None), "stream")


def synchronize(device: torch.device) -> None:
    if device.type == "cpu":
        return
    backend = getattr(torch, device.type)
    try:
        backend.synchronize(*[device] * (device.index is not None and has_streams(device)))
    except RuntimeError as error:
        raise DeviceFault(str(error).strip().partition("\n")[0]) from error


@contextlib.contextmanager
def arriving_late(device: torch.device, buffers: list[torch.Tensor]) -> Iterator[list[str]]:
    """Work that is not queued on the current stream finds zeros. Gives what stays unchecked."""
    contents = [each.clone() for each in buffers]
    for each in buffers:
        each.zero_()
    synchronize(device)
    backend = getattr(torch, device.type)
    can_hold = hasattr(backend, "_sleep")
    with backend.stream(_side_stream(backend, device)):
        if can_hold:
            backend._sleep(HOLD_CYCLES)
        for each, content in zip(buffers, contents, strict=True):
            each.copy_(content)
        yield [] if can_hold else ["the stream, since this device cannot hold one back"]


class Stage:
    """On plain "cpu" the operator works on the engine's own memory, and nothing is copied."""

    def __init__(self, device: torch.device, arguments: list[Argument]) -> None:
        self._device = device
        self.has_streams = has_streams(device)
        self._twins: list[tuple[torch.Tensor, torch.Tensor, str]] = []
        self.arguments = (
            arguments if str(device) == "cpu" else [each.mapped(self._place) for each in arguments]
        )

    def _place(self, _: torch.Tensor, view: engine.TensorView) -> torch.Tensor:
        if view.is_sparse:
            raise Unable("a sparse case would have to be copied whole to the device")
        host = bytes_of(view, with_guards=True)
        twin = torch.empty_like(host, device=self._device)
        self._twins.append((host, twin, view.role))
        return view_of(view, twin[view.guard_before : host.numel() - view.guard_after])

    def synchronize(self) -> None:
        synchronize(self._device)

    def upload(self, only_written: bool = False) -> None:
        for host, twin, role in self._twins:
            if role != "input" or not only_written:
                twin.copy_(host)

    def arriving_late(self) -> contextlib.AbstractContextManager[list[str]]:
        return arriving_late(self._device, [twin for _, twin, _ in self._twins])

    def preserved(self) -> Callable[[], None]:
        """A function that gives the written tensors their present contents again."""
        pairs = [
            (tensor, tensor.clone())
            for each in self.arguments
            if each.role != "input"
            for tensor in each.tensors
        ]

        def restore() -> None:
            for tensor, content in pairs:
                write(tensor, content)

        return restore

    def download(self) -> None:
        for host, twin, _ in self._twins:
            host.copy_(twin)
