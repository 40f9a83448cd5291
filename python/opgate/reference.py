"""A Python golden's values and magnitudes, as the harness's Reference."""

import contextlib
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from opgate import bounds
from opgate.arguments import Argument, labelled_tensors
from opgate.evaluation import Evaluation, Results
from opgate.forms import ITSELF, Form
from opgate.precision import UNIT, Watch, default_dtype, widened
from opgate.problems import HookFailure, Problem, explain
from opgate.tensors import as_doubles, is_inexact, lend, name_of

Json = dict[str, Any]
# Few elements have few fellows to go by, and are cheap to run again.
SHAKEN_RUNS, SHAKEN_RUNS_WHEN_FEW, FEW = 3, 8, 256
SELF_COMPARISON = "the call is compared with itself on the CPU, so a fault in its logic cannot show"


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

    return Evaluation(**{**vars(evaluate), "run": watched})(partial(widened, real=real))


def attempt(evaluate: Evaluation, copy: Any) -> Results | None:
    with contextlib.suppress(Exception):
        return evaluate(copy)
    return None


def run_precisely(evaluate: Evaluation, own: Results | None, source: str) -> Precise:
    errors: list[BaseException] = []
    for real, promotes in ((torch.float64, True), (torch.float64, False), (torch.float32, False)):
        watch = Watch(promotes)
        try:
            results = run_in(evaluate, real, watch)
        except BaseException as error:
            errors.append(error)
            continue
        if not watch.reads_bits and (own is None or len(own.tensors) == len(results.tensors)):
            return Precise(results, real, watch)
    try:
        return Precise(evaluate(partial(widened, real=None)), None, Watch(False))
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


class Outputs:
    """All the runs of one golden."""

    def __init__(self, evaluate: Evaluation, source: str) -> None:
        # In the case's own dtypes, which tell those of the results.
        self.own = attempt(evaluate, partial(widened, real=None)) or attempt(
            evaluate, lambda each: each.to("meta")
        )
        self.precise = run_precisely(evaluate, self.own, source)
        if self.own is not None and len(self.own.tensors) != len(self.precise.results.tensors):
            self.own = None
        self._narrow = float32_runs(evaluate, self.precise)
        inputs = [
            each for each in labelled_tensors(evaluate.arguments).values() if is_inexact(each)
        ]
        self._is_all_double = bool(inputs) and all(
            each.dtype in (torch.float64, torch.complex128) for each in inputs
        )
        self._pushed = [] if self._is_all_double else pushed_runs(evaluate, self.precise)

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


def warnings_for(outputs: Outputs, source: str, is_under_test: bool) -> list[str]:
    texts = [SELF_COMPARISON] * is_under_test
    if outputs.precise.real != torch.float64:
        texts.append(
            "the golden does not run in float64, so it ran in "
            f"{name_of(outputs.precise.real) if outputs.precise.real else 'the dtypes of the case'}"
        )
    if source == ITSELF:
        texts += [
            f"{label} is declared as written, but the call leaves it as it was"
            for label in outputs.precise.results.unchanged
        ]
    return texts


def make_reference(
    form: Form,
    arguments: list[Argument],
    provider: str,
    written: list[str],
    returned: int | None,
    lent: list[Any],
) -> Json:
    golden = form.golden()
    assert golden is not None
    outputs = Outputs(
        Evaluation(golden.run, arguments, written, returned, golden.source == ITSELF), golden.source
    )
    results = outputs.precise.results
    if all(each is None for each in results.tensors):
        raise HookFailure(
            f"{golden.source} gave None for every output, so nothing would be judged",
            "GOLDEN_FAILURE",
        )
    given = labelled_tensors(arguments)
    input_dtypes = {each.dtype for each in given.values() if is_inexact(each)}

    entries = []
    for index, tensor in enumerate(results.tensors):
        place = index - len(results.returned)
        target = given[written[place]] if place >= 0 else None
        if tensor is None and target is None:
            raise HookFailure(
                f"{golden.source} gave None for a tensor that the call returns", "GOLDEN_FAILURE"
            )
        own = outputs.own.tensors[index] if outputs.own else None
        values = (
            tensor
            if tensor is not None
            else torch.zeros(given[written[place]].shape, dtype=given[written[place]].dtype)
        )
        dtype = next(each for each in (target, own, values) if each is not None).dtype
        if dtype.is_complex and not values.is_complex():
            raise HookFailure(
                f"{golden.source} gave {name_of(values.dtype)} for an output of {name_of(dtype)}",
                "GOLDEN_FAILURE",
            )
        magnitudes, others = outputs.bound(index, values) if tensor is not None else (None, None)
        is_wide_integer = dtype in (torch.int64, torch.uint64) and not is_inexact(values)
        # A plugin's golden may well compute in float32 and never convert back.
        is_open = (
            target is None
            and is_inexact(values)
            and (own is None or (golden.is_plugin and dtype.itemsize >= 4))
        )
        alike = {
            each
            for each in input_dtypes
            | ({torch.float32} if own is None or dtype == torch.float64 else set())
            if each.is_complex == dtype.is_complex
        }
        entries.append(
            {
                "dtype": name_of(dtype),
                "other_dtypes": sorted(map(name_of, alike)) if is_open else [],
                "shape": list(values.shape),
                "values": lend(as_doubles(values), lent),
                "magnitudes": lend(magnitudes, lent),
                "others": lend(others, lent),
                "exact": lend(values.to(dtype) if is_wide_integer else None, lent),
                "is_exempt": tensor is None,
            }
        )
    return {
        "outputs": entries,
        "returned": len(results.returned),
        "warnings": warnings_for(
            outputs, golden.source, form.is_under_test(golden.function, provider)
        ),
    }
