"""Launches a kernel again on a real call's tensors: to probe it, or to shrink its failure."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

import torch

from opgate.api.report import GateFailure
from opgate.api.verification import verify
from opgate.api.verified import Verified
from opgate.core.tensors import Tensors, device_of
from opgate.ensemble.jumps import Choices
from opgate.ensemble.references import WatchedReference
from opgate.ensemble.roundings import Precision
from opgate.verifying.functions import arguments_like
from opgate.verifying.pairs import Pair
from opgate.verifying.plans import Plan
from opgate.verifying.slices import agree_in_slices, guesses_of, narrowed
from opgate.watching.calls import Call

MOST_LAUNCHES = 40


def options_of(call: Call) -> dict[str, Any]:
    """Those of verify that the watch was given."""
    names = "compute_dtype", "accumulate", "scratch", "seed"
    return {name: each for name in names if (each := getattr(call.options, name))}


def probed(call: Call, options: dict[str, Any]) -> Verified:
    function = call.pair.reference
    with call.again():
        args, kwargs = arguments_like(
            function.template, call.pair.arguments, function.differentiated
        )
        options = options_of(call) | {"backward": call.takes_gradients} | options
        try:
            return verify(call.pair.kernel.callee, function.callee, args, kwargs, **options)
        except GateFailure as failure:
            return cast(Verified, failure.report)


class Shrinker:
    """Cuts a call's tensors in halves, as long as the kernel fails on what is left.

    A cut is taken only if the reference gives the same values there as before it. So the smaller
    call is as legal as the real one.
    """

    def __init__(self, call: Call) -> None:
        self._call, self._launches = call, 0
        self.tensors = call.pair.arguments | (call.incoming or {})
        self.plan: Plan | None = None  # of a launch that has failed on them

    def _launched(self, tensors: Tensors) -> Plan:
        call, function = self._call, self._call.pair.reference
        self._launches += 1
        incoming = {label: tensors[label] for label in call.incoming or ()}
        with call.again():
            args, kwargs = arguments_like(function.template, tensors, function.differentiated)
            pair = Pair(call.pair.kernel.callee, function.callee, args, kwargs, bool(incoming))
            plan = Plan(pair, replace(call.options, incoming=incoming))
            plan.run()
        return plan

    def _takes(self, tensors: Tensors) -> bool:
        plan = self._launched(tensors)
        entry = plan.entries[0]
        # A kernel that raises may only be refusing the smaller call.
        if entry["outcome"] != "fail" or (self.plan and plan.cause and not self.plan.cause):
            return False
        self.tensors, self.plan = tensors, plan
        return True

    def _goldens(self, tensors: Tensors) -> Tensors:
        """None of code outside PyTorch, which a wrong cut could crash."""
        pair = self._call.pair
        inputs = {label: tensors[label] for label in pair.arguments} | pair.references_state
        function = replace(pair.reference, backward=False)
        try:
            with self._call.as_before():
                reference = WatchedReference(function, inputs, device_of(inputs), Precision(None))
                return reference.golden(Choices()).outputs
        except Exception:
            return {}

    def _halves(self) -> Iterator[Tensors]:
        whole = self._goldens(self.tensors)
        for cuts, size in guesses_of(self.tensors, ()) if whole else ():
            for start, count in ((0, size // 2), (size // 2, size - size // 2)):
                half = narrowed(self.tensors, cuts, start, count)
                part = self._goldens(half)
                if part.keys() == whole.keys() and all(
                    _is_part(part[label], each, start, count, size) for label, each in whole.items()
                ):
                    yield half

    def run(self) -> None:
        if not self._takes(self.tensors):
            return
        while self._launches < MOST_LAUNCHES and any(map(self._takes, self._halves())):
            pass
        self._takes({label: each.clone() for label, each in self.tensors.items()})


def _is_part(part: torch.Tensor, whole: torch.Tensor, start: int, count: int, size: int) -> bool:
    for axis, (own, full) in enumerate(zip(part.shape, whole.shape, strict=False)):
        if own * size == full * count:
            whole = whole.narrow(axis, start * full // size, own)
    # A whole number, such as a cache's length, may follow the sizes.
    return agree_in_slices(whole, part) or not (part.dim() or part.is_floating_point())
