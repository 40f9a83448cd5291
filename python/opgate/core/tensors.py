"""Torch tensors over the harness's memory, and descriptions of tensors for the harness."""

import ctypes
from typing import Any

import numpy as np
import torch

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


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def is_inexact(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def bytes_at(address: int, size: int) -> torch.Tensor:
    if size == 0:
        return torch.empty(0, dtype=torch.uint8, device="cpu")
    return torch.frombuffer((ctypes.c_char * size).from_address(address), dtype=torch.uint8)


def storage_bytes(description: dict[str, Any]) -> int:
    size: int = description["storage_elements"] * getattr(torch, description["dtype"]).itemsize
    return size


def view_of(description: dict[str, Any], storage: torch.Tensor | None = None) -> torch.Tensor:
    """The tensor that the harness describes, without a copy; or the same view of other bytes."""
    dtype: torch.dtype = getattr(torch, description["dtype"])
    if storage is None:
        storage = bytes_at(description["address"], storage_bytes(description))
    if storage.numel() == 0:
        return torch.empty(description["shape"], dtype=dtype, device=storage.device)
    offset = int(storage.storage_offset()) // dtype.itemsize + description["offset"]
    return torch.empty(0, dtype=dtype, device=storage.device).set_(
        storage.untyped_storage(), offset, description["shape"], description["strides"]
    )


def describe(tensor: torch.Tensor) -> dict[str, Any]:
    """Where the harness can read a tensor, for as long as the tensor lives."""
    return {
        "address": tensor.data_ptr(),
        "dtype": name_of(tensor.dtype),
        "shape": list(tensor.shape),
        "strides": list(tensor.stride()),
    }


def lend(tensor: torch.Tensor | None, lent: list[Any]) -> dict[str, int] | None:
    """The elements as an array for the harness, which `lent` keeps alive."""
    if tensor is None:
        return None
    lent.append(tensor.cpu().contiguous())
    return {"address": lent[-1].data_ptr(), "count": tensor.numel()}


def as_tensor(value: Any) -> torch.Tensor:
    """A result of any kind as a tensor whose memory holds its values."""
    if isinstance(value, np.ndarray | np.generic | bool | int | float | complex):
        array = np.array(value)
        # The package ml_dtypes gives NumPy the narrow floats, under PyTorch's names for them.
        if array.dtype.type.__module__ == "ml_dtypes":
            bits = torch.from_numpy(array.view(f"i{array.itemsize}"))
            return bits.view(getattr(torch, array.dtype.name))
        value = torch.from_numpy(array)
    if not isinstance(value, torch.Tensor):
        raise TypeError(
            f"a result is a {type(value).__name__}; it must be a tensor, an array or a number"
        )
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
    return tensor.to(torch.float64)
