"""The arguments of one call, and the ways in which they are passed."""

import ast
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from opgate.tensors import view_of

Passed = tuple[list[Any], dict[str, Any]]


class _NonFinite(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant({"inf": math.inf, "nan": math.nan}[node.id])


def parse_literal(text: str) -> Any:
    """Reads what the harness wrote. Its tuples become lists."""

    def with_lists(value: Any) -> Any:
        return [with_lists(each) for each in value] if isinstance(value, tuple) else value

    return with_lists(ast.literal_eval(_NonFinite().visit(ast.parse(text, mode="eval"))))


@dataclass
class Argument:
    name: str
    value: Any
    by_keyword: bool = False
    # What the harness says of each of its tensors.
    descriptions: list[dict[str, Any]] = field(default_factory=list)
    # Of a scalar that carries its dtype, or of each in a list.
    scalar_dtypes: list[str] = field(default_factory=list)

    @classmethod
    def described(cls, entry: dict[str, Any]) -> "Argument":
        name, by_keyword = entry["name"], entry["by_keyword"]
        if "tensor" in entry:
            return cls(name, view_of(entry["tensor"]), by_keyword, [entry["tensor"]])
        if "tensors" in entry:
            return cls(
                name, [view_of(each) for each in entry["tensors"]], by_keyword, entry["tensors"]
            )
        return cls(
            name, parse_literal(entry["literal"]), by_keyword, [], entry.get("scalar_dtypes", [])
        )

    @property
    def role(self) -> str:
        return str(self.descriptions[0]["role"]) if self.descriptions else "input"

    @property
    def tensors(self) -> list[torch.Tensor]:
        if not self.descriptions:
            return []
        return self.value if isinstance(self.value, list) else [self.value]

    def mapped(self, change: Callable[[torch.Tensor, dict[str, Any]], torch.Tensor]) -> "Argument":
        """The same argument with other tensors."""
        made = list(map(change, self.tensors, self.descriptions))
        if not made:
            return self
        return replace(self, value=made if isinstance(self.value, list) else made[0])


def labelled_tensors(arguments: list[Argument]) -> dict[str, torch.Tensor]:
    return {
        description["label"]: tensor
        for each in arguments
        for description, tensor in zip(each.descriptions, each.tensors, strict=True)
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
