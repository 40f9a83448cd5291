"""The reference's verdict on the results of any kernel, for one set of inputs."""

import functools
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace

import torch

from opgate.core.memory import is_out_of_memory, require_memory
from opgate.core.storages import copies_of
from opgate.core.tensors import Tensors, device_of, is_inexact, name_of
from opgate.ensemble.chance import judge_draws
from opgate.ensemble.comparisons import comparisons_of
from opgate.ensemble.example import Example
from opgate.ensemble.excuses import novelty_of, verdict_on_learnt, verdict_on_other_data
from opgate.ensemble.golden import Places
from opgate.ensemble.ladder import Verdict
from opgate.ensemble.shadows import COPIES
from opgate.native.binding import engine
from opgate.verifying.functions import Function, is_gradient, is_result
from opgate.verifying.hooks import Hooks
from opgate.verifying.slices import LARGE, Slices

LEVELS = ("", "float64", "float32", "tf32", "operands", "steps")
Comparisons = dict[str, engine.Comparison]


@dataclass(frozen=True)
class Rules:
    compute_dtype: str | None
    accumulate: str | None
    seed: int
    hooks: Hooks
    tells_smallest_seen: bool


@functools.cache
def has_float64(device: torch.device) -> bool:
    """Some devices refuse it, and some give float32 in its place."""
    try:
        return bool(torch.ones((), dtype=torch.float64, device=device) + 2.0**-40 > 1)
    except (RuntimeError, TypeError):
        return False


def _described(labels: Collection[str]) -> str:
    if list(labels) == ["result"]:
        return "a single result"
    return (
        ", ".join(list(labels)[:4]) + f" and {len(labels) - 4} more" * (len(labels) > 4) or "None"
    )


class Judge:
    def __init__(
        self,
        reference: Function,
        inputs: Tensors,
        rules: Rules,
        probe: engine.PythonCall | None = None,
        level: str = "",
    ) -> None:
        """Raises what the reference raises."""
        self.reference, self.inputs, self.rules = reference, inputs, rules
        self._home = device_of(inputs)
        self.device = self._home if has_float64(self._home) else torch.device("cpu")
        self._probe = probe
        self._novelty = None if probe is None else novelty_of(probe)
        self._slices: Slices | None = None
        # The coarsest that results have met. A probe begins with its example's.
        self.level = level
        self._verdicts: dict[int, Comparisons] = {}
        state = reference.state.tensors  # which no slice cuts
        if sum(each.numel() for label, each in inputs.items() if label not in state) >= LARGE:
            self._find_slices()
        try:
            self.first = self._example_in(self._spans()[0])
        except Exception as error:
            if not is_out_of_memory(error) or self._slices or not self._find_slices():
                raise
            self.first = self._example_in(self._spans()[0])
        self.remarks = reference.remarks
        self.labels = list(self.first.run.outputs)
        self.is_random = self.first.is_random()

    def _find_slices(self) -> bool:
        self._slices = Slices(
            self.reference, self.inputs, self._home, list(self.reference.state.tensors)
        )
        return bool(self._slices.axes)

    @property
    def is_sliced(self) -> bool:
        return bool(self._slices and self._slices.axes)

    def _spans(self) -> list[tuple[tuple[int, int], ...]]:
        return list(self._slices or [()])

    def _example_in(self, spans: tuple[tuple[int, int], ...]) -> Example:
        inputs = self._slices.inputs_in(self.inputs, spans) if self._slices else self.inputs
        for label, each in inputs.items():
            what = f"judging {label}, of shape {tuple(self.inputs[label].shape)},"
            require_memory(COPIES * 8 * each.numel(), self.device, what)
        if self.device != self._home:
            inputs = copies_of(inputs, self.device)
        rules = self.rules
        return Example(
            self.reference, inputs, self.device, rules.compute_dtype, rules.accumulate, rules.seed
        )

    def _places_in(self, example: Example, spans: tuple[tuple[int, int], ...]) -> Places:
        if not (self._slices and self._slices.axes):
            return {}
        outputs = example.run.outputs
        return {
            label: self._slices.place_of(label, each.shape, spans)
            for label, each in outputs.items()
        }

    def shapes_of_results(self) -> dict[str, torch.Size]:
        places = self._places_in(self.first, self._spans()[0])
        return {
            label: torch.Size(places[label][0] if places else each.shape)
            for label, each in self.first.run.outputs.items()
        }

    def bytes_of_results(self) -> int:
        run = self.first.run
        return sum(
            shape.numel() * run.dtypes.get(label, run.outputs[label].dtype).itemsize
            for label, shape in self.shapes_of_results().items()
            if label not in self.inputs
        )

    def misfit(self, results: Tensors, wanted: Collection[str], may_be_anywhere: bool) -> str:
        """A sentence on results that have not the structure or the types of the reference's."""
        run = self.first.run
        if results.keys() != set(wanted):
            found, expected = (
                _described([label for label in each if is_result(label)])
                for each in (results, wanted)
            )
            if found != expected:
                return f"the kernel returns {found}, but the reference returns {expected}"
        if any(each.dtype != run.dtypes.get(label, each.dtype) for label, each in results.items()):
            # The watch only infers dtypes, and some operators have rules of their own.
            plain = self.first.reference.as_written()
            run.dtypes.update({label: plain[label].dtype for label in plain.keys() & run.dtypes})
        places = self._places_in(self.first, self._spans()[0])
        gradients = list(filter(is_gradient, run.outputs))
        for label, result in results.items():
            golden = run.outputs[label]
            # The kernel's module may hold its tensors in another dtype than the reference's.
            is_its_own = is_gradient(label) or label in self.reference.state.tensors
            if result.dtype not in (allowed := self.first.dtypes_of(label, gradients)) and not (
                is_its_own and is_inexact(result) and is_inexact(golden)
            ):
                return f"{label} is {name_of(result.dtype)}, but must be {name_of(allowed[0])}"
            shape = tuple(places[label][0] if places else golden.shape)
            # A choice at a tie may decide the shape.
            if tuple(result.shape) != shape and (
                places or not (run.sites or self.is_random) or results.keys() != set(wanted)
            ):
                return f"{label} has the shape {tuple(result.shape)}, but must have {shape}"
            if result.is_meta or (
                golden.device == self._home != result.device
                and golden.dim()
                and not may_be_anywhere
            ):
                return f"{label} is on {result.device}, but must be on {self._home}"
        missing = [label for label in wanted if label not in results]
        return f"the reference sets {missing[0]}, and the kernel does not" if missing else ""

    def comparisons(
        self, results: Tensors, digest: int, draw: Callable[[], Tensors]
    ) -> Comparisons:
        """`draw` launches the kernel again, which only a random reference needs."""
        key = 0 if self.is_random else digest
        if key not in self._verdicts:
            self._verdicts[key] = (
                self._of_draws(results, draw)
                if self.is_random
                else self._of_either_numbers(results)
            )
        return self._verdicts[key]

    def _of_draws(self, results: Tensors, draw: Callable[[], Tensors]) -> Comparisons:
        outcome, reason = judge_draws(self.first.draw, draw, results)
        label = next((each for each in results if reason.startswith(each)), next(iter(results)))
        reason = reason.removeprefix(f"{label}: ")
        why = {"warning": reason} if outcome == "pass" else {"reason": reason, "check": "values"}
        return {label: engine.Comparison(label=label, verdict=outcome, **why)}

    def _verdict_of(self, example: Example, results: Tensors, places: Places) -> Verdict:
        if self._novelty is not None:
            return verdict_on_learnt(example, results, self._novelty, places)
        if self._probe is not None:
            return verdict_on_other_data(example, results, places)
        return example.judge(results, places, self.rules.tells_smallest_seen)

    def _of_either_numbers(self, results: Tensors) -> Comparisons:
        """A kernel may get its numbers in float32, which `1 - beta` magnifies in Python, unseen."""
        found = self._of_values(results)
        if _have_failed(found) and any(each.dtype == torch.float32 for each in results.values()):
            template = self.reference.template.in_float32()
            if template is not None:
                reference = replace(self.reference, template=template)
                # The reference need not take them.
                with suppress(Exception):
                    other = Judge(reference, self.inputs, self.rules, self._probe, self.level)
                    if not _have_failed(again := other._of_values(results)):
                        self.level = other.level
                        return again
        return found

    def _of_values(self, results: Tensors) -> Comparisons:
        merged: Comparisons = {}
        all_spans = self._spans()
        for number, spans in enumerate(all_spans):
            example = self._example_in(spans) if number else self.first
            example.run.dtypes, example.likely_level = self.first.run.dtypes, self.level
            places = {
                label: each
                for label, each in self._places_in(example, spans).items()
                if label in results
            }
            parts = {
                label: _part_of(each, example.run.outputs[label].shape, places[label][1])
                if places and label in places
                else each
                for label, each in results.items()
                if label in example.run.outputs
            }
            parts = {label: each.cpu() for label, each in parts.items()}
            found = self.rules.hooks.verdicts(parts, example.run.outputs) or _with_figures(
                self._verdict_of(example, parts, places), parts, example.reference.remark
            )
            if _have_failed(found):
                for label, each in found.items():
                    if each.reason and number + 1 < len(all_spans):
                        where = _notation(parts[label].shape, *places[label])
                        each.reason += f". That is in {where}, and no later slice was judged"
                return found
            met = (each.level for each in found.values())
            self.level = max([self.level, *met], key=LEVELS.index)
            merged = {label: _worse(merged.get(label), each) for label, each in found.items()}
        return merged


def _have_failed(comparisons: Comparisons) -> bool:
    return any(each.verdict == "fail" for each in comparisons.values())


def _part_of(tensor: torch.Tensor, shape: torch.Size, origin: Collection[int]) -> torch.Tensor:
    return tensor[
        tuple(slice(start, start + size) for start, size in zip(origin, shape, strict=True))
    ]


def _notation(shape: torch.Size, whole: Collection[int], origin: Collection[int]) -> str:
    parts = [
        ":" if size == full else f"{start}:{start + size}"
        for size, full, start in zip(shape, whole, origin, strict=True)
    ]
    return f"the slice [{', '.join(parts)}]"


def _with_figures(verdict: Verdict, results: Tensors, remark: str) -> Comparisons:
    comparisons = comparisons_of(verdict)
    for label, each in comparisons.items():
        each.label, each.judged = label, results[label].numel()
        each.warning = each.warning or remark
        each.figures |= {"severity": verdict.judgements[label].severity}
        errors = verdict.golden.outputs[label].largest_errors(results[label])
        each.max_absolute_error, each.max_relative_error = errors
        # It is what a reader needs first.
        if each.pattern:
            each.reason, each.pattern = f"{each.pattern}: {each.reason}", ""
    return comparisons


def _worse(earlier: engine.Comparison | None, later: engine.Comparison) -> engine.Comparison:
    """Of two slices that have not failed."""
    if earlier is None:
        return later
    both = earlier, later
    worse = max(both, key=lambda each: (each.verdict != "pass", LEVELS.index(each.level)))
    worse.figures = {
        name: max(each.figures.get(name, 0) for each in both)
        for name in earlier.figures | later.figures
    }
    worse.judged = earlier.judged + later.judged
    worse.max_absolute_error = max(each.max_absolute_error for each in both)
    worse.max_relative_error = max(each.max_relative_error for each in both)
    return worse
