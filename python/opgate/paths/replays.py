"""Runs a call from a CUDA graph, as a server does."""

from collections.abc import Callable
from typing import TypeVar

import torch

from opgate.core.errors import Unable, in_a_line
from opgate.core.tensors import leaves_of
from opgate.paths.guards import poison

Result = TypeVar("Result")
MANNER = "in the second replay of a CUDA graph"


def captured(call: Callable[[], Result]) -> tuple[torch.cuda.CUDAGraph, Result]:
    """Raises RuntimeError where the call allows no graph."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
    try:
        with torch.cuda.graph(graph):
            return graph, call()
    finally:
        # A capture that fails as it ends leaves its own stream current.
        torch.cuda.set_stream(stream)


def replayed(call: Callable[[], Result], reload: Callable[[], None]) -> Result:
    """`reload` puts the arguments back. Work that went past the capture leaves poison."""
    mode = torch.cuda.get_sync_debug_mode()
    try:
        # A capture that fails may harm the process, and a wait for the device would fail it.
        torch.cuda.set_sync_debug_mode("error")
        try:
            call()
        finally:
            torch.cuda.set_sync_debug_mode(mode)
        graph, result = captured(call)
    except RuntimeError as error:
        raise Unable(f"the call allows no CUDA graph ({in_a_line(error)})") from error
    for _ in range(2):
        for each in leaves_of(result):
            if isinstance(each, torch.Tensor) and each.is_cuda and each.layout == torch.strided:
                poison(each)
        reload()
        graph.replay()
    return result
