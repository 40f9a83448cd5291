"""Puts the harness's tensors on a torch device, guard bands included, and brings them back."""

from typing import Any

import torch

from opgate.arguments import Argument
from opgate.problems import DeviceFault, Problem, Unable
from opgate.tensors import bytes_at, storage_bytes, view_of


def open_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
        torch.ones(1, device=device).cpu()
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        # A GPU that is there and does not open is an error, and no reason to skip.
        is_there = name.startswith("cuda") and torch.cuda.is_available()
        raise (Problem if is_there else Unable)(
            f"PyTorch {torch.__version__} cannot use {name if is_there else 'it'}: {reason}"
        ) from error
    if device.type != "cpu" and device.index is not None:
        getattr(torch, device.type).set_device(device)
    return device


def device_count(device: torch.device) -> int:
    """0 where it is not known."""
    return torch.cuda.device_count() if device.type == "cuda" else 0


class Stage:
    """On plain "cpu" the operator works on the harness's own memory, and nothing is copied."""

    def __init__(self, device: torch.device, arguments: list[Argument]) -> None:
        self._device = device
        self._twins: list[tuple[torch.Tensor, torch.Tensor, str]] = []
        self.arguments = (
            arguments if str(device) == "cpu" else [each.mapped(self._place) for each in arguments]
        )

    def _place(self, _: torch.Tensor, description: dict[str, Any]) -> torch.Tensor:
        if description["is_sparse"]:
            raise Unable("a sparse case would have to be copied whole to the device")
        before, after = description["guards"]
        size = storage_bytes(description)
        host = bytes_at(description["address"] - before, before + size + after)
        twin = torch.empty_like(host, device=self._device)
        self._twins.append((host, twin, description["role"]))
        return view_of(description, twin[before : before + size])

    def synchronize(self) -> None:
        if self._device.type == "cpu":
            return
        try:
            getattr(torch, self._device.type).synchronize()
        except RuntimeError as error:
            raise DeviceFault(str(error).strip().partition("\n")[0]) from error

    def upload(self, only_written: bool = False) -> None:
        for host, twin, role in self._twins:
            if role != "input" or not only_written:
                twin.copy_(host)
        self.synchronize()

    def download(self) -> None:
        for host, twin, _ in self._twins:
            host.copy_(twin)
