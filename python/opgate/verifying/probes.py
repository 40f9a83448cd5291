"""Chooses the rows of a verification, in their order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch

from opgate.core.storages import is_plain
from opgate.native.binding import engine
from opgate.paths import autotuners
from opgate.verifying.options import Options
from opgate.verifying.pairs import Pair
from opgate.verifying.subject import Subject, Turn

EXAMPLE = "example"
AGAIN = f"{EXAMPLE}@after_other_shapes"
# Beyond these, layouts and procedures run on a smaller call that is learnt; or else not at all.
SMALL_ELEMENTS, MOST_PROBED_BYTES = 2**18, 2**26


@dataclass(frozen=True)
class Planned:
    name: str
    verification: engine.Verification
    turn: Turn
    # By which it can be left out, its kinds among them. The example's own rows have none.
    words: frozenset[str] = frozenset()
    is_learnt: bool = False

    @property
    def kinds(self) -> set[str]:
        return set(self.words.intersection(engine.probe_kinds()))


@dataclass
class Probes:
    pair: Pair
    subject: Subject
    options: Options
    # Why kinds of probe were not tried.
    untried: dict[str, str] = field(default_factory=dict)
    declaration: str = ""
    kept: str = ""  # by every learnt probe

    def _verification(self, name: str, tensors: list[engine.GivenTensor]) -> engine.Verification:
        hooks = self.subject.rules.hooks
        is_on_cuda = any(each.is_cuda for each in self.pair.arguments.values())
        facts = engine.HookFacts(
            has_customize=hooks.spec.member("customize_inputs") is not None,
            may_autotune=autotuners.is_loaded(),
            may_capture=is_on_cuda and self.options.wants_all,
        )
        example = engine.GivenExample(
            name=name,
            tensors=tensors,
            values=hooks.values,
            declarations=hooks.declarations,
            hooks=facts,
            seed=self.options.seed,
        )
        return engine.Verification(example, self.subject)

    def __iter__(self) -> Iterator[Planned]:
        options = self.options
        wants_probes = bool(options.kinds or options.only)
        tensors = self.subject.given_tensors(wants_probes)

        def demanded(name: str, given: list[engine.GivenTensor], compiles: str = "") -> Planned:
            return Planned(name, self._verification(name, given), Turn(compiles, is_demanded=True))

        yield demanded(EXAMPLE, tensors)
        if options.is_single:
            return
        for how in ("expanded", "strided") if self.pair.reference.backward else ():
            given = [
                _incoming(each, how) if self.pair.reference.is_incoming(each.name) else each
                for each in tensors
            ]
            yield demanded(f"{EXAMPLE}@{how}_gradients", given)
        compiled = [
            demanded(f"{EXAMPLE}@compiled:{each}", tensors, each) for each in options.compiles
        ]
        yield from compiled
        if self.subject.example.is_random:
            self._leave_out(engine.probe_kinds(), "the reference is random")
        elif wants_probes:
            # The example's launch may have loaded an autotuner.
            yield from self._probes(self._verification(EXAMPLE, tensors), tensors)
            for each in compiled if options.wants_all else ():
                yield from _planned(
                    each.verification, each.verification.own_probes(), each.turn.compiles
                )

    def _leave_out(self, kinds: Sequence[str], why: str) -> None:
        self.untried = dict.fromkeys(kinds, why) | self.untried

    def _probes(
        self, verification: engine.Verification, tensors: list[engine.GivenTensor]
    ) -> Iterator[Planned]:
        options = self.options
        plain = [each for each in self.pair.arguments.values() if is_plain(each)]
        is_large = sum(each.numel() for each in plain) > SMALL_ELEMENTS and not options.is_thorough
        own = list(_planned(verification, verification.own_probes()))
        wants_learnt = is_large or options.only or set(options.kinds) - {"layouts", "procedures"}
        if not is_large:
            yield from own
        obstacle = self._learn(verification, tensors) if wants_learnt else "it was not asked for"
        if obstacle:
            self._leave_out(["sizes", "values", "dtypes"], obstacle)
        if (
            is_large
            and obstacle
            and sum(each.nbytes for each in plain) > MOST_PROBED_BYTES
            and not options.only
        ):
            self._leave_out(
                engine.probe_kinds(),
                f"the arguments take more than {MOST_PROBED_BYTES >> 20} MiB; give a smaller "
                'example, or probe="thorough"',
            )
        elif is_large:
            yield from (
                each for each in own if obstacle or not each.kinds <= {"layouts", "procedures"}
            )
        if obstacle:
            return
        yield from _planned(verification, verification.learnt_probes(is_large, options.is_thorough))
        again = self._verification(AGAIN, tensors)
        yield Planned(AGAIN, again, Turn(), frozenset(["procedures", AGAIN.partition("@")[2]]))
        for name in options.only:
            if probe := verification.probe_named(name):
                yield Planned(name, verification, Turn(), frozenset(probe.words), probe.is_learnt)

    def _learn(self, verification: engine.Verification, tensors: list[engine.GivenTensor]) -> str:
        """Says why nothing was learnt, if so."""
        teacher = self.subject.teacher
        obstacle = teacher.obstacle(tensors) or verification.learn_from(teacher.lesson(tensors))
        if not obstacle:
            self.declaration, self.kept = verification.declaration, verification.kept
        return obstacle


def _planned(
    verification: engine.Verification, probes: list[engine.Probe], compiles: str = ""
) -> Iterator[Planned]:
    for each in probes:
        yield Planned(
            each.name, verification, Turn(compiles), frozenset(each.words), each.is_learnt
        )


def _incoming(dense: engine.GivenTensor, how: str) -> engine.GivenTensor:
    """As the backward pass of a sum gives it, or that of a transposed slice."""
    shape = dense.layout.shape
    strides = [
        2 * torch.Size(shape[:axis]).numel() * (how == "strided") for axis in range(len(shape))
    ]
    layout = engine.Layout(shape=shape, strides=strides, offset=0)
    return engine.GivenTensor(name=dense.name, dtype=dense.dtype, layout=layout, keeps_values=True)
