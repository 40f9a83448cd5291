"""After a failure: finds the option of a contract under which the kernel would have passed."""

import math
from dataclasses import dataclass, replace

import torch

from opgate.contracts import Contract
from opgate.core.storages import differ
from opgate.core.tensors import Tensors, as_doubles, is_inexact
from opgate.ensemble.opaque import attempt_plain_run
from opgate.verifying.judges import Judge
from opgate.verifying.mixups import is_small, relative_error

# So many of the nearest, by each of two measures, get the ensemble's verdict.
MOST_JUDGED = 2


@dataclass(frozen=True)
class Witness:
    """A call, and what the kernel made of it."""

    judge: Judge
    results: Tensors

    def plain_results(self, contract: Contract) -> Tensors:
        function = replace(self.judge.reference, callee=contract)
        return attempt_plain_run(function, self.judge.inputs, self.judge.device)

    def distances(self, other: Tensors) -> tuple[float, float]:
        """The second sees the few elements that a zero or an infinity gets wrong."""
        if math.isinf(error := relative_error(self.results, other)):
            return error, error
        far = 0
        for label, each in self.results.items():
            pair = as_doubles(each.cpu()), as_doubles(other[label])
            far += int((~torch.isclose(*pair, is_inexact(each) / 16, 0, equal_nan=True)).sum())
        return error, far

    def passes_under(self, contract: Contract) -> bool:
        function, results = replace(self.judge.reference, callee=contract), self.results
        rules = replace(self.judge.rules, tells_smallest_seen=False)
        try:
            judge = Judge(function, self.judge.inputs, rules)
            return not judge.misfit(results, list(results), may_be_anywhere=True) and all(
                each.verdict == "pass"
                for each in judge.comparisons(results, 0, lambda: results).values()
            )
        except Exception:
            return False


def convention_behind(failure: Witness, passes: list[Witness]) -> str:
    """Empty unless one explains the failure, and leaves what has passed a pass."""
    contract = failure.judge.reference.callee
    if not (
        isinstance(contract, Contract)
        and failure.results
        and is_small(failure.judge, failure.results)
    ):
        return ""
    own, others, distances = failure.plain_results(contract), dict(contract.alternatives()), {}
    for text, other in others.items():
        plain = failure.plain_results(other)
        if plain.keys() == own.keys() and any(differ(own[each], plain[each]) for each in own):
            distances[text] = failure.distances(plain)
    nearest = {
        text
        for measure in (0, 1)
        for text in sorted(distances, key=lambda each: distances[each][measure])[:MOST_JUDGED]
    }
    found = (
        text
        for text in sorted(distances, key=lambda each: distances[each][0])
        if text in nearest and all(each.passes_under(others[text]) for each in (failure, *passes))
    )
    return next(found, "")
