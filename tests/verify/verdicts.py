"""What the tests of verify share."""

import ctypes

import pytest
import torch
from user_kernels.zoo import normal, opgate

__all__ = ["normal", "opgate"]


def rms_norm(x, weight):
    wide = x.float()
    return (wide * (wide.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * weight).to(x.dtype)


def norm_args(rows=16, width=64):
    return normal(torch.bfloat16, (rows, width), (width,))


def failure_of(*args, **options):
    with pytest.raises(opgate.GateFailure) as raised:
        opgate.verify(*args, **options)
    return raised.value


def text_of(*args, **options):
    return str(failure_of(*args, **options))


def failed_names(*args, **options):
    return [row.name for row in failure_of(*args, **options).report.rows if row.failed]


def write_beside(tensor, element):
    """Past the end or before the start, as only a raw pointer can."""
    ctypes.memset(tensor.data_ptr() + element * tensor.element_size(), 1, tensor.element_size())
    return tensor


def element_beside(tensor, element):
    address = tensor.data_ptr() + element * 4
    return ctypes.c_float.from_address(address)
