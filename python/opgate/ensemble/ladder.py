"""Tries the levels from the finest on, with as few runs as settle each."""

import math
from dataclasses import dataclass, field, replace

import torch

from opgate.ensemble.binding import Judgement
from opgate.ensemble.golden import Golden, Level
from opgate.ensemble.noise import NARROW, Precision, Rounding
from opgate.ensemble.search import Search
from opgate.tensors import name_of

# The runs after which a level is judged again. Only the last level goes to the end.
STAGES, STAGES_BEFORE_THE_LAST = (2, 4, 8, 16, 48), 4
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


def _is_hopeless(golden: Golden, judgements: dict[str, Judgement], runs: int, is_last: bool) -> bool:
    """Whether more runs could not turn the failure into a pass."""
    for label, each in judgements.items():
        share = each.errors / max(golden.outputs[label].golden.numel(), 64)
        if not is_last and (share > 0.02 or (runs >= 4 and each.pooled_severity > 1.5)):
            return True
        if runs >= 8 and (each.pooled_severity > 3 or share > 0.1):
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
    stages = STAGES if is_last else STAGES[:STAGES_BEFORE_THE_LAST]
    for runs in stages if level.name.startswith("float") else stages[1:]:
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
    """Those that have passed with a large error, at a level that would pass a gross one too."""
    blind = {}
    for label, comparator in golden.outputs.items():
        gross, judgement = comparator.gross_error(), judgements[label]
        if comparator.is_discrete or judgement.relative_error < gross / 2:
            continue
        values = golden.run.outputs[label]
        for factor in (0, 1 + gross):
            wrong = (values * factor).to(comparator.dtype)
            if comparator.judge(wrong, golden.allowance(level), explains=False).passes:
                blind[label] = replace(
                    judgement,
                    reason=f"it is {judgement.relative_error:.0%} off, but here rounding alone "
                    f"could cause an error of {gross:.0%}; give inputs whose terms cancel less",
                )
    return blind


def _smallest_seen(golden: Golden, coarsest: Level, results: Results) -> dict[str, float]:
    """By the coarsest level, since a wrong kernel would be given that one too."""
    is_small = sum(each.golden.numel() for each in golden.outputs.values()) < 2**16
    golden.run_ensembles(coarsest, 6 if is_small else 2)
    return {
        label: golden.outputs[label].smallest_seen(judgement.slope_limit)
        for label, judgement in golden.judge(results, coarsest).items()
        if not golden.outputs[label].is_discrete
    }


def climb(golden: Golden, levels: list[Level], results: Results) -> Verdict:
    for level in levels:
        golden, judgements, has_passed = _try_level(golden, level, results, level is levels[-1])
        if not has_passed:
            continue
        if level is not levels[0] and (faults := _faults_of_the_store(golden, levels[-1], results)):
            return Verdict("fail", levels[-1].name, judgements | faults, golden)
        if blind := _blind_outputs(golden, level, judgements):
            return Verdict("undecided", level.name, judgements | blind, golden)
        seen = _smallest_seen(golden, levels[-1], results)
        return Verdict("pass", level.name, judgements, golden, seen)
    return Verdict("fail", levels[-1].name, golden.judge(results, levels[-1], True), golden)
