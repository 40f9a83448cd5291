"""Where a correct kernel may round to 16 bits, and which of those places a reference has."""

import enum
from dataclasses import dataclass, field

import torch

from opgate.ensemble.binding import Grid, grid_of
from opgate.ensemble.operations import PLAIN_REDUCTIONS, Kind
from opgate.ensemble.step import NARROW, Step

HALF_MAX = 65504


class Rounding(enum.IntFlag):
    """What an ensemble rounds beyond float32. Its value numbers the ensemble."""

    NONE = 0
    OPERANDS = enum.auto()  # of matrix products, and a few partial sums
    CASTS = enum.auto()  # that the reference writes itself
    NARROW_STEPS = enum.auto()  # those that the reference takes in a 16-bit dtype
    WIDE_STEPS = enum.auto()  # all others, and those inside fused operators
    FLIPS = enum.auto()  # nothing is rounded, but values near a boundary go to either side


@dataclass(frozen=True)
class Precision:
    """What the call's dtypes and the caller's declarations allow."""

    narrow: torch.dtype | None
    is_declared: bool = False  # `narrow` may round every step
    allows_tf32: bool = False
    accumulate: str | None = None
    is_float64: bool = False

    @property
    def unit(self) -> float:
        return 2.0**-52 if self.is_float64 else 2.0**-24


def operand_grid(step: Step, precision: Precision, has_loop: bool) -> Grid | None:
    """To what a product's operands may be rounded."""
    may_round = step.kind is Kind.PRODUCT
    if may_round != has_loop and step.is_thin_product():
        may_round = has_loop
    if not may_round:
        return None
    origins = step.origins()
    origins |= (
        {step.dtype, precision.narrow or step.dtype} if precision.is_declared else {step.dtype}
    )
    for dtype in NARROW:
        if dtype in origins:
            return grid_of(dtype)
    return tf32() if precision.allows_tf32 else None


def tf32() -> Grid:
    return grid_of(torch.float16)._replace(min_exponent=grid_of(torch.float32).min_exponent)


def roundings_of(step: Step) -> Rounding:
    """How the step's result may be rounded to 16 bits."""
    if step.kind in (Kind.MOVE, Kind.ORDER, Kind.COMPARISON):
        return Rounding.CASTS if step.changes_dtype and step.dtype in NARROW else Rounding.NONE
    return Rounding.NARROW_STEPS if step.dtype in NARROW else Rounding.WIDE_STEPS


@dataclass
class Record:
    """What the golden's run finds out about the reference, for the runs after it."""

    # The steps whose results a later step uses. The others are only stored.
    read_steps: set[int] = field(default_factory=set)
    # The multiplications of a matrix product's results that are then summed.
    summed_steps: set[int] = field(default_factory=set)
    # By the numbers of long sums: see Step.lost_share.
    lost_shares: dict[int, float] = field(default_factory=dict)
    has_loop: bool = False
    has_products: bool = False
    has_thin_products: bool = False
    # A product has a computed operand that a kernel may round to float16, which does not hold it.
    overflows_an_operand: bool = False
    # It calls a fused operator whose inner roundings are not known.
    has_unknown_steps: bool = False
    # Some step takes a computed operand of few elements, whose rounding many results then share.
    has_shared_factors: bool = False
    # It takes in data that PyTorch has not made, which may be random.
    lifts_data: bool = False
    # It takes a softmax over no element; or over a row that is all masked.
    averages_nothing: bool = False
    averages_masked: bool = False
    # It takes a softmax; and one whose scores have few digits after the point.
    takes_softmax: bool = False
    has_vast_scores: bool = False
    takes_gradients: bool = False
    dtypes: set[torch.dtype] = field(default_factory=set)
    # The roundings that would change something, whichever results are read.
    used: Rounding = Rounding.NONE
    _results: dict[int, Rounding] = field(default_factory=dict)
    _weighings: set[int] = field(default_factory=set)

    def _note_softmax(self, scores: torch.Tensor, dim: int, is_safe: bool) -> None:
        if not scores.numel():
            self.averages_nothing |= scores.shape[dim] == 0
            return
        # The safe one gives zeros for a row of minus infinity, where the other gives NaN.
        top = scores.amax(dim).nan_to_num(0, 0, -1e9 * is_safe)
        if float(top.abs().max()) > 2**11:
            self.has_vast_scores = True
            self.averages_masked |= bool(((top <= -1e9) | ((top + HALF_MAX).abs() < 256)).any())

    def note(self, step: Step, precision: Precision, made_by: set[int]) -> None:
        """`made_by` are the steps whose results this one is the first to use."""
        self.dtypes.add(step.dtype)
        self.has_products |= step.kind is Kind.PRODUCT
        self.takes_softmax |= "softmax" in step.operation.name
        self.takes_gradients |= torch._C._current_graph_task_id() != -1
        if "softmax" in step.operation.name and "self" in step.arguments:
            self._note_softmax(
                step.arguments["self"], step.arguments["dim"], "safe" in step.operation.name
            )
        self._results[step.number] = roundings_of(step)
        if step.kind is Kind.SUM:
            self.summed_steps |= made_by & self._weighings
        if step.kind in (Kind.MOVE, Kind.ORDER):
            return
        if lost := step.lost_share():
            self.lost_shares[step.number] = lost
        self.has_shared_factors |= any(
            not each.is_exact and step.arguments[name].numel() < 64
            for name, each in step.operands.items()
        )
        is_known = step.kind is not Kind.FUSED or step.operation.name in PLAIN_REDUCTIONS
        self.has_unknown_steps |= bool(step.operands) and not is_known
        grid = operand_grid(step, precision, has_loop=False)
        has_grid = grid is not None
        if grid == grid_of(torch.float16):
            computed = (step.arguments[n] for n in step.factors() if not step.operands[n].is_exact)
            self.overflows_an_operand |= any((each.abs() > HALF_MAX).any() for each in computed)
        if (step.kind is not Kind.ARITHMETIC and not has_grid) or step.given_wide():
            self.used |= Rounding.WIDE_STEPS
        has_number = isinstance(step.arguments.get("other"), float | int)
        if step.dtype in NARROW and (has_number or step.taps() > 1):
            self.used |= Rounding.NARROW_STEPS
        if has_grid:
            self.used |= Rounding.OPERANDS
        elif operand_grid(step, precision, has_loop=True):
            self.has_thin_products = True
        if has_grid or (step.kind is Kind.PRODUCT and self.takes_gradients):
            step.product_noise = 1
        if step.operation.name == "mul" and any(
            each.product_noise for each in step.operands.values()
        ):
            self._weighings.add(step.number)

    def roundings(self) -> Rounding:
        """Those that would change anything."""
        found = self.used | (Rounding.OPERANDS if self.has_thin_products and self.has_loop else 0)
        for rounding in {self._results.get(step, Rounding.NONE) for step in self.read_steps}:
            found |= rounding
        return found
