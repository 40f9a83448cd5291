"""A user's callable as a function from labelled tensors to labelled results, gradients included."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from opgate.core.nests import label_of, labelled, parts_of
from opgate.core.storages import is_plain
from opgate.core.tensors import Tensors
from opgate.verifying.interrupts import take_interrupt
from opgate.verifying.states import State
from opgate.verifying.surveys import Survey
from opgate.verifying.templates import Template

INCOMING = "grad_output"


class NoGradient(Exception):
    @classmethod
    def of(cls, label: str) -> "NoGradient":
        return cls(
            f"{label} has no gradient, but the reference's has; if that is meant, detach it there"
        )


def gradient_label(label: str) -> str:
    return f"the gradient of `{label}`"


def is_gradient(label: str) -> bool:
    return label.startswith("the gradient of `")


def is_result(label: str) -> bool:
    return label == "result" or label.startswith(("result[", "result."))


def incoming_label(label: str) -> str:
    """Of the gradient that comes into a result, or into an argument that is updated in place."""
    return INCOMING + (label.removeprefix("result") if is_result(label) else f"[{label!r}]")


class Computed(torch.autograd.Function):
    """Gives a tensor a history without copying it. Unlike a leaf, it may then be written."""

    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor, leaf: torch.Tensor) -> torch.Tensor:
        ctx.mark_dirty(tensor)
        ctx.set_materialize_grads(False)
        return tensor

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[None, torch.Tensor]:
        return None, gradients[0]


def _with_histories(tensors: Tensors, differentiated: dict[str, str]) -> tuple[Tensors, Tensors]:
    """The tensors as they are passed, and the leaves behind those that require a gradient."""
    passed, leaves = dict(tensors), {}
    for label in (each for each in differentiated if each in tensors):
        with torch.inference_mode(False), torch.enable_grad():
            leaves[label] = passed[label] = tensors[label].detach().requires_grad_()
            if differentiated[label] == "parameter" and is_plain(tensors[label]):
                leaves[label] = passed[label] = torch.nn.Parameter(tensors[label])
            if differentiated[label] == "computed":
                passed[label] = Computed.apply(tensors[label].data, leaves[label])
    return passed, leaves


def arguments_like(
    template: Template, tensors: Tensors, differentiated: dict[str, str]
) -> tuple[list[Any], dict[str, Any]]:
    """As the caller gave them."""
    return template.filled(_with_histories(tensors, differentiated)[0])


@dataclass
class Remarks:
    """On the latest call."""

    # The results that are arguments, with those arguments' labels.
    returned_arguments: dict[str, str] = field(default_factory=dict)
    without_gradient: list[str] = field(default_factory=list)
    omitted: set[str] = field(default_factory=set)  # the results that are None
    # What it has put into a container or a module, and which of that is a module's own affair.
    replaced: set[str] = field(default_factory=set)
    private: set[str] = field(default_factory=set)


@dataclass
class Function:
    callee: Callable[..., Any]
    template: Template
    state: State
    # The arguments that require a gradient, each a "parameter", another "leaf", or "computed".
    differentiated: dict[str, str]
    backward: bool
    # The caller's modes.
    has_grad: bool
    is_inference: bool
    keeps_gradients: bool = False  # of its results

    remarks: Remarks = field(default_factory=Remarks)

    def __call__(self, tensors: Tensors) -> dict[str, Any]:
        """For a backward pass without incoming gradients, it gives the results that need one."""
        take_interrupt()
        self.remarks, needs_grad = Remarks(), self.backward or self.keeps_gradients
        try:
            # Autocast keeps its casts of parameters, whose data changes here.
            torch.clear_autocast_cache()
            with (
                self.state.holding(tensors) as replacements,
                torch.inference_mode(self.is_inference and not needs_grad),
                torch.set_grad_enabled(self.has_grad or needs_grad),
            ):
                results = self._results(tensors)
        finally:
            torch.clear_autocast_cache()
        return results | replacements

    def surveys(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Survey, Survey]:
        """Before a call: of its arguments, and of its modules."""
        named = dict(zip(self.template.arguments, args, strict=False)) | kwargs
        return Survey(named), self.state.survey()

    def outcome(
        self, returned: Any, surveys: tuple[Survey, Survey]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """What a call has returned, and has put into its arguments' containers or its modules."""
        (passed, private), (held, own) = (each.replacements() for each in surveys)
        # A word among the results, such as a back end's name, is not judged.
        results = {
            label: each
            for label, each in labelled(returned, "result")
            if label == "result" or not isinstance(each, str | torch.dtype | torch.device)
        }
        self.remarks.omitted = {
            label_of(key, returned, "result")
            for key, each in (parts_of(returned) or {}).items()
            if each is None
        }
        labels = self.state.labels
        replacements = {labels.get(label, label): each for label, each in (passed | held).items()}
        self.remarks.replaced = set(replacements)
        self.remarks.private = {labels.get(label, label) for label in private | own}
        return results, replacements

    def _results(self, tensors: Tensors) -> dict[str, Any]:
        passed, leaves = _with_histories(tensors, self.differentiated)
        histories = {label: passed[label].grad_fn for label in leaves}
        args, kwargs = self.template.filled(passed)
        surveys = self.surveys(args, kwargs)
        try:
            results, replacements = self.outcome(self.callee(*args, **kwargs), surveys)
        finally:
            surveys[0].restore()
        labels = {id(each): label for label, each in passed.items()}
        self.remarks.returned_arguments = {
            label: labels[id(each)] for label, each in results.items() if id(each) in labels
        }
        if self.backward:
            updated = {
                label: each
                for label, each in passed.items()
                if each.grad_fn is not histories.get(label)
                and label not in self.remarks.returned_arguments.values()
            }
            results = self._with_gradients(results, results | updated, leaves, tensors)
        results |= replacements
        return {
            label: each.detach()
            if isinstance(each, torch.Tensor) and not self.keeps_gradients
            else each
            for label, each in results.items()
        }

    def is_incoming(self, label: str) -> bool:
        """Without `backward`, an argument may have the name of an incoming gradient."""
        return self.backward and re.match(rf"{INCOMING}\b", label) is not None

    def _with_gradients(
        self, results: dict[str, Any], outputs: dict[str, Any], leaves: Tensors, tensors: Tensors
    ) -> dict[str, Any]:
        if not any(map(self.is_incoming, tensors)):
            return {
                incoming_label(label): each
                for label, each in outputs.items()
                if getattr(each, "requires_grad", False)
            }
        roots = {label: each for label, each in outputs.items() if incoming_label(label) in tensors}
        for label, root in roots.items():
            if not getattr(root, "requires_grad", False):
                raise NoGradient.of(label)
        incoming = [tensors[incoming_label(label)] for label in roots]
        # The judge says what is wrong with such results.
        if not roots or [each.shape for each in roots.values()] != [
            each.shape for each in incoming
        ]:
            return results
        leaves = leaves | {
            label: each
            for label, each in self.state.tensors.items()
            if each.requires_grad and each.is_leaf
        }
        gradients = torch.autograd.grad(
            list(roots.values()),
            list(leaves.values()),
            [each.to(root.dtype) for each, root in zip(incoming, roots.values(), strict=True)],
            allow_unused=True,
        )
        for (label, leaf), gradient in zip(leaves.items(), gradients, strict=True):
            if gradient is None:
                self.remarks.without_gradient.append(gradient_label(label))
            results[gradient_label(label)] = (
                torch.zeros_like(leaf) if gradient is None else gradient
            )
        return results
