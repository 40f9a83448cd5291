"""Where the programs and the native library are: in a wheel, an installed tree or a checkout."""

import functools
import os
import sys
from pathlib import Path
from typing import NoReturn

PACKAGE = Path(__file__).parents[1]
# Where each lies in an installed tree, and in a checkout.
PLACES = {
    "assets": ("share/opgate/assets", "assets"),
    "examples": ("share/opgate/examples", "examples"),
    "include": ("include/opgate", "aclnn_api/include"),
    "lib": ("lib", ""),
}


@functools.cache
def tree() -> Path:
    for root in (PACKAGE / "_native", PACKAGE.parents[2], PACKAGE.resolve().parents[1] / "build"):
        if (root / "bin/aclnn_runner").exists():
            return root
    raise ImportError(f"opgate's native part is not built or installed beside {PACKAGE}")


def place_of(name: str) -> Path:
    installed, in_checkout = PLACES[name]
    is_installed = (tree() / "share/opgate").exists() or not in_checkout
    return tree() / installed if is_installed else PACKAGE.resolve().parents[1] / in_checkout


def bundled_cases(operator: str) -> Path:
    return place_of("assets") / operator / "smoke_e2e.csv"


def run_program() -> NoReturn:
    """The wheel's commands. They use the Python that they are installed in."""
    program = tree() / "bin" / Path(sys.argv[0]).name
    os.environ.setdefault("OPGATE_PYTHON", sys.executable)
    os.execv(program, [str(program), *sys.argv[1:]])
