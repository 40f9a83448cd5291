"""Calls a two-phase function of the zoo through ctypes, on torch tensors where they lie."""

import ctypes
import functools
from ctypes import byref, c_int64, c_uint64, c_void_p

import torch
from support import BUILD, LIB

ZOO = BUILD / "tests/zoo"
ACL_DTYPES = {
    torch.float32: 0,
    torch.float16: 1,
    torch.int32: 3,
    torch.int64: 9,
    torch.bfloat16: 27,
}
ND = 2


def check(status):
    if status != 0:
        raise ValueError(f"the library gave the status {status}")


@functools.cache
def runtime():
    """opgate's runtime, and a stream that does its work before a launch returns."""
    acl, stream = ctypes.CDLL(str(LIB / "libopgate_aclnn.so")), c_void_p()
    acl.aclCreateTensor.restype = c_void_p
    check(acl.opgateWrapStream(None, byref(stream)))
    return acl, stream


@functools.cache
def library(name):
    runtime()  # the library has no path to it
    return ctypes.CDLL(str(ZOO / f"lib{name}.so"))


def describe(tensor):
    if tensor.dtype not in ACL_DTYPES:
        raise ValueError(f"the library takes no {tensor.dtype}")
    storage, dims = tensor.untyped_storage(), c_int64 * tensor.dim()
    handle = runtime()[0].aclCreateTensor(
        dims(*tensor.shape),
        c_uint64(tensor.dim()),
        ACL_DTYPES[tensor.dtype],
        dims(*tensor.stride()),
        c_int64(tensor.storage_offset()),
        ND,
        byref(c_int64(storage.nbytes() // tensor.element_size())),
        c_uint64(1),
        c_void_p(storage.data_ptr()),
    )
    if handle is None:
        raise ValueError("the library refused a tensor")
    return c_void_p(handle)


def launch(name, *arguments, file="zoo_family"):
    acl, stream = runtime()
    plan, execute = (getattr(library(file), name + end) for end in ("GetWorkspaceSize", ""))
    passed = [describe(each) if torch.is_tensor(each) else each for each in arguments]
    size, executor = c_uint64(), c_void_p()
    try:
        check(plan(*passed, byref(size), byref(executor)))
        workspace = torch.empty(size.value, dtype=torch.uint8)
        check(execute(c_void_p(workspace.data_ptr()), size, executor, stream))
    finally:
        for each, handle in zip(arguments, passed, strict=True):
            if torch.is_tensor(each):
                acl.aclDestroyTensor(handle)
