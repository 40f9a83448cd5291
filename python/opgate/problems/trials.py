"""What a format makes of a problem: calls of its reference, each with a way to get the solution."""

import linecache
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import torch

from opgate.core.tensors import as_doubles

# What judging needs for each element of a call's arguments, weights and largest tensor.
BYTES_PER_ELEMENT = 48


@dataclass(frozen=True)
class Settings:
    device: str
    dtype: str | None
    memory: int
    probe: bool | str | Sequence[str]
    skip: Sequence[str]
    compute_dtype: str | None
    seed: int
    timeout: float


@dataclass(frozen=True)
class Rule:
    """A set's own. An element is right within the sum of the two bounds, or within either."""

    atol: float
    rtol: float
    takes_either: bool = False
    share: float = 1

    def accepts(self, result: torch.Tensor, expected: torch.Tensor) -> bool:
        if result.shape != expected.shape:
            return False
        result, expected = as_doubles(result.cpu()), as_doubles(expected.cpu())
        error, relative = (result - expected).abs(), self.rtol * expected.abs()
        bound = relative.clamp(min=self.atol) if self.takes_either else relative + self.atol
        is_right = (error <= bound) | (result == expected)
        is_finite = result.isfinite() | (result == expected)
        return bool(is_finite.all()) and int(is_right.sum()) >= self.share * is_right.numel()


@dataclass(frozen=True)
class Trial:
    name: str
    reference: Callable[..., Any]
    args: Sequence[Any]
    # A function with its arguments, which gives the solution in that one's process. While they
    # stay equal, so does the solution, with whatever it remembers.
    recipe: tuple[Any, ...]
    # Only a call that the set itself would make has its rule.
    rule: Rule | None = None
    may_be_probed: bool = False
    is_smaller: bool = False
    remarks: Sequence[str] = ()
    optional: Sequence[int] = ()  # the places of inputs that need not matter
    spec: type | None = None
    assume: Callable[..., bool] | None = None


def new_module(name: str) -> ModuleType:
    """Dataclasses, Triton and torch.compile look a function's module up by its name."""
    module = sys.modules[name] = ModuleType(name)
    return module


def module_of(source: str, file: str, name: str) -> ModuleType:
    """For a source that is no file of its own."""
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    module = new_module(name)
    exec(compile(source, file, "exec"), vars(module))
    return module
