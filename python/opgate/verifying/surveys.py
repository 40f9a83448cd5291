"""What modules and containers hold, to see what a call replaces there, and to undo that."""

from collections import deque
from collections.abc import Collection, MutableMapping
from typing import Any

import torch

from opgate.core.nests import SEQUENCES, attributes_of, label_of, parts_of

# Of objects within objects, such as a configuration.
MOST_DEPTH = 4
# What every module has, such as its hooks.
MACHINERY = set(vars(torch.nn.Module())) - {"training"}
LEAVES, INERT = (int, torch.Tensor), {str, float, type(None)}


def _contents_of(container: Any) -> dict[Any, Any]:
    if isinstance(container, MutableMapping):
        return dict(container)
    if isinstance(container, set):
        return dict.fromkeys(container)
    return (
        dict(enumerate(container))
        if isinstance(container, list | deque)
        else attributes_of(container)
    )


def _is_same(now: dict[Any, Any], earlier: dict[Any, Any]) -> bool:
    return now.keys() == earlier.keys() and all(each is earlier[key] for key, each in now.items())


class Survey:
    def __init__(self, roots: dict[str, Any], used: Collection[str] = ()) -> None:
        """Of a root that is a plain callable object, the attributes in `used` count."""
        self._roots, self._used = roots, used
        # Tensors and whole numbers, by their labels.
        self.leaves: dict[str, Any] = {}
        # Those that are attributes of a module, and neither parameters nor buffers.
        self.private: set[str] = set()
        self._containers: dict[int, tuple[Any, dict[Any, Any]]] = {}
        for label, root in roots.items():
            self._add(root, label, 0, is_private=False, is_root=True)

    def _note(self, container: Any) -> bool:
        is_new = id(container) not in self._containers
        if is_new and not isinstance(container, tuple):
            self._containers[id(container)] = container, _contents_of(container)
        return is_new

    def _add(
        self, value: Any, label: str, depth: int, is_private: bool, is_root: bool = False
    ) -> None:
        if isinstance(value, LEAVES):
            self.leaves[label] = value
            self.private |= {label} if is_private else set()
            if isinstance(value, torch.nn.Parameter) and value.grad is not None:
                self._add(value.grad, f"{label}.grad", depth, is_private=True)
        elif isinstance(value, torch.nn.Module):
            if self._note(vars(value)):
                self._add_module(value, label, depth)
        elif isinstance(value, torch.optim.Optimizer):
            self._add_optimizer(value, label)
        elif isinstance(value, set):
            self._note(value)
        elif depth < MOST_DEPTH:
            is_callee = is_root and bool(self._used)
            parts = parts_of(value)
            if is_callee:
                parts = {
                    name: each for name, each in attributes_of(value).items() if name in self._used
                }
            if parts is not None and self._note(value):
                depth += not isinstance(value, (MutableMapping, *SEQUENCES))
                for key, each in parts.items():
                    if type(each) not in INERT:
                        inner = label_of(key, value, label)
                        self._add(each, inner, depth, is_private or is_callee)

    def _add_module(self, module: torch.nn.Module, label: str, depth: int) -> None:
        for table in (module._parameters, module._buffers, module._modules):
            if isinstance(table, dict):  # that of a scripted module is not
                self._note(table)
            for name, each in table.items():
                self._add(
                    each,
                    label if name == "_orig_mod" else label_of(name, module, label),
                    depth,
                    is_private=False,
                )
        for name, each in vars(module).items():
            if name not in MACHINERY and type(each) not in INERT:
                self._add(each, label_of(name, module, label), depth + 1, is_private=True)

    def _add_optimizer(self, optimizer: torch.optim.Optimizer, label: str) -> None:
        self._note(optimizer.state)
        parameters = [each for group in optimizer.param_groups for each in group["params"]]
        for index, each in enumerate(parameters):
            self._add(each, label_of(f"params[{index}]", optimizer, label), 0, is_private=False)
            self._add(
                optimizer.state.get(each),
                label_of(f"state[{index}]", optimizer, label),
                0,
                is_private=True,
            )

    def has_changed(self) -> bool:
        return not all(
            _is_same(_contents_of(each), earlier) for each, earlier in self._containers.values()
        )

    def replacements(self) -> tuple[dict[str, Any], set[str]]:
        """The leaves that are new or have been replaced, and which of them are private."""
        if not self.has_changed():
            return {}, set()
        now = Survey(self._roots, self._used)
        found = {
            label: each
            for label, each in now.leaves.items()
            if (earlier := self.leaves.get(label)) is not each
            and not (type(each) is type(earlier) is int and each == earlier)
        }
        return found, now.private & found.keys()

    def restore(self) -> None:
        for container, earlier in self._containers.values():
            if _is_same(now := _contents_of(container), earlier):
                continue
            if isinstance(container, MutableMapping | set):
                container.clear()
                container.update(earlier)
            elif isinstance(container, list | deque):
                container.clear()
                container.extend(earlier.values())
            else:
                for name in now.keys() - earlier.keys():
                    object.__delattr__(container, name)
                for name, each in earlier.items():
                    object.__setattr__(container, name, each)
