"""What a reference does above PyTorch's dispatcher: name a device, leave for Python, and loop."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from opgate.ensemble.watch import Watch

DEVICE_METHODS = (torch.Tensor.cuda, torch.Tensor.xpu)
# The names of the functions that a mode here may change, but for their argument `device`.
SPECIAL = {"to", "cuda", "xpu", "tolist", "numpy", "__repr__"}


class OnDevice(TorchFunctionMode):
    """Sends what is meant for any other accelerator to the device on which the reference runs."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self._device = device

    def _redirected(self, device: Any) -> Any:
        if not isinstance(device, str | torch.device):
            return device
        kind = str(device).partition(":")[0]
        return device if kind in ("cpu", "meta") else self._device

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if "device" in kwargs:
            kwargs = kwargs | {"device": self._redirected(kwargs["device"])}
        if func is torch.Tensor.to:
            args = tuple(map(self._redirected, args))
        elif func in DEVICE_METHODS:
            return args[0].to(self._device)
        return func(*args, **kwargs)


class Surroundings(OnDevice):
    """Reads values out of their shadows, and notes whether any call is made twice."""

    def __init__(self, device: torch.device, watch: Watch, finds_loops: bool) -> None:
        super().__init__(device)
        self._watch = watch
        self._callers: set[tuple[Any, ...]] | None = set() if finds_loops else None

    def _note_caller(self, callers: set[tuple[Any, ...]], func: Any) -> None:
        places: list[Any] = [func]
        frame: FrameType | None = sys._getframe(2)
        while frame is not None:
            places += frame.f_code, frame.f_lasti
            frame = frame.f_back
        if tuple(places) in callers:
            self._watch.record.has_loop, self._callers = True, None
        callers.add(tuple(places))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if self._callers is not None and ("add" in name or "mul" in name or "einsum" in name):
            self._note_caller(self._callers, func)
        if not kwargs and name not in SPECIAL:
            return func(*args)
        if func is torch.Tensor.tolist or func is torch.Tensor.numpy:
            with torch.utils._python_dispatch._disable_current_modes():
                self._watch.read_storages.add(args[0].untyped_storage())
                values = self._watch.read(args[0], is_used=True)
                if func is torch.Tensor.tolist:
                    return values.tolist()
        if func is torch.Tensor.__repr__:  # for print(), and for a debugger
            with torch.utils._python_dispatch._disable_current_modes():
                return repr(self._watch.read(args[0], is_used=False))
        return super().__torch_function__(func, types, args, kwargs)


@contextmanager
def attention_by_its_formula() -> Iterator[None]:
    """The fused back ends have no float64 on a GPU, and hide the products from the watch."""
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        yield
