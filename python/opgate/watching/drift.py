"""How far the results of a model's modules are from another model's, in one step of both."""

import math
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import torch

from opgate.core.errors import in_a_line
from opgate.core.nests import labelled
from opgate.core.storages import copies_of, is_plain
from opgate.core.tensors import as_doubles, is_inexact, name_of
from opgate.verifying.pairs import Pair
from opgate.verifying.surroundings import restored_surroundings
from opgate.watching.calls import aside, weights_of
from opgate.watching.taps import Callee, tap_module
from opgate.watching.targets import Targets

SAMPLE = 4096  # elements of a result


def _sample_of(returned: Any) -> torch.Tensor:
    """Of its first inexact tensor, at the same places for the same size."""
    for _, each in labelled(returned, ""):
        if isinstance(each, torch.Tensor) and is_plain(each) and is_inexact(each):
            values = each.detach().flatten()
            if len(values) > SAMPLE:
                generator = torch.Generator().manual_seed(0)
                places = torch.randint(len(values), [SAMPLE], generator=generator, device="cpu")
                values = values[places.to(values.device)]
            return as_doubles(values.cpu()).clone()
    return torch.empty(0)


def _distance(sample: torch.Tensor, other: torch.Tensor) -> float | None:
    """Relative to the other's size."""
    if sample.shape != other.shape or not other.numel():
        return None
    gap = float((sample - other).where(sample != other, 0).norm())
    size = float(other.nan_to_num(0, 0, 0).norm())
    return gap and (gap / size if size and math.isfinite(gap) else math.inf)


def _kinds_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, str]:
    """Of the arguments that are tensors."""
    named = {f"args[{index}]": each for index, each in enumerate(args)} | kwargs
    return {
        name: f"{name_of(each.dtype)} {tuple(each.shape)}"
        for name, each in named.items()
        if isinstance(each, torch.Tensor)
    }


@dataclass
class _FirstCall:
    sample: torch.Tensor | None = None
    arguments: dict[str, str] = field(default_factory=dict)
    was_traced: bool = False

    def __call__(self, call: Callee, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        returned = call(*args, **kwargs)
        if self.sample is None:
            self.sample, self.arguments = _sample_of(returned), _kinds_of(args, kwargs)
        return returned


def _first_calls(
    modules: Mapping[str, torch.nn.Module], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[str, _FirstCall]:
    """By path, as the module with the empty path runs on copies."""
    firsts = {path: _FirstCall() for path in modules}
    with restored_surroundings(), aside(), ExitStack() as taps:
        for path, module in modules.items():
            tap_module(taps, module, firsts[path])
        pair = Pair(modules[""], modules[""], args, kwargs, backward=False)
        weights = weights_of(pair.reference.state)
        others = pair.arguments | pair.references_state
        pair.reference(
            weights | copies_of({label: others[label] for label in others.keys() - weights.keys()})
        )
    return {path: each for path, each in firsts.items() if each.sample is not None}


class Drift:
    """In the first step, which the other model takes before the watched one."""

    def __init__(self, targets: Targets) -> None:
        self._modules = {each.path: each.twin.namesake for each in targets.found if each.twin}
        if self._modules:
            self._modules[""] = targets.namesakes[""]
        self._firsts: dict[str, _FirstCall] = {}
        # By path: an argument that the namesake gets in another form, such as a mask.
        self.other_arguments: dict[str, str] = {}
        self.notes: list[str] = []

    def begin(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        try:
            self._firsts = _first_calls(self._modules, args, kwargs) if self._modules else {}
        except Exception as error:
            self.notes.append(f"no drift was measured, as like= raised {in_a_line(error)}")

    def compare_arguments(self, path: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if path not in self._firsts:
            return
        ours, theirs = _kinds_of(args, kwargs), self._firsts[path].arguments
        for name in ours | theirs:
            if (own := ours.get(name)) != (other := theirs.get(name)):
                self.other_arguments.setdefault(path, f"{name} is {own} here, and {other} in like=")

    def measure(self, path: str, returned: Any) -> float | None:
        if (other := self._firsts.pop(path, None)) is None or other.sample is None:
            return None
        with aside():
            found = _distance(_sample_of(returned), other.sample)
        if not path and found is not None:
            self.notes.append(f"in step 1, the two models' results differ by {100 * found:.2g}%")
        return found

    def end(self) -> None:
        self._firsts = {}
