"""The arguments of one call, and the ways in which they are passed."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from opgate.core.literals import with_lists
from opgate.core.tensors import view_of
from opgate.native.binding import engine

Passed = tuple[list[Any], dict[str, Any]]


@dataclass
class Argument:
    name: str
    value: Any
    by_keyword: bool = False
    # The engine's tensors that its own stand for.
    views: list[engine.TensorView] = field(default_factory=list)
    # Of a scalar that carries its dtype, or of each in a list.
    scalar_dtypes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, passed: engine.PassedArgument) -> "Argument":
        views = passed.tensors
        value = with_lists(passed.value)
        if views or passed.is_list:
            value = list(map(view_of, views)) if passed.is_list else view_of(views[0])
        return cls(passed.name, value, passed.by_keyword, views, passed.scalar_dtypes)

    @property
    def role(self) -> str:
        return self.views[0].role if self.views else "input"

    @property
    def tensors(self) -> list[torch.Tensor]:
        if not self.views:
            return []
        return self.value if isinstance(self.value, list) else [self.value]

    def mapped(
        self, change: Callable[[torch.Tensor, engine.TensorView], torch.Tensor]
    ) -> "Argument":
        """The same argument with other tensors."""
        made = list(map(change, self.tensors, self.views))
        if not made:
            return self
        return replace(self, value=made if isinstance(self.value, list) else made[0])


def labelled_tensors(arguments: list[Argument]) -> dict[str, torch.Tensor]:
    return {
        view.label: tensor
        for each in arguments
        for view, tensor in zip(each.views, each.tensors, strict=True)
    }


def as_passed(arguments: list[Argument]) -> Passed:
    """As the API takes them. Several tensors for out= are named out[0], out[1] and so on."""
    keywords: dict[str, Any] = {}
    for each in arguments:
        if re.fullmatch(r"out\[\d+\]", each.name):
            keywords["out"] = (*keywords.get("out", ()), each.value)
        elif each.by_keyword:
            keywords[each.name] = each.value
    return [each.value for each in arguments if not each.by_keyword], keywords
