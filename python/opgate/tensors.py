"""Torch tensors over the harness's memory, and descriptions of tensors for the harness."""

import ctypes
from typing import Any

import torch


def view_of(description: dict[str, Any]) -> torch.Tensor:
    """The tensor that the harness describes, without a copy."""
    dtype: torch.dtype = getattr(torch, description["dtype"])
    size = description["storage_elements"] * dtype.itemsize
    if size == 0:
        return torch.empty(description["shape"], dtype=dtype)
    memory = (ctypes.c_char * size).from_address(description["address"])
    storage = torch.frombuffer(memory, dtype=dtype).untyped_storage()
    return torch.empty(0, dtype=dtype).set_(
        storage, description["offset"], description["shape"], description["strides"]
    )


def describe(tensor: torch.Tensor) -> dict[str, Any]:
    """Where the harness can read a tensor, for as long as the tensor lives."""
    return {
        "address": tensor.data_ptr(),
        "dtype": str(tensor.dtype).removeprefix("torch."),
        "shape": list(tensor.shape),
        "strides": list(tensor.stride()),
    }
