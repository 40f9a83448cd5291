"""The native part of the rule, python/native/ensemble.cpp, for tensors on any device."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from opgate.core.tensors import FLOAT4_PAIR, as_doubles, name_of
from opgate.native.binding import engine

Allowance = engine.Allowance
Dependence = engine.Dependence
Judgement = engine.OutputJudgement


class Grid(NamedTuple):
    fraction_bits: int
    min_exponent: int
    roundoff: float  # the root mean square of one rounding's relative error


@functools.cache
def grid_of(dtype: torch.dtype) -> Grid:
    grid = engine.Grid.of(name_of(dtype))
    return Grid(grid.fraction_bits, grid.min_exponent, grid.roundoff)


@functools.cache
def unspecified() -> torch.Tensor:
    """The NaN that stands for what a reference has not written."""
    return torch.tensor(engine.UNSPECIFIED, device="cpu").view(torch.float64)


def is_dense(tensor: torch.Tensor) -> bool:
    """Whether its elements fill one stretch of memory, in any order."""
    if tensor.is_contiguous():
        return True
    filled = 1
    for stride, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if size > 1 and stride != filled:
            return False
        filled *= size
    return True


def _on_host(values: torch.Tensor) -> torch.Tensor:
    if values.is_conj() or values.is_neg() or not values.is_cpu:
        values = values.resolve_conj().resolve_neg().cpu()
    return values if is_dense(values) else values.contiguous()


def _apply(
    values: torch.Tensor, in_place: bool, function: Callable[..., None], *arguments: Any
) -> torch.Tensor:
    source = _on_host(values)
    target = source if in_place or source is not values else torch.empty_like(source)
    function(source, target, *arguments)
    if in_place and target is not values:
        return values.copy_(target)
    return target if values.is_cpu else target.to(values.device)


def round_at_random(
    values: torch.Tensor, grid: Grid, relative: float, seed: int, in_place: bool
) -> torch.Tensor:
    return _apply(values, in_place, engine.round_at_random, *grid[:2], relative, seed)


class Perturbation(NamedTuple):
    relative: float
    absolute: float = 0
    bias: float = 0
    dependence: Dependence = Dependence.INDEPENDENT


def perturb(values: torch.Tensor, how: Perturbation, seed: int, in_place: bool) -> torch.Tensor:
    return _apply(values, in_place, engine.perturb, *how, seed)


def are_whole(values: torch.Tensor, largest: float) -> bool:
    # The first few tell as a rule, and spare a device the copy.
    if values.device.type != "cpu" and bool(values.flatten()[:8].real.frac().any()):
        return False
    return engine.are_whole(_on_host(values), largest)


def difference_of_draws(draws: torch.Tensor) -> str:
    """A dense row of int64 for each element: the reference's draws, then the kernel's."""
    return engine.difference_of_draws(draws, draws.shape[1] // 2)


def failure(reason: str) -> Judgement:
    return Judgement(severity=math.inf, reason=reason)


def is_discrete(dtype: torch.dtype) -> bool:
    """Such values come from a choice or a quantiser, and are judged by their codes."""
    return dtype.itemsize == 1 or not (dtype.is_floating_point or dtype.is_complex)


def codes_of(values: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Integers as they are, and narrow floats by their place in the order of all.

    A pair of 4-bit floats becomes two elements.
    """
    if not dtype.is_floating_point:
        return values.to(torch.int64)
    bits = values.to(dtype).view(torch.uint8).to(torch.int64)
    if dtype == FLOAT4_PAIR:
        bits = torch.stack([bits & 15, bits >> 4], -1).flatten(-min(2, bits.dim() + 1))
        return torch.where(bits < 8, bits, 8 - bits)
    # This one has no sign.
    places = bits if "e8m0" in name_of(dtype) else torch.where(bits < 128, bits, 128 - bits)
    return torch.where(values.float().isnan(), 256, places)


class Comparator:
    """Holds a tensor's golden, takes the runs of its ensembles, and judges results."""

    def __init__(self, golden: torch.Tensor, dtype: torch.dtype) -> None:
        self.dtype = dtype
        self.shape = golden.shape
        self.is_discrete = is_discrete(dtype)
        self._judged_as = torch.int64 if self.is_discrete else dtype.to_real()
        codes = self._stored(golden) if self.is_discrete else None
        self.golden = self._doubles(golden)
        self._native = engine.OutputComparator(
            name_of(self._judged_as), self.golden.shape, self.golden, codes
        )

    def _stored(self, values: torch.Tensor) -> torch.Tensor:
        values = values.cpu()
        if self.is_discrete:
            return codes_of(values, self.dtype).contiguous()
        return (torch.view_as_real(values) if values.is_complex() else values).contiguous()

    def _doubles(self, values: torch.Tensor) -> torch.Tensor:
        return as_doubles(self._stored(values) if self.is_discrete else values.cpu()).contiguous()

    def place_in(self, whole: Sequence[int], origin: Sequence[int]) -> None:
        parts = self.golden.dim() - len(whole)  # of a complex number
        if self.dtype == FLOAT4_PAIR:
            whole, origin = ([*each[:-1], 2 * each[-1]] for each in (whole, origin))
        self._native.place_in([*whole, *[2] * parts], [*origin, *[0] * parts])

    def largest_errors(self, actual: torch.Tensor) -> tuple[float, float]:
        """Absolute and relative."""
        if actual.shape != self.shape:
            return math.inf, math.inf
        return self._native.largest_errors(self._stored(actual))

    def add_run(self, ensemble: int, run: torch.Tensor, is_allowed: bool) -> None:
        """`is_allowed` says that a kernel may give this very run, if it is discrete."""
        self._native.add_run(ensemble, self._doubles(run))
        if self.is_discrete and is_allowed:
            self._native.add_to_hull(self._stored(run))

    def judge(self, actual: torch.Tensor, allowance: Allowance, explains: bool) -> Judgement:
        if actual.shape != self.shape:
            return failure(f"its shape is {tuple(actual.shape)}, but must be {tuple(self.shape)}")
        return self._native.judge(self._stored(actual), allowance, explains)

    def scales(self, allowance: Allowance) -> torch.Tensor:
        sigmas = torch.empty_like(self.golden)
        self._native.fill_scales(allowance, sigmas)
        return sigmas

    def smallest_seen(self, slope_limit: float) -> float:
        return self._native.smallest_seen(slope_limit)

    def gross_error(self) -> float:
        return engine.gross_error(name_of(self._judged_as))

    def is_truncated(self, actual: torch.Tensor, base: int) -> bool:
        return self._native.is_truncated(self._stored(actual), base)

    def went_through(self, narrow: torch.dtype, actual: torch.Tensor, run: torch.Tensor) -> bool:
        return self._native.went_through(name_of(narrow), self._stored(actual), self._doubles(run))
