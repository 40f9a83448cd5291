"""Runs the example and its probes on the engine, and gives an entry of the JSON report for each."""

import json
from bdb import BdbQuit
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from opgate.contracts import Contract
from opgate.core.environment import is_interpreted
from opgate.core.errors import Problem, in_a_line
from opgate.core.memory import TooLarge, is_out_of_memory, require_memory
from opgate.core.storages import copies_of, is_plain
from opgate.core.tensors import Tensors, device_of, name_of
from opgate.ensemble.opaque import attempt_plain_run
from opgate.native.binding import engine
from opgate.paths.autotuners import NOT_TUNED
from opgate.verifying.conventions import Witness, convention_behind
from opgate.verifying.hooks import Hooks
from opgate.verifying.judges import Judge, Rules
from opgate.verifying.launcher import Launcher
from opgate.verifying.mixups import is_small, mixup_behind
from opgate.verifying.options import Options
from opgate.verifying.pairs import Pair, defaults_of
from opgate.verifying.probes import EXAMPLE, Planned, Probes
from opgate.verifying.subject import Elsewhere, Launches, Subject
from opgate.verifying.unusual import unusual_at

# After so many causes no further probe runs.
MOST_CAUSES = 3
NO_GRADIENT = "no result of the reference has a gradient, so backward=True has nothing to judge"
Entry = dict[str, Any]


class Stop(Exception):
    """Nothing can be judged."""


@dataclass
class Plan:
    pair: Pair
    options: Options
    entries: list[Entry] = field(default_factory=list)
    # What was not tried, and why.
    notes: list[str] = field(default_factory=list)
    declaration: str = ""
    # Of the first failure: what was raised, and the inputs, results and goldens.
    cause: BaseException | None = None
    tensors: dict[str, Tensors] = field(default_factory=dict)
    _causes: int = 0
    _passes: list[Witness] = field(default_factory=list)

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
        pair, options, kernel = self.pair, self.options, self.pair.kernel.callee
        hooks = Hooks(
            options.spec,
            pair.reference.template,
            list(pair.arguments),
            pair.defaults(pair.reference.callee),
            pair.shared_defaults(),
        )
        rules = Rules(
            options.compute_dtype,
            options.accumulate,
            options.seed,
            hooks,
            options.tells_smallest_seen
            and (not isinstance(kernel, Elsewhere) or kernel.wants_smallest_seen),
        )
        inputs = pair.arguments | pair.references_state
        pair.add_optionals(hooks.absent)
        try:
            # A cache must get what the caller's own first call would give it.
            if pair.reference.state.may_fill_a_cache:
                attempt_plain_run(pair.reference, inputs, device_of(inputs))
            if pair.reference.backward:
                inputs |= self._incoming(pair.incoming_gradients(pair.reference, inputs))
            has_gradients = any(self.pair.reference.is_incoming(label) for label in inputs)
            judge = (
                Judge(pair.reference, inputs, rules)
                if has_gradients or not pair.reference.backward
                else None
            )
        except Exception as error:
            if is_out_of_memory(error) or isinstance(error, BdbQuit | Stop):
                raise
            reason = f"the reference raised {in_a_line(error)}"
            if "not differentiable" in str(error) and not pair.has_chosen_gradients:
                reason += " Set requires_grad on the arguments whose gradients are to be judged"
            raise Stop(reason) from error
        if judge is None:
            raise Stop(NO_GRADIENT)
        if options.recording and judge.is_random:
            raise Stop(
                "the reference is random, so one result cannot be judged; "
                "if that is dropout, turn it off"
            )
        scratch = pair.labels_named(options.scratch, list(inputs | pair.kernels_state))
        scratch += options.unjudged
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

    def _incoming(self, drawn: Tensors) -> Tensors:
        given = self.options.incoming
        for label, each in given.items() if not self.options.recording else ():
            if label not in drawn or each.shape != drawn[label].shape:
                wanted = ", ".join(f"{name} {tuple(one.shape)}" for name, one in drawn.items())
                raise Stop(f"backward has {label} {tuple(each.shape)}; it must be any of {wanted}")
        return {label: given.get(label, each) for label, each in drawn.items()}

    def _launcher(self) -> Launches:
        if isinstance(self.pair.kernel.callee, Elsewhere):
            return self.pair.kernel.callee.launcher_for(self.pair.kernel)
        if not self.options.isolate:
            return self.options.recording or Launcher(self.pair.kernel)
        from opgate.verifying.isolation import IsolatedLauncher

        return IsolatedLauncher(self.pair.kernel, self.options.caller)

    def _why_left_out(self, subject: Subject, row: Planned) -> str:
        options = self.options
        if words := sorted(row.words.intersection(options.skipped)):
            return f"skip= holds {words[0]!r}"
        if not row.kinds <= set(options.kinds):
            return "it was not asked for"
        is_same_call = row.kinds <= ({"procedures", "values"} if row.is_learnt else {"procedures"})
        if subject.has_compiled_code and not options.is_thorough and not is_same_call:
            return 'each would compile the kernel anew, as probe="thorough" does'
        return ""

    def _run(self, subject: Subject, row: Planned) -> Entry:
        subject.turn = row.turn
        return self._entry(subject, json.loads(row.verification.run(row.name)), row)

    def _explained(self, subject: Subject, row: Planned, entry: Entry) -> list[Entry]:
        """The smallest probe that fails comes first, and says what the failure needs."""
        found = None if subject.launched.has_broken_device else row.verification.explain(row.name)
        if found is None or row.verification.probe_named(found.smallest) is None:
            return [entry]
        self._causes += 1
        if any(each["name"] == found.smallest for each in self.entries):
            return [entry | {"cause": found.smallest}]
        kept, self.tensors = self.tensors, self.tensors if self.has_failed() else {}
        smallest = self._run(subject, replace(row, name=found.smallest))
        # A race need not show again.
        if not is_failure(smallest):
            self.tensors, smallest = kept, entry
        way_out = f'skip="{found.skip_word}"'
        if found.assumption:
            way_out = (
                f"assume=lambda {self.pair.reference.template.parameters()}: {found.assumption}"
            )
        smallest["remark"] = "\n".join(
            filter(
                None,
                [
                    f"it {found.needs}",
                    f"unlike in the example, {found.differences}",
                    smallest["remark"],
                    f"if the kernel is never called so, check for it there, or pass {way_out}",
                ],
            )
        )
        smallest["cause"] = entry["cause"] = smallest["name"]
        return [smallest] if smallest["name"] == entry["name"] else [smallest, entry]

    def _likeness(self, subject: Subject, row: Planned, entry: Entry) -> str:
        """What a kernel that has failed computes instead, if that can be told."""
        judge, callee = subject.judged_by, self.pair.reference.callee
        witness = Witness(judge, subject.given_results)
        if entry["outcome"] == "pass" and row.name == EXAMPLE and isinstance(callee, Contract):
            self._passes = (
                [Witness(judge, copies_of(subject.results))]
                if is_small(judge, subject.results)
                else []
            )
        if entry["outcome"] != "fail" or subject.relaid:
            return ""
        has_wrong_values = any(not each["pass"] for each in entry["outputs"])
        is_open = (has_wrong_values or not subject.results) and not self.has_failed()
        found = convention_behind(witness, self._passes) if is_open else ""
        if not found and has_wrong_values and row.name == EXAMPLE:
            found = mixup_behind(judge, subject.results, defaults_of(callee))
        return found and f"it matches if {found}"

    def has_failed(self) -> bool:
        return any(map(is_failure, self.entries))

    def _run_cases(self, subject: Subject) -> None:
        options, probes = self.options, Probes(self.pair, subject, self.options)
        names, tested = dict[str, None](), set[str]()
        left_out = defaultdict[str, list[Planned]](list)
        for row in probes:
            is_new, names[row.name] = row.name not in names, None
            if not is_new or (options.only and row.name not in options.only):
                continue
            if row.words and not options.only and (why := self._why_not_run(subject, row)):
                left_out[why].append(row)
                continue
            entry = self._run(subject, row)
            if entry["reason"] == NOT_TUNED and not options.only:
                continue
            tested |= row.kinds if entry["outcome"] != "skip" else set()
            likeness = self._likeness(subject, row, entry)
            explains = is_failure(entry) and row.is_learnt and not options.only
            entries = self._explained(subject, row, entry) if explains else [entry]
            entries[0]["remark"] = "\n".join(filter(None, [likeness, entries[0].get("remark")]))
            self.entries += entries
            names |= dict.fromkeys(each["name"] for each in entries)
            # Probes would only say the same again, and a device that has faulted takes no more.
            is_at_fault = not row.words and not options.only and is_failure(entry)
            if (
                subject.launched.has_broken_device
                or is_at_fault
                or (options.only and set(options.only) <= names.keys())
            ):
                self.declaration = probes.declaration
                return
        if options.only:
            unknown = next(name for name in options.only if name not in names)
            raise ValueError(f"only holds {unknown!r}; it must be one of {', '.join(names)}")
        self.declaration = probes.declaration
        self.notes += [
            f"{len(rows)} probes were left out, since {why}" for why, rows in left_out.items()
        ]
        self.notes += [f"never varied: {probes.kept}"] * bool(probes.kept)
        if probes.declaration and is_interpreted():
            self.notes.append(
                "untested: long axes, since Triton's interpreter is slow; give a large example too"
            )
        untested = defaultdict[str, list[str]](list)
        for kind in engine.probe_kinds() if options.kinds else ():
            if kind not in tested:
                own = (
                    why
                    for why, rows in left_out.items()
                    if any(kind in each.kinds for each in rows)
                )
                untested[
                    probes.untried.get(kind) or next(own, "no such probe could be judged")
                ].append(kind)
        self.notes += [
            f"untested: {', '.join(kinds)}, since {why}" for why, kinds in untested.items()
        ]

    def _why_not_run(self, subject: Subject, row: Planned) -> str:
        if cause := row.is_learnt and row.verification.earlier_failure_like(row.name):
            return f"they have what {cause} needs to fail"
        if row.is_learnt and self._causes >= MOST_CAUSES:
            return f"{MOST_CAUSES} causes of failure were found"
        return self._why_left_out(subject, row)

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

    def _entry(self, subject: Subject, entry: Entry, row: Planned) -> Entry:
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
            and row.turn.is_demanded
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
                if label not in subject.fills and not self.pair.reference.is_incoming(label)
            }
            output["unusual"] = unusual_at(shape, at, inputs) if len(at) == len(shape) else []
        entry["remark"] = "\n".join(self._advice(subject, row, wrong))
        if not self.tensors:
            self.cause = launched.cause
            goldens = {} if judge.is_sliced else judge.first.run.outputs
            self.tensors = {
                "inputs": judge.inputs,
                "results": {} if judge.is_sliced else copies_of(launched.results),
                "goldens": goldens,
            }
        return entry

    def _advice(self, subject: Subject, row: Planned, outputs: list[Entry]) -> Iterator[str]:
        wrong, name, kinds = [each["name"] for each in outputs], row.name, row.kinds
        is_explained = row.is_learnt and not kinds <= {"layouts", "procedures"}
        is_stale = any(each.check == "fresh" for each in subject.launched.findings)
        if kinds == {"layouts"} and subject.relaid and "huge" not in name and not is_stale:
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
        elif kinds and not is_explained and "huge" not in name and not is_stale:
            yield f'the example passes; if the kernel is never called so, pass skip="{min(kinds)}"'
        inputs = subject.judged_by.inputs.values()
        if wrong and is_interpreted() and any(each.dtype == torch.bfloat16 for each in inputs):
            yield "Triton's interpreter computes and stores bfloat16 wrongly, so use float16 there"
        worst = [each for output in outputs for each in output.get("worst", [])]
        has_poison = not subject.launched.is_recorded
        if has_poison and (filled := [label for label in wrong if label in subject.fills]):
            yield f"`{filled[0]}` was poisoned first, since the reference fills it unread"
        elif has_poison and any(each["actual"] == "nan" != each["golden"] for each in worst):
            yield "a NaN may be the poison that fills new tensors and surrounds the arguments"
        ours, theirs = self.pair.kernels_state.keys(), self.pair.references_state.keys()
        if wrong and ours - theirs and theirs - ours - self.pair.reference.state.named.keys():
            yield "the weights of the two modules could not be paired, so see that they are equal"


def is_failure(entry: Entry) -> bool:
    return entry["outcome"] not in ("pass", "skip")
