"""One call of an operator in a watched reference, and what its shapes tell of it."""

import functools
import math
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import torch

from opgate.ensemble.binding import Perturbation
from opgate.ensemble.operations import Kind, Operation
from opgate.ensemble.shadows import Lineage

NARROW = (torch.bfloat16, torch.float16)  # the coarser first
# A shorter sum loses no more than the noise of its roundings allows, and a longer one is split.
LONG_SUM, LONGEST_CHAIN = 2**9, 2**15


@functools.lru_cache(maxsize=256)
def _rounded(number: float, dtype: torch.dtype) -> float:
    return float(torch.tensor(number, dtype=torch.float64, device="cpu").to(dtype))


@dataclass(slots=True)
class Step:
    # In the run. Steps that only some runs take have negative numbers.
    number: int
    operation: Operation
    kind: Kind
    # In float64.
    arguments: dict[str, Any]
    # The inexact tensors among them that it reads.
    operands: dict[str, Lineage]
    # In which the reference takes it. Of a complex step, that of the parts.
    dtype: torch.dtype
    changes_dtype: bool
    # It may be given values that float32 does not hold.
    narrows: bool = False
    # The operands that are computed, and so have noise already. A little more needs no copy.
    temporaries: set[str] = field(default_factory=set)
    # What the noise before the call leaves for after it.
    after: list[Perturbation] = field(default_factory=list)
    product_noise: float = 0

    def factors(self) -> list[str]:
        """Of a product: the operands that are multiplied, and not added afterwards."""
        added = ("self",) if "add" in self.operation.name else ()
        return [name for name in self.operands if name not in (*added, "bias", "attn_mask")]

    def origins(self) -> set[torch.dtype]:
        return {dtype for name in self.factors() for dtype in self.operands[name].origins}

    def given_wide(self) -> list[str]:
        """The operands that are still as they were given, in float32."""
        return [
            name
            for name, each in self.operands.items()
            if each.is_exact and torch.float32 in each.origins
        ]

    def terms(self) -> int:
        """How many terms its longest sum has, as far as the shapes tell."""
        arguments = self.operation.defaults | self.arguments
        tensors = [arguments[name] for name in self.factors()]
        if not tensors or not tensors[0].numel():
            return 1
        first = tensors[0]
        if self.operation.name in ("convolution", "_convolution"):
            return int(arguments["weight"].numel() // arguments["weight"].shape[0])
        if self.operation.name == "convolution_backward":
            return int(max(first.numel() // first.shape[1], arguments["weight"][:, 0].numel()))
        if self.kind is Kind.PRODUCT and "attention" not in self.operation.name:
            return int(first.shape[-1] * (len(first) if self.operation.name == "addbmm" else 1))
        if "normalized_shape" in arguments:
            return math.prod(arguments["normalized_shape"])
        dims = arguments.get("dim")
        if isinstance(dims, int) or dims:
            return math.prod(
                first.shape[dim] if first.dim() else 1
                for dim in ([dims] if isinstance(dims, int) else dims)
            )
        if "dim" in arguments or self.kind is Kind.SUM or self.operation.name == "mean":
            return int(first.numel())
        return int(max(max(each.shape, default=1) for each in tensors))

    def lost_share(self) -> float:
        """Of a long sum, in its worst row: what a running float32 sum may round all one way.

        It drops terms below half of its last place, and rounds nearly equal terms alike.
        """
        is_sum = self.kind in (Kind.SUM, Kind.SOFTMAX) or self.operation.name == "mean"
        if not is_sum or "self" not in self.operands or self.dtype == torch.float64:
            return 0
        values, dims = self.arguments["self"], self.arguments.get("dim")
        if values.is_complex() or (terms := self.terms()) < LONG_SUM:
            return 0
        dims = list(range(values.dim())) if dims in (None, [], ()) else dims
        if self.kind is Kind.SOFTMAX:
            values = (values - values.amax(dims, True)).exp_()
        totals = values.sum(dims, True)
        chain = min(terms, LONGEST_CHAIN) * 2.0**-24
        least = totals.abs() * chain / terms
        lost = torch.where(values.abs() < least, values, 0).sum(dims, True)
        are_alike = values.amax(dims, True) - values.amin(dims, True) < 2 * least
        return float(((lost / totals).abs().nan_to_num(0, 0, 0) + are_alike * chain / 4).max())

    def taps(self) -> int:
        """Of a transposed convolution. PyTorch adds each tap's product in the tensors' dtype."""
        arguments = self.arguments
        if (
            self.operation.name not in ("convolution", "_convolution")
            or not arguments["transposed"]
        ):
            return 1
        return math.ceil(
            float(math.prod(arguments["weight"].shape[2:]) / math.prod(arguments["stride"]))
        )

    def number_as_rounded(self) -> float | None:
        """Its second operand in the step's dtype, if that is a number which the dtype changes."""
        other = self.arguments.get("other")
        if not isinstance(other, float | int) or not self.dtype.is_floating_point:
            return None
        rounded = _rounded(float(other), self.dtype)
        return rounded if math.isfinite(rounded) and rounded != other else None

    def is_float8(self) -> bool:
        """Whether it multiplies two matrices that were quantised to 8-bit floats."""
        return self.kind is Kind.PRODUCT and all(
            any(dtype.itemsize == 1 for dtype in self.operands[name].origins)
            for name in self.factors()
        )

    def is_thin_product(self) -> bool:
        """Whether it goes to the tensor cores only if a kernel joins it with others of a loop."""
        names = self.factors()
        if len(names) != 2 or self.operation.written:
            return False
        a, b = (self.arguments[name].shape for name in names)
        if self.operation.name == "mul":
            size = math.prod(max(x, y) for x, y in zip_longest(a[::-1], b[::-1], fillvalue=1))
            is_outer = size > max(a.numel(), b.numel())
            return is_outer or all(self.operands[name].is_exact for name in names)
        if self.kind is not Kind.PRODUCT or "conv" in self.operation.name:
            return False
        # A vector, times a matrix that holds data which was given in float32.
        rows, columns = a[-2] if len(a) > 1 else 1, b[-1] if len(b) > 1 else 1
        matrix = self.operands[names[0] if rows > columns else names[1]]
        return min(rows, columns) == 1 and torch.float32 in matrix.origins
