"""A worker process. The native harness drives it, and calls back here for each step of a case."""

import ctypes
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opgate.compiled_path import CompiledPath

Callback = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)


def configure_inductor(scratch: str) -> None:
    """Sets what inductor reads from the environment, so it must come before torch is imported."""
    # A warm cache would hide a wrong meta kernel.
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = tempfile.mkdtemp(dir=scratch)
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = os.environ["OPGATE_NUM_THREADS"]
    # A conda environment's compiler is not on the PATH unless the environment is activated.
    for compiler in Path(sys.executable).parent.glob("*-conda-linux-gnu-g++"):
        os.environ.setdefault("CXX", str(compiler))


class Steps:
    """Answers the requests of python/native/python_path.cpp."""

    def __init__(self) -> None:
        self._path: CompiledPath | None = None
        self._reply = ctypes.create_string_buffer(b"")

    def __call__(self, request: bytes) -> int:
        try:
            reply = self._answer(json.loads(request))
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}".strip()}
        self._reply = ctypes.create_string_buffer(json.dumps(reply).encode())
        return ctypes.addressof(self._reply)

    def _answer(self, request: dict[str, Any]) -> dict[str, Any]:
        if self._path is None:
            configure_inductor(request["scratch"])
            from opgate.compiled_path import CompiledPath

            dynamic = request["leg"] == "graph_dyn"
            self._path = CompiledPath(request["libraries"], dynamic, request["results_kept"])
        elif request["step"] == "bind":
            return self._path.bind(request["function"], request["arguments"])
        elif request["step"] == "launch":
            return self._path.launch()
        else:
            self._path.unbind()
        return {}


def main(native_module: str) -> int:
    """Serves the runner that started this process, and returns the exit status."""
    status: int = ctypes.CDLL(native_module).opgate_serve(Callback(Steps()))
    return status
