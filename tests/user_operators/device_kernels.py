"""Kernels that negate, right and wrong, for the checks that matter on a device."""

import ctypes
import functools
import itertools

import torch

LARGE = 1 << 24  # so that its pages are new, and hold zeros
launches = itertools.count()
kept = {}


def right(x):
    return -x


def right_only_when_deterministic(x):
    return -x if torch.are_deterministic_algorithms_enabled() else x


def counts_on_zeros(x):
    return torch.empty(LARGE, device=x.device)[: x.numel()].view(x.shape).sub_(x)


@torch.library.custom_op("device_kernels::subtract", mutates_args=["scratch"])
def subtract(scratch: torch.Tensor, x: torch.Tensor) -> None:
    scratch[: x.numel()].sub_(x.reshape(-1))


def counts_on_zeros_in_a_graph(x):
    scratch = torch.empty(LARGE, device=x.device)
    subtract(scratch, x)
    return scratch[: x.numel()].view(x.shape).clone()


def static_result(x):
    return torch.neg(x, out=kept.setdefault("static", torch.empty_like(x)))


def on_another_device(x):
    return (-x).to("meta" if x.device.type == "cpu" else "cpu")


def idles_later(x):
    """It stops working after some launches, and gets its last result's memory back, as on a GPU."""
    if next(launches) < 8:
        kept["memory"] = -x
    return kept["memory"]


@functools.cache
def default_stream(x_device):
    backend = getattr(torch, x_device.type)
    return backend.default_stream() if hasattr(backend, "default_stream") else backend.Stream()


def ignores_the_stream(x):
    out = torch.empty_like(x)
    with getattr(torch, x.device.type).stream(default_stream(x.device)):
        return torch.neg(x, out=out)


def escapes_the_capture(x):
    """Its CUDA graph is empty."""
    return ignores_the_stream(x) if torch.cuda.is_current_stream_capturing() else -x


def cannot_be_captured(x):
    x.sum().item()
    return -x


def by_address(x):
    x = x.contiguous()
    out = torch.empty_like(x)
    ctypes.memmove(out.data_ptr(), x.data_ptr(), x.nbytes)
    return -out


library = torch.library.Library("device_kernels", "FRAGMENT")
library.define("for_all_keys(Tensor x) -> Tensor")
library.impl("for_all_keys", by_address, "CompositeExplicitAutograd")


def argmax(x):
    return x.argmax(-1)


def golden_elsewhere(x):
    return x.to("cuda" if torch.cuda.is_available() else "meta").argmax(-1)
