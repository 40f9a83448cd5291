"""A reference whose steps cannot be seen, such as NumPy code. It counts as one fused step."""

import contextlib
import math
import random
from collections.abc import Callable
from dataclasses import replace

import torch

from opgate.core.storages import copies_of, differ
from opgate.core.tensors import Tensors, as_doubles, as_tensor, is_float, is_inexact, name_of
from opgate.ensemble import binding
from opgate.ensemble.binding import Perturbation, grid_of
from opgate.ensemble.jumps import Choices
from opgate.ensemble.noise import STEP
from opgate.ensemble.roundings import Precision, Record, Rounding
from opgate.ensemble.run import Function, Run
from opgate.ensemble.surroundings import OnDevice

Outputs = dict[str, torch.Tensor]


def _as_real(tensor: torch.Tensor, real: torch.dtype) -> torch.Tensor:
    if not is_inexact(tensor):
        return tensor
    return tensor.to(real.to_complex() if tensor.is_complex() else real)


def _usual_size(values: torch.Tensor) -> float:
    sizes = as_doubles(values).nan_to_num(0, 0, 0).abs()
    return float(sizes[sizes > 0].median()) if sizes.any() else 0.0


def plain_run(function: Function, arguments: Tensors, device: torch.device) -> Outputs:
    """What the function returns for copies of the arguments, and those that it changes."""
    copies = copies_of(arguments)
    versions = {label: each._version for label, each in copies.items() if not each.is_inference()}
    with OnDevice(device):
        results = function(copies)
    results = {label: as_tensor(each) for label, each in results.items()}
    return results | {
        label: as_tensor(each)
        for label, each in copies.items()
        if label not in results
        and (
            differ(each, arguments[label])
            or (label in versions and each._version != versions[label])
        )
    }


def attempt_plain_run(function: Function, arguments: Tensors, device: torch.device) -> Outputs:
    try:
        return {label: each.cpu() for label, each in plain_run(function, arguments, device).items()}
    except Exception:
        return {}


def agree(own: Outputs, wide: Outputs) -> bool:
    """Roughly. Code that reads bits, takes a pointer or draws numbers depends on the dtype."""
    for label, each in own.items():
        if label not in wide or each.shape != wide[label].shape:
            return False
        a, b = as_doubles(each), as_doubles(wide[label])
        near = ((a - b).abs() <= (a.abs() + _usual_size(a)) / 8) | (a == b) | ~a.isfinite()
        if 10 * int(near.sum()) < 9 * a.numel():
            return False
    return True


class OpaqueReference:
    """It runs on the widest dtype that it takes, and for which it means the same."""

    def __init__(
        self,
        function: Function,
        arguments: Tensors,
        device: torch.device,
        precision: Precision,
        why: str,
    ) -> None:
        self.precision = precision
        self._function = function
        self._arguments = arguments
        self._device = device
        self.runs_native_code = False
        self._real: torch.dtype | None = None
        own: Outputs = {}
        error = None
        try:
            own = self._found = plain_run(function, arguments, device)
        except Exception as raised:
            error = raised
        for real in (torch.float64, torch.float32):
            with contextlib.suppress(Exception):
                if agree(own, wide := self._run_on(real, lambda each: each)):
                    self._real, self._found, error = real, wide, None
                    break
        if error is not None:
            raise error
        self._dtypes = {label: each.dtype for label, each in own.items()}
        self.is_in_float64 = self._real == torch.float64
        self.remark = (
            f"the reference could not be watched ({why}), so it ran on "
            f"{name_of(self._real) if self._real else 'its own dtypes'} as one fused step"
        )

    def _run_on(self, real: torch.dtype, change: Callable[[torch.Tensor], torch.Tensor]) -> Outputs:
        arguments = {
            label: _as_real(change(_as_real(each, torch.float64)), real)
            if is_inexact(each)
            else each
            for label, each in self._arguments.items()
        }
        return plain_run(self._function, arguments, self._device)

    def as_written(self) -> dict[str, torch.Tensor]:
        return attempt_plain_run(self._function, self._arguments, self._device)

    def golden(self, choices: Choices) -> Run:
        outputs = {label: _as_real(each, torch.float64) for label, each in self._found.items()}
        record = Record(
            used=Rounding.WIDE_STEPS, lifts_data=True, dtypes=set(self._dtypes.values())
        )
        return Run(outputs, self._dtypes, record)

    def noisy(self, golden: Run, choices: Choices, rounding: Rounding, seed: int) -> Run:
        draws = random.Random(seed)
        terms = max((size for each in self._arguments.values() for size in each.shape), default=1)
        size = self.precision.unit * (2 * STEP + math.sqrt(terms))
        narrow = self.precision.narrow if Rounding.WIDE_STEPS in rounding else None
        rough = grid_of(narrow).roundoff * math.sqrt(2) if narrow else 0

        def shaken(values: torch.Tensor, absolute: float = 0, relative: float = 0) -> torch.Tensor:
            if values.layout != torch.strided or binding.are_whole(values, 2**8):
                return values
            how = Perturbation(size + rough + relative, absolute)
            return binding.perturb(values, how, draws.getrandbits(32), in_place=False)

        found = self._found
        # It may check its arguments, as for symmetry or a sum of 1.
        with contextlib.suppress(Exception):
            found = self._run_on(self._real, shaken) if self._real else found
        outputs = {}
        for label, first in self._found.items():
            values = _as_real(found.get(label, first), torch.float64)
            if self._is_copied(first):
                values = first
            elif is_inexact(first):
                # The golden has the errors of its own dtype, and no input tells where terms cancel.
                own = torch.finfo(first.dtype).eps / 2 if first.dtype.to_real().itemsize < 8 else 0
                values = shaken(values, 0 if self._real else (size + own) * _usual_size(first), own)
                # A kernel may round a factor of each row, such as a norm's.
                generator = torch.Generator().manual_seed(draws.getrandbits(32))
                rows = (*values.shape[:-1], 1) if values.dim() else ()
                factors = 1 + rough * torch.randn(rows, generator=generator, device="cpu").double()
                values = values * factors.to(values.device)
            outputs[label] = values
        return replace(golden, outputs=outputs)

    def _is_copied(self, values: torch.Tensor) -> bool:
        """Whether a float64 output has only values that the arguments have."""
        if values.dtype != torch.float64:
            return False
        given = [each for each in self._arguments.values() if is_float(each)]
        pool = torch.cat([values.new_zeros(1), *(as_tensor(each).flatten() for each in given)])
        return bool(torch.isin(values.flatten()[:8], pool).all() and torch.isin(values, pool).all())
