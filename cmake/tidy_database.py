"""Writes <build>/tidy/compile_commands.json with one command for each file, and lists the files.

clang-tidy would otherwise check a file once for each target that compiles it.
"""

import argparse
import json
import re
from pathlib import Path


def sources_of(unit: str) -> list[Path]:
    if "/Unity/" not in unit:
        return [Path(unit)]
    return [Path(file) for file in re.findall(r'#include "(.*)"', Path(unit).read_text())]


def checks(unit: str, file: Path) -> bool:
    """A header is checked with the sources of its folder."""
    sources = sources_of(unit)
    if file.suffix == ".h":
        return any(source.parent == file.parent for source in sources)
    return file in sources


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--only", type=Path, nargs="*", help="list only what checks these files")
    arguments = parser.parse_args()
    commands = json.loads((arguments.build / "compile_commands.json").read_text())
    # The kernels are checked as cuda-sim compiles them, and not once more with their seeded faults.
    by_file = {
        command["file"]: command
        for command in commands
        if "nvcc " not in command["command"] and not command["file"].endswith("/seeded.cpp")
    }
    (arguments.build / "tidy").mkdir(exist_ok=True)
    (arguments.build / "tidy/compile_commands.json").write_text(json.dumps(list(by_file.values())))
    # The longest first, so that the jobs end together.
    for unit in sorted(by_file, key=lambda file: "/Unity/" not in file):
        if arguments.only is None or any(checks(unit, file.resolve()) for file in arguments.only):
            print(unit)


if __name__ == "__main__":
    main()
