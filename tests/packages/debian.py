"""Debian's own compilers and libraries, with nothing of the toolchain."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from packages.projects import JOBS, succeed
from support import SOURCE

RECIPES = SOURCE / "packaging/debian"
LIBRARIES = (RECIPES / "libraries.txt").read_text().split()
SYSTEM = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LC_ALL": "C.UTF-8"}


def is_installed(package):
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}", package]
    return subprocess.run(query, capture_output=True, text=True, check=False).stdout == "installed"


def require(*packages):
    release = Path("/etc/os-release")
    if not shutil.which("apt-get") or "ID=debian" not in release.read_text().split():
        pytest.skip("this machine does not run Debian")
    missing = [name for name in ("cmake", "ninja-build", *packages) if not is_installed(name)]
    if not missing:
        return
    if os.geteuid() != 0:
        pytest.skip(f"it needs: sudo apt-get install --no-install-recommends {' '.join(missing)}")
    apt = ["apt-get", "-qq", "-o", "DPkg::Lock::Timeout=600"]
    environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    succeed(*apt, "update", env=environment)
    # qemu-user recommends a package that would change how the kernel starts programs.
    succeed(*apt, "install", "--no-install-recommends", *missing, env=environment)


def build(folder, settings, targets):
    common = ["-G", "Ninja", "-DOPGATE_TORCH=OFF", "-DCMAKE_CXX_FLAGS_RELEASE=-O2"]
    succeed("cmake", "-S", SOURCE, "-B", folder, *common, *settings, env=SYSTEM)
    succeed("cmake", "--build", folder, "--parallel", JOBS, "--target", *targets, env=SYSTEM)
