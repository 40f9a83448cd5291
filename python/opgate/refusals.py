"""Tells an operator that refuses its arguments from one that is broken."""

import dis
import re
from collections.abc import Iterator
from pathlib import Path

import torch

from opgate.problems import PACKAGE

BROKEN = (NameError, ImportError, SyntaxError, OSError, MemoryError, RecursionError)
# PyTorch has no classes of their own for these.
SIGNS_OF_BREAKAGE = re.compile(
    "Could not run '|not compiled with|out of memory|can't allocate memory|"
    "CUDA error|INTERNAL ASSERT FAILED|Error building extension"
)
SLIPS_OF_THE_CODE = re.compile(
    r"\(\) (missing|takes|got|received)|not (callable|subscriptable|iterable)|unsupported operand"
)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def is_broken(error: BaseException) -> bool:
    """Whether code, memory or a device is missing, even if another exception now says so."""
    return any(
        isinstance(each, BROKEN) or SIGNS_OF_BREAKAGE.search(str(each)) for each in _causes(error)
    )


def is_refusal(error: Exception) -> bool:
    """By its own raise or assert, or by a check in compiled code, such as TORCH_CHECK."""
    if is_broken(error) or isinstance(error, AttributeError | KeyError):
        return False
    last, has_own_code = error.__traceback__, False
    assert last is not None
    while last.tb_next is not None:
        last = last.tb_next
        file = Path(last.tb_frame.f_code.co_filename)
        has_own_code |= not any(map(file.is_relative_to, (PACKAGE, Path(torch.__file__).parent)))
    if last.tb_frame.f_code.co_code[last.tb_lasti] == dis.opmap["RAISE_VARARGS"]:
        return True
    if isinstance(error, TypeError):
        return not (has_own_code and SLIPS_OF_THE_CODE.search(str(error)))
    return isinstance(error, RuntimeError | ValueError | IndexError)
