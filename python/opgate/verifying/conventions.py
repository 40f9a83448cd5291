"""After a failure: finds the option of a contract under which the kernel would have passed."""

from dataclasses import dataclass, replace

from opgate.contracts import Contract
from opgate.core.storages import differ
from opgate.core.tensors import Tensors
from opgate.ensemble.opaque import attempt_plain_run
from opgate.verifying.judges import Judge
from opgate.verifying.mixups import is_small, relative_error


@dataclass(frozen=True)
class Witness:
    """A call, and what the kernel made of it."""

    judge: Judge
    results: Tensors

    def passes_under(self, contract: Contract, has_failed: bool) -> bool:
        judge, results = self.judge, self.results
        function = replace(judge.reference, callee=contract)
        own, other = (
            attempt_plain_run(each, judge.inputs, judge.device)
            for each in (judge.reference, function)
        )
        if other.keys() != own.keys():
            return False
        if not any(differ(own[label], other[label]) for label in own):
            return not has_failed
        # This only spares the ensemble's runs.
        if has_failed and relative_error(results, other) > 2 * relative_error(results, own):
            return False
        try:
            judge = Judge(function, judge.inputs, replace(judge.rules, tells_smallest_seen=False))
            return not judge.misfit(results, list(results), may_be_anywhere=True) and all(
                each.verdict == "pass"
                for each in judge.comparisons(results, 0, lambda: results).values()
            )
        except Exception:
            return False


def convention_behind(failure: Witness, passes: list[Witness]) -> str:
    """Empty unless one explains the failure, and leaves what has passed a pass."""
    contract = failure.judge.reference.callee
    if not isinstance(contract, Contract) or not failure.results:
        return ""
    found = (
        text
        for text, other in contract.alternatives()
        if failure.passes_under(other, has_failed=True)
        and all(each.passes_under(other, has_failed=False) for each in passes)
    )
    return next(found, "") if is_small(failure.judge, failure.results) else ""
