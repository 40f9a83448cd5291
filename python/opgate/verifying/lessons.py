"""What the engine learns from: the example's values, and the reference's answers to other calls."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from opgate.core.storages import copies_of
from opgate.core.tensors import Tensors, as_doubles, is_inexact, name_of, view_of
from opgate.ensemble.questions import CPU, answer
from opgate.native.binding import engine
from opgate.verifying.functions import is_gradient
from opgate.verifying.hooks import Hooks
from opgate.verifying.judges import Judge
from opgate.verifying.pairs import Pair

# Of the tensors that keep their size, such as a module's. Every probe costs as much as they do.
MOST_FIXED_ELEMENTS = 2**22


class Teacher:
    def __init__(
        self,
        pair: Pair,
        example: Judge,
        hooks: Hooks,
        held: Collection[str],
        is_assumed: Callable[[dict[str, Any], Tensors], bool],
    ) -> None:
        """`held` are the arguments that must stay as they are, such as views of one storage."""
        self._pair, self._example, self._hooks = pair, example, hooks
        self._held, self._is_assumed = held, is_assumed
        self._given = {
            label: each
            for label, each in example.inputs.items()
            if not self._pair.reference.is_incoming(label)
        }
        self._on_cpu: Tensors = {}

    def _may_draw(self, tensor: engine.GivenTensor) -> bool:
        own = self._pair.arguments.get(tensor.name)
        return (
            own is not None
            and tensor.name not in self._held
            and tensor.dtype == name_of(own.dtype)
            and not own.is_complex()
        )

    def obstacle(self, tensors: list[engine.GivenTensor]) -> str:
        """Why the reference cannot be asked, if that is so."""
        drawn = {each.name for each in tensors if self._may_draw(each)}
        constant = {
            name
            for name, each in self._hooks.declarations.tensors.items()
            if each.axes and all(map(str.isdigit, each.axes))
        }
        sized = drawn - constant
        fixed = sum(each.numel() for label, each in self._given.items() if label not in sized)
        first = self._example.first
        if not drawn:
            return "no argument is a tensor that can be drawn"
        if fixed > MOST_FIXED_ELEMENTS:
            return (
                f"the tensors that keep their size have more than {MOST_FIXED_ELEMENTS:,} elements"
            )
        if first.reference.runs_native_code:
            return "a call of other sizes could crash this reference, which has code of its own"
        ignored = [
            label
            for label in self._pair.arguments.keys() & (first.run.unread or set()) - drawn
            if label not in self._example.labels and self._given[label].numel()
        ]
        if ignored:
            return (
                f"the kernel may count on what `{min(ignored)}` holds, which the reference ignores"
            )
        return ""

    def lesson(self, tensors: list[engine.GivenTensor]) -> engine.GivenLesson:
        corners = {}
        for each in filter(self._may_draw, tensors):
            corner = tuple(map(slice, engine.corner_of(each.layout.shape)))
            corners[each.name] = as_doubles(self._given[each.name][corner].cpu()).contiguous()
        outputs = self._example.first.run.outputs
        shapes = self._example.shapes_of_results()
        return engine.GivenLesson(
            corners=corners,
            derived=[each.name for each in tensors if self._pair.reference.is_incoming(each.name)],
            results=[
                list(each)
                for label, each in shapes.items()
                if label not in self._given and not is_gradient(label)
            ],
            held_sizes=[
                size
                for label, each in self._pair.kernels_state.items()
                if label not in self._pair.references_state
                for size in each.shape
            ],
            gives_nan=any(each.isnan().any() for each in outputs.values() if is_inexact(each)),
        )

    def answer(self, call: engine.PythonCall, question: str) -> engine.PythonAnswer | None:
        reference, values = self._pair.reference, self._hooks.changed_values(call)
        forward = replace(
            reference,
            template=reference.template.with_values(values),
            backward=False,
            differentiated={},
            keeps_gradients=question == "unread",
        )
        views = {each.name: each.tensors[0] for each in call.arguments if each.tensors}
        drawn = {label: view_of(each) for label, each in views.items() if each.given is None}
        fixed = self._given.keys() - drawn.keys()
        self._on_cpu |= copies_of(
            {each: self._given[each] for each in fixed - self._on_cpu.keys()}, CPU
        )
        tensors = self._on_cpu | drawn
        if question != "unread":
            try:
                tensors = self._hooks.customized(forward.template, tensors)
            except Exception:
                return None
        if question == "probe" and not self._is_assumed(values, tensors):
            return None
        return answer(
            question, forward, tensors, [each for each in drawn if views[each].role != "output"]
        )
