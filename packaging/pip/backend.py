"""What pip builds a checkout or a git URL with: `./dev package wheel`, which gets its own tools.

That command comes back here with settings for CMake. A build that has any, or that is not for
x86-64, uses the compiler and the libraries that it finds.
"""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import scikit_build_core.build


def __getattr__(hook: str) -> Any:
    return getattr(scikit_build_core.build, hook)


def _uses_dev(settings: dict[str, Any] | None) -> bool:
    return not settings and platform.machine() == "x86_64"


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> Any:
    if _uses_dev(config_settings):
        return []
    return scikit_build_core.build.get_requires_for_build_wheel(config_settings)


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> Any:
    if not _uses_dev(config_settings):
        return scikit_build_core.build.build_wheel(
            wheel_directory, config_settings, metadata_directory
        )
    # pip's isolation is for this Python, and would hide the toolchain's packages from its own.
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("PYTHON", "_PYPROJECT"))
    }
    environment["PATH"] = os.pathsep.join([environment["PATH"], str(Path(sys.executable).parent)])
    subprocess.run(["bash", "dev", "package", "wheel"], env=environment, check=True)
    [wheel] = Path("build/wheels").glob("*.whl")
    return Path(shutil.copy(wheel, wheel_directory)).name
