"""Reads a call's own share of a backward pass off the graph, which stays as it is."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.autograd.graph import get_gradient_edge

from opgate.core.storages import differ
from opgate.core.tensors import Tensors
from opgate.verifying.functions import gradient_label, incoming_label

MOST_PASSES = 4  # through one call, as with retain_graph

Edge = tuple[Any, int]  # a node, and the place of one of its incoming gradients
# An edge without its node, which a hook must not hold: the node's number, and the place.
Slot = tuple[int, int]
Gradients = Sequence[torch.Tensor | None]


def _edges_of(values: dict[str, Any]) -> dict[str, Edge]:
    return {
        label: (edge.node, edge.output_nr)
        for label, each in values.items()
        if isinstance(each, torch.Tensor) and each.requires_grad
        for edge in [get_gradient_edge(each)]
    }


def _is_wanted(node: Any) -> bool:
    try:
        return bool(torch._C._will_engine_execute_node(node))
    except RuntimeError:  # for a leaf that torch.autograd.grad was asked about
        return True


@dataclass
class Pass:
    # By the label of an input, or of an incoming gradient.
    sums: Tensors = field(default_factory=dict)
    # The inputs whose gradients it does not need, or that cannot be told apart.
    unseen: set[str] = field(default_factory=set)
    # Whether a gradient came in otherwise than through a result, as from an auxiliary loss.
    has_leak: bool = False
    under_way: dict[Slot, torch.Tensor] = field(default_factory=dict)

    def add(self, label: str, gradient: torch.Tensor, sign: int = 1) -> None:
        wide = gradient.to_dense().to(torch.promote_types(gradient.dtype, torch.float32))
        self.sums[label] = self.sums.get(label, 0) + sign * wide


class Backward:
    """The graph owns it until a gradient comes, so a graph that is dropped takes it along."""

    def __init__(self, inputs: Tensors) -> None:
        """Before the call."""
        self._inputs = _edges_of(inputs)
        self._first_node = torch.autograd._get_sequence_nr()  # type: ignore[attr-defined]
        self.labels = list(self._inputs)
        self._like: dict[str, tuple[torch.Size, torch.dtype, torch.device]] = {}
        self._roots: dict[Slot, str] = {}
        self._unreached: set[str] = set()
        self.passes: dict[int, Pass] = {}
        self._handles: list[Any] = []
        self.on_arrival: Callable[[], None] = lambda: None

    def follow(self, results: dict[str, Any], inputs: Tensors) -> None:
        """After the call."""
        before, self._inputs = self._inputs, {}
        returned = set(map(id, results.values()))
        updated = {
            label: inputs[label]
            for label, edge in _edges_of(inputs).items()
            if edge != before.get(label) and id(inputs[label]) not in returned
        }
        outputs = {incoming_label(label): each for label, each in (results | updated).items()}
        roots = _edges_of(outputs)
        for label, each in ({key: inputs[key] for key in before} | outputs).items():
            if label in before or label in roots:
                self._like[label] = each.shape, each.dtype, each.device
        # A result that is given twice takes its gradient once, and an input that is handed on none.
        own = {edge: label for label, edge in roots.items() if self._is_inside(edge[0])}
        self._roots = {(node._sequence_nr(), place): label for (node, place), label in own.items()}
        self._follow_nodes({edge: label for label, edge in before.items()}, [n for n, _ in own])
        if not roots:  # which is wrong if the reference's results have gradients
            self._pass()

    def _is_inside(self, node: Any) -> bool:
        return not hasattr(node, "variable") and node._sequence_nr() >= self._first_node

    def _follow_nodes(self, inputs: dict[Edge, str], roots: list[Any]) -> None:
        waiting = list(dict.fromkeys(roots))
        met, reached, leaves_otherwise = set(waiting), set[str](), False
        while waiting:
            node, ends, slots = waiting.pop(), {}, {}
            for place, (other, number) in enumerate(node.next_functions):
                if label := inputs.get((other, number)):
                    ends[place] = label, other
                    reached.add(label)
                elif other is not None and self._is_inside(other):
                    slots[place] = other._sequence_nr(), number
                    waiting += [other] * (other not in met)
                    met.add(other)
                else:
                    leaves_otherwise |= other is not None
            self._handles += (
                node.register_prehook(functools.partial(self._enter, node._sequence_nr())),
                node.register_hook(functools.partial(self._leave, ends, slots)),
            )
        # As by a cast that autocast has kept from an earlier call.
        if leaves_otherwise:
            self._unreached = set(inputs.values()) - reached

    def _pass(self) -> Pass | None:
        number = torch._C._current_graph_task_id()
        if number not in self.passes and len(self.passes) < MOST_PASSES:
            self.passes[number] = Pass(unseen=set(self._unreached))
            if len(self.passes) == 1:
                self.on_arrival()
        return self.passes.get(number)

    def _enter(self, node: int, gradients: Gradients) -> None:
        """What one result gives to another has not come from outside."""
        if (current := self._pass()) is None:
            return
        for place, gradient in enumerate(gradients):
            inner = current.under_way.pop((node, place), None)
            if gradient is None:
                continue
            if label := self._roots.get((node, place)):
                current.add(label, gradient.detach())
                if inner is not None:
                    current.add(label, inner, -1)
            else:
                current.has_leak |= inner is None or differ(inner, gradient.detach())

    def _leave(
        self,
        ends: dict[int, tuple[str, Any]],
        slots: dict[int, Slot],
        gradients: Gradients,
        _: Gradients,
    ) -> None:
        if (current := self._pass()) is None:
            return
        for place, (label, node) in ends.items():
            if not _is_wanted(node):
                current.unseen.add(label)
            elif (gradient := gradients[place]) is not None:
                current.add(label, gradient.detach())
        for place, slot in slots.items():
            if (gradient := gradients[place]) is not None:
                earlier, gradient = current.under_way.get(slot), gradient.detach()
                current.under_way[slot] = gradient if earlier is None else earlier + gradient

    def remove_hooks(self) -> None:
        while self._handles:
            self._handles.pop().remove()

    def _sum(self, of: Pass, label: str) -> torch.Tensor:
        shape, dtype, device = self._like[label]
        found = of.sums.get(label)
        return torch.zeros(shape, dtype=dtype, device=device) if found is None else found.to(dtype)

    def incoming(self, of: Pass) -> Tensors:
        return {label: self._sum(of, label) for label in self._like if label not in self.labels}

    def gradients(self, of: Pass) -> Tensors:
        return {gradient_label(label): self._sum(of, label) for label in self.labels}

    def missing(self, of: Pass) -> list[str]:
        return [gradient_label(label) for label in self.labels if label not in of.sums]
