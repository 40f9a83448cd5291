"""Where the programs and the native library are: in a wheel, an installed tree or a checkout."""

import ctypes
import functools
import json
import os
import sys
from pathlib import Path
from typing import Any, NoReturn

PACKAGE = Path(__file__).parent
MODULE = "lib/libopgate_python.so"


@functools.cache
def tree() -> Path:
    for root in (PACKAGE / "_native", PACKAGE.parents[2], PACKAGE.resolve().parents[1] / "build"):
        if (root / MODULE).exists():
            return root
    raise ImportError(f"opgate's native part, {MODULE}, is not built or installed beside {PACKAGE}")


def bundled_cases(operator: str) -> Path:
    installed = tree() / "share/opgate/assets"
    assets = installed if installed.exists() else PACKAGE.resolve().parents[1] / "assets"
    return assets / operator / "smoke_e2e.csv"


@functools.cache
def _answer(name: str) -> Any:
    function = ctypes.CDLL(str(tree() / MODULE))[name]
    function.restype = ctypes.c_char_p
    return function


def ask(entry: str = "opgate_answer", /, **request: Any) -> dict[str, Any]:
    """Asks python/native/operators.cpp, or another entry of apps/python_worker.cpp."""
    reply: dict[str, Any] = json.loads(_answer(entry)(json.dumps(request).encode()))
    if "error" in reply:
        raise ValueError(reply["error"])
    return reply


def run_program() -> NoReturn:
    """The wheel's commands. They use the Python that they are installed in."""
    program = tree() / "bin" / Path(sys.argv[0]).name
    os.environ.setdefault("OPGATE_PYTHON", sys.executable)
    os.execv(program, [str(program), *sys.argv[1:]])
