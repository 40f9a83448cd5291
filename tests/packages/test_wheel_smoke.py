"""A wheel by pyproject.toml around this build's binaries. The slow test_wheel builds its own."""

import os
import shutil
import sys
from pathlib import Path

from packages.projects import setting, succeed
from packages.wheels import check_first_steps
from support import BUILD, SOURCE


def test_an_installed_wheel_serves_a_new_user(tmp_path):
    for name in ("pyproject.toml", "CMakeLists.txt", "README.md"):
        shutil.copy(SOURCE / name, name)
    for name in ("python/opgate", "packaging/pip"):
        shutil.copytree(SOURCE / name, name, ignore=shutil.ignore_patterns("__pycache__"))
    native = tmp_path / "python/opgate/_native"
    succeed(setting("CMAKE_COMMAND"), "--install", BUILD, "--prefix", native)
    shutil.rmtree(native / "lib/python")

    succeed(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", "venv")
    succeed(
        *("venv/bin/python", "-m", "pip", "install", "--no-build-isolation", "--no-deps", "."),
        "--config-settings=wheel.cmake=false",
        env=os.environ | {"PYTHONPATH": str(SOURCE / "build/published")},
    )
    shutil.rmtree("python")
    check_first_steps(Path("venv/bin").absolute())
