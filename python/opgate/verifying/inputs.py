"""The tensors of one launch of a probe, made from the example's as the engine describes them."""

from collections.abc import Hashable
from dataclasses import dataclass

import torch

from opgate.core.storages import copied_storage, digest_of, is_plain, on_storages, unexpanded, write
from opgate.core.tensors import Tensors, device_of, view_of
from opgate.native.binding import engine
from opgate.verifying.variants import has_layout, laid_out, rolled

Views = dict[str, engine.TensorView | None]  # None for an optional tensor that is left out


def views_in(call: engine.PythonCall, labels: dict[str, engine.GivenTensor]) -> Views:
    return {
        each.name: next(iter(each.tensors), None) for each in call.arguments if each.name in labels
    }


def with_values(tensors: Tensors, values: Tensors) -> Tensors:
    """The same views, of copies of those storages in which something is to change."""
    fitting = {
        label: each
        for label, each in values.items()
        if label in tensors
        and is_plain(tensors[label])
        and (each.shape, each.dtype) == (tensors[label].shape, tensors[label].dtype)
    }
    storages = {tensors[label].untyped_storage() for label in fitting}
    moved = {
        label: each
        for label, each in tensors.items()
        if is_plain(each) and each.untyped_storage() in storages
    }
    moved = on_storages(moved, copied_storage)
    for label, each in fitting.items():
        write(moved[label], each)
    return (
        tensors
        | moved
        | {label: each.clone() for label, each in values.items() if label not in fitting}
    )


@dataclass
class Inputs:
    example: Tensors
    given: dict[str, engine.GivenTensor]

    def _change_of(self, label: str, view: engine.TensorView | None) -> Hashable:
        """None where the values are the example's."""
        if view is None:
            return "absent"
        if view.given is None:
            return digest_of({label: view_of(view)}), tuple(view.layout.strides)
        given, own = self.given[label], self.example[label]
        step = 0 if given.keeps_values else view.given
        repeats = tuple(
            axis
            for axis, stride in enumerate(view.layout.strides)
            if stride == 0 != own.stride(axis) and own.shape[axis] > 1
        )
        dtype = view.dtype if view.dtype != given.dtype else ""
        return (step, repeats, dtype) if step or repeats or dtype else None

    def changes(self, views: Views) -> dict[str, Hashable]:
        changes = {label: self._change_of(label, view) for label, view in views.items()}
        return {label: each for label, each in changes.items() if each is not None}

    def values(self, views: Views, changes: dict[str, Hashable]) -> Tensors:
        """In the example's layouts, as far as they have its shapes."""
        new = {}
        for label in changes:
            if (view := views[label]) is None:
                continue
            if view.given is None:
                values = view_of(view).to(
                    self.example[label].device if label in self.example else device_of(self.example)
                )
            else:
                own = self.example[label]
                values = (
                    rolled(own, view.given)
                    if view.given and not self.given[label].keeps_values
                    else own
                )
                values = (
                    values.to(getattr(torch, view.dtype))
                    if view.dtype != self.given[label].dtype
                    else values
                )
            like = torch.empty_strided(view.layout.shape, view.layout.strides, device="meta")
            new[label] = unexpanded(values, like).expand(values.shape).contiguous()
        made = with_values(self.example, new)
        return {label: each for label, each in made.items() if views.get(label, True)}

    def laid_out(self, views: Views, values: Tensors, always: bool) -> Tensors:
        """Those that have another layout than the example's, or than a dense one where drawn."""
        return {
            label: laid_out(values[label], view.layout)
            for label, view in views.items()
            if view is not None
            and not self.given[label].keeps_layout
            and values[label].shape == tuple(view.layout.shape)
            and (always or not has_layout(values[label], view.layout))
        }
