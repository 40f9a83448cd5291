"""A user's reference as something that can be run with noise."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch

from opgate.core.tensors import Tensors
from opgate.ensemble.jumps import Choices, Site
from opgate.ensemble.roundings import Precision, Record, Rounding

# Gives its results by their labels. One under an argument's label is that argument's new value.
Function = Callable[[Tensors], dict[str, Any]]


@dataclass
class Run:
    """What the reference returned, and the arguments that it wrote. Inexact ones are in float64."""

    outputs: dict[str, torch.Tensor]
    # As the reference gives them for the arguments' own dtypes. One is left out if that is unknown.
    dtypes: dict[str, torch.dtype]
    record: Record
    sites: dict[int, Site] = field(default_factory=dict)
    # The arguments whose values it takes for nothing but to update them. None if that is unknown.
    unread: set[str] | None = None
    # Of a golden: the runs about it that were small enough to keep, by precision and seed.
    noisy: dict[tuple[Precision, int], "Run"] = field(default_factory=dict)

    def nbytes(self) -> int:
        held = [*self.outputs.values(), *(site.value for site in self.sites.values())]
        return sum(each.untyped_storage().nbytes() for each in held)


class Reference(Protocol):
    precision: Precision
    # How it is judged, where that is not the usual way.
    remark: str
    is_in_float64: bool
    # Other than PyTorch's or NumPy's, which check their arguments.
    runs_native_code: bool

    def as_written(self) -> dict[str, torch.Tensor]:
        """A plain run on the arguments' own dtypes. Empty if it raises."""

    def golden(self, choices: Choices) -> Run: ...

    def noisy(self, golden: Run, choices: Choices, rounding: Rounding, seed: int) -> Run: ...
