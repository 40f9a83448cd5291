"""What the caller of verify has asked for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from opgate.core.tensors import Tensors
from opgate.verifying.subject import Launches


@dataclass
class Options:
    compute_dtype: str | None
    accumulate: str | None
    seed: int
    kinds: Sequence[str] = ()
    skipped: Sequence[str] = ()  # kinds, and words of labels
    is_thorough: bool = False
    compiles: Sequence[str] = ()
    assume: Callable[..., Any] | None = None
    scratch: Sequence[str | int] = ()
    spec: type | None = None
    isolate: bool = False
    only: Sequence[str] = ()
    caller: str = ""
    recording: Launches | None = None
    # Gradients to take in place of those that are drawn, and outputs that a recording lacks.
    incoming: Tensors = field(default_factory=dict)
    unjudged: Sequence[str] = ()
    tells_smallest_seen: bool = True
    is_single: bool = False  # no row follows the example's, not even for other gradients

    @property
    def wants_all(self) -> bool:
        """Even the probes that cost much."""
        return self.is_thorough or bool(self.only)
