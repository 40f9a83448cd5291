"""Writes <build>/tidy/compile_commands.json with one command for each file, and lists the files.

clang-tidy would otherwise check a file once for each target that compiles it.
"""

import json
import sys
from pathlib import Path


def main(build: Path) -> None:
    commands = json.loads((build / "compile_commands.json").read_text())
    # The kernels are checked as cuda-sim compiles them, and not once more with their seeded faults.
    by_file = {
        command["file"]: command
        for command in commands
        if "nvcc " not in command["command"] and not command["file"].endswith("/seeded.cpp")
    }
    (build / "tidy").mkdir(exist_ok=True)
    (build / "tidy/compile_commands.json").write_text(json.dumps(list(by_file.values())))
    # The longest first, so that the jobs end together.
    print(*sorted(by_file, key=lambda file: "/Unity/" not in file), sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
