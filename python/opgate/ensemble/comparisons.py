"""A verdict in the engine's terms."""

from opgate.ensemble.ladder import Verdict
from opgate.native.binding import engine


def comparisons_of(verdict: Verdict) -> dict[str, engine.Comparison]:
    failed = [label for label, each in verdict.judgements.items() if not each.passes]
    comparisons = {}
    for label, judgement in verdict.judgements.items():
        if judgement.passes and not judgement.reason:
            seen = verdict.smallest_seen.get(label)
            comparisons[label] = engine.Comparison(
                verdict="pass",
                # Where another output has stopped the ladder, this one has passed only so far.
                level=verdict.level if verdict.outcome != "fail" else "",
                warning=verdict.remark,
                figures={} if seen is None else {"smallest_seen": seen},
            )
            continue
        found = judgement.comparison
        advice = verdict.advice if [label] == failed[-1:] else ""
        comparisons[label] = engine.Comparison(
            verdict=verdict.outcome,
            reason=". ".join(filter(None, [judgement.reason, advice])),
            check="values" if verdict.outcome == "fail" else "",
            pattern=found.pattern,
            errors=judgement.errors,
            worst=found.worst,
            heat_maps=found.heat_maps,
            histogram=found.histogram,
        )
    return comparisons
