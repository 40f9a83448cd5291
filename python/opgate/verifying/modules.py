"""The parameters and buffers behind a callable, which count among its inputs."""

import contextlib
import copy
import functools
import inspect
from collections.abc import Callable, Collection, Iterator
from typing import Any

import torch

from opgate.core.storages import differ, is_plain, same_view_of
from opgate.core.tensors import Tensors

# A function may name a whole model to use one layer of it. Such a model is left as it is.
MOST_NAMED_BYTES = 2**28

Contents = list[tuple[Any, Any]]  # containers, each with a copy


def values_named_by(function: Any) -> dict[str, Any]:
    """What a callable is bound to, or finds in its closure, defaults and globals."""
    if isinstance(function, functools.partial):
        bound = {f"args[{index}]": each for index, each in enumerate(function.args)}
        return values_named_by(function.func) | bound | function.keywords
    if inspect.ismethod(function):
        return {"self": function.__self__}
    if not inspect.isfunction(function):
        return {"self": function}
    code, values = function.__code__, {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it is empty
            values[name] = cell.cell_contents
    values |= zip(
        code.co_varnames[: code.co_argcount][::-1],
        (function.__defaults__ or ())[::-1],
        strict=False,
    )
    return {
        name: function.__globals__[name] for name in code.co_names if name in function.__globals__
    } | values


def modules_behind(function: Any) -> dict[str, torch.nn.Module]:
    """By what their tensors' labels start with."""
    modules = {
        name: each
        for name, each in values_named_by(function).items()
        if isinstance(each, torch.nn.Module)
        and (
            name == "self" or sum(2 * one.numel() for one in each.parameters()) <= MOST_NAMED_BYTES
        )
    }
    return {"": modules.popitem()[1]} if len(modules) == 1 else modules


def _members(container: Any) -> list[int]:
    return [id(each) for each in (container.values() if isinstance(container, dict) else container)]


def _restore(contents: Contents) -> None:
    for container, earlier in contents:
        if _members(container) != _members(earlier):
            container.clear()
            (container.update if isinstance(container, dict) else container.extend)(earlier)


def _for_inference(tensor: torch.Tensor) -> torch.Tensor:
    with torch.utils._python_dispatch._disable_current_modes(), torch.inference_mode():
        return same_view_of(tensor.untyped_storage(), tensor)


class State:
    """The tensors keep their identity and get other data, so whatever refers to one follows."""

    def __init__(self, roots: dict[str, torch.nn.Module], taken: Collection[str]) -> None:
        self.tensors: Tensors = {}
        self._places: dict[str, tuple[torch.nn.Module, str]] = {}
        self._modules: list[torch.nn.Module] = []
        for prefix, root in roots.items():
            for path, module in root.named_modules(prefix=prefix):
                self._modules.append(module)
                for name, each in (
                    *module._parameters.items(),
                    *module._buffers.items(),
                    *vars(module).items(),
                ):
                    if (
                        isinstance(each, torch.Tensor)
                        and is_plain(each)
                        and not each.is_meta
                        and not self.label_of(each)
                    ):
                        label = f"{path}.{name}".replace("_orig_mod.", "").removeprefix(".")
                        label = (
                            f"self.{label}" if label in taken or label in self.tensors else label
                        )
                        self.tensors[label], self._places[label] = each, (module, name)
        # Whether a call has changed an attribute of a module.
        self.has_changed = False
        # Whether the next call finds the attributes as the last has left them, and how that is.
        self.keeps_attributes = False
        self._kept: Contents = []

    def label_of(self, tensor: Any) -> str | None:
        return next((label for label, each in self.tensors.items() if each is tensor), None)

    def share(self, other: "State", values: Collection[Any]) -> None:
        """Takes in those of the values that are tensors of the other."""
        for label in filter(None, map(other.label_of, values)):
            if not self.label_of(other.tensors[label]) and label not in self.tensors:
                self.tensors[label], self._places[label] = (
                    other.tensors[label],
                    other._places[label],
                )

    def relabel(self, labels: dict[str, str]) -> None:
        self.tensors = {labels[label]: each for label, each in self.tensors.items()}
        self._places = {labels[label]: each for label, each in self._places.items()}

    def _contents(self) -> Contents:
        return [
            (each, copy.copy(each))
            for module in self._modules
            for each in (vars(module), *vars(module).values())
            if isinstance(each, dict | list)
        ]

    def saved(self) -> Callable[[], None]:
        """A function that puts all back as it is now."""
        contents = self._contents()
        data = [
            (each, each.data, each.grad if each.is_leaf else None) for each in self.tensors.values()
        ]

        def restore() -> None:
            _restore(contents)
            for tensor, earlier, gradient in data:
                tensor.data = earlier
                if tensor.is_leaf:
                    tensor.grad = gradient

        return restore

    @contextlib.contextmanager
    def holding(self, tensors: Tensors) -> Iterator[Tensors]:
        """Gives a dict, which at the end has the tensors that were put in the place of others."""
        replacements: Tensors = {}
        restore, before = self.saved(), self._contents()
        try:
            _restore(self._kept)
            for label, each in self.tensors.items():
                if each.is_leaf:
                    each.grad = None
                each.data = (
                    _for_inference(tensors[label]) if each.is_inference() else tensors[label]
                )
            yield replacements
            for label, (module, name) in self._places.items():
                now = getattr(module, name, None)
                is_moved = (
                    self.tensors[label].untyped_storage() is not tensors[label].untyped_storage()
                )
                if isinstance(now, torch.Tensor) and (now is not self.tensors[label] or is_moved):
                    replacements[label] = now.detach()
            self.has_changed |= any(_members(now) != _members(earlier) for now, earlier in before)
            self._kept = self._contents() if self.keeps_attributes else []
        finally:
            restore()


def _are_equal(a: torch.Tensor, b: torch.Tensor) -> bool:
    """In the narrower dtype."""
    dtype = min(a.dtype, b.dtype, key=lambda each: each.itemsize)
    return a.shape == b.shape and not differ(a.detach().to(b.device, dtype), b.detach().to(dtype))


def pair(kernel: State, reference: State) -> None:
    """Gives each of the kernel's tensors the label of its counterpart, or else one of its own."""
    ours, theirs, labels = dict(kernel.tensors), dict(reference.tensors), {}

    def match(fits: Callable[[str, str], bool], only_one: bool = True) -> None:
        for label in list(ours):
            found = [
                other
                for other, each in theirs.items()
                if each.shape == ours[label].shape and fits(label, other)
            ]
            if len(found) == 1 or (found and not only_one):
                labels[label] = found[0]
                del ours[label], theirs[found[0]]

    match(lambda a, b: ours[a] is theirs[b])
    match(lambda a, b: a == b)
    match(lambda a, b: _are_equal(ours[a], theirs[b]))
    if [each.shape for each in ours.values()] == [each.shape for each in theirs.values()]:
        match(lambda a, b: True, only_one=False)
    kernel.relabel(labels | {label: f"the kernel's {label}" for label in ours})


def different_weights(kernel: State, reference: State) -> str:
    """A sentence, or nothing."""
    labels = [
        label
        for label, each in kernel.tensors.items()
        if label in reference.tensors and not _are_equal(each, reference.tensors[label])
    ]
    if not labels:
        return ""
    more = f" and {len(labels) - 3} more" * (len(labels) > 3)
    return (
        f"the two modules have different weights, in {', '.join(labels[:3])}{more}; make them "
        "equal first, as kernel.load_state_dict(reference.state_dict()) does"
    )
