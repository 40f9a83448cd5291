"""A user's reference as something that can be run with noise: watched, or else from outside."""

import contextlib
import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import torch

from opgate.ensemble import binding
from opgate.ensemble.binding import Perturbation, grid_of
from opgate.ensemble.calls import Arguments, copied_storage, labelled, results_of
from opgate.ensemble.jumps import Choices, Jumps, Site
from opgate.ensemble.noise import NARROW, STEP, Noise, Precision, Rounding
from opgate.ensemble.shadows import Shadows, Unwatchable
from opgate.ensemble.surroundings import OnDevice, Surroundings, attention_by_its_formula
from opgate.ensemble.watch import Record, Watch
from opgate.tensors import as_doubles, as_tensor, bits_of, is_inexact, name_of


@dataclass
class Run:
    """What the reference returned, and the arguments that it wrote. Inexact ones are in float64."""

    outputs: dict[str, torch.Tensor]
    # As the reference gives them for the arguments' own dtypes. One is left out if that is unknown.
    dtypes: dict[str, torch.dtype]
    record: Record
    sites: dict[int, Site] = field(default_factory=dict)


class Reference(Protocol):
    precision: Precision
    # How it is judged, where that is not the usual way.
    remark: str

    def golden(self, choices: Choices) -> Run: ...

    def noisy(self, golden: Run, choices: Choices, rounding: Rounding, seed: int) -> Run: ...


class WatchedReference:
    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Arguments,
        device: torch.device,
        precision: Precision,
    ) -> None:
        self.precision = precision
        self.remark = ""
        # Whether the golden rounds where the reference casts to 16 bits.
        self.keeps_casts = False
        self._function = function
        self._arguments = arguments
        self._device = device

    def golden(self, choices: Choices) -> Run:
        return self._run(Jumps(choices), Record(), None)

    def noisy(self, golden: Run, choices: Choices, rounding: Rounding, seed: int) -> Run:
        if rounding is Rounding.FLIPS:
            # Two runs in turn make opposite draws, so that each value gets to both sides.
            generator = torch.Generator().manual_seed(seed // 2)
            jumps = Jumps(choices, golden.sites, generator, 1 - seed % 2 * 2)
            return self._run(jumps, Record(has_loop=True), None)
        noise = Noise(rounding, self.precision, golden.record.has_loop, seed)
        return self._run(Jumps(choices, golden.sites), golden.record, noise)

    def _run(self, jumps: Jumps, record: Record, noise: Noise | None) -> Run:
        shadows = Shadows()
        watch = Watch(shadows, jumps, self.precision, record, noise, self.keeps_casts)
        arguments = self._arguments.on_storages(
            lambda tensor: (
                shadows.stand_in_for(tensor.untyped_storage())
                if is_inexact(tensor)
                else copied_storage(tensor)
            )
        )
        tensors = {label: each.detach() for label, each in arguments.tensors().items()}
        surroundings = Surroundings(self._device, watch, noise is None and not record.has_loop)
        try:
            with attention_by_its_formula(), surroundings, watch:
                returned = arguments.pass_to(self._function)
            given = self._arguments.tensors()
            outputs = dict(labelled(returned, "result")) | {
                label: each
                for label, each in tensors.items()
                if (shadows.is_written(each) if is_inexact(each) else differ(each, given[label]))
            }
            run = Run({}, {}, record)
            for label, each in outputs.items():
                values = watch.read(each, False) if isinstance(each, torch.Tensor) else each
                values = as_tensor(values)
                run.outputs[label] = values if is_inexact(values) else values.clone()
                run.dtypes[label] = each.dtype if isinstance(each, torch.Tensor) else values.dtype
        finally:
            watch.restore_integers()
        run.sites = {
            number: site for number, site in jumps.sites.items() if number not in watch.idle_orders
        }
        return run


def differ(a: torch.Tensor, b: torch.Tensor) -> bool:
    """In shape, or in any bit."""
    a, b = as_tensor(a), as_tensor(b)
    if a.element_size() > 8 or a.dtype != b.dtype:
        return a.shape != b.shape or not torch.equal(bits_of(a), bits_of(b))
    bits = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[a.element_size()]
    return not torch.equal(a.view(bits), b.view(bits))


def _root_mean_square(values: torch.Tensor) -> float:
    return float(values.nan_to_num(0, 0, 0).square().mean().sqrt()) if values.numel() else 0.0


class OpaqueReference:
    """One whose steps cannot be seen. It counts as a single fused step, on the widest dtype that it
    takes and for which it means the same."""

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Arguments,
        device: torch.device,
        precision: Precision,
        why: str,
    ) -> None:
        self.precision = precision
        self._function = function
        self._arguments = arguments
        self._device = device
        own, error = None, None
        try:
            own = self._call(None, lambda each: each)
        except Exception as raised:
            error = raised
        self._real: torch.dtype | None = None
        found = own
        for real in (torch.float64, torch.float32):
            with contextlib.suppress(Exception):
                wide = self._call(real, lambda each: each)
                if own is None or _agree(own, wide):
                    self._real, found = real, wide
                    break
        if found is None:
            assert error is not None
            raise error
        self._found = found
        self._dtypes = {label: each.dtype for label, each in (own or {}).items() if label in found}
        self.remark = (
            f"the reference could not be watched ({why}), so it ran on "
            f"{name_of(self._real) if self._real else 'its own dtypes'} as one fused step"
        )

    def _call(
        self, real: torch.dtype | None, change: Callable[[torch.Tensor], torch.Tensor]
    ) -> dict[str, torch.Tensor]:
        def widened(tensor: torch.Tensor) -> torch.Tensor:
            if real is None or not is_inexact(tensor):
                return tensor
            changed = change(tensor.to(torch.complex128 if tensor.is_complex() else torch.float64))
            return changed.to(real.to_complex() if tensor.is_complex() else real)

        before = self._arguments.map(widened)
        arguments = before.copy()
        with OnDevice(self._device):
            results = results_of(arguments.pass_to(self._function))
        given = before.tensors()
        return results | {
            label: as_tensor(each)
            for label, each in arguments.tensors().items()
            if differ(each, given[label])
        }

    def golden(self, choices: Choices) -> Run:
        outputs = {label: _widest(each) for label, each in self._found.items()}
        record = Record(other_roundings=Rounding.WIDE_STEPS, dtypes=set(self._dtypes.values()))
        return Run(outputs, self._dtypes, record)

    def noisy(self, golden: Run, choices: Choices, rounding: Rounding, seed: int) -> Run:
        draws = random.Random(seed)
        terms = max((max(each.shape, default=1) for each in self._arguments.tensors().values()), default=1)
        size = self.precision.unit * (2 * STEP + math.sqrt(terms))
        narrow = self.precision.narrow if Rounding.WIDE_STEPS in rounding else None
        rough = grid_of(narrow).roundoff * math.sqrt(2) if narrow else 0

        def shaken(values: torch.Tensor, how: Perturbation) -> torch.Tensor:
            if values.layout != torch.strided or binding.are_whole(values, 2**8):
                return values
            return binding.perturb(values, how, draws.getrandbits(32), in_place=False)

        try:
            found = self._call(self._real, lambda each: shaken(each, Perturbation(size + rough)))
        except Exception:
            # It checks its arguments, as for symmetry or a sum of 1.
            found = self._found
        outputs = {}
        for label, first in self._found.items():
            values = _widest(found.get(label, first))
            if not is_inexact(first):
                outputs[label] = values
            elif first.dtype == torch.float64 and self._is_copied(label):
                outputs[label] = first
            else:
                # The golden has the errors of the dtype in which the reference gave it.
                own = torch.finfo(first.dtype).eps / 2 * (self._real is None or first.itemsize < 8)
                absolute = (size + own) * _root_mean_square(first.abs().double()) * (own > size or not self._real)
                values = shaken(values, Perturbation(size + rough + own, absolute))
                generator = torch.Generator().manual_seed(draws.getrandbits(32))
                of_rows = torch.randn(*values.shape[:-1], 1, generator=generator).to(values.device)
                outputs[label] = values * (1 + rough * of_rows.double().reshape(*values.shape[:-1], *[1][: values.dim()]))
        return replace(golden, outputs=outputs)

    def _is_copied(self, label: str) -> bool:
        """Whether all its values fit 16 bits, as those do that were only moved."""
        values = self._found[label]
        narrow = self.precision.narrow
        return narrow in NARROW and values.numel() >= 8 and torch.equal(values.to(narrow).double(), values)


def _widest(tensor: torch.Tensor) -> torch.Tensor:
    if not is_inexact(tensor):
        return tensor
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


def _agree(own: dict[str, torch.Tensor], wide: dict[str, torch.Tensor]) -> bool:
    """Roughly. Code that reads bits, or takes a pointer, may give nonsense for another dtype."""
    for label, each in own.items():
        if label not in wide or each.shape != wide[label].shape:
            return False
        a, b = as_doubles(each), as_doubles(wide[label])
        near = (a - b).abs() <= 0.25 * (a.abs() + _root_mean_square(a))
        if 2 * int((near | (a == b) | (a.isnan() & b.isnan())).sum()) < a.numel():
            return False
    return True


def open_reference(
    function: Callable[..., Any], arguments: Arguments, device: torch.device, precision: Precision
) -> tuple[Reference, Run]:
    """With its golden. Raises what the reference raises, if it runs in no way."""
    watched = WatchedReference(function, arguments, device, precision)
    try:
        run = watched.golden(Choices())
    except Exception as error:
        why = str(error) if isinstance(error, Unwatchable) else _why(error)
    else:
        return _with_casts_that_matter(watched, run)
    opaque = OpaqueReference(function, arguments, device, precision, why)
    return opaque, opaque.golden(Choices())


def _why(error: Exception) -> str:
    if "data pointer" in str(error) or "numpy" in str(error).lower():
        return "it leaves PyTorch"
    return f"in float64 it raises {type(error).__name__}: {str(error).partition(chr(10))[0]}"


def _with_casts_that_matter(reference: WatchedReference, run: Run) -> tuple[Reference, Run]:
    """An output may be the very error of a cast, as in x - x.bfloat16(). Then casts are no noise."""
    if Rounding.CASTS not in run.record.roundings():
        return reference, run
    zeros = [label for label, each in run.outputs.items() if each.numel() and not each.any()]
    if zeros:
        reference.keeps_casts = True
        kept = reference.golden(Choices())
        if any(kept.outputs[label].any() for label in zeros if label in kept.outputs):
            return reference, kept
        reference.keeps_casts = False
    return reference, run
