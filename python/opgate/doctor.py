"""The command `opgate doctor`. It tries each check out, on a kernel that only that check fails."""

import importlib.metadata
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch

from opgate.api.report import GateFailure
from opgate.api.verification import verify
from opgate.native.tree import tree
from opgate.paths.staging import has_streams
from opgate.verifying.judges import has_float64

Kernel = Callable[[torch.Tensor], torch.Tensor]


def _right(x: torch.Tensor) -> torch.Tensor:
    return x * 3


def _leaves_a_row(x: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    out[1:] = x[1:] * 3
    return out


def _overruns(x: torch.Tensor) -> torch.Tensor:
    """It writes only where a guard band is known to lie."""
    out = torch.empty_like(x).copy_(x * 3)
    storage = out.untyped_storage()
    if not storage.resizable():
        beyond: Any = torch._C._construct_storage_from_data_pointer(
            storage.data_ptr() + storage.nbytes(), out.device, 2
        )
        beyond.fill_(0)
    return out


# Each with the words by which its failure is known.
FAULTS: dict[str, tuple[Kernel, str]] = {
    "values": (lambda x: x * 3.05, "times the golden"),
    "unwritten results": (_leaves_a_row, "NaN"),
    "overruns": (_overruns, "past the end"),
    "changed inputs": (lambda x: x.mul_(3), "changes x"),
}


def _failure_of(kernel: Kernel, device: torch.device) -> str:
    x = torch.linspace(-2, 2, 1024).view(16, 64).to(device)
    try:
        verify(kernel, _right, (x,), probe=False)
    except GateFailure as failure:
        return str(failure)
    return ""


def _version_of(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "absent"


def _devices() -> Iterator[tuple[torch.device, str]]:
    yield torch.device("cpu"), f"{platform.machine()}, {torch.get_num_threads()} threads"
    for kind in dict.fromkeys(["cuda", "xpu", torch._C._get_privateuse1_backend_name()]):
        backend: Any = getattr(torch, kind, None)
        for index in range(backend.device_count() if backend and backend.is_available() else 0):
            yield torch.device(kind, index), backend.get_device_name(index)


def _further_checks(device: torch.device) -> dict[str, str]:
    """Each with why it is not available, if so. These are not tried out."""
    if device.type == "cpu":
        compiler = os.environ.get("CXX", "g++")
        return {"torch.compile": "" if shutil.which(compiler) else f"{compiler} is not found"}
    holds = has_streams(device) and hasattr(getattr(torch, device.type), "_sleep")
    return {
        "a golden on the device": "" if has_float64(device) else "it has no float64",
        "the current stream": "" if holds else "it cannot hold a stream back",
        "graph replay": "" if device.type == "cuda" else "that needs CUDA",
        "torch.compile": "Triton is absent" * (_version_of("triton") == "absent"),
    }


def examine() -> int:
    """The exit status is 1 if a right kernel fails, or a wrong one passes."""
    print(f"opgate {_version_of('opgate')}, in {tree()}")
    print(f"Python {platform.python_version()}, {sys.executable}")
    print(
        f"PyTorch {torch.__version__}, NumPy {_version_of('numpy')}, Triton {_version_of('triton')}"
    )
    is_sound = True
    for device, name in _devices():
        print(f"\n{device} ({name})")
        if alarm := _failure_of(_right, device):
            print(f"  verify: BROKEN, since a right kernel gets\n{alarm}")
            is_sound = False
            continue
        for check, (kernel, words) in FAULTS.items():
            is_seen = words in _failure_of(kernel, device)
            is_sound &= is_seen
            print(
                f"  {check}: {'checked' if is_seen else 'BROKEN, since a seeded fault is not seen'}"
            )
        for check, obstacle in _further_checks(device).items():
            print(f"  {check}: {f'not available, since {obstacle}' if obstacle else 'available'}")
    print("\ntargets of the runners")
    listed = subprocess.run(
        [tree() / "bin/aclnn_runner", "--list-targets"], capture_output=True, text=True, check=False
    )
    for line in (listed.stdout + listed.stderr).splitlines():
        print(f"  {line}")
    return 0 if is_sound and not listed.returncode else 1
