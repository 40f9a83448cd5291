"""verify(): judges one call of a kernel by its reference, in the caller's process."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from opgate.api.report import GateFailure, Report, Row
from opgate.core.tensors import as_tensor, is_inexact, name_of
from opgate.ensemble.advice import advice_on
from opgate.ensemble.binding import Judgement
from opgate.ensemble.calls import Arguments, differ
from opgate.ensemble.chance import judge_draws, state_outside_pytorch, varies
from opgate.ensemble.golden import Golden
from opgate.ensemble.jumps import Choices
from opgate.ensemble.ladder import Verdict, climb, levels_of
from opgate.ensemble.opaque import plain_run
from opgate.ensemble.references import open_reference
from opgate.ensemble.roundings import Precision
from opgate.ensemble.run import Run
from opgate.ensemble.step import NARROW

COMPUTE_DTYPES = ("float32", "tf32", "float16", "bfloat16")
ACCUMULATORS = ("bfloat16", "float16", "hopper_fp8")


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


def _narrowest(dtypes: set[torch.dtype]) -> torch.dtype | None:
    return next((dtype for dtype in NARROW if dtype in dtypes), None)


@dataclass
class Case:
    arguments: Arguments
    compute_dtype: str | None
    accumulate: str | None
    seed: int

    def __post_init__(self) -> None:
        self.given = self.arguments.tensors()
        self.dtypes = {each.dtype.to_real() for each in self.given.values() if is_inexact(each)}

    def _precision(self) -> Precision:
        is_declared = self.compute_dtype in ("float16", "bfloat16")
        return Precision(
            getattr(torch, str(self.compute_dtype)) if is_declared else _narrowest(self.dtypes),
            is_declared,
            allows_tf32=self.compute_dtype == "tf32",
            accumulate=self.accumulate,
        )

    def _require_form(self, run: Run, results: dict[str, torch.Tensor]) -> None:
        if results.keys() != run.outputs.keys():
            found, wanted = (
                ", ".join(label for label in each if label not in self.given) or "nothing"
                for each in (results, run.outputs)
            )
            raise Stop("fail", f"the kernel returns {found}, but the reference returns {wanted}")
        # A reference that never casts back leaves the dtype to the kernel.
        inexact = [dtype for dtype in run.dtypes.values() if dtype.is_floating_point]
        is_open = all(dtype.itemsize >= 4 for dtype in inexact)
        is_quantised = any(
            each.element_size() == 1 and each.dtype != torch.bool for each in self.given.values()
        )
        for label, result in results.items():
            wanted_dtype = run.dtypes.get(label, run.outputs[label].dtype)
            allowed = {wanted_dtype, torch.int32 if wanted_dtype == torch.int64 else wanted_dtype}
            if wanted_dtype.is_floating_point and is_open:
                allowed |= {
                    each for each in self.dtypes if 2 <= each.itemsize < wanted_dtype.itemsize
                }
                allowed |= set(NARROW if is_quantised else ())
                allowed |= {torch.float32} if self.dtypes != {torch.float64} else set()
            if result.dtype not in allowed:
                raise Stop(
                    "fail",
                    f"{label} is {name_of(result.dtype)}, but must be {name_of(wanted_dtype)}",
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
        state = state_outside_pytorch()
        try:
            reference, run = open_reference(function, arguments, device, self._precision())
        except Exception as error:
            raise Stop("error", f"the reference raised {type(error).__name__}: {error}") from error
        if not run.outputs:
            raise Stop("error", "the reference returns nothing and writes no argument")
        may_be_random = run.record.lifts_data or state_outside_pytorch() != state
        results = self._call(kernel, run)
        if any(results[label].dtype != run.dtypes[label] for label in results.keys() & run.dtypes):
            # The watch only infers dtypes, and some operators have rules of their own.
            plain = reference.as_written()
            run.dtypes.update({label: plain[label].dtype for label in plain.keys() & run.dtypes})
        self._require_form(run, results)
        if may_be_random:
            draw = functools.partial(plain_run, function, arguments, device)
            if varies(draw):
                return self.row(*judge_draws(draw, lambda: self._call(kernel, run), results))

        dtypes = {label: results[label].dtype for label in run.outputs}
        seen = self.dtypes | run.record.dtypes | {each.to_real() for each in dtypes.values()}
        reference.precision = replace(
            reference.precision,
            narrow=reference.precision.narrow or _narrowest(seen),
            is_float64={each for each in seen if each.is_floating_point} == {torch.float64},
        )
        is_pinned = self.compute_dtype == "float32"
        levels = levels_of(reference.precision, run.record.roundings(), is_pinned)
        golden = Golden(reference, run, Choices(), dtypes, self.seed)
        verdict = climb(golden, levels, results, is_pinned)
        remark = verdict.remark or reference.remark
        may_advise = verdict.outcome == "fail" and self.compute_dtype is None
        advice = advice_on(verdict, results, self.seed) if may_advise else ""
        return self._row_of(verdict, results, remark, advice)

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

    def _row_of(
        self, verdict: Verdict, results: dict[str, torch.Tensor], remark: str, advice: str
    ) -> Row:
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
            verdict.outcome, ". ".join([*parts, *filter(None, [remark, advice])]), **details
        )


def _output_details(
    label: str, judgement: Judgement, result: torch.Tensor, verdict: Verdict
) -> dict[str, Any]:
    worst = []
    if judgement.worst is not None:
        place = tuple(judgement.worst[: result.dim()])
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
    case = Case(
        Arguments.of(reference, args, kwargs or {}),
        _word("compute_dtype", compute_dtype, COMPUTE_DTYPES),
        _word("accumulate", accumulate, ACCUMULATORS),
        seed,
    )
    cause = None
    try:
        row = case.judge(kernel, reference)
    except Stop as stop:
        row, cause = case.row(stop.outcome, str(stop)), stop.__cause__
    report = Report([row], [])
    if row.failed:
        raise GateFailure(str(report), report) from cause
    return report
