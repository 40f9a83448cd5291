"""Installs an environment.yml with py-rattler, for a machine that has no conda program.

usage: install_toolchain.py environment.yml PREFIX
"""

import asyncio
import sys
from pathlib import Path

import rattler
import yaml


async def install(environment_file: Path, prefix: Path) -> None:
    environment = yaml.safe_load(environment_file.read_text())
    records = await rattler.solve(
        [channel for channel in environment["channels"] if channel != "nodefaults"],
        environment["dependencies"],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, target_prefix=prefix, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), Path(sys.argv[2])))
