"""One run of a golden on private copies of the inputs, with its results in the outputs' order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from opgate.core.arguments import Argument, labelled_tensors
from opgate.core.errors import HookFailure
from opgate.core.outlines import Outline
from opgate.core.tensors import FLOAT4_PAIR, as_tensor, bits_of, is_inexact, is_same_view, leaves_of
from opgate.native.binding import engine

NOTHING = "a result, or change an argument that inplace_input_indexes declares"


@dataclass
class Results:
    returned: list[torch.Tensor | None]
    written: list[torch.Tensor | None]
    # For each of both: its place among the golden's results, or the argument that holds it.
    sources: list[int | str | None]
    # The written arguments that the golden left as they were.
    unchanged: list[str]
    # The other arguments that it changed.
    strays: list[str] = field(default_factory=list)
    outline: Outline = field(default_factory=lambda: Outline.of(None))

    @property
    def tensors(self) -> list[torch.Tensor | None]:
        return self.returned + self.written


def widened(tensor: torch.Tensor, real: torch.dtype | None) -> torch.Tensor:
    """A dense copy, with inexact elements in that precision; or in their own, for None."""
    dtype = tensor.dtype
    if real is not None and is_inexact(tensor):
        dtype = real.to_complex() if tensor.is_complex() else real
    return tensor.to(dtype, copy=True, memory_format=torch.contiguous_format)


@dataclass
class Evaluation:
    run: Callable[[list[Argument]], Any]
    arguments: list[Argument]
    written: list[str]  # the labels of the outputs that are arguments
    returned: int | None  # how many more the callee returns, if that is known
    is_itself: bool = False
    is_aclnn: bool = False
    keeps_gradients: bool = False

    def private_arguments(self, real: torch.dtype | None = None) -> list[Argument]:
        def private(tensor: torch.Tensor, view: engine.TensorView) -> torch.Tensor:
            # A golden may read what it is to overwrite, and must not meet poison there.
            if view.role == "output":
                one = torch.ones((), dtype=torch.uint8)
                one = (
                    one.view(tensor.dtype) if tensor.dtype == FLOAT4_PAIR else one.to(tensor.dtype)
                )
                tensor = one.expand(tensor.shape)
            return widened(tensor, real)

        return [each.mapped(private) for each in self.arguments]

    def __call__(self, real: torch.dtype | None = None) -> Results:
        arguments = self.private_arguments(real)
        tensors = labelled_tensors(arguments)
        targets = {label: tensors[label] for label in self.written}
        before = {label: (each._version, bits_of(each)) for label, each in tensors.items()}
        result = self.run(arguments)
        altered = [
            label
            for label, (_, bits) in before.items()
            if not torch.equal(bits, bits_of(tensors[label]))
        ]
        changed = [
            label
            for label, each in targets.items()
            if label in altered or each._version != before[label][0]
        ]
        results = self._sort([] if result is None else leaves_of(result), targets, changed)
        results.outline = Outline.of(result)
        results.strays = [label for label in altered if label not in targets]
        return results

    def _sort(
        self, leaves: list[Any], targets: dict[str, torch.Tensor], changed: list[str]
    ) -> Results:
        """A golden gives a written argument by changing it, or as one of its last results."""
        unchanged = [label for label in targets if label not in changed]
        # As in TTK, what the case has no output for is dropped.
        places = list(range(len(leaves)))[: len(targets) if self.is_aclnn else None]
        if self.returned is None or len(places) != self.returned + len(targets) or self.is_itself:
            given = list(targets) if self.is_itself else changed
            places = [
                place
                for place in places
                if not any(is_same_view(leaves[place], targets[label]) for label in given)
            ]
            missing = [label for label in targets if label not in given]
            last = len(places) - len(missing)
            places = [
                each for at, each in enumerate(places) if leaves[each] is not None or at >= last
            ]
        else:
            missing = list(targets)
        unlisted = [
            view.label
            for each in self.arguments
            for view in each.views
            if view.is_unlisted and view.label in missing
        ]
        left_out = unlisted[::-1][: max(0, len(missing) - len(places))]
        missing = [label for label in missing if label not in left_out]
        count = len(places) - len(missing)
        if count < 0 or self.returned not in (None, count) or not (places or targets):
            wanted = ["a result"] * (self.returned or 0) + missing
            raise HookFailure(
                f"the golden returned {len(places)} tensors; it must return "
                f"{', '.join(wanted) or NOTHING}",
                "GOLDEN_FAILURE",
            )
        by_label = dict(zip(missing, places[count:], strict=True)) | dict.fromkeys(left_out)
        sources = [*places[:count], *(by_label.get(label, label) for label in self.written)]
        found = [
            each
            if each is None or (self.keeps_gradients and getattr(each, "requires_grad", False))
            else as_tensor(each).cpu()
            for each in picked(sources, leaves, targets)
        ]
        return Results(
            found[:count],
            found[count:],
            sources,
            [label for label in unchanged if label not in missing],
        )


def picked(
    sources: Sequence[int | str | None], leaves: list[Any], arguments: dict[str, torch.Tensor]
) -> list[Any]:
    return [
        None if each is None else leaves[each] if isinstance(each, int) else arguments[each]
        for each in sources
    ]
