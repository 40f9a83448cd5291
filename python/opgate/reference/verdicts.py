"""Lets the engine ask a golden's rounding ensemble for its verdict."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from opgate.core.errors import blamed_on
from opgate.core.tensors import view_of
from opgate.ensemble.calls import differ
from opgate.ensemble.example import Example
from opgate.ensemble.golden import Results
from opgate.ensemble.ladder import Verdict
from opgate.native.binding import engine

Verdicts = list[engine.Comparison | None]


def _comparison_of(verdict: Verdict, label: str, is_last_failure: bool) -> engine.Comparison:
    judgement = verdict.judgements[label]
    if judgement.passes and not judgement.reason:
        seen = verdict.smallest_seen.get(label)
        # Where another output has stopped the ladder, this one has passed only so far.
        is_settled = verdict.outcome != "fail"
        return engine.Comparison(
            verdict="pass",
            level=verdict.level if is_settled else "",
            warning=verdict.remark,
            figures={} if seen is None else {"smallest_seen": seen},
        )
    advice = verdict.advice if is_last_failure else ""
    return engine.Comparison(
        verdict=verdict.outcome,
        reason=". ".join(filter(None, [judgement.reason, advice])),
        pattern=judgement.pattern,
        errors=judgement.errors,
        worst=judgement.worst,
    )


class Ensemble(engine.Ensemble):
    def __init__(
        self,
        example: Example,
        labels: list[str | None],
        surroundings: Callable[[], AbstractContextManager[object]],
    ) -> None:
        """`labels` are the example's names for the outputs. It runs in the `surroundings`."""
        super().__init__()
        self._example = example
        self._labels = labels
        self._surroundings = surroundings
        # Launches, legs and probes mostly give the same bits again.
        self._latest: tuple[Results, Verdicts] | None = None

    def judge(self, views: Sequence[engine.TensorView]) -> Verdicts:
        goldens = self._example.run.outputs
        results = {
            label: view_of(view).clone().reshape(goldens[label].shape)
            for label, view in zip(self._labels, views, strict=True)
            if label is not None
        }
        if self._latest is None or any(
            each.dtype != results[label].dtype or differ(each, results[label])
            for label, each in self._latest[0].items()
        ):
            self._latest = results, self._verdicts_on(results)
        return self._latest[1]

    def _verdicts_on(self, results: Results) -> Verdicts:
        with self._surroundings(), blamed_on("a further run of the golden", "GOLDEN_FAILURE"):
            verdict = self._example.judge(results)
        failed = [label for label, each in verdict.judgements.items() if not each.passes]
        return [
            None if label is None else _comparison_of(verdict, label, [label] == failed[-1:])
            for label in self._labels
        ]
