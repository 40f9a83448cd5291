"""The native part of the rule, python/native/ensemble.cpp, for tensors on any device."""

import ctypes
import enum
import functools
import math
import weakref
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import torch

from opgate import native
from opgate.tensors import as_doubles, name_of


def _ask(step: str, **request: Any) -> Any:
    return native.ask("opgate_answer_for_ensembles", step=step, **request)["value"]


@functools.cache
def _passes() -> ctypes.CDLL:
    library = ctypes.CDLL(str(native.tree() / native.MODULE))
    array, size, real = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_double
    number, seed = ctypes.c_int, ctypes.c_uint32
    library.opgate_round_at_random.argtypes = [array, array, size, number, number, real, seed]
    library.opgate_perturb.argtypes = [array, array, size, real, real, real, number, seed]
    library.opgate_are_whole.argtypes = [array, size, real]
    library.opgate_are_whole.restype = ctypes.c_bool
    return library


class Grid(NamedTuple):
    fraction_bits: int
    min_exponent: int
    roundoff: float  # the root mean square of one rounding's relative error


@functools.cache
def grid_of(dtype: torch.dtype) -> Grid:
    return Grid(*_ask("grid", dtype=name_of(dtype)))


@functools.cache
def unspecified() -> torch.Tensor:
    """The NaN that stands for what a reference has not written."""
    return torch.tensor(_ask("unspecified"), device="cpu").view(torch.float64)


class Dependence(enum.IntEnum):
    """As in golden/ensemble/noise.h."""

    INDEPENDENT = 0
    ALIKE = 1
    ALIKE_UNLESS_EXACT = 2
    ALIKE_UNLESS_WHOLE = 3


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
    values = values.resolve_conj().resolve_neg().cpu()
    return values if is_dense(values) else values.contiguous()


def _doubles_in(values: torch.Tensor) -> int:
    return values.numel() * values.element_size() // 8


def _apply(
    values: torch.Tensor, in_place: bool, function: Callable[..., None], *arguments: Any
) -> torch.Tensor:
    source = _on_host(values)
    target = source if in_place or source is not values else torch.empty_like(source)
    function(source.data_ptr(), target.data_ptr(), _doubles_in(source), *arguments)
    if in_place and target is not values:
        return values.copy_(target)
    return target.to(values.device)


def round_at_random(
    values: torch.Tensor, grid: Grid, relative: float, seed: int, in_place: bool
) -> torch.Tensor:
    return _apply(values, in_place, _passes().opgate_round_at_random, *grid[:2], relative, seed)


class Perturbation(NamedTuple):
    relative: float
    absolute: float = 0
    bias: float = 0
    dependence: Dependence = Dependence.INDEPENDENT


def perturb(values: torch.Tensor, how: Perturbation, seed: int, in_place: bool) -> torch.Tensor:
    return _apply(values, in_place, _passes().opgate_perturb, *how, seed)


def are_whole(values: torch.Tensor, largest: float) -> bool:
    # The first few tell as a rule, and spare a device the copy.
    if values.device.type != "cpu" and bool(values.flatten()[:8].real.frac().any()):
        return False
    values = _on_host(values)
    return bool(_passes().opgate_are_whole(values.data_ptr(), _doubles_in(values), largest))


def difference_of_draws(draws: torch.Tensor) -> str:
    """A dense row of int64 for each element: the reference's draws, then the kernel's."""
    return str(_ask("draws", draws=draws.data_ptr(), size=draws.numel(), count=draws.shape[1] // 2))


@dataclass(frozen=True)
class Allowance:
    """As in golden/ensemble/ensemble_comparator.h."""

    base: int
    allowed: int
    extra: int
    flips: int
    is_capped: bool
    narrow: str | None


@dataclass(frozen=True)
class Judgement:
    """As there too. `worst` is the place of the worst element, and `allowed` its range."""

    severity: float
    reason: str
    pooled_severity: float = math.inf
    relative_error: float = math.inf
    slope_limit: float = 0
    errors: int = 0
    pattern: str = ""
    worst: list[int] | None = None
    allowed: str = ""
    figures: dict[str, float] | None = None

    @property
    def passes(self) -> bool:
        return self.severity <= 1


def is_discrete(dtype: torch.dtype) -> bool:
    """Such values come from a choice or a quantiser, and are judged by their codes."""
    return dtype.itemsize == 1 or not (dtype.is_floating_point or dtype.is_complex)


def codes_of(values: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Integers as they are, and 8-bit floats by their place in the order of all."""
    if not dtype.is_floating_point:
        return values.to(torch.int64)
    bits = values.to(dtype).view(torch.uint8).to(torch.int64)
    return torch.where(values.float().isnan(), 256, torch.where(bits < 128, bits, 128 - bits))


class Comparator:
    """Holds a tensor's golden, takes the runs of its ensembles, and judges results."""

    def __init__(self, golden: torch.Tensor, dtype: torch.dtype) -> None:
        self.dtype = dtype
        self.shape = golden.shape
        self.is_discrete = is_discrete(dtype)
        self._judged_as = torch.int64 if self.is_discrete else dtype.to_real()
        self._codes = self._stored(golden) if self.is_discrete else None
        self.golden = self._doubles(golden)
        self._output = _ask(
            "open",
            dtype=name_of(self._judged_as),
            shape=list(self.golden.shape),
            golden=self.golden.data_ptr(),
            codes=self._codes.data_ptr() if self._codes is not None else 0,
        )
        weakref.finalize(self, _ask, "close", output=self._output)

    def _stored(self, values: torch.Tensor) -> torch.Tensor:
        values = values.cpu()
        if self.is_discrete:
            return codes_of(values, self.dtype).contiguous()
        return (torch.view_as_real(values) if values.is_complex() else values).contiguous()

    def _doubles(self, values: torch.Tensor) -> torch.Tensor:
        return as_doubles(self._stored(values) if self.is_discrete else values.cpu()).contiguous()

    def _ask(self, step: str, **request: Any) -> Any:
        """Tensors go by address, and `request` keeps them alive."""
        fields = {
            name: value.data_ptr() if isinstance(value, torch.Tensor) else value
            for name, value in request.items()
        }
        return _ask(step, output=self._output, **fields)

    def add_run(self, ensemble: int, run: torch.Tensor, is_allowed: bool) -> None:
        """`is_allowed` says that a kernel may give this very run, if it is discrete."""
        self._ask("add_run", ensemble=ensemble, run=self._doubles(run))
        if self.is_discrete and is_allowed:
            self._ask("add_to_hull", run=self._stored(run))

    def judge(self, actual: torch.Tensor, allowance: Allowance, explains: bool) -> Judgement:
        if actual.shape != self.shape:
            return Judgement(
                math.inf, f"its shape is {tuple(actual.shape)}, but must be {tuple(self.shape)}"
            )
        return Judgement(
            **self._ask(
                "judge", actual=self._stored(actual), allowance=asdict(allowance), explains=explains
            )
        )

    def scales(self, allowance: Allowance) -> torch.Tensor:
        sigmas = torch.empty_like(self.golden)
        self._ask("scales", allowance=asdict(allowance), sigmas=sigmas)
        return sigmas

    def smallest_seen(self, slope_limit: float) -> float:
        return float(self._ask("smallest_seen", slope_limit=slope_limit))

    def gross_error(self) -> float:
        return float(_ask("gross_error", dtype=name_of(self._judged_as)))

    def is_truncated(self, actual: torch.Tensor, base: int) -> bool:
        return bool(self._ask("is_truncated", actual=self._stored(actual), base=base))

    def went_through(self, narrow: torch.dtype, actual: torch.Tensor, run: torch.Tensor) -> bool:
        return bool(
            self._ask(
                "went_through",
                narrow=name_of(narrow),
                actual=self._stored(actual),
                run=self._doubles(run),
            )
        )
