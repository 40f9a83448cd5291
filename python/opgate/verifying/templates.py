"""A call's arguments, taken apart into tensors by their labels and a template for all else."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from opgate.core.environment import overloads_of
from opgate.core.nests import SEQUENCES, label_of, parts_of, with_parts
from opgate.core.storages import extent_of, is_plain, same_view_of
from opgate.core.tensors import Tensors

# Of objects within objects. One such as a logger leads to the whole program.
MOST_DEPTH = 4
# In bytes. So much of a storage is kept on each side of its views.
MARGIN = 2**16


@dataclass(frozen=True)
class Slot:
    label: str
    is_array: bool = False
    # Templates for its `grad`, and for what the caller has hung on it.
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Constant:
    value: Any


def parameters_of(function: Callable[..., Any]) -> list[str]:
    """Those that can be given by their place."""
    if overloads := overloads_of(function):
        return [each.name for each in overloads[0]._schema.arguments if not each.kwarg_only]
    function = getattr(function, "_orig_mod", function)
    try:
        signature = inspect.signature(getattr(function, "forward", function))
    except (TypeError, ValueError):
        return []
    return [
        name
        for name, each in signature.parameters.items()
        if each.kind <= each.POSITIONAL_OR_KEYWORD
    ]


def _filled(template: Any, tensors: Tensors) -> Any:
    if isinstance(template, Slot):
        tensor = tensors.get(template.label)
        for name, each in template.attributes.items() if tensor is not None else ():
            setattr(tensor, name, _filled(each, tensors))
        return tensor.numpy() if template.is_array and tensor is not None else tensor
    if not isinstance(template, Constant):
        parts = parts_of(template) or {}
        return with_parts(template, {key: _filled(each, tensors) for key, each in parts.items()})
    value = template.value
    if isinstance(value, torch.Generator):
        return torch.Generator(value.device).set_state(value.get_state())
    return value


@dataclass(frozen=True)
class Template:
    arguments: dict[str, Any]  # by name, with the positional ones first
    positional: int

    def filled(self, tensors: Tensors) -> tuple[list[Any], dict[str, Any]]:
        """A tensor that is missing becomes None."""
        values = [(name, _filled(each, tensors)) for name, each in self.arguments.items()]
        return [each for _, each in values[: self.positional]], dict(values[self.positional :])

    def parameters(self) -> str:
        """For a lambda that takes the call, in which each label is an expression."""
        names = list(self.arguments)
        if all(name.isidentifier() for name in names):
            return ", ".join(names)
        return ", ".join(["*args", *names[self.positional :]])

    def label_of(self, name: str) -> str:
        """Another's, for a tensor that is given twice."""
        found = self.arguments.get(name)
        return found.label if isinstance(found, Slot) else name

    def constants(self) -> dict[str, Any]:
        return {
            name: each.value for name, each in self.arguments.items() if isinstance(each, Constant)
        }

    def in_float32(self) -> "Template | None":
        """With its numbers as Triton or CUDA gets them. None if that changes nothing."""
        changed = {
            name: rounded
            for name, each in self.constants().items()
            if isinstance(each, float) and 2**-126 < abs(each) < 2**127
            if (rounded := float(np.float32(each))) != each
        }
        return self.with_values(changed) if changed else None

    def with_values(self, values: Mapping[str, Any]) -> "Template":
        return replace(
            self, arguments=self.arguments | {name: Constant(each) for name, each in values.items()}
        )


class Arguments:
    """A tensor that is given twice has one label."""

    def __init__(
        self, names: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> None:
        self.tensors: Tensors = {}
        self.arrays: set[str] = set()
        self._met: dict[int, Any] = {}
        names = [name for name in names[: len(args)] if name not in kwargs]
        names += [f"args[{index}]" for index in range(len(names), len(args))]
        named = [*zip(names, args, strict=True), *kwargs.items()]
        self.named = dict(named)
        # An argument may well be called as results are.
        labels = {name: f"the argument {name}" if name == "result" else name for name in self.named}
        self.template = Template(
            {name: self._of(each, labels[name], 0) for name, each in named}, len(args)
        )
        del self._met

    def _of(self, value: Any, label: str, depth: int) -> Any:
        if id(value) not in self._met:
            self._met[id(value)] = Constant(value)
            self._met[id(value)] = self._of_new(value, label, depth), value
        found = self._met[id(value)]
        return found if isinstance(found, Constant) else found[0]

    def _of_new(self, value: Any, label: str, depth: int) -> Any:
        if isinstance(value, torch.Tensor):
            self.tensors[label] = value
            own = vars(value) if is_plain(value) else {}
            own = own | {"grad": value.grad} if value.is_leaf and value.grad is not None else own
            return Slot(
                label,
                False,
                {name: self._of(each, f"{label}.{name}", depth + 1) for name, each in own.items()},
            )
        if type(value) is np.ndarray and value.dtype.kind in "biufc":
            self.tensors[label] = torch.from_numpy(np.array(value))
            self.arrays.add(label)
            return Slot(label, is_array=True)
        depth += not isinstance(value, (Mapping, *SEQUENCES))
        parts = (parts_of(value) if depth <= MOST_DEPTH else None) or {}
        parts = {
            key: self._of(each, label_of(key, value, label), depth) for key, each in parts.items()
        }
        if all(isinstance(each, Constant) for each in parts.values()):
            return Constant(value)
        return with_parts(value, parts)


def compacted(tensors: Tensors) -> Tensors:
    """Detached views, of no more of each storage than lies near them. Nothing is copied."""
    spans: dict[torch.UntypedStorage, tuple[int, int]] = {}
    for tensor in filter(is_plain, tensors.values()):
        storage, size = tensor.untyped_storage(), tensor.element_size()
        first, end = spans.get(storage, (storage.nbytes(), 0))
        start = int(tensor.storage_offset()) * size
        spans[storage] = min(first, start), max(end, start + extent_of(tensor) * size)
    parts = {}
    for storage, (first, end) in spans.items():
        first, end = max(first // MARGIN - 1, 0) * MARGIN, (end // MARGIN + 2) * MARGIN
        if 2 * (end - first) < storage.nbytes():
            parts[storage] = first, storage[first : min(end, storage.nbytes())]

    def view(tensor: torch.Tensor) -> torch.Tensor:
        if not is_plain(tensor) or tensor.untyped_storage() not in parts:
            return tensor.detach()
        first, part = parts[tensor.untyped_storage()]
        return same_view_of(part, tensor, first // tensor.element_size())

    return {label: view(each) for label, each in tensors.items()}
