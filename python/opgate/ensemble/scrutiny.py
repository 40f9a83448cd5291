"""What is asked of a result that has met a level: was it stored well, and what could be seen?"""

import torch

from opgate.core.tensors import as_doubles, is_inexact, name_of
from opgate.ensemble.binding import Judgement, failure
from opgate.ensemble.golden import LARGE, Golden, Level, Results
from opgate.ensemble.roundings import Rounding
from opgate.ensemble.step import NARROW

FEW = 16


def _fits(values: torch.Tensor | None, dtype: torch.dtype) -> bool:
    """As a gradient under autocast does."""
    return values is not None and torch.equal(values, values.to(dtype).to(values.dtype))


def faults_of_the_store(golden: Golden, level: Level, results: Results) -> dict[str, Judgement]:
    """Those that a level with 16-bit steps would take for rounding."""
    precision, faults = golden.reference.precision, {}
    for label, comparator in golden.outputs.items():
        if comparator.dtype in NARROW and comparator.is_truncated(results[label], Rounding.NONE):
            faults[label] = failure("its values are cut toward zero, not rounded")
        if comparator.dtype == torch.float32 and precision.narrow and not precision.is_declared:
            if not _fits(results[label].nan_to_num(0, 0, 0), precision.narrow):
                continue
            run = golden.noisy(level.allowed, 0).outputs[label]
            if (
                run.shape == comparator.shape
                and comparator.went_through(precision.narrow, results[label], run)
                and not _fits(golden.reference.as_written().get(label), precision.narrow)
            ):
                faults[label] = failure(
                    f"it is float32, but all its values fit {name_of(precision.narrow)}"
                )
    return faults


def _is_nan(values: torch.Tensor) -> bool:
    is_nan = is_inexact(values) and values.flatten()[:1].isnan().all() and values.isnan().all()
    return bool(is_nan) or not values.numel()


def blind_outputs(
    golden: Golden, level: Level, judgements: dict[str, Judgement], results: Results
) -> dict[str, Judgement]:
    """Those for which the level that was met would pass a gross error too."""
    goldens = {label: golden.run.outputs[label] for label in golden.outputs}
    is_all_nan = all(_is_nan(each) for each in goldens.values())
    # A few may be meant, as the variance of one number is.
    is_few = sum(each.numel() for each in goldens.values()) < FEW
    if is_all_nan and not (is_few and all(map(_is_nan, results.values()))):
        reason = "the reference gives only NaN, or leaves it unwritten, so nothing is decided"
        return {
            label: judgements[label].with_reason(reason)
            for label in goldens
            if goldens[label].numel()
        }
    blind = {}
    for label, comparator in golden.outputs.items():
        gross, judgement = comparator.gross_error(), judgements[label]
        # One of a few elements may cancel by chance. A result near the golden is then still right.
        could_see = comparator.golden.numel() < FEW or judgement.slope_limit < gross / 2
        if comparator.is_discrete or (could_see and judgement.relative_error < gross / 2):
            continue
        values = golden.run.outputs[label]
        for factor in (0, 1 + gross):
            wrong = (values * factor).to(comparator.dtype)
            if comparator.judge(wrong, golden.allowance(level), explains=False).passes:
                blind[label] = judgement.with_reason(
                    f"rounding alone could cause an error of {gross:.0%} here, so nothing "
                    "is decided; give inputs whose terms cancel less",
                )
    return blind


def blind_rows(
    golden: Golden, judgements: dict[str, Judgement], results: Results
) -> dict[str, Judgement]:
    """A row may pass with a gross error, where its own terms cancel or a mask swallows them.

    It must then be what the reference gives as written.
    """
    blind = {}
    # A quantiser's flip is large, and yet right.
    for label, comparator in golden.outputs.items() if not golden.counts_flips else ():
        limit, judgement = comparator.gross_error() / 2, judgements[label]
        is_off = judgement.figures.get("worst_slice_error", 0) > limit
        if comparator.is_discrete or not is_off or comparator.golden.shape[-1:] < (8,):
            continue
        actual = as_doubles(results[label])
        sizes = _row_sizes(comparator.golden)
        limits = limit * sizes.clamp(min=sizes.median())
        rows = _row_sizes(actual - comparator.golden) > limits
        plain = golden.reference.as_written().get(label) if rows.any() else None
        if plain is not None and plain.shape == results[label].shape:
            rows &= _row_sizes(actual - as_doubles(plain)) > limits
        if rows.any():
            blind[label] = judgement.with_reason(
                f"its row {rows.nonzero()[0].tolist()} is far from the golden, but rounding "
                "alone could cause that there; give inputs whose terms cancel less",
            )
    return blind


def _row_sizes(values: torch.Tensor) -> torch.Tensor:
    return values.nan_to_num(0, 0, 0).square().sum(-1).sqrt()


def smallest_seen(golden: Golden, coarsest: Level, results: Results) -> dict[str, float]:
    """By the coarsest level, since a wrong kernel would be given that one too."""
    # In one run, many slices tell how a slope varies; but not if they all share a rounded factor.
    elements = 0 if golden.run.record.has_shared_factors else golden.elements
    golden.run_ensembles(coarsest, 1 if elements >= LARGE else 3 if elements >= 2**13 else 8)
    margin = 1 if elements >= LARGE else 1.4
    return {
        label: error
        for label, judgement in golden.judge(results, coarsest).items()
        if not golden.outputs[label].is_discrete
        and (error := golden.outputs[label].smallest_seen(margin * judgement.slope_limit))
    }
