"""Reads a call's own share of a backward pass off the graph, which stays as it is."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd.graph import get_gradient_edge

from opgate.core.tensors import Tensors
from opgate.verifying.functions import gradient_label, incoming_label

Edge = tuple[Any, int]  # a node, and the place of one of its incoming gradients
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


class Backward:
    """The graph owns it until a gradient comes, so a graph that is dropped takes it along."""

    def __init__(self, inputs: Tensors) -> None:
        """Before the call."""
        self._inputs = _edges_of(inputs)
        self._first_node = torch.autograd._get_sequence_nr()  # type: ignore[attr-defined]
        self.labels = list(self._inputs)
        self._like: dict[str, tuple[torch.Size, torch.dtype, torch.device]] = {}
        # By the label of an input, or of an incoming gradient.
        self._sums: Tensors = {}
        # The inputs whose gradients this pass does not need, or that cannot be told apart.
        self.unseen: set[str] = set()
        self.pass_number: int | None = None
        self._handles: list[Any] = []
        self.on_arrival: Callable[[], None] = lambda: None

    def follow(self, results: dict[str, Any], inputs: Tensors) -> bool:
        """After the call. Says whether a gradient can come."""
        before, self._inputs = self._inputs, {}
        updated = {
            label: inputs[label]
            for label, edge in _edges_of(inputs).items()
            if edge != before.get(label)
            and all(each is not inputs[label] for each in results.values())
        }
        outputs = {incoming_label(label): each for label, each in (results | updated).items()}
        roots = _edges_of(outputs)
        for label, each in ({key: inputs[key] for key in before} | outputs).items():
            if label in before or label in roots:
                self._like[label] = each.shape, each.dtype, each.device
        # A result that is given twice takes its gradient once, and an input that is handed on none.
        own = {edge: label for label, edge in roots.items() if self._is_inside(edge[0])}
        for (node, place), label in own.items():
            hook = functools.partial(self._take_incoming, label, place)
            self._handles.append(node.register_prehook(hook))
        self._follow_nodes({edge: label for label, edge in before.items()}, own)
        return bool(own)

    def _is_inside(self, node: Any) -> bool:
        return not hasattr(node, "variable") and node._sequence_nr() >= self._first_node

    def _follow_nodes(self, inputs: dict[Edge, str], roots: dict[Edge, str]) -> None:
        waiting = list({node for node, _ in roots})
        met, reached, leaves_otherwise = set(waiting), set[str](), False
        while waiting:
            node, ends = waiting.pop(), {}
            for place, edge in enumerate(node.next_functions):
                if label := inputs.get(edge) or roots.get(edge):
                    ends[place] = label, edge[0] if edge in inputs else None
                    reached.add(label)
                if edge[0] is None or edge[0] in met or edge in inputs:
                    continue
                if self._is_inside(edge[0]):
                    met.add(edge[0])
                    waiting.append(edge[0])
                else:
                    leaves_otherwise = True
            if ends:
                self._handles.append(node.register_hook(functools.partial(self._take, ends)))
        # As by a cast that autocast has kept from an earlier call.
        if leaves_otherwise:
            self.unseen = set(inputs.values()) - reached

    def _is_first_pass(self) -> bool:
        number = torch._C._current_graph_task_id()
        if self.pass_number is None:
            self.pass_number = number
            self.on_arrival()
        return number == self.pass_number

    def _add(self, label: str, gradient: torch.Tensor, sign: int) -> None:
        gradient = gradient.detach().to_dense()
        wide = gradient.to(torch.promote_types(gradient.dtype, torch.float32))
        self._sums[label] = self._sums.get(label, 0) + sign * wide

    def _take_incoming(self, label: str, place: int, gradients: Gradients) -> None:
        if self._is_first_pass() and (gradient := gradients[place]) is not None:
            self._add(label, gradient, 1)

    def _take(self, ends: dict[int, tuple[str, Any]], gradients: Gradients, _: Gradients) -> None:
        """What one result gives to another has not come from outside."""
        for place, (label, node) in ends.items() if self._is_first_pass() else ():
            if node is not None and not _is_wanted(node):
                self.unseen.add(label)
            elif (gradient := gradients[place]) is not None:
                self._add(label, gradient, -1 if node is None else 1)

    def remove_hooks(self) -> None:
        while self._handles:
            self._handles.pop().remove()

    def _sum(self, label: str) -> torch.Tensor:
        shape, dtype, device = self._like[label]
        found = self._sums.get(label)
        return torch.zeros(shape, dtype=dtype, device=device) if found is None else found.to(dtype)

    def incoming(self) -> Tensors:
        return {label: self._sum(label) for label in self._like if label not in self.labels}

    def gradients(self) -> Tensors:
        return {gradient_label(label): self._sum(label) for label in self.labels}

    def missing(self) -> list[str]:
        return [gradient_label(label) for label in self.labels if label not in self._sums]
