"""The tensors behind a callable, such as a module's parameters, which count among its inputs."""

import contextlib
import inspect
from collections.abc import Callable, Collection, Iterator
from typing import Any

import torch

from opgate.core.storages import differ, is_plain, same_view_of
from opgate.core.tensors import Tensors
from opgate.verifying.closures import Reach, is_users
from opgate.verifying.surveys import Survey

# A function may name a whole model to use one layer of it. Such a model is left as it is.
MOST_NAMED_BYTES = 2**28
KERNELS = "the kernel's "


def _tensors_in(roots: dict[str, Any], used: Collection[str] = ()) -> Tensors:
    """Each under the first of its labels."""
    found: dict[int, tuple[str, torch.Tensor]] = {}
    for label, each in Survey(roots, used).leaves.items():
        if torch.nn.parameter.is_lazy(each):
            raise ValueError(
                f"{label} of a lazy module has no values yet; call the module once first"
            )
        if isinstance(each, torch.Tensor) and is_plain(each) and not each.is_meta:
            found.setdefault(id(each), (label, each))
    return dict(found.values())


def _for_inference(tensor: torch.Tensor) -> torch.Tensor:
    with torch.utils._python_dispatch._disable_current_modes(), torch.inference_mode():
        return same_view_of(tensor.untyped_storage(), tensor)


class State:
    """The tensors keep their identity and get other data, so whatever refers to one follows."""

    def __init__(self, function: Any, arguments: dict[str, Any], given: Tensors) -> None:
        """`given` are the tensors among the arguments, and modules there may hold others."""
        owner = function.__self__ if inspect.ismethod(function) else function
        # The modules whose attributes are put back after each call. An object with tensors is one.
        self.roots: dict[str, Any] = {}
        named: Tensors = {}
        reach = Reach(function)
        self._used, self.may_fill_a_cache = reach.names, reach.may_fill_a_cache()
        for name, each in reach.values:
            is_module = isinstance(each, torch.nn.Module | torch.optim.Optimizer)
            if isinstance(each, torch.Tensor):
                named.setdefault(name, each)
            elif is_module or (each is owner and is_users(type(each))):
                sizes = [one.nbytes for one in _tensors_in({name: each}, self._used).values()]
                if (each is owner or sum(sizes) <= MOST_NAMED_BYTES) and (sizes or is_module):
                    self.roots[f"{name}{len(self.roots)}" if name in self.roots else name] = each
        if len(self.roots) == 1:
            (root,) = self.roots.values()
            self.roots = {"": root}
            self.roots = {"self" if self.survey().leaves.keys() & given.keys() else "": root}
        passed = {id(each) for each in given.values()}
        self.tensors = {
            label: each for label, each in _tensors_in(arguments).items() if id(each) not in passed
        }
        self.tensors = _tensors_in(self.tensors | _tensors_in(self.roots, self._used))
        held = passed | {id(each) for each in self.tensors.values()}
        # Those that only a closure or a global holds.
        self.named = {
            label: each
            for label, each in _tensors_in(named).items()
            if id(each) not in held
            and each.nbytes <= MOST_NAMED_BYTES
            and label not in (*given, *self.tensors)
        }
        self.tensors |= self.named
        self.labels = {label: label for label in self.tensors}  # by their own names
        # Whether a call has changed an attribute of a module.
        self.has_changed = False
        # Whether the next call finds the attributes as the last has left them, and how that is.
        self.keeps_attributes = False
        self._kept: Survey | None = None

    def survey(self) -> Survey:
        return Survey(self.roots, self._used)

    def saved(self) -> Callable[[], None]:
        """A function that puts all back as it is now."""
        survey = self.survey()
        data = [
            (each, each.data, each.grad if each.is_leaf else None) for each in self.tensors.values()
        ]
        # Or the caller's own backward pass would refuse to run.
        versions = [
            torch.autograd.grad_mode._unsafe_preserve_version_counter(each)
            for each in self.tensors.values()
            if not each.is_inference()
        ]

        def restore() -> None:
            survey.restore()
            for tensor, earlier, _ in data:
                tensor.data = earlier
            for tensor, _, gradient in data:
                if tensor.is_leaf:
                    tensor.grad = gradient
            for each in versions:
                each.__exit__()

        return restore

    @contextlib.contextmanager
    def holding(self, tensors: Tensors) -> Iterator[Tensors]:
        """Gives a dict, which at the end has the tensors whose `data` the call has replaced."""
        moved: Tensors = {}
        restore, before = self.saved(), self.survey()
        try:
            if self._kept is not None:
                self._kept.restore()
            for label, each in self.tensors.items():
                each.data = (
                    _for_inference(tensors[label]) if each.is_inference() else tensors[label]
                )
            yield moved
            for label, each in self.tensors.items():
                # A cast, as by module.float(), is no update.
                if (
                    each.untyped_storage() is not tensors[label].untyped_storage()
                    and each.dtype == tensors[label].dtype
                ):
                    moved[label] = each.detach()
            self.has_changed |= before.has_changed()
            self._kept = self.survey() if self.keeps_attributes else None
        finally:
            restore()


def _are_equal(a: torch.Tensor, b: torch.Tensor) -> bool:
    """In the narrower dtype."""
    dtype = min(a.dtype, b.dtype, key=lambda each: each.itemsize)
    return a is b or (
        a.shape == b.shape and not differ(a.detach().to(b.device, dtype), b.detach().to(dtype))
    )


def pair(kernel: State, reference: State) -> list[str]:
    """Gives each of the kernel's tensors the label of its counterpart, or else one of its own.

    Returns the labels of the counterparts whose values differ.
    """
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
    match(lambda a, b: a == b and (a not in kernel.named or _are_equal(ours[a], theirs[b])))
    # One side may lie in a wrapper, or under another attribute.
    match(
        lambda a, b: (
            a.rpartition(".")[2] == b.rpartition(".")[2] and _are_equal(ours[a], theirs[b])
        ),
        only_one=False,
    )
    match(
        lambda a, b: (
            (a not in kernel.named or ours[a].requires_grad)
            and type(ours[a]) is type(theirs[b])
            and _are_equal(ours[a], theirs[b])
        )
    )
    # The rest of those is the kernel's own affair, such as a workspace.
    ours = {label: each for label, each in ours.items() if label not in kernel.named}
    shapes = [
        [each.shape for each in side.values() if isinstance(each, torch.nn.Parameter)]
        for side in (ours, theirs)
    ]
    if shapes[0] == shapes[1]:
        match(lambda a, b: type(ours[a]) is type(theirs[b]) is torch.nn.Parameter, only_one=False)
    different = {
        own: label
        for own, label in labels.items()
        if not own.endswith(".grad")
        and not _are_equal(kernel.tensors[own], reference.tensors[label])
    }
    # It may be the same weight in another form, such as transposed.
    unlike = [own for own in different if isinstance(kernel.tensors[own], torch.nn.Parameter)]
    kernel.labels = labels | {label: KERNELS + label for label in (*ours, *unlike)}
    kernel.tensors = {label: kernel.tensors[own] for own, label in kernel.labels.items()}
    return list(different.values())
