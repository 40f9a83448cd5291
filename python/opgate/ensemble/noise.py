"""Where a correct kernel may round, and by how much: the noise of one run of an ensemble."""

import enum
import math
import random
from dataclasses import dataclass, field
from typing import Any

import torch

from opgate.ensemble import binding
from opgate.ensemble.binding import Dependence, Grid, Perturbation, grid_of
from opgate.ensemble.operations import CANCELLING, ON_FAST_TANH, Kind, Operation

NARROW = (torch.bfloat16, torch.float16)  # the coarser first

# In unit roundoffs of float32, as a standard deviation: one step, with its approximate instruction.
STEP = 4
# The fast tanh is off by up to 2^-11, which a sigmoid halves.
FAST_TANH = 2.0**-13
# Tensor cores cut their sums toward zero. For each term, in unit roundoffs: the loss where signs
# are random, and the further loss where they agree.
CUT_PER_TERM, CUT_PER_TERM_OF_ONE_SIGN = 0.03, 0.25
# Hopper adds float8 products with 13 fraction bits. Libraries start a new sum after so many terms.
HOPPER_UNIT, PROMOTED_EVERY = 2.0**-14, 128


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


@dataclass
class Step:
    """One call of an operator on float64 values."""

    operation: Operation
    kind: Kind
    arguments: dict[str, Any]
    # The inexact tensors among them that it reads, with the origins of each.
    operands: dict[str, frozenset[torch.dtype]]
    # Those that were given in a wide dtype.
    given_wide: list[str]
    dtype: torch.dtype
    changes_dtype: bool
    # What the noise before the call leaves for after it.
    after: list[Perturbation] = field(default_factory=list)

    def factors(self) -> list[str]:
        """Of a product: the operands that are multiplied, and not added afterwards."""
        added = ("self",) if "add" in self.operation.name else ()
        return [name for name in self.operands if name not in (*added, "bias", "attn_mask")]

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

    def is_outer_product(self) -> bool:
        if self.operation.name != "mul" or len(self.operands) != 2 or self.operation.written:
            return False
        a, b = (self.arguments[name].shape for name in self.operands)
        pairs = list(zip(reversed(a), reversed(b), strict=False))
        widens_a = any(x == 1 < y for x, y in pairs) or math.prod(b[: -len(a)]) > 1
        widens_b = any(y == 1 < x for x, y in pairs) or math.prod(a[: -len(b)]) > 1
        return widens_a and widens_b and min(len(a), len(b)) > 0

    def is_on_wide_matrix(self) -> bool:
        """Whether it multiplies a vector with a matrix that holds data given in a wide dtype."""
        names = self.factors()
        if len(names) != 2 or "conv" in self.operation.name:
            return False
        a, b = (self.arguments[name] for name in names)
        rows, columns = a.shape[-2] if a.dim() > 1 else 1, b.shape[-1] if b.dim() > 1 else 1
        matrix = names[0] if rows > columns else names[1]
        return min(rows, columns) == 1 and torch.float32 in self.operands[matrix]


def operand_grid(step: Step, precision: Precision, has_loop: bool) -> Grid | None:
    """To what a product's operands may be rounded.

    A product with a vector does not go to the tensor cores, unless a kernel can join many.
    """
    is_thin = step.is_outer_product() or (step.kind is Kind.PRODUCT and step.is_on_wide_matrix())
    if not (has_loop if is_thin else step.kind is Kind.PRODUCT):
        return None
    origins = {dtype for name in step.factors() for dtype in step.operands[name]}
    origins |= {step.dtype, precision.narrow} if precision.is_declared else {step.dtype}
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


def _root_mean_square(values: torch.Tensor) -> float:
    return float(torch.linalg.vector_norm(values)) / math.sqrt(max(values.numel(), 1))


def _largest(values: torch.Tensor) -> float:
    return abs(float(values.real.nan_to_num(0, 0, 0).max())) if values.numel() else 0.0


class Noise:
    """Changes a step's operands before it runs, and its results afterwards."""

    def __init__(self, rounding: Rounding, precision: Precision, has_loop: bool, seed: int) -> None:
        self.rounding = rounding
        self.precision = precision
        self._has_loop = has_loop
        self._random = random.Random(seed)
        is_wide = Rounding.WIDE_STEPS in rounding and precision.narrow is not None
        self._wide = grid_of(precision.narrow) if is_wide else None

    def _perturb(self, values: torch.Tensor, how: Perturbation, in_place: bool) -> torch.Tensor:
        return binding.perturb(values, how, self._random.getrandbits(32), in_place)

    def _round(
        self, values: torch.Tensor, grid: Grid, in_place: bool, relative: float = 0
    ) -> torch.Tensor:
        seed = self._random.getrandbits(32)
        return binding.round_at_random(values, grid, relative, seed, in_place)

    def _perturb_operands(self, step: Step, names: list[str], how: Perturbation) -> None:
        for name in names:
            step.arguments[name] = self._perturb(step.arguments[name], how, in_place=False)

    def _are_whole(self, step: Step, names: list[str]) -> bool:
        return all(binding.are_whole(step.arguments[name], 2**11) for name in names)

    def before(self, step: Step) -> None:
        kind = step.kind
        if kind in (Kind.MOVE, Kind.ORDER):
            return
        if self._wide:
            for name in step.given_wide:
                step.arguments[name] = self._round(step.arguments[name], self._wide, False)
        if step.dtype in NARROW and Rounding.NARROW_STEPS in self.rounding:
            self._round_numbers(step)
        if kind is Kind.FUNCTION:
            self._before_function(step)
        elif kind in (Kind.ARITHMETIC, Kind.STAIRCASE, Kind.COMPARISON):
            self._before_arithmetic(step)
        else:
            self._before_sum(step)

    def _round_numbers(self, step: Step) -> None:
        """PyTorch rounds a number to the tensor's dtype, except for a factor or a divisor."""
        other = step.arguments.get("other")
        if isinstance(other, float | int) and step.operation.name not in ("mul", "div"):
            rounded = float(torch.tensor(float(other), dtype=step.dtype, device="cpu"))
            step.arguments["other"] = rounded if math.isfinite(rounded) else other

    def _before_arithmetic(self, step: Step) -> None:
        size = STEP * self.precision.unit
        step.after = [Perturbation(size, dependence=Dependence.ALIKE_UNLESS_EXACT)]
        divisor = step.arguments.get("other")
        if step.operation.name in ("div", "floor_divide"):
            # A kernel may multiply by the reciprocal, which even an exact quotient shows.
            is_whole = isinstance(divisor, torch.Tensor) or divisor == round(divisor.real, 0)
            if is_whole and self._are_whole(step, list(step.operands)):
                return
            if "other" in step.operands:
                self._perturb_operands(step, ["other"], Perturbation(size, 0, 0, Dependence.ALIKE))
            elif isinstance(divisor, float | int) and abs(math.frexp(divisor)[0]) != 0.5:
                step.arguments["other"] = divisor * (1 + self._random.gauss(0, size))
        elif Rounding.OPERANDS in self.rounding and (
            grid := operand_grid(step, self.precision, self._has_loop)
        ):
            self._round_operands(step, grid)

    def _before_function(self, step: Step) -> None:
        size = STEP * self.precision.unit
        name, absolute = step.operation.name, 0.0
        is_on_tanh = name in ON_FAST_TANH and step.arguments.get("approximate", name) not in (
            *("none", "gelu", "gelu_backward"),
        )
        if (name in CANCELLING or (is_on_tanh and self._wide)) and step.operands:
            first = step.arguments[next(iter(step.operands))]
            absolute = FAST_TANH if is_on_tanh and self._wide else size
            absolute *= min(2, _largest(first.abs()))
        inner = self._wide.roundoff if self._wide else size / 2
        self._perturb_operands(
            step, list(step.operands), Perturbation(inner, dependence=Dependence.ALIKE)
        )
        step.after = [Perturbation(size, absolute, dependence=Dependence.ALIKE)]

    def _round_operands(self, step: Step, grid: Grid) -> None:
        """An operand that the grid holds gets the noise of partial sums, or of a scale put in."""
        for name in step.factors():
            step.arguments[name] = self._round(step.arguments[name], grid, False, grid.roundoff)
        # Tensor cores cut a tf32 operand, and do not round it.
        bias = self._random.choice((-2, 2)) * grid.roundoff if grid == tf32() else 0
        step.after.append(Perturbation(grid.roundoff, bias=bias))

    def _before_sum(self, step: Step) -> None:
        """An error of each term stands for those of the running sum, where terms cancel."""
        kind, terms, unit = step.kind, step.terms(), self.precision.unit
        names = step.factors() if kind is Kind.PRODUCT else list(step.operands)
        if kind is Kind.SCATTER:
            # What it does not add to keeps its value.
            names = [name for name in names if name != "self"]
        is_exact = kind in (Kind.SUM, Kind.PRODUCT, Kind.SCATTER) and self._are_whole(step, names)
        if is_exact and not self.precision.accumulate:
            step.after = [Perturbation(STEP * unit, dependence=Dependence.ALIKE_UNLESS_EXACT)]
            if kind is Kind.PRODUCT and terms > 2**8:
                step.after = [Perturbation(STEP * unit)] if self._may_overrun(step) else step.after
            return
        size = unit * (STEP + math.sqrt(terms) / 2)
        if kind is Kind.SOFTMAX:
            is_logarithm = "log" in step.operation.name
            absolute = size + 2 * unit * _largest(step.arguments["self"]) if is_logarithm else 0
            step.after = [Perturbation(size, absolute)]
            how = Perturbation(STEP * unit, dependence=Dependence.ALIKE)
            self._perturb_operands(step, names, how)
            return
        of_terms, of_total = self._accumulator_noise(step, names, terms)
        step.after = [
            Perturbation(STEP * unit, dependence=Dependence.ALIKE_UNLESS_EXACT)
            if kind is Kind.SCATTER
            else of_total._replace(relative=math.hypot(size, of_total.relative))
        ]
        size = math.hypot(size, of_terms)
        grid = operand_grid(step, self.precision, self._has_loop)
        if grid and Rounding.OPERANDS in self.rounding:
            self._round_operands(step, grid)
            if size < grid.roundoff / 2:
                return
        elif self._wide:
            size = math.hypot(size, self._wide.roundoff)
        self._perturb_operands(step, names, Perturbation(size))

    def _may_overrun(self, step: Step) -> bool:
        """Whether a sum of whole products may pass the integers that float32 holds."""
        sizes = [_largest(step.arguments[name].abs()) for name in step.factors()]
        return math.prod(sizes) * step.terms() > 2**24

    def _accumulator_noise(
        self, step: Step, names: list[str], terms: int
    ) -> tuple[float, Perturbation]:
        """What an accumulator other than float32's adds: to each term, and to the total."""
        precision = self.precision
        is_product = step.kind is Kind.PRODUCT and len(names) == 2
        if precision.accumulate in ("bfloat16", "float16"):
            roundoff = grid_of(getattr(torch, precision.accumulate)).roundoff
            size = roundoff * math.sqrt(terms) / 2
            # Small terms are lost in a large total.
            lost = min(0.5, terms * roundoff * self._agreement(step, names)) / 4
            return size, Perturbation(size, bias=self._random.choice((-1, 1)) * lost * lost * 4)
        if not is_product or (precision.narrow is None and not precision.allows_tf32):
            is_float8 = False
            if not is_product:
                return 0, Perturbation(0)
        is_float8 = all(
            any(dtype.itemsize == 1 for dtype in step.operands[name]) for name in names
        )
        is_narrow = any(dtype.itemsize <= 2 for name in names for dtype in step.operands[name])
        if not (is_narrow or precision.allows_tf32) or (terms <= 2**8 and not is_float8):
            return 0, Perturbation(0)
        agreement = self._agreement(step, names)
        cut = terms * precision.unit * (CUT_PER_TERM + CUT_PER_TERM_OF_ONE_SIGN * agreement)
        if not is_float8:
            return cut / 2, Perturbation(cut)
        chain = terms if precision.accumulate else min(terms, PROMOTED_EVERY)
        size = HOPPER_UNIT * (2 + chain / 128)
        lost = HOPPER_UNIT * chain * 0.2 * agreement
        return size + cut / 2, Perturbation(size + cut + lost)

    def _agreement(self, step: Step, names: list[str]) -> float:
        """Near 1 where all terms of its sums have one sign, and near 0 where signs are random."""
        share = 1.0
        for name in names:
            values = step.arguments[name]
            # Terms agree too where each row or column has a sign of its own.
            means = [values.mean(dim) for dim in range(-min(values.dim(), 2), 0)]
            means = [each for each in means if each.numel() * 16 <= values.numel()] or [values]
            share *= max(map(_root_mean_square, means)) / (_root_mean_square(values) or 1)
        return share if math.isfinite(share) else 1.0

    def after(self, step: Step, results: list[torch.Tensor], is_read: bool) -> None:
        """A result that is only stored gets no 16-bit rounding. The comparator knows of that one."""
        rounding = roundings_of(step)
        grid = self._wide if rounding is Rounding.WIDE_STEPS else None
        if rounding and rounding in self.rounding and step.dtype in NARROW:
            grid = grid_of(step.dtype)
        if grid and self._wide and self.precision.is_declared:
            grid = min(grid, self._wide)
        if step.operation.name == "add" and self.precision.accumulate in ("bfloat16", "float16"):
            grid, is_read = grid_of(getattr(torch, self.precision.accumulate)), True
        if rounding is Rounding.WIDE_STEPS and self.precision.is_declared:
            is_read = True
        if step.changes_dtype and step.kind is Kind.MOVE and step.dtype == torch.float32:
            step.after = [Perturbation(2.0**-24, dependence=Dependence.ALIKE_UNLESS_EXACT)]
        for values in results:
            for how in step.after:
                self._perturb(values, how, in_place=True)
            if grid and is_read:
                self._round(values, grid, in_place=True)
