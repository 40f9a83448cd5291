"""Runs the example and its probes on the engine, and gives an entry of the JSON report for each."""

import json
from bdb import BdbQuit
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from opgate.core.errors import Problem, in_a_line
from opgate.core.memory import TooLarge, is_out_of_memory, require_memory
from opgate.core.storages import copies_of, is_plain
from opgate.core.tensors import Tensors, device_of, name_of
from opgate.ensemble.opaque import attempt_plain_run
from opgate.native.binding import engine
from opgate.verifying.functions import INCOMING
from opgate.verifying.hooks import Hooks
from opgate.verifying.judges import Judge, Rules
from opgate.verifying.launcher import Launcher
from opgate.verifying.pairs import Pair
from opgate.verifying.subject import Launches, Subject
from opgate.verifying.unusual import unusual_at

EXAMPLE = "example"
# A probe has the example's size, so beyond this there are none.
MOST_PROBED_BYTES = 2**26
Entry = dict[str, Any]


@dataclass
class Options:
    compute_dtype: str | None
    accumulate: str | None
    seed: int
    kinds: Sequence[str] = ()
    is_thorough: bool = False
    learns: bool = False
    compiles: Sequence[str] = ()
    assume: Callable[..., Any] | None = None
    scratch: Sequence[str | int] = ()
    spec: type | None = None
    isolate: bool = False
    only: Sequence[str] = ()
    caller: str = ""
    recording: Launches | None = None


class Stop(Exception):
    """Nothing can be judged."""


@dataclass
class Plan:
    pair: Pair
    options: Options
    entries: list[Entry] = field(default_factory=list)
    # What was not tried, and why.
    notes: list[str] = field(default_factory=list)
    # Of the first failure: what was raised, and the inputs, results and goldens.
    cause: BaseException | None = None
    tensors: dict[str, Tensors] = field(default_factory=dict)

    def run(self) -> None:
        try:
            self._run_cases(self._subject())
        except Exception as error:
            if not (isinstance(error, Stop | Problem) or is_out_of_memory(error)):
                raise
            is_own = isinstance(error, Stop | Problem | TooLarge)
            reason = (
                str(error)
                if is_own
                else f"there is too little memory to judge this call: {in_a_line(error)}"
            )
            self.cause = error.__cause__
            entry = json.loads(engine.entry_of_error(EXAMPLE, reason, self.options.seed))
            self.entries.insert(0, entry | self._facts(EXAMPLE, self.pair.arguments))

    def _subject(self) -> Subject:
        pair, options = self.pair, self.options
        hooks = Hooks(
            options.spec,
            pair.reference.template,
            list(pair.arguments),
            pair.defaults(pair.reference.callee),
        )
        rules = Rules(options.compute_dtype, options.accumulate, options.seed, hooks)
        inputs = pair.arguments | pair.references_state
        pair.add_optionals(hooks.absent)
        try:
            # A cache must get what the caller's own first call would give it.
            if pair.reference.state.may_fill_a_cache:
                attempt_plain_run(pair.reference, inputs, device_of(inputs))
            if pair.reference.backward:
                inputs |= pair.incoming_gradients(pair.reference, inputs)
            has_gradients = any(label.startswith(INCOMING) for label in inputs)
            judge = (
                Judge(pair.reference, inputs, rules)
                if has_gradients or not pair.reference.backward
                else None
            )
        except Exception as error:
            if is_out_of_memory(error) or isinstance(error, BdbQuit):
                raise
            reason = f"the reference raised {in_a_line(error)}"
            if "not differentiable" in str(error) and not pair.has_chosen_gradients:
                reason += " Set requires_grad on the arguments whose gradients are to be judged"
            raise Stop(reason) from error
        if judge is None:
            raise Stop(
                "no result of the reference has a gradient, so backward=True has nothing to judge"
            )
        scratch = pair.labels_named(options.scratch, list(inputs | pair.kernels_state))
        if all(
            label in scratch or label in pair.references_state.keys() - pair.kernels_state.keys()
            for label in judge.labels
        ):
            raise Stop("the reference returns nothing and writes no argument")
        storages = {each.untyped_storage() for each in inputs.values() if is_plain(each)}
        needed = sum(each.nbytes() for each in storages) + judge.bytes_of_results()
        require_memory(needed, judge.device, "the call, with its results,")
        # A kernel that keeps something from one call to the next must still be right.
        pair.kernel.state.keeps_attributes = not (
            pair.reference.state.has_changed or pair.references_state.keys() & judge.labels
        )
        return Subject(pair, self._launcher(), judge, rules, scratch, options.assume)

    def _launcher(self) -> Launches:
        if not self.options.isolate:
            return self.options.recording or Launcher(self.pair.kernel)
        from opgate.verifying.isolation import IsolatedLauncher

        return IsolatedLauncher(self.pair.kernel, self.options.caller)

    def _cases(self, subject: Subject) -> Iterator[tuple[str, str, Callable[[], str]]]:
        """Each with its name, its kind and what runs it. The example's own are of no kind."""
        options, hooks = self.options, subject.rules.hooks
        wants_probes = bool(options.kinds or options.only)
        tensors = subject.given_tensors(wants_probes)

        def verification(name: str, given: list[engine.GivenTensor]) -> engine.Verification:
            has_customize = hooks.spec.member("customize_inputs") is not None
            example = engine.GivenExample(
                name=name,
                tensors=given,
                values=hooks.values,
                declarations=hooks.declarations,
                has_customize=has_customize,
                seed=options.seed,
            )
            return engine.Verification(example, subject)

        def cases_of(
            of: engine.Verification, compiles: str, probes: bool
        ) -> Iterator[tuple[str, str, Callable[[], str]]]:
            for index, (name, kind) in enumerate(of.cases(probes)):
                if index or not probes:
                    subject.kind, subject.compiles, subject.is_demanded = kind, compiles, not index
                    yield name, kind if index else "", lambda index=index: of.run(index)  # type: ignore[misc]

        example = verification(EXAMPLE, tensors)
        compiled = {
            each: verification(f"{EXAMPLE}@compiled:{each}", tensors) for each in options.compiles
        }
        yield from cases_of(example, "", probes=False)
        for how in ("expanded", "strided") if self.pair.reference.backward else ():
            given = [
                _incoming(each, how) if each.name.startswith(INCOMING) else each for each in tensors
            ]
            yield from cases_of(verification(f"{EXAMPLE}@{how}_gradients", given), "", probes=False)
        for compiles, each in compiled.items():
            yield from cases_of(each, compiles, probes=False)
        if not wants_probes or not self._may_probe(subject):
            return
        yield from cases_of(example, "", probes=True)
        if learnt := self._learnt(subject, tensors):
            subject.is_learnt = True
            yield from cases_of(learnt, "", probes=True)
            subject.is_learnt = False
        for compiles, each in compiled.items() if options.is_thorough or options.only else ():
            yield from cases_of(each, compiles, probes=True)

    def _learnt(
        self, subject: Subject, tensors: list[engine.GivenTensor]
    ) -> engine.Verification | None:
        if not self.options.learns or self.options.spec is not None:
            return None
        if obstacle := subject.obstacle_to_learning():
            self.notes.append(f"no other sizes or values were tried, since {obstacle}")
            return None
        drawn, lesson = subject.teacher.lesson(tensors)
        if not drawn:
            return None
        example = engine.GivenExample(
            name=EXAMPLE, tensors=drawn, values=lesson.values, seed=self.options.seed
        )
        learnt = engine.Verification.learnt(example, lesson, subject)
        self.notes.append(f"learnt: {learnt.description}")
        return learnt

    def _may_probe(self, subject: Subject) -> bool:
        size = sum(each.nbytes for each in self.pair.arguments.values() if is_plain(each))
        if subject.example.is_random:
            self.notes.append("no probe was run, since the reference is random")
        elif size > MOST_PROBED_BYTES and not (self.options.is_thorough or self.options.only):
            self.notes.append(
                f"no probe was run, since the arguments take more than {MOST_PROBED_BYTES >> 20} "
                'MiB; give a smaller example, or probe="thorough"'
            )
        else:
            return True
        return False

    def _run_cases(self, subject: Subject) -> None:
        options, untried = self.options, {}
        names: list[str] = []
        for name, kind, run in self._cases(subject):
            if options.only and set(options.only) <= set(names):
                return
            names.append(name)
            if options.only:
                if name not in options.only:
                    continue
            elif kind and kind not in options.kinds:
                untried[kind] = "it was not asked for"
                continue
            elif (
                kind not in ("", "procedures")
                and subject.has_compiled_code
                and not options.is_thorough
            ):
                untried[kind] = 'each would compile the kernel anew, as probe="thorough" does'
                continue
            self.entries.append(self._entry(subject, json.loads(run()), kind))
            # Probes would only say the same again, and a device that has faulted takes no more.
            if subject.launched.has_broken_device or (
                not kind and not options.only and is_failure(self.entries[-1])
            ):
                return
        self.notes += [f"no probe of {kind} was run, since {why}" for kind, why in untried.items()]
        if unknown := [name for name in options.only if name not in names]:
            raise ValueError(f"only holds {unknown[0]!r}; it must be one of {', '.join(names)}")

    def _facts(self, name: str, tensors: Tensors) -> Entry:
        return {
            "rerun": f"only={name!r}",
            "tensor_view_shapes": str([tuple(each.shape) for each in tensors.values()]),
            "tensor_dtypes": str([name_of(each.dtype) for each in tensors.values()]),
            "implementation": getattr(
                self.pair.kernel.callee, "__name__", type(self.pair.kernel.callee).__name__
            ),
            "target": str(next((each.device for each in tensors.values()), "cpu")),
        }

    def _entry(self, subject: Subject, entry: Entry, kind: str) -> Entry:
        judge, launched = subject.judged_by, subject.launched
        entry |= self._facts(
            entry["name"],
            {label: each for label, each in judge.inputs.items() if label in self.pair.arguments},
        )
        for output in entry["outputs"]:
            output["leg"] = ""
        if (
            entry["outcome"] == "skip"
            and entry["outputs"]
            and subject.is_demanded
            and "_gradients" not in entry["name"]
        ):
            entry["outcome"] = "undecided"
        if launched.has_crashed:
            entry["outcome"] = "crash"
        if not is_failure(entry):
            return entry
        wrong = [each for each in entry["outputs"] if not each["pass"]]
        if wrong and (labels := self.pair.different_weights):
            more = f" and {len(labels) - 3} more" * (len(labels) > 3)
            reason = (
                f"the two modules have different weights, in {', '.join(labels[:3])}{more}; make "
                "them equal first, as kernel.load_state_dict(reference.state_dict()) does"
            )
            return entry | {"outcome": "error", "reason": reason, "outputs": []}
        for output in wrong[:1]:
            shape = (
                launched.results[output["name"]].shape if output["name"] in launched.results else ()
            )
            at = output.get("worst", [{"at": ()}])[0]["at"][: len(shape)]
            inputs = {
                label: each
                for label, each in judge.inputs.items()
                if label not in subject.fills and not label.startswith(INCOMING)
            }
            output["unusual"] = unusual_at(shape, at, inputs) if len(at) == len(shape) else []
        entry["remark"] = "\n".join(self._advice(subject, entry["name"], kind, wrong))
        if not self.tensors:
            self.cause = launched.cause
            goldens = {} if judge.is_sliced else judge.first.run.outputs
            self.tensors = {
                "inputs": judge.inputs,
                "results": {} if judge.is_sliced else copies_of(launched.results),
                "goldens": goldens,
            }
        return entry

    def _advice(
        self, subject: Subject, name: str, kind: str, outputs: list[Entry]
    ) -> Iterator[str]:
        wrong = [each["name"] for each in outputs]
        if kind == "layouts" and subject.relaid:
            layout = (
                name.rpartition("@")[2]
                .partition(":")[0]
                .replace("other_strides", "changing strides of")
                .replace("plain", "dense")
                .replace("_", " ")
            )
            labels = ", ".join(f"`{label}`" for label in subject.relaid)
            advice = 'check for it, or pass skip="layouts"'
            yield f"the kernel takes {layout} {labels} and gets it wrong; {advice}"
        elif kind:
            yield f'the example passes; if the kernel is never called so, pass skip="{kind}"'
        worst = [each for output in outputs for each in output.get("worst", [])]
        if filled := [label for label in wrong if label in subject.fills]:
            yield f"`{filled[0]}` was poisoned first, since the reference fills it unread"
        elif any(each["actual"] == "nan" != each["golden"] for each in worst):
            yield "a NaN may be the poison that fills new tensors and surrounds the arguments"
        ours, theirs = self.pair.kernels_state.keys(), self.pair.references_state.keys()
        if wrong and ours - theirs and theirs - ours - self.pair.reference.state.named.keys():
            yield "the weights of the two modules could not be paired, so see that they are equal"


def is_failure(entry: Entry) -> bool:
    return entry["outcome"] not in ("pass", "skip")


def _incoming(dense: engine.GivenTensor, how: str) -> engine.GivenTensor:
    """As the backward pass of a sum gives it, or that of a transposed slice."""
    shape = dense.layout.shape
    strides = [
        2 * torch.Size(shape[:axis]).numel() * (how == "strided") for axis in range(len(shape))
    ]
    layout = engine.Layout(shape=shape, strides=strides, offset=0)
    return engine.GivenTensor(name=dense.name, dtype=dense.dtype, layout=layout, keeps_values=True)
