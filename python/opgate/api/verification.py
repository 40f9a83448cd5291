"""verify(): judges one call of a kernel by its reference, in the caller's process."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from opgate.api.report import GateFailure, Report, Row
from opgate.core.tensors import as_tensor, name_of
from opgate.ensemble.binding import Judgement
from opgate.ensemble.calls import Arguments, differ
from opgate.ensemble.chance import judge_draws
from opgate.ensemble.example import Example
from opgate.ensemble.ladder import Verdict
from opgate.ensemble.run import Run
from opgate.native.binding import engine


class Stop(Exception):
    """Ends a case before its values are judged."""

    def __init__(self, outcome: str, reason: str) -> None:
        super().__init__(reason)
        self.outcome = outcome


def _word(name: str, value: str | torch.dtype | None, words: Sequence[str]) -> str | None:
    word = name_of(value) if isinstance(value, torch.dtype) else value
    if word is not None and word not in words:
        raise ValueError(f"{name} is {value!r}; it must be None, or one of {', '.join(words)}")
    return word


@functools.cache
def _has_float64(device: torch.device) -> bool:
    """Some devices refuse it, and some give float32 in its place."""
    try:
        return bool(torch.ones((), dtype=torch.float64, device=device) + 2.0**-40 > 1)
    except (RuntimeError, TypeError):
        return False


@dataclass
class Call:
    arguments: Arguments
    compute_dtype: str | None
    accumulate: str | None
    seed: int

    def __post_init__(self) -> None:
        self.given = self.arguments.tensors()

    def _require_types(self, example: Example, results: dict[str, torch.Tensor]) -> None:
        run = example.run
        if results.keys() != run.outputs.keys():
            found, wanted = (
                ", ".join(label for label in each if label not in self.given) or "nothing"
                for each in (results, run.outputs)
            )
            raise Stop("fail", f"the kernel returns {found}, but the reference returns {wanted}")
        for label, result in results.items():
            if result.dtype not in (allowed := example.dtypes_of(label)):
                raise Stop(
                    "fail", f"{label} is {name_of(result.dtype)}, but must be {name_of(allowed[0])}"
                )

    def _call(self, kernel: Callable[..., Any], run: Run) -> dict[str, torch.Tensor]:
        arguments = self.arguments.copy()
        tensors = {label: each.detach() for label, each in arguments.tensors().items()}
        try:
            results = arguments.results_of(kernel)
        except Exception as error:
            raise Stop("fail", f"the kernel raised {type(error).__name__}: {error}") from error
        if all(label in tensors for label in run.outputs):
            results = {}
        for label, tensor in tensors.items():
            if label in run.outputs:
                results[label] = as_tensor(tensor)
            elif differ(tensor, self.given[label]):
                raise Stop("fail", f"the kernel changes {label}, which the reference leaves alone")
        return {label: each.cpu() for label, each in results.items()}

    def judge(self, kernel: Callable[..., Any], function: Callable[..., Any]) -> Row:
        devices = [each.device for each in self.given.values() if each.device.type != "cpu"]
        device = devices[0] if devices and _has_float64(devices[0]) else torch.device("cpu")
        arguments = (
            self.arguments.copy(device) if devices[:1] not in ([], [device]) else self.arguments
        )
        try:
            example = Example(
                function, arguments, device, self.compute_dtype, self.accumulate, self.seed
            )
        except Exception as error:
            raise Stop("error", f"the reference raised {type(error).__name__}: {error}") from error
        run = example.run
        if not run.outputs:
            raise Stop("error", "the reference returns nothing and writes no argument")
        results = self._call(kernel, run)
        if any(results[label].dtype != run.dtypes[label] for label in results.keys() & run.dtypes):
            # The watch only infers dtypes, and some operators have rules of their own.
            plain = example.reference.as_written()
            run.dtypes.update({label: plain[label].dtype for label in plain.keys() & run.dtypes})
        self._require_types(example, results)
        if example.is_random():
            return self.row(*judge_draws(example.draw, lambda: self._call(kernel, run), results))
        verdict = example.judge(results)
        return self._row_of(verdict, results, verdict.remark or example.reference.remark)

    def row(self, outcome: str, reason: str, **details: Any) -> Row:
        return Row(
            "example",
            outcome,
            reason,
            {
                "name": "example",
                "outcome": outcome,
                "reason": reason,
                "warning": "",
                "tensor_view_shapes": str([tuple(each.shape) for each in self.given.values()]),
                "tensor_dtypes": str([name_of(each.dtype) for each in self.given.values()]),
                "outputs": [],
            }
            | details,
        )

    def _row_of(self, verdict: Verdict, results: dict[str, torch.Tensor], remark: str) -> Row:
        outputs = [
            _output_details(label, judgement, results[label], verdict)
            for label, judgement in verdict.judgements.items()
        ]
        details: dict[str, Any] = {"outputs": outputs, "warning": remark}
        parts = [
            f"{label}: {each.reason}" + (f" ({each.pattern})" if each.pattern else "")
            for label, each in verdict.judgements.items()
            if each.reason
        ]
        if verdict.outcome == "pass":
            seen = max(verdict.smallest_seen.values(), default=None)
            details |= {"level": verdict.level, "smallest_seen": seen}
            parts = [f"it meets the level {verdict.level}"]
            if seen is not None:
                parts[0] += f", and an error of {100 * seen:.2g}% in scale would have failed"
        return self.row(
            verdict.outcome, ". ".join([*parts, *filter(None, [remark, verdict.advice])]), **details
        )


def _output_details(
    label: str, judgement: Judgement, result: torch.Tensor, verdict: Verdict
) -> dict[str, Any]:
    worst = []
    for difference in judgement.worst[:1]:
        place = tuple(difference.coordinates[: result.dim()])
        worst.append(
            {
                "at": list(place),
                "actual": result[place].item(),
                "golden": verdict.golden.run.outputs[label][place].item(),
                "allowed": judgement.allowed,
            }
        )
    return {
        "name": label,
        "leg": "eager",
        "level": verdict.level,
        "figures": judgement.figures,
        "severity": judgement.severity,
        "smallest_seen": verdict.smallest_seen.get(label),
        "worst": worst,
    }


def verify(
    kernel: Callable[..., Any],
    reference: Callable[..., Any],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    probe: bool = False,
    compute_dtype: str | torch.dtype | None = None,
    accumulate: str | torch.dtype | None = None,
    seed: int = 0,
) -> Report:
    """Raises GateFailure unless `kernel` gives what `reference` does, but for rounding.

    Both get copies of the arguments. What the reference returns is judged, and each argument that
    it writes. `compute_dtype` and `accumulate` declare another precision than the default.
    """
    __tracebackhide__ = True
    for name, function in (("kernel", kernel), ("reference", reference)):
        if not callable(function):
            raise TypeError(f"{name} is {function!r}; it must be callable")
    if not isinstance(args, list | tuple):
        raise TypeError(f"args is a {type(args).__name__}; it must be a tuple, such as (x,)")
    if probe:
        raise ValueError(
            f"probe is {probe!r}; verify judges only the example, and check has probes"
        )
    call = Call(
        Arguments.of(reference, args, kwargs or {}),
        _word("compute_dtype", compute_dtype, engine.compute_dtypes()),
        _word("accumulate", accumulate, engine.accumulators()),
        seed,
    )
    cause = None
    try:
        row = call.judge(kernel, reference)
    except Stop as stop:
        row, cause = call.row(stop.outcome, str(stop)), stop.__cause__
    report = Report([row], [])
    if row.failed:
        raise GateFailure(str(report), report) from cause
    return report
