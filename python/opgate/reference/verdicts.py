"""Lets the engine ask a golden's rounding ensemble for its verdict."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from opgate.core.errors import blamed_on
from opgate.core.storages import differ
from opgate.core.tensors import view_of
from opgate.ensemble.comparisons import comparisons_of
from opgate.ensemble.example import Example
from opgate.ensemble.excuses import novelty_of, verdict_on_learnt
from opgate.ensemble.golden import Results
from opgate.native.binding import engine

Verdicts = list[engine.Comparison | None]


class Ensemble(engine.Ensemble):
    def __init__(
        self,
        example: Example,
        labels: list[str | None],
        surroundings: Callable[[], AbstractContextManager[object]],
        call: engine.PythonCall,
    ) -> None:
        """`labels` are the example's names for the outputs. It runs in the `surroundings`."""
        super().__init__()
        self._example = example
        self._labels = labels
        self._novelty = novelty_of(call)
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
            verdict = (
                self._example.judge(results)
                if self._novelty is None
                else verdict_on_learnt(self._example, results, self._novelty)
            )
        comparisons = comparisons_of(verdict)
        return [None if label is None else comparisons[label] for label in self._labels]
