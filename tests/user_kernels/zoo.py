"""The two sets of users' kernels, and what verify says of one."""

import importlib
import sys
from pathlib import Path

import torch
from support import LIB

sys.path.insert(0, str(LIB / "python"))
import opgate

DTYPES = (torch.bfloat16, torch.float16)


def families(folder):
    files = sorted((Path(__file__).parent / folder).glob("*.py"))
    modules = [importlib.import_module(f"user_kernels.{folder}.{file.stem}") for file in files]
    return [family for module in modules for family in getattr(module, "FAMILIES", ())]


def row_of(kernel, reference, args=(), kwargs=None, **options):
    try:
        return opgate.verify(kernel, reference, args, kwargs, **{"probe": False} | options).rows[0]
    except opgate.GateFailure as failure:
        return failure.report.rows[0]


def normal(dtype, *shapes):
    torch.manual_seed(0)
    return tuple(torch.randn(shape).to(dtype) for shape in shapes)
