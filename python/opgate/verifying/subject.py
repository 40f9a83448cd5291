"""The Python side of a verification. The engine's procedures call it, launch by launch."""

from abc import ABC, abstractmethod
from bdb import BdbQuit
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Protocol

import torch

from opgate.core.errors import Finding, Unable, in_a_line
from opgate.core.storages import digest_of, is_plain, unexpanded
from opgate.core.tensors import Tensors, as_doubles, is_inexact, name_of
from opgate.ensemble.excuses import is_degenerate, why_illegal
from opgate.ensemble.opaque import agree, attempt_plain_run
from opgate.native.binding import engine
from opgate.paths import autotuners, replays
from opgate.paths.far_offsets import Reach
from opgate.paths.staging import ARRIVING_LATE, has_streams
from opgate.verifying.fills import Fills, fills_of
from opgate.verifying.functions import Function, is_gradient
from opgate.verifying.inputs import Inputs, views_in, with_values
from opgate.verifying.judges import Judge, Rules
from opgate.verifying.launcher import Launched, Order
from opgate.verifying.lessons import Teacher
from opgate.verifying.matching import matched
from opgate.verifying.pairs import Pair
from opgate.verifying.variants import layout_of, looks_like_noise

# Each gets layout probes of its own.
MOST_LAID_OUT = 12


class Launches(Protocol):
    def launch(self, order: Order) -> Launched: ...


class Elsewhere(ABC):
    """A kernel that exists only in another process."""

    # That takes further runs of the reference, which one of its many calls may pay for.
    wants_smallest_seen = True

    @abstractmethod
    def launcher_for(self, kernel: Function) -> Launches: ...


def _is_finite(judge: Judge, labels: list[str]) -> bool:
    outputs = judge.first.run.outputs.items()
    return all(
        each.isfinite().all() for label, each in outputs if label in labels and is_inexact(each)
    )


def _is_assumed(
    assume: Callable[..., Any] | None, pair: Pair, values: dict[str, Any], tensors: Tensors
) -> bool:
    if assume is None:
        return True
    template = pair.reference.template
    # It need not know of a default that a probe has changed.
    given = {name: each for name, each in values.items() if name in template.arguments}
    args, kwargs = template.with_values(given).filled(tensors)
    return (answer := assume(*args, **kwargs)) is None or bool(answer)


@dataclass(frozen=True)
class Turn:
    """What the plan knows of a row, and the engine does not."""

    compiles: str = ""
    # The kernel must take it, though its layouts are not the example's.
    is_demanded: bool = False


class Subject(engine.Subject):
    def __init__(
        self,
        pair: Pair,
        launcher: Launches,
        judge: Judge,
        rules: Rules,
        scratch: list[str],
        assume: Callable[..., Any] | None,
    ) -> None:
        super().__init__()
        self._pair, self._launcher, self.rules = pair, launcher, rules
        self._scratch, self._is_assumed = scratch, partial(_is_assumed, assume, pair)
        self.example = judge
        self._arguments = {
            label: each
            for label, each in judge.inputs.items()
            if label not in pair.references_state
        }
        self.fills = fills_of(judge)
        self._inputs = Inputs(self._arguments, {})
        self._judges: dict[Hashable, tuple[Judge, Fills]] = {}
        self.turn = Turn()
        self._held: list[str] = []
        self.has_compiled_code = False
        # Of the latest launch.
        self.name, self._procedure = "", ""
        self._may_be_refused = self._is_learnt = self._is_unforeseen = False
        self._further: dict[str, Any] = {}  # what the next one does otherwise
        self.judged_by, self.launched, self.relaid = judge, Launched(), list[str]()
        self._order: Order | None = None
        self.results: Tensors = {}
        self.given_results: Tensors = {}  # even if they do not fit
        self._digest = 0

    @cached_property
    def teacher(self) -> Teacher:
        return Teacher(self._pair, self.example, self.rules.hooks, self._held, self._is_assumed)

    def _written(self, judge: Judge) -> list[str]:
        own = self._arguments.keys() | self._pair.kernels_state.keys()
        return [label for label in judge.labels if label in own and label not in self._scratch]

    def given_tensors(self, for_probes: bool) -> list[engine.GivenTensor]:
        """What the engine is to know of the example."""
        written, run = self._written(self.example), self.example.first.run
        tensors = self._arguments | {
            label: each for label, each in self._pair.kernels_state.items() if label in written
        }
        tensors = {
            label: each
            for label, each in tensors.items()
            if is_plain(each) and each.dim() <= engine.MAX_RANK
        }
        # The kernel may count on how such a tensor follows from the others, as a saved sum does.
        are_related = any(
            is_inexact(each)
            and each.numel()
            and label in (run.unread or ())
            and label not in (*written, *self._scratch)
            for label, each in self._arguments.items()
            if not self._pair.reference.is_incoming(label)
        )
        storages = [each.untyped_storage() for each in tensors.values()]
        given, optional = {}, self._pair.optional_tensors()
        for number, (label, each) in enumerate(tensors.items()):
            is_fixed = (
                label not in self._arguments
                or label in self._pair.arrays
                or not each.numel()
                or each.is_conj()
            )
            is_aliased = label in written and (
                storages.count(each.untyped_storage()) > 1 or unexpanded(each) is not each
            )
            self._held += [label] * (is_fixed or is_aliased)
            role = "output" if self.fills.get(label, 0) is None else "in_place"
            given[label] = engine.GivenTensor(
                name=label,
                role=role if label in written and unexpanded(each) is each else "input",
                dtype=engine.find_dtype(name_of(each.dtype)) or f"int{8 * each.element_size()}",
                layout=layout_of(each),
                range=_range_of(each)
                if self.rules.hooks.declarations.tensors
                else engine.ValueRange(),
                is_optional=label in optional,
                keeps_layout=is_fixed or is_aliased or number >= MOST_LAID_OUT,
                keeps_values=not for_probes
                or is_fixed
                or are_related
                or (label in self._scratch and label in (run.unread or ()))
                or (role == "output" and label in written)
                or not looks_like_noise(each),
            )
        given |= {
            name: engine.GivenTensor(name=name, is_absent=True) for name in self.rules.hooks.absent
        }
        self._inputs = Inputs(self._arguments, given)
        return list(given.values())

    def begin(self, name: str, procedure: str, may_be_refused: bool) -> None:
        self.name, self._procedure, self._may_be_refused = name, procedure, may_be_refused
        self.relaid, self.launched, self.results, self._further = [], Launched(), {}, {}
        self.judged_by = self.example

    def answer(self, call: engine.PythonCall, question: str) -> engine.PythonAnswer | None:
        return self.teacher.answer(call, question)

    def holds(self, rule: str, sizes: Mapping[str, int]) -> bool:
        return self.rules.hooks.spec.holds(rule, dict(sizes))

    def ready_further_launch(self, number: int) -> str:
        if self._procedure == "other_configs":
            self._further = {"config": number}
            return autotuners.manner_of(number, max(self.launched.configs, default=0))
        if self._procedure == "graph_replay":
            self._further = {"replays": True}
            return replays.MANNER * (not number)
        if number or self._procedure != "plain" or self.launched.is_recorded or self._is_learnt:
            return ""
        # The first was guarded, so that an overrun harms nothing. This is as a user makes it.
        self._further = {"arrives_late": True}
        is_on_device = any(has_streams(each.device) for each in self._arguments.values())
        return "in a second launch" + f", where {ARRIVING_LATE}" * is_on_device

    def _require_assumed(self, values: dict[str, Any], tensors: Tensors) -> None:
        if not self._is_assumed(values, tensors):
            raise Unable("assume= leaves it out")

    def _judge_of(
        self, tensors: Tensors, values: dict[str, Any], call: engine.PythonCall
    ) -> tuple[Judge, Fills]:
        """For other inputs than the example's. Raises Unable where they make no legal call."""
        reference = self._pair.reference
        reference = replace(reference, template=reference.template.with_values(values))
        self._require_assumed(values, tensors)
        is_other_call = (
            values
            or tensors.keys() != self.example.inputs.keys()
            or any(
                (each.shape, each.dtype) != (own.shape, own.dtype)
                for label, each in tensors.items()
                for own in [self.example.inputs[label]]
            )
        )
        try:
            if reference.backward and is_other_call:
                tensors = {
                    label: each
                    for label, each in tensors.items()
                    if not self._pair.reference.is_incoming(label)
                }
                tensors |= self._pair.incoming_gradients(reference, tensors)
            judge = Judge(reference, tensors, self.rules, call, self.example.level)
        except BdbQuit:
            raise
        except Exception as error:
            raise Unable(f"the reference does not take it ({in_a_line(error)})") from error
        if call.is_learnt and (reason := why_illegal(judge.first)):
            raise Unable(reason)
        # A learnt probe may leave NaN in a cache, but not in a gradient.
        labels = [each for each in judge.labels if is_gradient(each) or not call.is_learnt]
        if not _is_finite(judge, labels) and _is_finite(self.example, labels):
            raise Unable("the reference's result for it is not finite")
        fills = fills_of(judge)
        # A cache that a small call happens to fill whole is still a cache.
        for label in fills:
            if fills[label] is None and self.fills.get(label, 0) is not None:
                fills[label] = torch.ones_like(judge.inputs[label], dtype=torch.bool)
        return judge, fills

    def _prepare(self, launch: engine.SubjectLaunch) -> tuple[Judge, Order]:
        hooks, state = self.rules.hooks, self._pair.references_state
        views = views_in(launch.call, self._inputs.given)
        views = {
            label: each
            for label, each in views.items()
            if label in self._arguments or (label in hooks.absent and each)
        }
        changes = self._inputs.changes(views)
        values, self._is_learnt = hooks.changed_values(launch.call), launch.call.is_learnt
        self._is_unforeseen = launch.call.is_unforeseen

        carried = {
            label: self.results[label].to(self.judged_by.inputs[label].dtype)
            for label in self._written(self.judged_by)
            if launch.carries_state and label not in self.fills and label in self.results
        }
        if launch.carries_state and (
            any(each.shape != self.judged_by.inputs[label].shape for label, each in carried.items())
        ):
            raise Unable("its state changes its shape")
        key = (
            (*changes.items(), repr(values), digest_of(carried))
            if changes or values or carried
            else None
        )
        if key is not None and key not in self._judges:
            tensors = self._inputs.values(views, changes)
            if changes:
                tensors = hooks.customized(
                    self._pair.reference.template.with_values(values), tensors
                )
            self._judges = dict(list(self._judges.items())[-1:])
            self._judges[key] = self._judge_of(
                with_values(tensors | state, carried), values, launch.call
            )
        judge, fills = (self.example, self.fills) if key is None else self._judges[key]
        tensors = {label: each for label, each in judge.inputs.items() if label not in state}
        relaid = self._inputs.laid_out(views, tensors, always=self._procedure == "other_strides")
        self.relaid = list(dict.fromkeys([*self.relaid, *relaid]))
        own = self._pair.kernels_state
        own = own | {
            label: judge.inputs[label].to(own[label].dtype) for label in carried if label in own
        }
        if relaid:
            self._require_assumed(values, tensors | relaid)
        written = [label for label in self._written(judge) if label in tensors or label in own]
        # A buffer that the reference has no counterpart of is the kernel's own affair.
        private = [
            label
            for label, each in self._pair.kernel.state.tensors.items()
            if label not in state and not isinstance(each, torch.nn.Parameter)
        ]
        reaches = {
            label: Reach.of(each) for label, each in views.items() if each and any(Reach.of(each))
        }
        # A procedure repeats a call that has been guarded already.
        is_first = self._procedure == "plain" and not launch.is_further
        return judge, Order(
            self.name,
            tensors | relaid | own,
            values,
            written,
            self._scratch + private,
            private if self._pair.kernel.state.keeps_attributes else [],
            fills,
            self.turn.compiles,
            moves=launch.is_newly_bound and self._procedure == "other_addresses",
            guards_allocations=is_first and not reaches,
            checks_schema=is_first and not self.turn.compiles,
            reaches=reaches,
            **(self._further if launch.is_further else {}),
        )

    def launch(self, launch: engine.SubjectLaunch) -> engine.SubjectFacts:
        judge, order = self._prepare(launch)
        # The earlier results may be large.
        self.results, self.given_results, self.launched = {}, {}, Launched()
        self.judged_by, self._order = judge, order
        launched = self.launched = self._launcher.launch(order)
        self.has_compiled_code |= launched.has_compiled_code
        findings, unchecked = list(launched.findings), list(launched.unchecked)
        if launched.unable:
            raise Unable(launched.unable)
        if not findings and self._has_refused(judge):
            raise Unable(
                f"the kernel refuses it ({launched.failure.removeprefix('the kernel raised ')})"
            )
        results, wanted = matched(self._pair, judge, launched, self._scratch, unchecked)
        self.given_results = results
        if failure := launched.failure or judge.misfit(results, wanted, launched.is_recorded):
            if self._is_unforeseen and not findings and " has the shape " in failure:
                raise Unable(f"the kernel refuses it ({failure})")
            findings.insert(0, Finding("", "call", failure, is_stray_write=True))
            results = {}
        self.results, self._digest = results, digest_of(results)
        return engine.SubjectFacts(
            findings=[engine.Finding(*each) for each in findings],
            unchecked=unchecked,
            digest=self._digest,
        )

    def _has_refused(self, judge: Judge) -> bool:
        launched = self.launched
        if self.turn.is_demanded or not launched.failure:
            return False
        if self._is_learnt:
            is_excused = (self._is_unforeseen or is_degenerate(judge.first)) and not (
                launched.has_broken_device or launched.has_crashed
            )
            return self._may_be_refused and (launched.is_refusal or is_excused)
        hooks = self.rules.hooks
        may_refuse = not hooks.spec or hooks.declarations.may_refuse
        is_unpromised = judge is not self.example and may_refuse
        return launched.is_refusal and bool(self.relaid or is_unpromised)

    def _draw(self) -> Tensors:
        assert self._order is not None
        launched = self._launcher.launch(
            replace(self._order, guards_allocations=False, arrives_late=False, checks_schema=False)
        )
        return {
            label: each.clone()
            for label, each in matched(self._pair, self.judged_by, launched, self._scratch, [])[
                0
            ].items()
        }

    def judge(self) -> list[engine.Comparison]:
        if not self.results:
            return []
        comparisons = self.judged_by.comparisons(self.results, self._digest, self._draw)
        for label in self.launched.remarks.without_gradient:
            if label in comparisons and comparisons[label].verdict == "fail":
                advice = (
                    ""
                    if self._pair.has_chosen_gradients
                    else "; to judge only some gradients, set requires_grad on those arguments"
                )
                comparisons[label] = engine.Comparison(
                    label=label,
                    verdict="fail",
                    check="values",
                    reason=f"the kernel gives none{advice}",
                )
        if self.relaid and any(each.verdict == "fail" for each in comparisons.values()):
            self._require_same_meaning()
        return list(comparisons.values())

    def _require_same_meaning(self) -> None:
        """The golden is of the example's layouts, and seeded random numbers follow the layout."""
        assert self._order is not None
        judge = self.judged_by
        if judge.is_sliced:
            return
        relaid = {label: self._order.tensors[label] for label in self.relaid}
        usual, other = (
            attempt_plain_run(judge.reference, each, judge.device)
            for each in (judge.inputs, judge.inputs | relaid)
        )
        if other and not (agree(usual, other) and agree(other, usual)):
            raise Unable("the reference's result depends on the layout")


def _range_of(tensor: torch.Tensor) -> engine.ValueRange:
    values = as_doubles(tensor) if tensor.element_size() == 1 or tensor.is_complex() else tensor
    if not tensor.numel() or not all(each.isfinite() for each in values.aminmax()):
        return engine.ValueRange()
    return engine.ValueRange(low=float(values.min()), high=float(values.max()))
