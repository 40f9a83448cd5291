"""Runs a reference under the watch, or from outside where that cannot be."""

import weakref
from bdb import BdbQuit

import torch

from opgate.core.memory import is_out_of_memory
from opgate.core.storages import copied_storage, differ, is_plain, on_storages
from opgate.core.tensors import Tensors, as_tensor, is_inexact
from opgate.ensemble.jumps import Choices, Jumps
from opgate.ensemble.noise import Noise
from opgate.ensemble.opaque import OpaqueReference, attempt_plain_run
from opgate.ensemble.roundings import Precision, Record, Rounding
from opgate.ensemble.run import Function, Reference, Run
from opgate.ensemble.shadows import Unwatchable, Widened
from opgate.ensemble.surroundings import Surroundings, attention_by_its_formula
from opgate.ensemble.watch import Watch


class WatchedReference:
    def __init__(
        self,
        function: Function,
        arguments: Tensors,
        device: torch.device,
        precision: Precision,
    ) -> None:
        self.precision = precision
        self.remark, self.is_in_float64, self.runs_native_code = "", True, False
        # Whether the golden rounds where the reference casts to 16 bits.
        self.keeps_casts = False
        self._has_kept_tensors = False
        self._function = function
        self._arguments = arguments
        self._device = device
        self._widened: Widened = {}

    def as_written(self) -> dict[str, torch.Tensor]:
        return attempt_plain_run(self._function, self._arguments, self._device)

    def golden(self, choices: Choices) -> Run:
        run = self._run(Jumps(choices), Record(), None)
        # It has filled a cache, and so takes other steps from now on.
        return self._run(Jumps(choices), Record(), None) if self._has_kept_tensors else run

    def noisy(self, golden: Run, choices: Choices, rounding: Rounding, seed: int) -> Run:
        if rounding is Rounding.FLIPS:
            # Two runs in turn make opposite draws, so that each value gets to both sides.
            generator = torch.Generator().manual_seed(seed // 2)
            jumps = Jumps(choices, golden.sites, generator, 1 - seed % 2 * 2)
            return self._run(jumps, Record(has_loop=True), None)
        return self.run_with(golden, choices, Noise(rounding, self.precision, golden.record, seed))

    def run_with(self, golden: Run, choices: Choices, noise: Noise) -> Run:
        return self._run(Jumps(choices, golden.sites), golden.record, noise)

    def _run(self, jumps: Jumps, record: Record, noise: Noise | None) -> Run:
        watch = Watch(jumps, self.precision, record, noise, self.keeps_casts, self._widened)
        try:
            return self._run_under(watch, jumps, noise is None)
        finally:
            self._has_kept_tensors = watch.make_real()

    def _run_under(self, watch: Watch, jumps: Jumps, is_exact: bool) -> Run:
        shadows, record = watch.shadows, watch.record
        tensors = on_storages(
            self._arguments,
            lambda tensor: (
                shadows.stand_in_for(tensor.untyped_storage())
                if is_inexact(tensor)
                else copied_storage(tensor)
            ),
        )
        watch.handed_out += map(weakref.ref, tensors.values())
        surroundings = Surroundings(self._device, watch, is_exact and not record.has_loop)
        try:
            with attention_by_its_formula(), surroundings, watch:
                returned = self._function(tensors)
            given = self._arguments
            plain = {label: each for label, each in tensors.items() if is_plain(each)}
            outputs = returned | {
                label: each
                for label, each in plain.items()
                if label not in returned
                and (
                    watch.has_written(each) or (not is_inexact(each) and differ(each, given[label]))
                )
            }
            unread = {
                label
                for label, each in plain.items()
                if each.untyped_storage() not in watch.read_storages
            }
            run = Run({}, {}, record, unread=unread)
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


def open_reference(
    function: Function, arguments: Tensors, device: torch.device, precision: Precision
) -> tuple[Reference, Run]:
    """With its golden. Raises what the reference raises, if it runs in no way."""
    watched = WatchedReference(function, arguments, device, precision)
    try:
        run = watched.golden(Choices())
    except Exception as error:
        if is_out_of_memory(error) or isinstance(error, BdbQuit):
            raise
        why = str(error) if isinstance(error, Unwatchable) else _why(error)
        is_native = "data pointer" in str(error) or "not PyTorch's own" in why
    else:
        return _with_casts_that_matter(watched, run)
    opaque = OpaqueReference(function, arguments, device, precision, why)
    opaque.runs_native_code = is_native
    return opaque, opaque.golden(Choices())


def _why(error: Exception) -> str:
    if "data pointer" in str(error) or "numpy" in str(error).lower():
        return "it leaves PyTorch"
    return f"in float64 it raises {type(error).__name__}: {str(error).partition(chr(10))[0]}"


def _with_casts_that_matter(reference: WatchedReference, run: Run) -> tuple[Reference, Run]:
    """Casts are no noise where an output is their very error, as in x - x.bfloat16()."""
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
