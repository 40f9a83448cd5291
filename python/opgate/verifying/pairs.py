"""A kernel and its reference, with the example that both are given."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from opgate.core.gradients import cotangent
from opgate.core.storages import copies_of
from opgate.core.tensors import Tensors, device_of, is_inexact
from opgate.ensemble.surroundings import OnDevice
from opgate.verifying.functions import Function
from opgate.verifying.states import KERNELS, State, pair
from opgate.verifying.surveys import Survey
from opgate.verifying.templates import Arguments, Slot, compacted, parameters_of


def _history_of(tensor: torch.Tensor) -> str:
    return (
        "parameter"
        if isinstance(tensor, torch.nn.Parameter)
        else "leaf"
        if tensor.is_leaf
        else "computed"
    )


def defaults_of(callee: Callable[..., Any]) -> dict[str, Any]:
    try:
        parameters = inspect.signature(getattr(callee, "forward", callee)).parameters
    except (TypeError, ValueError):
        return {}
    return {
        name: each.default for name, each in parameters.items() if each.default is not each.empty
    }


class Pair:
    def __init__(
        self,
        kernel: Callable[..., Any],
        reference: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        backward: bool,
    ) -> None:
        self._own_names = parameters_of(kernel)
        self.names = max(
            parameters_of(reference)[: len(args)], self._own_names[: len(args)], key=len
        )
        arguments = Arguments(self.names, args, kwargs)
        self.arrays = arguments.arrays
        for label, each in arguments.tensors.items():
            if each.is_meta:
                raise ValueError(f"{label} is on the meta device; it must hold data")
        marked = {
            label: _history_of(each)
            for label, each in arguments.tensors.items()
            if each.requires_grad
        }
        # Unless the caller has chosen some, every argument that can have a gradient gets one.
        self.has_chosen_gradients = bool(marked)
        if backward and not marked:
            marked = {
                label: "computed"
                for label, each in arguments.tensors.items()
                if is_inexact(each)
                and each.element_size() > 1
                and label not in self.arrays
                and not label.endswith(".grad")
            }

        def function_of(callee: Callable[..., Any]) -> Function:
            state = State(callee, arguments.named, arguments.tensors)
            modes = torch.is_grad_enabled(), torch.is_inference_mode_enabled()
            return Function(callee, arguments.template, state, marked, backward, *modes)

        self.kernel, self.reference = function_of(kernel), function_of(reference)
        if clash := next(filter(self.reference.is_incoming, arguments.tensors), ""):
            raise ValueError(f"with backward=True, {clash} names an incoming gradient; rename it")
        self.different_weights = pair(self.kernel.state, self.reference.state)
        # Each puts back what is the caller's.
        self.restorers = [
            Survey(arguments.named).restore,
            self.kernel.state.saved(),
            self.reference.state.saved(),
        ]
        self.arguments = compacted(arguments.tensors)
        self.kernels_state = compacted(self.kernel.state.tensors)
        self.references_state = compacted(self.reference.state.tensors)

    def shared_defaults(self) -> dict[str, Any]:
        """Those that both sides have."""
        own = self.defaults(self.kernel.callee)
        return {
            name: each for name, each in self.defaults(self.reference.callee).items() if name in own
        }

    def optional_tensors(self) -> set[str]:
        """Those of the example whose default is None on both sides."""
        own, other = (defaults_of(each.callee) for each in (self.kernel, self.reference))
        return {name for name in self.arguments if own.get(name, 0) is None is other.get(name, 0)}

    def defaults(self, callee: Callable[..., Any]) -> dict[str, Any]:
        """Of the parameters that the caller has left out."""
        given = self.reference.template.arguments
        return {name: each for name, each in defaults_of(callee).items() if name not in given}

    def add_optionals(self, names: Collection[str]) -> None:
        """Tensors that the example lacks, and that probes may give."""
        arguments = self.reference.template.arguments | {name: Slot(name) for name in names}
        self.kernel.template = self.reference.template = replace(
            self.reference.template, arguments=arguments
        )

    def incoming_gradients(self, reference: Function, tensors: Tensors) -> Tensors:
        """Dense ones, for the results that the reference gives for these tensors."""
        tensors = {
            label: each for label, each in tensors.items() if not reference.is_incoming(label)
        }
        with OnDevice(device_of(tensors)):
            roots = replace(reference)(copies_of(tensors))
        roots = {label: each for label, each in roots.items() if reference.is_incoming(label)}
        return {
            label: cotangent(each, number + 1) for number, (label, each) in enumerate(roots.items())
        }

    def labels_named(self, names: Collection[str | int], labels: Collection[str]) -> list[str]:
        """Those of the tensors that `scratch` names, by either side's parameters or by place."""
        known = list(self.kernel.template.arguments)
        found = []
        for name in names:
            place = (
                self._own_names.index(name)
                if name in self._own_names and name not in known
                else name
            )
            is_place = isinstance(place, int) and 0 <= place < self.kernel.template.positional
            stem = self.kernel.template.label_of(known[int(place)] if is_place else str(name))
            inside = [
                label
                for label in labels
                if (own := label.removeprefix(KERNELS)) == stem
                or own.startswith((f"{stem}[", f"{stem}."))
            ]
            if not inside:
                raise ValueError(
                    f"scratch holds {name!r}; it must name a tensor, one of {', '.join(labels)}"
                )
            found += inside
        return found
