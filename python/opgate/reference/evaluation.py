"""One run of a golden on private copies of the inputs, with its results in the outputs' order."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from opgate.core.arguments import Argument, labelled_tensors
from opgate.core.errors import HookFailure
from opgate.core.tensors import as_tensor, bits_of, is_same_view, leaves_of
from opgate.native.binding import engine

NOTHING = "a result, or change an argument that inplace_input_indexes declares"


@dataclass
class Results:
    returned: list[torch.Tensor | None]
    written: list[torch.Tensor | None]
    # The written arguments that the golden left as they were.
    unchanged: list[str]
    # The other arguments that it changed.
    strays: list[str] = field(default_factory=list)

    @property
    def tensors(self) -> list[torch.Tensor | None]:
        return self.returned + self.written

    @property
    def shapes(self) -> list[torch.Size | None]:
        return [None if each is None else each.shape for each in self.tensors]


@dataclass
class Evaluation:
    run: Callable[[list[Argument]], Any]
    arguments: list[Argument]
    written: list[str]  # the labels of the outputs that are arguments
    returned: int | None  # how many more the callee returns, if that is known
    is_itself: bool = False
    is_aclnn: bool = False

    def __call__(self, copy: Callable[[torch.Tensor], torch.Tensor]) -> Results:
        def private(tensor: torch.Tensor, view: engine.TensorView) -> torch.Tensor:
            # A golden may read what it is to overwrite, and must not meet poison there.
            return copy(
                torch.ones(tensor.shape).to(tensor.dtype) if view.role == "output" else tensor
            )

        arguments = [each.mapped(private) for each in self.arguments]
        tensors = labelled_tensors(arguments)
        targets = {label: tensors[label] for label in self.written}
        before = {
            label: (each._version, bits_of(each))
            for label, each in tensors.items()
            if not each.is_meta
        }
        result = self.run(arguments)
        altered = [
            label
            for label, (_, bits) in before.items()
            if not torch.equal(bits, bits_of(tensors[label]))
        ]
        changed = [
            label
            for label, each in targets.items()
            if label in altered or each._version != before.get(label, (0,))[0]
        ]
        results = self._sort([] if result is None else leaves_of(result), targets, changed)
        # The engine reads them by their addresses.
        for some in (results.returned, results.written) if len(before) == len(tensors) else ():
            some[:] = [None if each is None else each.cpu() for each in some]
        results.strays = [label for label in altered if label not in targets]
        return results

    def _sort(
        self, leaves: list[Any], targets: dict[str, torch.Tensor], changed: list[str]
    ) -> Results:
        """A golden gives a written argument by changing it, or as one of its last results."""
        unchanged = [label for label in targets if label not in changed]
        # As in TTK, what the case has no output for is dropped.
        leaves = leaves[: len(targets)] if self.is_aclnn else leaves
        if self.returned is None or len(leaves) != self.returned + len(targets) or self.is_itself:
            given = list(targets) if self.is_itself else changed
            leaves = [
                each
                for each in leaves
                if not any(is_same_view(each, targets[label]) for label in given)
            ]
            missing = [label for label in targets if label not in given]
            last = len(leaves) - len(missing)
            leaves = [
                each for place, each in enumerate(leaves) if each is not None or place >= last
            ]
        else:
            missing = list(targets)
        unlisted = [
            view.label
            for each in self.arguments
            for view in each.views
            if view.is_unlisted and view.label in missing
        ]
        left_out = unlisted[::-1][: max(0, len(missing) - len(leaves))]
        missing = [label for label in missing if label not in left_out]
        count = len(leaves) - len(missing)
        if count < 0 or self.returned not in (None, count) or not (leaves or targets):
            wanted = ["a result"] * (self.returned or 0) + missing
            raise HookFailure(
                f"the golden returned {len(leaves)} tensors; it must return "
                f"{', '.join(wanted) or NOTHING}",
                "GOLDEN_FAILURE",
            )
        results = [None if each is None else as_tensor(each) for each in leaves]
        by_label = {
            **{label: as_tensor(each) for label, each in targets.items()},
            **dict(zip(missing, results[count:], strict=True)),
            **dict.fromkeys(left_out),
        }
        return Results(
            results[:count],
            [by_label[label] for label in self.written],
            [label for label in unchanged if label not in missing],
        )
