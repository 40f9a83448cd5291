"""Torch tensors over the engine's memory, and values in the forms that the engine takes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from opgate.native.binding import engine

Tensors = dict[str, torch.Tensor]  # by their labels

# Most of PyTorch's kernels take these. The other dtypes can be little more than stored.
ORDINARY = (
    torch.bool,
    torch.uint8,
    torch.int8,
    torch.int16,
    torch.int32,
    torch.int64,
    torch.bfloat16,
    torch.float16,
    torch.float32,
    torch.float64,
)


# PyTorch can do no arithmetic on it, so it counts as bytes until a result is judged.
FLOAT4_PAIR: torch.dtype | None = getattr(torch, "float4_e2m1fn_x2", None)
INEXACT = {
    each
    for each in vars(torch).values()
    if type(each) is torch.dtype and (each.is_floating_point or each.is_complex)
} - {FLOAT4_PAIR}


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def device_of(tensors: Tensors) -> torch.device:
    """The first that is not the CPU, if there is one."""
    devices = (each.device for each in tensors.values() if each.device.type != "cpu")
    return next(devices, torch.device("cpu"))


def is_inexact_dtype(dtype: torch.dtype) -> bool:
    return dtype in INEXACT


def is_inexact(tensor: torch.Tensor) -> bool:
    return tensor.dtype in INEXACT


def is_float(tensor: torch.Tensor) -> bool:
    return is_inexact(tensor) and not tensor.is_complex()


@contextmanager
def default_dtype(dtype: torch.dtype) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


def bytes_of(view: engine.TensorView, with_guards: bool = False) -> torch.Tensor:
    if memory := view.memory(with_guards):
        return torch.frombuffer(memory, dtype=torch.uint8)
    return torch.empty(0, dtype=torch.uint8, device="cpu")


def view_of(view: engine.TensorView, storage: torch.Tensor | None = None) -> torch.Tensor:
    """The engine's tensor, without a copy; or the same view of other bytes."""
    dtype: torch.dtype = getattr(torch, view.dtype)
    storage, layout = bytes_of(view) if storage is None else storage, view.layout
    if storage.numel() == 0:
        return torch.empty(layout.shape, dtype=dtype, device=storage.device)
    offset = int(storage.storage_offset()) // dtype.itemsize + layout.offset
    return torch.empty(0, dtype=dtype, device=storage.device).set_(
        storage.untyped_storage(), offset, layout.shape, layout.strides
    )


def as_tensor(value: Any) -> torch.Tensor:
    """A result of any kind as a tensor whose memory holds its values."""
    if isinstance(value, np.ndarray | np.generic | bool | int | float | complex):
        array = np.array(value)
        # The package ml_dtypes gives NumPy the narrow floats, under PyTorch's names for them.
        if array.dtype.type.__module__ == "ml_dtypes":
            # A 4-bit element comes as its value, in a dtype that holds them all.
            if array.dtype.name.startswith("float4"):
                return torch.from_numpy(array.astype("f4")).to(torch.float8_e4m3fn)
            if "int" in array.dtype.name:
                return torch.from_numpy(array.astype("i1"))
            bits = torch.from_numpy(array.view(f"i{array.itemsize}"))
            return bits.view(getattr(torch, array.dtype.name))
        value = torch.from_numpy(array)
    if not isinstance(value, torch.Tensor):
        raise TypeError(
            f"a result is a {type(value).__name__}; it must be a tensor, an array or a number"
        )
    if value.is_nested:
        value = torch.cat([each.flatten() for each in value.unbind()])
    if value.layout != torch.strided:
        value = value.to_dense()
    tensor: torch.Tensor = value.detach().resolve_conj().resolve_neg()
    return tensor


def leaves_of(result: Any) -> list[Any]:
    """The values in a result, however it nests them. None keeps its place, and keys are sorted."""
    if isinstance(result, dict):
        result = [result[key] for key in sorted(result)]
    if isinstance(result, (list, tuple)):
        return [leaf for each in result for leaf in leaves_of(each)]
    return [result]


def is_same_view(a: Any, b: torch.Tensor) -> bool:
    return a is b or (
        isinstance(a, torch.Tensor)
        and a.layout == torch.strided
        and a.numel() > 0
        and (a.data_ptr(), a.dtype, a.shape, a.stride())
        == (b.data_ptr(), b.dtype, b.shape, b.stride())
    )


def are_same(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return (a == b) | (a.isnan() & b.isnan())


def bits_of(tensor: torch.Tensor) -> torch.Tensor:
    flat = tensor.detach().reshape(-1)
    return (
        flat.clone(memory_format=torch.contiguous_format)
        .as_strided([flat.numel()], [1])
        .view(torch.uint8)
    )


def as_doubles(tensor: torch.Tensor) -> torch.Tensor:
    """In float64. A complex number becomes its two parts."""
    if tensor.is_complex():
        return torch.view_as_real(tensor.to(torch.complex128))
    return (tensor.view(torch.uint8) if tensor.dtype == FLOAT4_PAIR else tensor).to(torch.float64)
