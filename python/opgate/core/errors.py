"""What a worker raises to the engine, and whose fault it is."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from opgate.native.tree import PACKAGE


class Finding(NamedTuple):
    """As the engine's, and fit to be sent to another process."""

    tensor: str
    check: str
    text: str
    is_stray_write: bool = False


class Problem(Exception):
    kind = "error"
    # The operator raised it and has no work left, so the process can go on.
    is_ordinary = False

    def __init__(self, text: str, word: str = "") -> None:
        super().__init__(text)
        self.word = word


class Invalid(Problem):
    """The case, or its spec, describes no legal call."""

    kind = "invalid"


class HookFailure(Problem):
    kind = "hook"


class Refusal(Problem):
    """The operator under test raised."""

    kind = "refusal"


class DeviceFault(Problem):
    """Work that the operator had queued failed."""

    kind = "fault"


class Unable(Problem):
    kind = "unable"


def explain(error: BaseException, frames_kept: int = 20) -> str:
    """The exception, then its traceback without opgate's own frames."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not Path(frame.filename).is_relative_to(PACKAGE)
        and not frame.filename.startswith("<frozen")
    ]
    text = f"{type(error).__name__}: {error}".strip()
    if not frames:
        return text
    return "\n".join(
        [
            text,
            "Traceback (most recent call last):",
            "".join(traceback.format_list(frames[-frames_kept:])).rstrip(),
        ]
    )


def in_a_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}".removesuffix(": ")


def as_problem(error: BaseException) -> Problem:
    """For python/native/worker.cpp."""
    return error if isinstance(error, Problem) else Problem(explain(error))


@contextmanager
def blamed_on(what: str, word: str, problem: type[Problem] = HookFailure) -> Iterator[None]:
    """Turns what a user's code raises, sys.exit included, into a problem of one case."""
    try:
        yield
    except Problem:
        raise
    except BaseException as error:
        raise problem(f"{what} raised {explain(error)}", word) from error
