"""Tries the levels from the finest on, with as few runs as settle each."""

from dataclasses import dataclass, field, replace

import torch

from opgate.core.storages import differ
from opgate.core.tensors import as_doubles
from opgate.ensemble import scrutiny
from opgate.ensemble.binding import Judgement
from opgate.ensemble.golden import Golden, Level, Results
from opgate.ensemble.operations import Kind
from opgate.ensemble.roundings import Precision, Rounding
from opgate.ensemble.search import Search

# The runs after which a level is judged again. Only the last level goes to the end.
STAGES = (1, 2, 4, 8, 16, 48)


@dataclass
class Verdict:
    outcome: str  # "pass", "fail" or "undecided"
    level: str  # the finest that was met, or else the coarsest that was tried
    judgements: dict[str, Judgement]
    golden: Golden
    # For each inexact output of a pass, the least error of scale that would not have passed.
    smallest_seen: dict[str, float] = field(default_factory=dict)
    remark: str = ""
    advice: str = ""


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
        each.passes and each.figures.get("slope_severity", 0) <= share
        for each in judgements.values()
    )


def _passes_by_its_store(golden: Golden, level: Level, results: Results) -> bool:
    """Where the store's own rounding explains the slope, more runs can tell nothing new."""
    if level.rounds or golden.run.sites:
        return False
    allowance = golden.allowance(level)
    allowance.allowed = -1
    return all(
        each.judge(results[label], allowance, explains=False).passes
        for label, each in golden.outputs.items()
    )


def _is_hopeless(
    golden: Golden, judgements: dict[str, Judgement], runs: int, is_last: bool
) -> bool:
    """Whether more runs could not turn the failure into a pass."""
    for label, each in judgements.items():
        share = each.errors / max(golden.outputs[label].golden.numel(), 64)
        if not is_last and (
            (runs >= 2 and share > 0.02)
            or (golden.is_large and share > 0.1)
            or (runs >= 4 and each.pooled_severity > 1.5)
        ):
            return True
        if runs >= 4 and (each.pooled_severity > 1 + 10 / runs or share > 1 / runs):
            return True
    return False


def _following_the_kernel(golden: Golden, level: Level, results: Results, runs: int) -> Golden:
    """The golden that makes the kernel's choices, as far as they are legal at this level."""
    has_choices = any(site.kind is not Kind.STAIRCASE for site in golden.run.sites.values())
    for _ in range(3 * has_choices):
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
    first = 4 if level.rounds else 1 if golden.is_large or golden.is_narrow else 2
    for runs in STAGES[STAGES.index(first) : None if is_last else -1]:
        golden.run_ensembles(level, runs)
        judgements = golden.judge(results, level)
        if golden.run.sites and not all(each.passes for each in judgements.values()):
            if runs < 4:
                continue
            golden = _following_the_kernel(golden, level, results, runs)
            judgements = golden.judge(results, level)
        if _passes(judgements, runs) or (
            all(each.passes for each in judgements.values())
            and _passes_by_its_store(golden, level, results)
        ):
            return golden, judgements, True
        if _is_hopeless(golden, judgements, runs, is_last):
            break
    return golden, judgements, False


def meets(golden: Golden, level: Level, results: Results) -> bool:
    return _try_level(golden, level, results, is_last=False)[2]


def _following_its_codes(golden: Golden, level: Level, results: Results) -> dict[str, Judgement]:
    """A quantiser's codes have passed, each on either side. The other outputs must fit them."""
    fixed, shown = {}, set[str]()
    for number, site in golden.run.sites.items() if len(results) > 1 else ():
        for label, comparator in golden.outputs.items():
            if site.kind is not Kind.STAIRCASE or not comparator.is_discrete:
                continue
            own, theirs = as_doubles(golden.run.outputs[label].cpu()), as_doubles(results[label])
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


def _as_rough_as_written(golden: Golden, level: Level, results: Results) -> bool:
    """Where the reference's own run fails too, a kernel may have errors of that size."""
    has_jumps = not all(site.is_kink for site in golden.run.sites.values())
    if not golden.run.record.has_unknown_steps or has_jumps:
        return False
    plain = golden.reference.as_written()
    if any(
        label not in plain or plain[label].shape != each.shape
        for label, each in golden.outputs.items()
    ):
        return False
    plain = {label: plain[label].to(dtype) for label, dtype in golden.dtypes.items()}
    if all(each.passes for each in golden.judge(plain, level).values()):
        return False
    golden.allow_errors_of(plain)
    return all(each.passes for each in golden.judge(results, level).values())


def climb(
    golden: Golden,
    levels: list[Level],
    results: Results,
    is_pinned: bool = False,
    tells_smallest_seen: bool = True,
) -> Verdict:
    last, remark = levels[-1], ""
    for level in levels:
        golden, judgements, has_passed = _try_level(golden, level, results, level is last)
        may_be_rough = level is last and not has_passed and not is_pinned
        if may_be_rough and _as_rough_as_written(golden, level, results):
            judgements, has_passed = golden.judge(results, level), True
            remark = (
                "The reference as written is rougher than its formula, and so may the kernel be"
            )
        if not has_passed:
            continue
        if misfits := _following_its_codes(golden, level, results):
            if level is last:
                return Verdict("fail", level.name, misfits, golden)
            continue
        if level.rounds and (faults := scrutiny.faults_of_the_store(golden, last, results)):
            return Verdict("fail", last.name, judgements | faults, golden)
        blind = scrutiny.blind_outputs(golden, level, judgements, results) or scrutiny.blind_rows(
            golden, judgements, results
        )
        if blind:
            return Verdict("undecided", level.name, judgements | blind, golden)
        seen = scrutiny.smallest_seen(golden, last, results) if tells_smallest_seen else {}
        return Verdict("pass", level.name, judgements, golden, seen, remark)
    return Verdict("fail", last.name, golden.judge(results, last, explains=True), golden)
