"""The one looser setting that a failure may suggest.

A 16-bit compute_dtype and `accumulate` are never suggested. The errors that they excuse are those
of real faults too, such as a narrow running sum, so only the kernel's author can declare them.
"""

from dataclasses import replace

import torch

from opgate.core.tensors import as_doubles
from opgate.ensemble.golden import Golden, Results
from opgate.ensemble.jumps import Choices
from opgate.ensemble.ladder import Verdict, climb, levels_of
from opgate.ensemble.noise import Noise
from opgate.ensemble.operations import Kind
from opgate.ensemble.references import WatchedReference
from opgate.ensemble.roundings import Precision, Record, Rounding
from opgate.ensemble.step import Step

LEAST_CORRELATION = 0.5
LEAST_ELEMENTS = 64


class Tf32Operands(Noise):
    """No noise but that of a product's operands, cut or rounded as the hardware does it."""

    def __init__(self, precision: Precision, rounds: bool) -> None:
        super().__init__(Rounding.NONE, precision, Record(), seed=0)
        self._half = 0x1000 * rounds

    def before(self, step: Step) -> None:
        for name in step.factors() if step.kind is Kind.PRODUCT else ():
            if step.arguments[name].is_floating_point():
                bits = step.arguments[name].float().view(torch.int32)
                step.arguments[name] = ((bits + self._half) & -0x2000).view(torch.float32).double()


def _errors_agree(golden: torch.Tensor, first: torch.Tensor, second: torch.Tensor) -> bool:
    """Apart from their slopes, which any error of scale would share."""
    g, *errors = (
        as_doubles(each.cpu()).flatten().nan_to_num(0, 0, 0) for each in (golden, first, second)
    )
    a, b = (each - g - g * (each - g).dot(g) / g.dot(g) for each in errors)
    return len(g) >= LEAST_ELEMENTS and bool(a.dot(b) > LEAST_CORRELATION * a.norm() * b.norm())


def advice_on(verdict: Verdict, results: Results, seed: int) -> str:
    golden = verdict.golden
    reference, precision = golden.reference, golden.reference.precision
    failed = [label for label, each in verdict.judgements.items() if not each.passes]
    if not isinstance(reference, WatchedReference) or precision != Precision(None):
        return ""
    if any(results[label].shape != golden.run.outputs[label].shape for label in failed):
        return ""
    for rounds in (False, True):
        run = reference.run_with(golden.run, golden.choices, Tf32Operands(precision, rounds))
        if all(
            _errors_agree(golden.run.outputs[each], results[each], run.outputs[each])
            for each in failed
        ):
            break
    else:
        return ""
    reference.precision = replace(precision, allows_tf32=True)
    run = reference.golden(Choices())
    levels = levels_of(reference.precision, run.record.roundings(), is_pinned=False)
    if (
        climb(Golden(reference, run, Choices(), golden.dtypes, seed, {}), levels, results).outcome
        != "pass"
    ):
        return ""
    return (
        "Its errors are those of a product with tf32 operands, which Triton and cuDNN use by "
        'default; if that is meant, declare it with compute_dtype="tf32"'
    )
