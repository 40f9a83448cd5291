"""The arguments of a call, copies of them, and names for all that it gives."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from opgate.core.tensors import as_tensor, bits_of
from opgate.ensemble.shadows import whole_storage

NewStorage = Callable[[torch.Tensor], torch.UntypedStorage]


def labelled(value: Any, label: str) -> Iterator[tuple[str, Any]]:
    """The values in a nest of lists, tuples and dicts, by how Python would reach each."""
    if isinstance(value, Mapping):
        for key, each in value.items():
            yield from labelled(each, f"{label}[{key!r}]")
    elif isinstance(value, list | tuple):
        for index, each in enumerate(value):
            yield from labelled(each, f"{label}[{index}]")
    elif value is not None:
        yield label, value


def _mapped(value: Any, function: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    """PyTorch's tree_map would keep the tensors in a cycle, until the garbage collector runs."""
    if isinstance(value, torch.Tensor):
        return function(value)
    if not any(isinstance(each, torch.Tensor) for _, each in labelled(value, "")):
        return value
    if isinstance(value, Mapping):
        return {key: _mapped(each, function) for key, each in value.items()}
    items = [_mapped(each, function) for each in value]
    return value._make(items) if hasattr(value, "_make") else type(value)(items)


def _names(function: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = inspect.signature(getattr(function, "forward", function)).parameters.values()
    except (TypeError, ValueError):
        parameters = {}.values()
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD][:count]
    return names + [f"args[{index}]" for index in range(len(names), count)]


@dataclass(frozen=True)
class Arguments:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    names: list[str]  # of `args`

    @staticmethod
    def of(function: Callable[..., Any], args: Any, kwargs: Mapping[str, Any]) -> "Arguments":
        return Arguments(tuple(args), dict(kwargs), _names(function, len(args)))

    def tensors(self) -> dict[str, torch.Tensor]:
        return {
            label: each
            for name, value in (*zip(self.names, self.args, strict=True), *self.kwargs.items())
            for label, each in labelled(value, name)
            if isinstance(each, torch.Tensor)
        }

    def map(self, function: Callable[[torch.Tensor], torch.Tensor]) -> "Arguments":
        """A tensor that is given twice stays one."""
        made: dict[int, torch.Tensor] = {}

        def once(tensor: torch.Tensor) -> torch.Tensor:
            if id(tensor) not in made:
                made[id(tensor)] = function(tensor.detach()).requires_grad_(tensor.requires_grad)
            return made[id(tensor)]

        return Arguments(_mapped(self.args, once), _mapped(self.kwargs, once), self.names)

    def on_storages(self, new_storage: NewStorage) -> "Arguments":
        """The same views of other storages, which they share as before."""
        storages: dict[torch.UntypedStorage, torch.UntypedStorage] = {}

        def view(tensor: torch.Tensor) -> torch.Tensor:
            if tensor.layout != torch.strided or type(tensor) is not torch.Tensor:
                return tensor.clone()
            tensor = tensor.resolve_conj().resolve_neg()
            if (old := tensor.untyped_storage()) not in storages:
                storages[old] = new_storage(tensor)
            empty = torch.empty(0, dtype=tensor.dtype, device=storages[old].device)
            return empty.set_(storages[old], tensor.storage_offset(), tensor.shape, tensor.stride())

        return self.map(view)

    def copy(self, device: torch.device | None = None) -> "Arguments":
        return self.on_storages(lambda tensor: copied_storage(tensor, device))

    def pass_to(self, function: Callable[..., Any]) -> Any:
        return function(*self.args, **self.kwargs)

    def results_of(self, function: Callable[..., Any]) -> dict[str, torch.Tensor]:
        """Of a run that is not watched."""
        with buffers_restored(function) as has_buffers:
            results = {
                label: as_tensor(each) for label, each in labelled(self.pass_to(function), "result")
            }
            return (
                {label: each.clone() for label, each in results.items()} if has_buffers else results
            )


@contextmanager
def buffers_restored(function: Callable[..., Any]) -> Iterator[bool]:
    """Those of a module, such as a running mean, are the caller's. Gives whether it has any."""
    owner = getattr(function, "__self__", function)
    buffers = list(owner.buffers()) if isinstance(owner, torch.nn.Module) else []
    before = [each.clone() for each in buffers]
    try:
        yield bool(buffers)
    finally:
        for buffer, earlier in zip(buffers, before, strict=True):
            if buffer.shape == earlier.shape and differ(buffer, earlier):
                buffer.detach().copy_(earlier)


def copied_storage(
    tensor: torch.Tensor, device: torch.device | None = None
) -> torch.UntypedStorage:
    flat = whole_storage(tensor.untyped_storage(), torch.uint8)
    return flat.to(device or tensor.device, copy=True).untyped_storage()


def differ(a: torch.Tensor, b: torch.Tensor) -> bool:
    """In shape, or in any bit."""
    a, b = as_tensor(a), as_tensor(b)
    if a.element_size() > 8 or a.dtype != b.dtype:
        return a.shape != b.shape or not torch.equal(bits_of(a), bits_of(b))
    bits = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[a.element_size()]
    return not torch.equal(a.view(bits), b.view(bits))
