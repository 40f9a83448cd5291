"""The noise of one run of an ensemble: how far each kind of step may be off."""

import math
import random

import torch

from opgate.ensemble import binding
from opgate.ensemble.binding import Dependence, Grid, Perturbation, grid_of
from opgate.ensemble.operations import (
    CANCELLING,
    CANCELLING_LOSSES,
    ON_FAST_TANH,
    Kind,
)
from opgate.ensemble.roundings import Precision, Record, Rounding, operand_grid, roundings_of, tf32
from opgate.ensemble.step import NARROW, Step

# In unit roundoffs of float32, as a standard deviation: one step, with its approximate instruction.
STEP = 4
# A fused operator that has no rule of its own counts as so many sums.
FUSED_STEPS = 4
# The fast tanh is off by up to 2^-11, which a sigmoid halves.
FAST_TANH = 2.0**-13
# Tensor cores cut their sums toward zero. For each term, in unit roundoffs: the loss where signs
# are random, and the further loss where they agree.
CUT_PER_TERM, CUT_PER_TERM_OF_ONE_SIGN = 0.03, 0.45
# In roundings: tensor cores cut a tf32 operand, and do not round it; and a 16-bit operand that is
# scaled by a constant has so few values that their errors do not quite cancel.
CUT_OPERAND_BIAS, SCALED_OPERAND_BIAS = 3.5, 0.06
# Hopper adds float8 products with 13 fraction bits. Libraries start a new sum after so many terms.
HOPPER_UNIT, PROMOTED_EVERY = 2.0**-14, 128


def _root_mean_square(values: torch.Tensor) -> float:
    return float(torch.linalg.vector_norm(values)) / math.sqrt(max(values.numel(), 1))


def _share_of_means(values: torch.Tensor, dim: int) -> float:
    """Of their size: what the values along an axis have in common, beyond chance."""
    if not values.dim() or not (size := _root_mean_square(values)):
        return 0
    share = (_root_mean_square(values.mean(dim)) / size) ** 2 - 1 / values.shape[dim]
    return math.sqrt(share) if share > 0 else 0


def _corner(values: torch.Tensor) -> torch.Tensor:
    return values.as_strided([min(size, 16) for size in values.shape], values.stride())


def _starts_constant(values: torch.Tensor) -> bool:
    corner = _corner(values)
    first = corner.as_strided([1] * corner.dim(), corner.stride())
    return corner.numel() > 1 and torch.equal(corner, first.expand_as(corner)) and bool(first)


def _share_of_powers_of_two(values: torch.Tensor) -> float:
    """Among those of a corner that are not zero. They take no noise."""
    fractions = _corner(values).real.frexp().mantissa.abs_()
    return int((fractions == 0.5).sum()) / max(int(fractions.count_nonzero()), 1)


def _largest(values: torch.Tensor) -> float:
    return abs(float(values.real.nan_to_num(0, 0, 0).max())) if values.numel() else 0.0


class Noise:
    """Changes a step's operands before it runs, and its results afterwards."""

    def __init__(self, rounding: Rounding, precision: Precision, record: Record, seed: int) -> None:
        self.rounding = rounding
        self.precision = precision
        self._record = record
        self._random = random.Random(seed)
        # Rounding to nearest is biased where values crowd, as in x + eps. Some runs must show that.
        self._to_nearest = seed % 4 == 1
        is_wide = Rounding.WIDE_STEPS in rounding and precision.narrow is not None
        self._wide = grid_of(precision.narrow) if is_wide else None
        self._rounds_operands = Rounding.OPERANDS in rounding
        self._rounds_narrow_steps = Rounding.NARROW_STEPS in rounding

    def _perturb(self, values: torch.Tensor, how: Perturbation, in_place: bool) -> torch.Tensor:
        return binding.perturb(values, how, self._random.getrandbits(32), in_place)

    def _round(
        self, values: torch.Tensor, grid: Grid, in_place: bool, relative: float = 0
    ) -> torch.Tensor:
        seed = 0 if self._to_nearest and not relative else self._random.getrandbits(32)
        return binding.round_at_random(values, grid, relative, seed, in_place)

    def _perturb_operands(self, step: Step, names: list[str], how: Perturbation) -> None:
        # Later steps see an operand that is changed in place, so its noise must be of their kind.
        is_slight = not how.absolute and (self._wide or how.relative < 2**8 * self.precision.unit)
        for name in names:
            values = step.arguments[name]
            may_change = name in step.operation.written or (is_slight and name in step.temporaries)
            in_place = bool(may_change) and binding.is_dense(values)
            step.arguments[name] = self._perturb(values, how, in_place)

    def _one_of(self, step: Step, names: list[str]) -> list[str]:
        """Of a product's two factors one carries the noise of both: the cheaper that takes any."""
        if len(names) != 2 or step.kind is not Kind.PRODUCT:
            return names
        by_size = sorted(names, key=lambda name: step.arguments[name].numel())
        if self._are_whole(step, by_size[:1]):
            return by_size[1:]
        spared = _share_of_powers_of_two(step.arguments[by_size[0]])
        is_other_better = spared > 0.3 and spared > _share_of_powers_of_two(
            step.arguments[by_size[1]]
        )
        return by_size[1:] if is_other_better else by_size[:1]

    def _are_whole(self, step: Step, names: list[str], bits: int = 11) -> bool:
        return all(binding.are_whole(step.arguments[name], 2**bits) for name in names)

    def before(self, step: Step) -> None:
        kind = step.kind
        if kind in (Kind.MOVE, Kind.ORDER):
            if step.changes_dtype and step.narrows and step.dtype == torch.float32:
                step.after = [Perturbation(2.0**-24, dependence=Dependence.ALIKE_UNLESS_EXACT)]
            return
        if self._wide:
            for name in step.given_wide():
                step.arguments[name] = self._round(step.arguments[name], self._wide, False)
        # PyTorch rounds a number to the tensor's dtype, except for a factor or a divisor.
        is_narrow = step.dtype in NARROW
        rounds = self._rounds_narrow_steps or not is_narrow
        if rounds and step.operation.name not in ("mul", "div"):
            number = step.number_as_rounded()
            step.arguments |= {} if number is None else {"other": number}
        if kind is Kind.FUNCTION:
            self._before_function(step)
        elif kind in (Kind.ARITHMETIC, Kind.STAIRCASE, Kind.COMPARISON):
            self._before_arithmetic(step)
        else:
            self._before_sum(step)

    def _before_arithmetic(self, step: Step) -> None:
        size = STEP * self.precision.unit
        # A factor that float32 does not hold is rounded, even where the product would be exact.
        is_rounded = step.dtype == torch.float32 and step.number_as_rounded() is not None
        dependence = Dependence.ALIKE if is_rounded else Dependence.ALIKE_UNLESS_EXACT
        step.after = [Perturbation(size, dependence=dependence)]
        # Each part of a complex product is a sum, whose two terms may cancel.
        if step.operation.name not in ("add", "sub", "rsub"):
            factors = [name for name in step.operands if step.arguments[name].is_complex()]
            self._perturb_operands(step, factors, Perturbation(size))
        divisor = step.arguments.get("other", 1)
        if step.operation.name in ("div", "floor_divide"):
            # A kernel may multiply by the reciprocal, which even an exact quotient shows.
            is_whole = isinstance(divisor, torch.Tensor) or divisor == round(divisor.real, 0)
            # A large 16-bit value is whole for want of digits, and is no count.
            bits = (grid_of(each).fraction_bits for each in step.origins() if each in NARROW)
            if is_whole and self._are_whole(step, list(step.operands), min(bits, default=11)):
                step.after = [Perturbation(size, dependence=Dependence.ALIKE_UNLESS_WHOLE)]
            elif "other" in step.operands:
                self._perturb_operands(step, ["other"], Perturbation(size, 0, 0, Dependence.ALIKE))
            elif isinstance(divisor, float | int) and abs(math.frexp(divisor)[0]) != 0.5:
                step.arguments["other"] = divisor * (1 + self._random.gauss(0, size))
        elif step.operation.name == "mul":
            if grid := self._operand_grid(step):
                self._round_operands(step, grid)
            elif step.number in self._record.summed_steps:
                self._reassociate(step)

    def _reassociate(self, step: Step) -> None:
        """A weighted sum of a product's results may be found as another product, of other operands.

        FlashAttention's backward pass takes sum(P * dP) from the 16-bit output in this way. As far
        as the terms of a row agree, that error does not average out over them.
        """
        for name, operand in step.operands.items():
            if operand.product_noise:
                narrow = self._rounds_operands and self.precision.narrow
                own = grid_of(narrow).roundoff if narrow else STEP * self.precision.unit
                self._perturb_operands(step, [name], Perturbation(own, operand.product_noise))
                values = step.arguments[name]
                if shared := operand.product_noise * _share_of_means(values, -1):
                    rows = values.new_zeros(*values.shape[:-1], 1)
                    rows = self._perturb(rows, Perturbation(0, shared), in_place=True)
                    step.arguments[name] = values + rows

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

    def _note_product_noise(self, step: Step, relative: float) -> None:
        if self._record.summed_steps and step.kind is Kind.PRODUCT:
            sizes = [_root_mean_square(step.arguments[name]) for name in step.factors()]
            step.product_noise = relative * math.prod(sizes) * math.sqrt(2 * step.terms())

    def _operand_grid(self, step: Step) -> Grid | None:
        if not self._rounds_operands:
            return None
        return operand_grid(step, self.precision, self._record.has_loop)

    def _round_operands(self, step: Step, grid: Grid) -> None:
        """An operand that the grid holds gets the noise of partial sums, or of a scale put in."""
        names = all_names = step.factors()
        if all(step.operands[name].is_exact for name in names) and not step.given_wide():
            names = self._one_of(step, names)
        relative = grid.roundoff * math.sqrt(len(all_names) / len(names))
        for name in names:
            step.arguments[name] = self._round(step.arguments[name], grid, False, relative)
        self._note_product_noise(step, grid.roundoff)
        bias = self._random.choice((-1, 1)) * grid.roundoff
        bias *= CUT_OPERAND_BIAS if grid == tf32() else SCALED_OPERAND_BIAS
        step.after.append(Perturbation(grid.roundoff, bias=bias))

    def _before_sum(self, step: Step) -> None:
        """An error of each term stands for those of the running sum, where terms cancel."""
        kind, terms, unit = step.kind, step.terms(), self.precision.unit
        names = step.factors() if kind is Kind.PRODUCT else list(step.operands)
        if kind is Kind.SCATTER:
            # What it does not add to keeps its value.
            names = [name for name in names if name != "self"]
        is_exact = kind in (Kind.SUM, Kind.PRODUCT, Kind.SCATTER) and self._are_whole(step, names)
        if is_exact and not (self.precision.accumulate or self._outgrows_partial_sums(step)):
            step.after = [Perturbation(STEP * unit, dependence=Dependence.ALIKE_UNLESS_EXACT)]
            return
        is_fused = kind is Kind.FUSED and step.operation.name != "mean"
        size = unit * (STEP + math.sqrt(terms) / 2) * (FUSED_STEPS if is_fused else 1)
        size += self._record.lost_shares.get(step.number, 0)
        if kind is Kind.SOFTMAX:
            is_logarithm = "log" in step.operation.name
            absolute = size + 2 * unit * _largest(step.arguments["self"]) if is_logarithm else 0
            step.after = [Perturbation(size, absolute)]
            how = Perturbation(STEP * unit, dependence=Dependence.ALIKE)
            self._perturb_operands(step, names, how)
            return
        of_terms, of_total = self._accumulator_noise(step, names, terms)
        if step.operation.name in CANCELLING_LOSSES:
            of_total = of_total._replace(absolute=size)
        if step.taps() > 1 and step.dtype in NARROW and self._rounds_narrow_steps:
            of_terms = math.hypot(of_terms, grid_of(step.dtype).roundoff * math.sqrt(step.taps()))
            of_total = of_total._replace(relative=math.hypot(of_total.relative, of_terms / 2))
        if terms > 2**6 and names and all(_starts_constant(step.arguments[each]) for each in names):
            # Equal terms are each rounded the same way.
            of_total = of_total._replace(relative=of_total.relative + unit * min(terms, 2**14) / 4)
        step.after = [
            Perturbation(STEP * unit, dependence=Dependence.ALIKE_UNLESS_EXACT)
            if kind is Kind.SCATTER
            else of_total._replace(relative=math.hypot(size, of_total.relative))
        ]
        size = math.hypot(size, of_terms)
        if self._record.takes_gradients:
            self._note_product_noise(step, size / 2)
        if grid := self._operand_grid(step):
            self._round_operands(step, grid)
            if size < grid.roundoff / 2:
                return
        elif self._wide and (self.precision.is_declared or not step.is_float8()):
            size = math.hypot(size, self._wide.roundoff)
        chosen = self._one_of(step, names)
        if chosen:
            size *= math.sqrt(len(names) / len(chosen))
            self._perturb_operands(step, chosen, Perturbation(size))

    def _outgrows_partial_sums(self, step: Step) -> bool:
        """Whether a product of given whole numbers passes those that a 16-bit dtype holds."""
        names = step.factors()
        if not (grid := self._operand_grid(step)):
            return False
        size = math.prod(_root_mean_square(step.arguments[name]) for name in names)
        reach = step.terms() * self._agreement(step, names) + 4 * math.sqrt(step.terms())
        is_given = all(step.operands[name].is_exact for name in names)
        return is_given and size * reach > 2 ** (grid.fraction_bits + 1)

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
        is_narrow = any(dtype.itemsize <= 2 for dtype in step.origins())
        if not is_product or not (precision.allows_tf32 or is_narrow):
            return 0, Perturbation(0)
        agreement = self._agreement(step, names) if terms > 2**8 or step.is_float8() else 1
        cut = terms * precision.unit * (CUT_PER_TERM + CUT_PER_TERM_OF_ONE_SIGN * agreement)
        if not step.is_float8():
            return cut / 2, Perturbation(cut)
        chain = terms if precision.accumulate else min(terms, PROMOTED_EVERY)
        size = HOPPER_UNIT * (0.8 + math.sqrt(chain / 32) / 2 + chain / 400)
        lost = HOPPER_UNIT * chain * min(0.35, chain / 1024) * agreement
        return size + cut / 2, Perturbation(size + cut + lost)

    def _agreement(self, step: Step, names: list[str]) -> float:
        """Near 1 where all terms of its sums have one sign, and near 0 where signs are random."""
        share = 1.0
        for name in names:
            values = step.arguments[name]
            # Terms agree too where each row or column has a sign of its own.
            dims = [dim for dim in range(-min(values.dim(), 2), 0) if values.shape[dim] >= 16]
            share *= max((_share_of_means(values, dim) for dim in dims), default=1)
        return share if math.isfinite(share) else 1.0

    def _grid_of_results(self, step: Step) -> Grid | None:
        """A result that is only stored is not rounded to 16 bits: the comparator allows that."""
        if not (self.rounding or self.precision.accumulate):
            return None
        precision, rounding = self.precision, roundings_of(step)
        if step.operation.name == "add" and precision.accumulate in ("bfloat16", "float16"):
            return grid_of(getattr(torch, precision.accumulate))
        if rounding is Rounding.WIDE_STEPS and precision.is_declared:
            return self._wide
        is_read = step.number < 0 or step.number in self._record.read_steps
        if not (is_read and rounding and rounding in self.rounding):
            return None
        if step.dtype not in NARROW:
            return self._wide
        own = grid_of(step.dtype)
        return min(own, self._wide) if self._wide and precision.is_declared else own

    def changes_results(self, step: Step) -> bool:
        return bool(step.after or self._grid_of_results(step))

    def after(self, step: Step, results: list[torch.Tensor]) -> None:
        grid = self._grid_of_results(step)
        for values in results:
            for how in step.after:
                self._perturb(values, how, in_place=True)
            if grid:
                self._round(values, grid, in_place=True)
