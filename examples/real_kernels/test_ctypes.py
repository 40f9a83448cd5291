"""A C function, which gets the addresses of the tensors."""

import ctypes
import os
import subprocess
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

import opgate


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    file, source = tmp_path_factory.mktemp("c") / "swiglu.so", Path(__file__).with_name("swiglu.c")
    subprocess.run(
        [os.environ.get("CC", "cc"), "-O2", "-shared", "-fPIC", source, "-o", file, "-lm"],
        check=True,
    )
    return ctypes.CDLL(file)


def kernel_of(function):
    function.argtypes = [*[ctypes.c_void_p] * 3, ctypes.c_size_t]

    def kernel(gate, up, out):
        if not all(each.is_contiguous() for each in (gate, up, out)):
            raise ValueError("the tensors must be contiguous")
        function(gate.data_ptr(), up.data_ptr(), out.data_ptr(), out.numel())

    return kernel


def reference(gate, up, out):
    torch.mul(F.silu(gate), up, out=out)


ARGS = torch.randn(7, 33), torch.randn(7, 33), torch.empty(7, 33)


def test_the_function_is_right(library):
    opgate.verify(kernel_of(library.swiglu), reference, ARGS)


def test_its_twin_writes_past_the_end(library):
    with pytest.raises(opgate.GateFailure, match="out: 4 bytes past the end were written"):
        opgate.verify(kernel_of(library.faulty_swiglu), reference, ARGS, isolate=True)
