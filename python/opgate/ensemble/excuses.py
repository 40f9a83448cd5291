"""Where the reference is no contract for a probe, so that the kernel cannot be blamed."""

import enum

import torch

from opgate.core.errors import Unable, in_a_line
from opgate.core.storages import differ
from opgate.core.tensors import as_doubles, is_float, is_inexact, name_of
from opgate.ensemble.example import Example
from opgate.ensemble.golden import Places, Results
from opgate.ensemble.ladder import Verdict
from opgate.ensemble.operations import Kind
from opgate.ensemble.roundings import Rounding
from opgate.ensemble.search import outputs_moved_by_ties
from opgate.native.binding import engine

AS_WRITTEN = "the reference as written does not pass it either"
NEGLIGIBLE = 2**-20  # as a share of the largest result


class Novelty(enum.Enum):
    """The most in which a learnt probe is unlike its example."""

    SIZES = enum.auto()
    VALUES = enum.auto()
    DTYPES = enum.auto()


def novelty_of(call: engine.PythonCall) -> Novelty | None:
    if not call.is_learnt:
        return None
    if call.is_retyped:
        return Novelty.DTYPES
    return Novelty.VALUES if call.is_extreme else Novelty.SIZES


def why_illegal(example: Example) -> str:
    """Known before the kernel runs. Empty for a legal call."""
    run = example.run
    if run.record.averages_masked:
        return "the reference's softmax has a row that is all masked, on which kernels do not agree"
    given = [each for each in example.arguments.values() if is_float(each)]
    for label, each in run.outputs.items():
        if not is_float(each) or not each.numel():
            continue
        dtype, sizes = run.dtypes.get(label, each.dtype), each.abs()
        largest = torch.finfo(dtype).max if dtype.is_floating_point else torch.inf
        if float(sizes.max()) <= largest:
            continue
        # NaN may stay where the reference neither reads nor writes.
        if sizes.isnan().any() and not any(own.double().isnan().any() for own in given):
            return "the reference's result for it is not finite"
        if ((sizes > largest) & sizes.isfinite()).any():
            return f"the reference's result for it does not fit {name_of(dtype)}"
    return ""


def is_degenerate(example: Example) -> bool:
    """Whether the call has nothing to do, or averages over nothing."""
    return example.run.record.averages_nothing or any(
        not each.numel() for each in example.arguments.values()
    )


def _has_chained_ties(example: Example) -> bool:
    """Whether a later order depends on how an earlier one breaks its ties."""
    orders = [site for site in example.run.sites.values() if site.kind is Kind.ORDER]
    return any(
        ((site.value == site.value.gather(1, site.choice[:, -1:])).sum(1) > 1).any()
        for site in orders[:-1]
    )


def _are_finite(results: Results) -> bool:
    return all(as_doubles(each).isfinite().all() for each in results.values())


def _largest(tensor: torch.Tensor) -> float:
    return float(as_doubles(tensor).nan_to_num(0, 0, 0).abs().amax()) if tensor.numel() else 0


def _err_by_less(share: float, example: Example, results: Results, of_all: bool = False) -> bool:
    """Beyond their store: than that share of the largest golden, or the least normal number."""
    goldens = example.run.outputs
    for label, result in results.items():
        golden = as_doubles(goldens[label].cpu())
        if golden.shape != as_doubles(result).shape:
            return False
        largest = max(
            map(_largest, filter(is_inexact, goldens.values()) if of_all else [golden]), default=0
        )
        info = torch.finfo(result.dtype) if is_inexact(result) else None
        rtol, atol = (info.eps / 2, max(share * largest, info.tiny)) if info else (0, 0)
        if not torch.isclose(as_doubles(result), golden, rtol, atol, equal_nan=True).all():
            return False
    return True


def _with_errors_times(factor: float, example: Example, results: Results) -> Results:
    def magnified(label: str, result: torch.Tensor) -> torch.Tensor:
        if not is_inexact(result):
            return result
        error = result - example.run.outputs[label].to(result)
        return result + (factor - 1) * error.nan_to_num(0, 0, 0)

    return {label: magnified(label, each) for label, each in results.items()}


def _without_underflow(example: Example, results: Results) -> Results:
    """With the golden's value wherever both are negligible beside the largest."""

    def mended(label: str, result: torch.Tensor) -> torch.Tensor:
        golden = example.run.outputs[label]
        if not is_float(result) or result.element_size() < 2 or golden.shape != result.shape:
            return result
        negligible, golden = NEGLIGIBLE * _largest(golden), golden.to(result)
        return torch.where(torch.maximum(golden.abs(), result.abs()) < negligible, golden, result)

    return {label: mended(label, each) for label, each in results.items()}


def _passes(example: Example, results: Results) -> bool:
    return example.judge(results, tells_smallest_seen=False).outcome == "pass"


def _may_hide_chunks(example: Example) -> bool:
    """An axis of size 1 hides a loop, and a width of 1 an outer product within one."""
    record = example.run.record
    shapes = (
        each.shape[-1:] if record.has_loop else each.shape for each in example.arguments.values()
    )
    is_narrow = example.reference.precision.narrow and not example.has_declared_precision
    return bool(is_narrow) and record.has_thin_products and any(1 in each for each in shapes)


def _is_only_rough(example: Example, results: Results, failed: Results, novelty: Novelty) -> bool:
    """On other values, or in a wider dtype, a right algorithm may lose more digits."""
    record = example.run.record
    has_products = record.has_products or Rounding.OPERANDS in record.roundings()
    # What cancels exactly in the reference need not, as in attention's backward pass.
    if _err_by_less(NEGLIGIBLE, example, failed, of_all=has_products):
        return True
    if _may_hide_chunks(example) and example.passes_with_narrow_steps(results):
        return True
    if novelty is Novelty.SIZES or example.has_declared_precision:
        return False
    # It may make the probabilities again from a saved sum, which float32 holds only roughly there.
    if record.takes_gradients and record.has_vast_scores and _are_finite(failed):
        return True
    # A kernel may group the factors otherwise, and so round an operand that is exact here.
    if has_products and _err_by_less(2**-5, example, failed):
        return True
    given = list(filter(is_inexact, example.arguments.values()))
    # A result of zeros gives no scale, as where a norm scales a flat row before it centres it.
    residue = 2**-12 * max(map(_largest, given), default=0)
    if _are_finite(failed) and all(
        is_inexact(each) and not _largest(example.run.outputs[label]) and _largest(each) < residue
        for label, each in failed.items()
    ):
        return True
    # The product of two large factors may then overflow as an operand, unlike a softmax of it.
    large = [each for each in given if each.dtype == torch.float16 and _largest(each) >= 32]
    may_overflow = has_products and len(large) > 1 and not record.takes_softmax
    if (may_overflow or record.overflows_an_operand) and not _are_finite(failed):
        return True
    is_wide = all(each.element_size() > 2 for each in given)
    if is_wide and not has_products:
        if not _err_by_less(2**-4, example, failed):
            return False
        # A kernel that was made for float32 has no 16-bit steps, though it may cancel some digits.
        if novelty is Novelty.VALUES and not example.reference.precision.narrow:
            results = _with_errors_times(32, example, results)
    return example.passes_with_narrow_steps(results)


def _choices_are_noise(
    example: Example, results: Results, plain: Results, failed: set[str]
) -> bool:
    """As where a router's scores have few digits after the point. No sigma describes that."""

    def errs_as_much(label: str) -> bool:
        golden, *both = (
            as_doubles(each[label].cpu()) for each in (example.run.outputs, results, plain)
        )
        if not is_inexact(results[label]) or any(each.shape != golden.shape for each in both):
            return False
        own, written = (_largest(each - golden) for each in both)
        return max(own / 2, _largest(golden) / 8) < written

    has_order = any(site.kind is Kind.ORDER for site in example.run.sites.values())
    return has_order and failed <= plain.keys() and all(map(errs_as_much, failed))


def _only_leans(example: Example, verdict: Verdict) -> bool:
    """An operand that is scaled by nearly 1 rounds back, which only a long sum averages out."""
    return Rounding.OPERANDS in example.run.record.roundings() and all(
        each.passes or (not each.errors and each.figures.get("severity_without_lean", 2) <= 1)
        for each in verdict.judgements.values()
    )


def _excuse(example: Example, results: Results, verdict: Verdict, novelty: Novelty) -> str:
    if _only_leans(example, verdict):
        return "its errors lean to one side, by less than its operands' rounding may cause"
    failed = {label for label, each in verdict.judgements.items() if not each.passes}
    are_finite = _are_finite(results)
    if example.run.record.averages_nothing and are_finite:
        return "the reference takes a softmax over nothing there, on which kernels do not agree"
    if (
        are_finite
        and _has_chained_ties(example)
        and failed <= outputs_moved_by_ties(example.reference, example.run)
    ):
        return "its ties can be broken in too many ways to find the kernel's"
    plain = example.reference.as_written()
    plain = {label: each for label, each in plain.items() if label in results}
    if not plain:
        return AS_WRITTEN
    if not _passes(example, plain):
        # That it underflows in some elements, as SiLU does at -90, excuses no error in the others.
        plain, results = (_without_underflow(example, each) for each in (plain, results))
        if not _passes(example, plain) or _passes(example, results):
            return AS_WRITTEN
    is_extreme = novelty is not Novelty.SIZES
    if is_extreme and are_finite and _choices_are_noise(example, results, plain, failed):
        return "rounding changes the reference's own choices there, and its results by as much"
    if _is_only_rough(example, results, {label: results[label] for label in failed}, novelty):
        return (
            "the kernel is rougher there than the reference, but no more than 16-bit steps are; "
            "a compute dtype of float32 forbids that"
        )
    return ""


def _excused(verdict: Verdict, excuse: str) -> Verdict:
    if excuse:
        verdict.outcome, verdict.advice = "undecided", ""
        verdict.judgements = {
            label: each.with_reason(excuse) for label, each in verdict.judgements.items()
        }
    return verdict


def verdict_on_learnt(
    example: Example, results: Results, novelty: Novelty, places: Places | None = None
) -> Verdict:
    try:
        verdict = example.judge(results, places, tells_smallest_seen=False)
    except (RuntimeError, ValueError, IndexError, AssertionError) as error:
        raise Unable(f"the reference does not take it once rounded ({in_a_line(error)})") from error
    has_failed = verdict.outcome == "fail"
    return _excused(verdict, _excuse(example, results, verdict, novelty) if has_failed else "")


def verdict_on_other_data(example: Example, results: Results, places: Places) -> Verdict:
    """It is like the example's, so only the very results of the reference are excused."""
    verdict = example.judge(results, places, tells_smallest_seen=False)
    plain = example.reference.as_written() if verdict.outcome == "fail" else {}
    is_same = all(label in plain and not differ(plain[label], results[label]) for label in results)
    return _excused(verdict, AS_WRITTEN * is_same)
