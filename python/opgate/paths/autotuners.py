"""Makes Triton's autotuners take each of their configurations, since another GPU may choose it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from opgate.core.environment import AUTOTUNERS
from opgate.core.errors import Unable

NOT_TUNED = "the call meets no autotuner that has a choice"
# The autotuner passes over a configuration that raises one of these.
UNFIT = ("OutOfResources", "CompileTimeAssertionFailure", "PTXASError")


def is_loaded() -> bool:
    return AUTOTUNERS in sys.modules


def manner_of(number: int, count: int) -> str:
    """Of a further launch. `count` is the most configurations that the one before it has met."""
    if number == 1 and count < 2:
        raise Unable(NOT_TUNED)
    return f"with configuration {number} of its autotuners" if number < count or not number else ""


@contextmanager
def choosing(number: int | None, counts: list[int]) -> Iterator[None]:
    """Adds to `counts` how many configurations each autotuner that is met has."""
    if number is None or not is_loaded():
        yield
        return
    kind = sys.modules[AUTOTUNERS].Autotuner
    usual = kind.run

    def run(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        every = tuner.configs
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        configs = tuner.prune_configs(kwargs) if len(every) > 1 else every
        counts.append(len(configs))
        tuner.configs = [configs[number % len(configs)]]
        try:
            return usual(tuner, *args, **kwargs)
        except Exception as error:
            if type(error).__name__ not in UNFIT:
                raise
        finally:
            tuner.configs = every
        return usual(tuner, *args, **kwargs)

    kind.run = run
    try:
        yield
    finally:
        kind.run = usual
