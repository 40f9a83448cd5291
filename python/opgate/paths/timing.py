"""Launches for --bench, with nothing around the call."""

import time
from collections.abc import Callable
from typing import Any

import torch

from opgate.core.errors import Refusal, explain
from opgate.paths.replays import captured
from opgate.paths.staging import Stage, hardware_of


def platform_of(device: torch.device) -> str:
    return f"PyTorch {torch.__version__}, {hardware_of(device)}"


class Timer:
    def __init__(self, stage: Stage, device: torch.device, call: Callable[[], Any]) -> None:
        self._stage = stage
        self._device = device
        self._call = call
        self._scratch = torch.empty(2, 0, device="cpu")
        self.result: Any = None

    def capture(self) -> bool:
        """Puts a CUDA graph in the place of the call, where it allows one."""
        if self._device.type != "cuda":
            return False
        self.launch()
        try:
            graph, result = captured(self._call)
        except RuntimeError:
            return False
        # Work that went past the capture has filled it, and must not pass for the graph's.
        self.result = result

        def replay() -> Any:
            graph.replay()
            return result

        self._call = replay
        return True

    def _microseconds(self, call: Callable[[], Any]) -> tuple[float, Any]:
        start = time.perf_counter()
        result = call()
        self._stage.synchronize()
        return (time.perf_counter() - start) * 1e6, result

    def launch(self) -> float:
        self.result = None  # so that its memory can be used again
        try:
            microseconds, self.result = self._microseconds(self._call)
        except RuntimeError as error:
            raise Refusal(explain(error)) from error
        return microseconds

    def copy(self, size: int) -> float:
        if self._scratch.shape[1] < size:
            self._scratch = torch.empty(
                2, size + -size % 256, dtype=torch.uint8, device=self._device
            )
        source, target = self._scratch[:, :size]
        return self._microseconds(lambda: target.copy_(source))[0]
