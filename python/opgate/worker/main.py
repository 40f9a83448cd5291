"""A worker process. The native harness drives it, and calls back here for each step of a case."""

import ctypes
import importlib
import json
import os
import re
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opgate.problems import Problem, explain

if TYPE_CHECKING:
    from opgate.steps import Steps

Callback = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)
OLDEST_TORCH = (2, 4)


def configure_inductor(scratch: str) -> None:
    """Sets what inductor reads from the environment, so it must come before torch is imported."""
    # A warm cache would hide a wrong meta kernel.
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = tempfile.mkdtemp(dir=scratch)
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = os.environ["OPGATE_NUM_THREADS"]
    # A conda environment's compiler is not on the PATH unless the environment is activated.
    for compiler in Path(sys.executable).parent.glob("*-conda-linux-gnu-g++"):
        os.environ.setdefault("CXX", str(compiler))
    # Some of conda-forge's builds of PyTorch find their headers by this.
    if Path(sys.base_prefix, "conda-meta").is_dir():
        os.environ["CONDA_PREFIX"] = sys.base_prefix


def require_packages() -> None:
    for name in ("numpy", "torch"):
        try:
            module = importlib.import_module(name)
        except ImportError as error:
            raise Problem(
                f"{sys.executable} cannot import {name} ({error}); install it, or name "
                "another Python with --python"
            ) from error
    version = str(getattr(module, "__version__", "0"))
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_TORCH:
        raise Problem(
            f"{sys.executable} has PyTorch {version}; opgate needs "
            f"{OLDEST_TORCH[0]}.{OLDEST_TORCH[1]} or later"
        )


class Server:
    """Answers the requests of harness/user_operators/ and python/native/."""

    def __init__(self) -> None:
        self._steps: Steps | None = None
        self._reply = ctypes.create_string_buffer(b"")

    def __call__(self, request: bytes) -> int:
        try:
            reply = self._answer(json.loads(request))
        except Problem as problem:
            reply = {"problem": problem.kind, "word": problem.word, "text": str(problem)}
        except BaseException as error:
            reply = {"problem": "error", "text": explain(error)}
        self._reply = ctypes.create_string_buffer(
            json.dumps(reply, ensure_ascii=False).encode(errors="replace")
        )
        sys.stdout.flush()  # the harness may end the process at any step
        return ctypes.addressof(self._reply)

    def _answer(self, request: dict[str, Any]) -> dict[str, Any]:
        step = request.pop("step")
        if self._steps is not None:
            reply: dict[str, Any] = getattr(self._steps, step)(**request)
            return reply
        settings = request["settings"]
        os.environ["OPGATE_IN_WORKER"] = "1"
        # Otherwise torch_npu runs the CPU's kernel where it has none, and that would be judged.
        os.environ.setdefault("TORCH_NPU_FALLBACK_CPU_DISABLE", "1")
        if settings["scratch"]:
            configure_inductor(settings["scratch"])
        require_packages()
        from opgate.steps import Steps

        self._steps = Steps(settings)
        return {}


def main(arguments: list[str]) -> int:
    """Serves the runner that started this process, and returns the exit status."""
    [native_module] = arguments
    sys.argv[1:] = []  # a module may parse the command line
    status: int = ctypes.CDLL(native_module).opgate_serve(Callback(Server()))
    return status
