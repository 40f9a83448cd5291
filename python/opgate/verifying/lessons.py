"""What the engine learns from: the example's values, and the reference's answers to other calls."""

from dataclasses import replace
from typing import Any

import torch

from opgate.core.storages import copies_of, digest_of
from opgate.core.tensors import Tensors, name_of, view_of
from opgate.ensemble.opaque import attempt_plain_run
from opgate.ensemble.surroundings import attention_by_its_formula
from opgate.native.binding import engine
from opgate.verifying.functions import INCOMING
from opgate.verifying.judges import Judge
from opgate.verifying.pairs import Pair

MOST_ELEMENTS = 2**21
CPU = torch.device("cpu")


class Teacher:
    def __init__(self, pair: Pair, example: Judge) -> None:
        self._pair, self._example = pair, example
        self._others: Tensors = {}
        constants = pair.shared_defaults() | pair.reference.template.constants()
        self.values = {
            name: each
            for name, each in constants.items()
            if type(each) in (bool, int) and abs(each) < 2**62
        }

    def obstacle(self, written: list[str]) -> str:
        """Why nothing can be learnt safely, if that is so."""
        arguments, unread = self._pair.arguments, self._example.first.run.unread
        if sum(each.numel() for each in self._example.inputs.values()) > MOST_ELEMENTS:
            return f"the example has more than {MOST_ELEMENTS:,} elements"
        if unread is None:
            return "a call of other sizes could crash this reference, which leaves PyTorch"
        ignored = [label for label in arguments if label in unread and label not in written]
        return (
            f"the kernel may count on what `{ignored[0]}` holds, which the reference ignores"
            if ignored
            else ""
        )

    def lesson(
        self, given: list[engine.GivenTensor]
    ) -> tuple[list[engine.GivenTensor], engine.Lesson]:
        """With those of the tensors that may be drawn."""
        arguments = self._pair.arguments
        drawn = [
            each
            for each in given
            if each.name in arguments
            and not each.keeps_layout
            and each.dtype == name_of(arguments[each.name].dtype)
            and not arguments[each.name].is_complex()
            # A double does not hold every such number.
            and (
                arguments[each.name].dtype != torch.int64
                or arguments[each.name].abs().max() < 2**53
            )
        ]
        samples = [
            engine.Sample(name=each.name, role=each.role, dtype=each.dtype, shape=each.layout.shape)
            for each in drawn
        ]
        for sample in samples:
            sample.set_values(arguments[sample.name].cpu().double().contiguous())
        labels = {each.name for each in drawn}
        others = {
            label: each
            for label, each in self._example.inputs.items()
            if label not in labels and not label.startswith(INCOMING)
        }
        self._others = copies_of(others, CPU)
        pinned = [
            size for label, each in others.items() if label in arguments for size in each.shape
        ]
        return drawn, engine.Lesson(samples=samples, values=self.values, pinned=pinned)

    def changed_values(self, call: engine.PythonCall) -> dict[str, Any]:
        return {
            each.name: each.value
            for each in call.arguments
            if each.name in self.values and each.value != self.values[each.name]
        }

    def answer(self, call: engine.PythonCall) -> engine.Answer | None:
        """On the CPU, where an index out of range is only an exception."""
        reference = self._pair.reference
        forward = replace(
            reference,
            template=reference.template.with_values(self.changed_values(call)),
            backward=False,
            differentiated={},
        )
        tensors = {each.name: view_of(each.tensors[0]) for each in call.arguments if each.tensors}
        # The fused back ends do not check that their arguments fit each other.
        with attention_by_its_formula():
            results = attempt_plain_run(forward, self._others | tensors, CPU)
        if not results:
            return None
        # What it has written is as large as it was given, and tells nothing of the axes.
        shapes = [list(each.shape) for label, each in results.items() if label not in tensors]
        return engine.Answer(shapes=shapes, digest=digest_of(results))
