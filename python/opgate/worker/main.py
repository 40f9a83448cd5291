"""A worker process. The engine drives it, and calls back into service.py."""

import importlib
import os
import re
import sys
import tempfile
from pathlib import Path

from opgate.core.errors import Problem
from opgate.native.binding import engine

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


def start(settings: engine.PythonSettings) -> engine.Python:
    os.environ["OPGATE_IN_WORKER"] = "1"
    # Otherwise torch_npu runs the CPU's kernel where it has none, and that would be judged.
    os.environ.setdefault("TORCH_NPU_FALLBACK_CPU_DISABLE", "1")
    if settings.scratch:
        configure_inductor(settings.scratch)
    require_packages()
    from opgate.worker.service import Service

    return Service(settings)


def main(_: list[str]) -> int:
    """Serves the runner that started this process, and returns the exit status."""
    sys.argv[1:] = []  # a module may parse the command line
    return engine.serve(start)
