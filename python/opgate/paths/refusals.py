"""Tells an operator that refuses its arguments from one that is broken."""

import dis
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import torch

from opgate.native.tree import PACKAGE

BROKEN = (
    NameError,
    AttributeError,
    ImportError,
    SyntaxError,
    OSError,
    MemoryError,
    RecursionError,
    subprocess.SubprocessError,
)
# PyTorch and its back ends have no classes of their own for these.
SIGNS_OF_BREAKAGE = re.compile(
    "Could not run '|not (compiled|linked) with|is not installed|Expected one of cpu, |"
    "active drivers|out of memory|can't allocate memory|(CUDA|HIP|NPU|XPU) (function )?error|"
    "CU(DNN|BLAS)_STATUS_|INTERNAL ASSERT FAILED|Error building extension"
)
# What Python, or PyTorch's parser of arguments, says of a call that the kernel's own code makes.
SLIPS_OF_THE_CODE = re.compile(
    r"\(\)(: argument| (missing|takes|got|received|arg))|not (callable|iterable)|has no len|"
    "invalid literal|could not convert|is not in (list|tuple)"
)
# What PyTorch says where the kernel's own tensors or indices do not fit each other.
MISFITS = re.compile(
    "must match the (existing )?size|tensors must match|out of (bounds|range)|invalid for input|"
    "cannot be multiplied|shape mismatch|match the broadcast shape|each tensor to be equal size|"
    "exceeds dimension size|size mismatch|does not broadcast"
)
# These say in themselves that an argument is wrong.
ABOUT_ARGUMENTS = (ValueError, TypeError, IndexError, AssertionError)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """A fallback may well check its arguments while it handles an ImportError."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or (
            None if isinstance(error, ABOUT_ARGUMENTS) else error.__context__
        )


def is_broken(error: BaseException) -> bool:
    """Whether code, memory or a device is missing, even if another exception now says so."""
    return any(
        isinstance(each, BROKEN) or SIGNS_OF_BREAKAGE.search(str(each)) for each in _causes(error)
    )


def is_refusal(error: Exception, is_legal: bool = False) -> bool:
    """By its own raise or assert, or by a check in compiled code, such as TORCH_CHECK.

    On a call that the reference takes, a mismatch of shapes in its own code is an accident.
    """
    if is_broken(error) or isinstance(error, KeyError):
        return False
    last, has_own_code = error.__traceback__, False
    assert last is not None
    while last.tb_next is not None:
        last = last.tb_next
        file = Path(last.tb_frame.f_code.co_filename)
        has_own_code |= not any(map(file.is_relative_to, (PACKAGE, Path(torch.__file__).parent)))
    frame = last.tb_frame
    instruction = dis.opname[frame.f_code.co_code[last.tb_lasti]]
    if instruction == "RAISE_VARARGS":
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        return package not in sys.stdlib_module_names
    is_in_an_operator = frame.f_globals.get("__name__") == "torch._ops"
    if is_legal and has_own_code and not is_in_an_operator and MISFITS.search(str(error)):
        return False
    if isinstance(error, RuntimeError):
        return True
    is_slip = has_own_code and ("CALL" not in instruction or SLIPS_OF_THE_CODE.search(str(error)))
    return isinstance(error, ABOUT_ARGUMENTS) and not is_slip
