"""One call of a reference, which judges the results of any kernel. Every door comes here."""

from collections.abc import Collection
from dataclasses import replace

import torch

from opgate.core.tensors import Tensors, is_inexact, name_of
from opgate.ensemble.advice import advice_on
from opgate.ensemble.chance import state_outside_pytorch, varies
from opgate.ensemble.golden import Golden, Level, Places, Results
from opgate.ensemble.jumps import Choices
from opgate.ensemble.ladder import Verdict, climb, levels_of, meets
from opgate.ensemble.opaque import plain_run
from opgate.ensemble.references import open_reference
from opgate.ensemble.roundings import Precision
from opgate.ensemble.run import Function
from opgate.ensemble.step import NARROW


def _narrowest(dtypes: set[torch.dtype]) -> torch.dtype | None:
    return next((dtype for dtype in NARROW if dtype in dtypes), None)


class Example:
    def __init__(
        self,
        function: Function,
        arguments: Tensors,
        device: torch.device,
        compute_dtype: str | None,
        accumulate: str | None,
        seed: int = 0,
    ) -> None:
        """Computes the golden, and raises what the reference raises."""
        self.arguments = arguments
        # One that the kernel has needed before. Finer ones are tried only if it does not pass.
        self.likely_level = ""
        self._call = function, arguments, device
        self._compute_dtype, self._seed = compute_dtype, seed
        self._given = arguments.values()
        self._dtypes = {each.dtype.to_real() for each in self._given if is_inexact(each)}
        is_declared = compute_dtype in ("float16", "bfloat16")
        self._precision = Precision(
            getattr(torch, str(compute_dtype)) if is_declared else _narrowest(self._dtypes),
            is_declared,
            allows_tf32=compute_dtype == "tf32",
            accumulate=accumulate,
        )
        state = state_outside_pytorch()
        self.reference, self.run = open_reference(*self._call, self._precision)
        self._may_be_random = self.run.record.lifts_data or state_outside_pytorch() != state

    @property
    def has_declared_precision(self) -> bool:
        return self._compute_dtype is not None

    def passes_with_narrow_steps(self, results: Results) -> bool:
        """Where every step may round to its 16-bit dtype, or to bfloat16."""
        for narrow in dict.fromkeys([self._precision.narrow or torch.bfloat16, torch.bfloat16]):
            other = Example(*self._call, name_of(narrow), self._precision.accumulate, self._seed)
            golden, levels = other.golden_for(other._dtypes_in(results))
            # The finer levels are those that the results have failed already.
            if climb(golden, levels[-1:], results, tells_smallest_seen=False).outcome != "fail":
                return True
        return False

    def _dtypes_in(self, results: Results) -> dict[str, torch.dtype]:
        return {label: results[label].dtype for label in self.run.outputs if label in results}

    def draw(self) -> Results:
        return plain_run(*self._call)

    def is_random(self) -> bool:
        return self._may_be_random and varies(self.draw)

    def dtypes_of(self, label: str, ignored: Collection[str] = ()) -> list[torch.dtype]:
        """The dtype that a result should have, and then those that it may have instead."""
        run = self.run
        wanted = run.dtypes.get(label, run.outputs[label].dtype)
        others = {torch.int32} if wanted == torch.int64 else set()
        # A reference that never casts back leaves the dtype to the kernel.
        inexact = [
            dtype
            for other, dtype in run.dtypes.items()
            if dtype.is_floating_point and other not in ignored
        ]
        if wanted.is_floating_point and all(dtype.itemsize >= 4 for dtype in inexact):
            others |= {each for each in self._dtypes if 2 <= each.itemsize < wanted.itemsize}
            if any(each.element_size() == 1 and each.dtype != torch.bool for each in self._given):
                others |= set(NARROW)
            if self._dtypes != {torch.float64}:
                others.add(torch.float32)
        return [wanted, *sorted(others - {wanted}, key=str)]

    def golden_for(
        self, dtypes: dict[str, torch.dtype], places: Places | None = None
    ) -> tuple[Golden, list[Level]]:
        """For results of these dtypes, with the levels that they may meet."""
        record = self.run.record
        seen = self._dtypes | record.dtypes | {each.to_real() for each in dtypes.values()}
        precision = self.reference.precision = replace(
            self._precision,
            narrow=self._precision.narrow or _narrowest(seen),
            is_float64={each for each in seen if each.is_floating_point} == {torch.float64},
        )
        levels = levels_of(precision, record.roundings(), self._compute_dtype == "float32")
        return Golden(self.reference, self.run, Choices(), dtypes, self._seed, places or {}), levels

    def judge(
        self, results: Results, places: Places | None = None, tells_smallest_seen: bool = True
    ) -> Verdict:
        dtypes = self._dtypes_in(results)
        golden, levels = self.golden_for(dtypes, places)
        is_pinned = self._compute_dtype == "float32"
        names = [each.name for each in levels]
        first = names.index(self.likely_level) if self.likely_level in names else 0
        verdict = climb(golden, levels[first:], results, is_pinned, tells_smallest_seen)
        if first and verdict.outcome != "pass":
            golden, _ = self.golden_for(dtypes, places)
            if any(meets(golden, each, results) for each in levels[:first]):
                verdict = climb(golden, levels, results, is_pinned, tells_smallest_seen)
        if verdict.outcome == "fail" and self._compute_dtype is None:
            verdict.advice = advice_on(verdict, results, self._seed)
        return verdict
