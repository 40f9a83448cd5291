"""The files that Python has read in this process, so that --resume can tell when one changes."""

import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

# A file that is opened for both, as numpy.memmap does, counts as read.
WRITES = os.O_WRONLY | os.O_CREAT | os.O_TRUNC


class FilesRead:
    def __init__(self) -> None:
        files = (
            getattr(each, "__dict__", {}).get("__file__") for each in list(sys.modules.values())
        )
        self._opened: set[Any] = {each for each in files if isinstance(each, str)}
        sys.addaudithook(self._note)

    def _note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int) and not arguments[2] & WRITES:
            self._opened.add(os.path.abspath(arguments[0]))  # noqa: PTH100 - it takes bytes too

    def news(self) -> list[str]:
        """Since the last time, and the folders in which modules are looked for."""
        opened, self._opened = self._opened, set()
        files = [_source_of(os.fsdecode(each)) for each in opened]
        return [str(each) for each in sys.path if each] + [
            file
            for file in files
            if not file.startswith(("/proc/", "/sys/", "/dev/")) and Path(file).is_file()
        ]


def _source_of(file: str) -> str:
    """An import opens only the cached bytecode, where that is fresh."""
    try:
        return importlib.util.source_from_cache(file) if file.endswith(".pyc") else file
    except ValueError:
        return file
