"""The several runs of a Python golden that give its values and its bound."""

import contextlib
import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from opgate.core.arguments import Argument, labelled_tensors
from opgate.core.errors import HookFailure, Problem, explain
from opgate.core.tensors import as_doubles, bits_of, is_inexact
from opgate.reference import bounds
from opgate.reference.evaluation import Evaluation, Results
from opgate.reference.precision import UNIT, Asked, Watch, default_dtype, limits_of, widened
from opgate.spec.pattern import ITSELF

# Few elements have few others to go by, and are cheap to run again.
SHAKEN_RUNS, SHAKEN_RUNS_WHEN_FEW, FEW = 3, 8, 256


@dataclass
class Precise:
    """The golden in the widest precision in which it runs."""

    results: Results
    real: torch.dtype | None
    watch: Watch


def run_in(evaluate: Evaluation, real: torch.dtype | None, watch: Watch) -> Results:
    def watched(arguments: list[Argument]) -> Any:
        with default_dtype(torch.float64 if watch.promotes else torch.float32), watch:
            return evaluate.run(arguments)

    return replace(evaluate, run=watched)(partial(widened, real=real))


def attempt(evaluate: Evaluation, copy: Callable[[torch.Tensor], torch.Tensor]) -> Results | None:
    with contextlib.suppress(Exception, SystemExit):
        return evaluate(copy)
    return None


def run_precisely(evaluate: Evaluation, own: Results | None, source: str) -> Precise:
    for real, promotes in ((torch.float64, True), (torch.float64, False), (torch.float32, False)):
        watch = Watch(promotes)
        try:
            results = run_in(evaluate, real, watch)
        except (Exception, SystemExit):
            continue
        if not watch.reads_bits and (own is None or len(own.tensors) == len(results.tensors)):
            return Precise(results, real, watch)
    return Precise(run_as_given(evaluate, source), None, Watch(False))


def run_as_given(evaluate: Evaluation, source: str) -> Results:
    try:
        return evaluate(partial(widened, real=None))
    except Problem:
        raise
    except BaseException as error:
        advice = ". Name another with golden_api or --plugin" if source == ITSELF else ""
        raise HookFailure(
            f"the golden ({source}) failed{advice}: {explain(error)}", "GOLDEN_FAILURE"
        ) from error


def float32_runs(evaluate: Evaluation, precise: Precise) -> list[Results]:
    """On the inputs as they are, then on inputs that are a last place off. Empty if it cannot."""
    generator = torch.Generator().manual_seed(0)

    def shaken(tensor: torch.Tensor) -> torch.Tensor:
        copy = widened(tensor, torch.float32)
        if is_inexact(copy):
            copy *= 1 + 2 * UNIT * (
                2 * torch.randint(0, 2, copy.shape, generator=generator, dtype=torch.float32) - 1
            )
        return copy

    plain = attempt(evaluate, partial(widened, real=torch.float32)) if precise.real else None
    if plain is None or plain.shapes != precise.results.shapes:
        return []
    few = any(each is not None and each.numel() < FEW for each in plain.tensors)
    runs = [attempt(evaluate, shaken) for _ in range(SHAKEN_RUNS_WHEN_FEW if few else SHAKEN_RUNS)]
    return [plain, *(each for each in runs if each is not None and each.shapes == plain.shapes)]


def pushed_runs(evaluate: Evaluation, precise: Precise) -> list[Results]:
    runs = []
    for push in (1, -1) if precise.watch.has_steps else ():
        with contextlib.suppress(Exception):
            runs.append(run_in(evaluate, precise.real, Watch(precise.watch.promotes, push)))
    return [each for each in runs if each.shapes == precise.results.shapes]


def with_limits(evaluate: Evaluation, asked: Asked, records: bool) -> Evaluation:
    def run(arguments: list[Argument]) -> Any:
        with limits_of(asked, records):
            return evaluate.run(arguments)

    return replace(evaluate, run=run)


def random_state() -> Any:
    return torch.get_rng_state().tolist(), repr(np.random.get_state()), random.getstate()


def refuse_chance(evaluate: Evaluation, first: Results, source: str) -> None:
    """Its own scatter would pass for rounding noise, and excuse any result."""
    again = evaluate(partial(widened, real=None))
    for a, b in zip(first.tensors, again.tensors, strict=True):
        if a is not None and b is not None and not torch.equal(bits_of(a), bits_of(b)):
            raise HookFailure(
                f"the golden ({source}) draws random numbers, and gives other results each time",
                "GOLDEN_FAILURE",
            )


class GoldenRuns:
    """All the runs of one golden."""

    def __init__(self, evaluate: Evaluation, source: str) -> None:
        # In the case's own dtypes, which tell those of the results.
        asked: Asked = {}
        before = random_state()
        self.own = attempt(with_limits(evaluate, asked, records=True), partial(widened, real=None))
        if self.own is not None and random_state() != before:
            refuse_chance(evaluate, self.own, source)
        self._own_has_values = self.own is not None
        self.own = self.own or attempt(evaluate, lambda each: each.to("meta"))
        if asked:
            evaluate = with_limits(evaluate, asked, records=False)
        self.precise = run_precisely(evaluate, self.own, source)
        strays = [
            label
            for label in self.precise.results.strays
            if not self._own_has_values or label in getattr(self.own, "strays", ())
        ]
        if strays and not evaluate.is_itself:
            raise HookFailure(
                f"the golden ({source}) changes {', '.join(strays)}, which is not "
                "declared as written; declare it in the case or the spec, or let the "
                "golden work on a copy",
                "GOLDEN_FAILURE",
            )
        if self.own is not None and len(self.own.tensors) != len(self.precise.results.tensors):
            self.own, self._own_has_values = None, False
        self._is_itself = evaluate.is_itself
        self._narrow = float32_runs(evaluate, self.precise)
        inputs = [
            each for each in labelled_tensors(evaluate.arguments).values() if is_inexact(each)
        ]
        self._is_all_double = bool(inputs) and all(
            each.dtype in (torch.float64, torch.complex128) for each in inputs
        )
        self._pushed = [] if self._is_all_double else pushed_runs(evaluate, self.precise)

    def _own_values(self, index: int, like: torch.Tensor) -> torch.Tensor | None:
        own = self.own.tensors[index] if self.own and self._own_has_values else None
        return as_doubles(own) if own is not None and own.shape == like.shape else None

    def is_float32_within(self, index: int, golden: torch.Tensor) -> bool:
        """Whether a float64 result has float32's errors, as float(x) has."""
        own, values = self._own_values(index, golden), as_doubles(golden)
        return (
            own is not None
            and not self._is_all_double
            and bool(((own - values).abs() > 2.0**-40 * values.abs()).any())
        )

    def untouched(self, index: int, golden: torch.Tensor, before: torch.Tensor) -> torch.Tensor:
        """Where an in-place tensor keeps its value, in float64 and in float32."""
        runs = [golden, *(run.tensors[index] for run in self._narrow[: not self._is_all_double])]
        values = as_doubles(before).reshape(-1)
        same = [as_doubles(each).reshape(-1) == values for each in runs if each is not None]
        return torch.stack(same).all(0)

    def bound(
        self, index: int, golden: torch.Tensor
    ) -> tuple[torch.Tensor | None, torch.Tensor | None]:
        """The magnitudes, and the values across rounding boundaries."""
        values = as_doubles(golden)
        narrow, pushed = (
            [as_doubles(tensor) for run in runs if (tensor := run.tensors[index]) is not None]
            for runs in (self._narrow, self._pushed)
        )
        has_steps = self.precise.watch.has_steps
        candidates = pushed + (
            narrow[:1] if (has_steps or not is_inexact(golden)) and not self._is_all_double else []
        )
        # PyTorch rounds a number to the dtype of the tensor that it is compared with.
        if (
            self._is_itself
            and golden.dtype == torch.bool
            and (own := self._own_values(index, golden)) is not None
        ):
            candidates.append(own)
        others, spread = (
            bounds.across_boundaries(values, candidates) if candidates else (None, None)
        )
        if not is_inexact(golden):
            return None, others
        noise = torch.zeros_like(values)
        if narrow:
            noise = bounds.noise_of(values, narrow[0], narrow[1:], has_steps)
        elif self.precise.real is None:
            # The golden's own rounding is all that is known.
            noise = bounds.finite(values).abs() * torch.finfo(golden.dtype).eps / 128
        magnitudes = bounds.magnitudes_of(values, noise)
        if golden.is_complex():
            magnitudes = magnitudes.amax(-1, keepdim=True).expand_as(values)
        if spread is not None:
            magnitudes = torch.maximum(magnitudes, spread)
        return magnitudes + (0 if self._is_all_double else bounds.LEAST_MAGNITUDE), others
