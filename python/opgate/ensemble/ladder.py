"""Tries the levels from the finest on, with as few runs as settle each."""

import math
from dataclasses import dataclass, field, replace

import torch

from opgate.ensemble.binding import Judgement
from opgate.ensemble.calls import differ
from opgate.ensemble.golden import Golden, Level
from opgate.ensemble.noise import Precision, Rounding
from opgate.ensemble.operations import Kind
from opgate.ensemble.search import Search
from opgate.ensemble.step import NARROW
from opgate.tensors import name_of

# The runs after which a level is judged again. Only the last level goes to the end.
STAGES = (1, 2, 4, 8, 16, 48)
FEW = 16
Results = dict[str, torch.Tensor]


@dataclass
class Verdict:
    outcome: str  # "pass", "fail" or "undecided"
    level: str  # the finest that was met, or else the coarsest that was tried
    judgements: dict[str, Judgement]
    golden: Golden
    # For each inexact output of a pass, the least error of scale that would not have passed.
    smallest_seen: dict[str, float] = field(default_factory=dict)


def levels_of(precision: Precision, used: Rounding, is_pinned: bool) -> list[Level]:
    """Without those that would allow nothing new for a reference that has only `used`."""
    levels = [Level("float64" if precision.is_float64 else "float32", Rounding.NONE)]
    operands = Rounding.OPERANDS | Rounding.CASTS
    if operands & used and not is_pinned:
        levels.append(Level("operands" if precision.narrow else "tf32", operands & used))
    if precision.narrow and not is_pinned:
        used |= Rounding.WIDE_STEPS if precision.is_declared else Rounding.NONE
        levels.append(Level("steps", (operands | Rounding.NARROW_STEPS) & used, used))
    return levels


def _passes(judgements: dict[str, Judgement], runs: int) -> bool:
    """A few runs may overrate how far the slope varies, so they pass only a small one."""
    share = 1 if runs >= STAGES[-1] else runs / (runs + 3)
    return all(
        each.passes and (each.figures or {}).get("slope_severity", 0) <= share
        for each in judgements.values()
    )


def _is_hopeless(
    golden: Golden, judgements: dict[str, Judgement], runs: int, is_last: bool
) -> bool:
    """Whether more runs could not turn the failure into a pass."""
    for label, each in judgements.items():
        share = each.errors / max(golden.outputs[label].golden.numel(), 64)
        if not is_last and (
            (runs >= 2 and share > 0.02)
            or share > 0.1
            or (runs >= 4 and each.pooled_severity > 1.5)
        ):
            return True
        if runs >= 8 and (each.pooled_severity > 1 + 8 / runs or share > 0.1):
            return True
    return False


def _following_the_kernel(golden: Golden, level: Level, results: Results, runs: int) -> Golden:
    """The golden that makes the kernel's choices, as far as they are legal at this level."""
    for _ in range(3):
        golden.measure_tolerances(level)
        choices = Search(golden, level, results).find()
        if choices is golden.choices:
            break
        golden = golden.following(choices)
        golden.run_ensembles(level, runs)
        if _passes(golden.judge(results, level), runs):
            return golden
    golden.measure_tolerances(level)
    golden.run_flips()
    return golden


def _try_level(
    golden: Golden, level: Level, results: Results, is_last: bool
) -> tuple[Golden, dict[str, Judgement], bool]:
    # A run or two can only pass a result that needs next to no allowance.
    first = 4 if not level.name.startswith("float") else 1 if golden.is_large else 2
    for runs in STAGES[STAGES.index(first) : None if is_last else -1]:
        golden.run_ensembles(level, runs)
        judgements = golden.judge(results, level)
        if golden.run.sites and not all(each.passes for each in judgements.values()):
            if runs < 4:
                continue
            golden = _following_the_kernel(golden, level, results, runs)
            judgements = golden.judge(results, level)
        if _passes(judgements, runs):
            return golden, judgements, True
        if _is_hopeless(golden, judgements, runs, is_last):
            break
    return golden, judgements, False


def _following_its_codes(golden: Golden, level: Level, results: Results) -> dict[str, Judgement]:
    """A quantiser's codes have passed, each on either side. The other outputs must fit them."""
    fixed, shown = {}, set[str]()
    for number, site in golden.run.sites.items() if len(results) > 1 else ():
        for label, comparator in golden.outputs.items():
            if site.kind is not Kind.STAIRCASE or not comparator.is_discrete:
                continue
            own, theirs = golden.run.outputs[label].cpu().double(), results[label].double()
            if own.numel() != site.choice.numel() or torch.equal(own, theirs):
                continue
            # Those that differ were clamped.
            is_same = site.choice.double() == own.reshape(site.choice.shape)
            if is_same.double().mean() > 0.5 and (not shown or label in shown):
                fixed[number] = theirs.reshape(is_same.shape).where(is_same, torch.nan)
                shown.add(label)
    if not fixed:
        return {}
    other = golden.following(replace(golden.choices, fixed=fixed))
    if not any(
        differ(other.run.outputs[each], golden.run.outputs[each]) for each in results.keys() - shown
    ):
        return {}
    other, _, has_passed = _try_level(other, level, results, is_last=True)
    return {} if has_passed else other.judge(results, level, explains=True)


def _faults_of_the_store(golden: Golden, level: Level, results: Results) -> dict[str, Judgement]:
    """Those that a level with 16-bit steps would take for rounding."""
    precision, faults = golden.reference.precision, {}
    for label, comparator in golden.outputs.items():
        if comparator.dtype in NARROW and comparator.is_truncated(results[label], Rounding.NONE):
            faults[label] = Judgement(math.inf, "its values are cut toward zero, not rounded")
        if comparator.dtype == torch.float32 and precision.narrow and not precision.is_declared:
            as_written = golden.noisy(level.allowed, 0).outputs[label]
            if as_written.shape == comparator.shape and comparator.went_through(
                precision.narrow, results[label], as_written
            ):
                faults[label] = Judgement(
                    math.inf, f"it is float32, but all its values fit {name_of(precision.narrow)}"
                )
    return faults


def _blind_outputs(
    golden: Golden, level: Level, judgements: dict[str, Judgement]
) -> dict[str, Judgement]:
    """Those for which the level that was met would pass a gross error too."""
    goldens = golden.run.outputs
    if all(each.flatten()[:1].isnan().all() and each.isnan().all() for each in goldens.values()):
        reason = "the reference gives only NaN, or leaves it unwritten, so nothing is decided"
        return {
            label: replace(judgements[label], reason=reason)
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
                blind[label] = replace(
                    judgement,
                    reason=f"rounding alone could cause an error of {gross:.0%} here, so nothing "
                    "is decided; give inputs whose terms cancel less",
                )
    return blind


def _smallest_seen(golden: Golden, coarsest: Level, results: Results) -> dict[str, float]:
    """By the coarsest level, since a wrong kernel would be given that one too."""
    # In one run, many slices tell how a slope varies; but not if they all share a rounded factor.
    is_enough = golden.is_large and not golden.run.record.has_shared_factors
    golden.run_ensembles(coarsest, 1 if is_enough else 8)
    margin = 1 if is_enough else 1.4
    return {
        label: error
        for label, judgement in golden.judge(results, coarsest).items()
        if not golden.outputs[label].is_discrete
        and (error := golden.outputs[label].smallest_seen(margin * judgement.slope_limit))
    }


def climb(golden: Golden, levels: list[Level], results: Results) -> Verdict:
    for level in levels:
        golden, judgements, has_passed = _try_level(golden, level, results, level is levels[-1])
        if not has_passed:
            continue
        if misfits := _following_its_codes(golden, level, results):
            if level is levels[-1]:
                return Verdict("fail", level.name, misfits, golden)
            continue
        if level is not levels[0] and (faults := _faults_of_the_store(golden, levels[-1], results)):
            return Verdict("fail", levels[-1].name, judgements | faults, golden)
        if blind := _blind_outputs(golden, level, judgements):
            return Verdict("undecided", level.name, judgements | blind, golden)
        seen = _smallest_seen(golden, levels[-1], results)
        return Verdict("pass", level.name, judgements, golden, seen)
    return Verdict("fail", levels[-1].name, golden.judge(results, levels[-1], True), golden)
