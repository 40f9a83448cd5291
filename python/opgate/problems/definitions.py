"""A definition of FlashInfer-Bench or SOL-ExecBench: axes, tensors, constraints and a reference."""

import contextlib
import inspect
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from opgate.core.errors import Problem
from opgate.problems.tasks import read_json

Axes = dict[str, int]


def size_of(axis: str, axes: Axes) -> int:
    """A shape may have a number in place of a name."""
    return int(axis) if axis.isdigit() else axes[axis]


@dataclass(frozen=True)
class Operand:
    shape: list[str] | None  # None for a Python number
    dtype: torch.dtype
    is_optional: bool

    def sizes(self, axes: Axes) -> list[int]:
        return [size_of(each, axes) for each in self.shape or ()]


def _evaluated(expression: str, names: Mapping[str, Any]) -> Any:
    return eval(expression, {"__builtins__": {"min": min, "max": max, "len": len}}, dict(names))


def _require_axis(file: Path, name: str, axis: dict[str, Any]) -> None:
    if (kind := axis["type"]) not in ("const", "var", "expr"):
        raise Problem(
            f"{file}: the axis {name} has the type {kind!r}; it must be const, var or expr"
        )
    if kind == "const" and (type(axis["value"]) is not int or axis["value"] < 0):
        raise Problem(f"{file}: the axis {name} is {axis['value']!r}; it must be a size")


class Definition:
    def __init__(self, file: Path, dtype: str | None) -> None:
        """`dtype` takes the place of the 16-bit ones."""
        self.file, self._dtype, found = file, dtype, read_json(file)
        try:
            axes = found["axes"].items()
            for name, axis in axes:
                _require_axis(file, name, axis)
            self.constants: Axes = {n: a["value"] for n, a in axes if a["type"] == "const"}
            self.variables = [name for name, each in axes if each["type"] == "var"]
            self.formulas = {n: a["expression"] for n, a in axes if a["type"] == "expr"}
            self.inputs, self.outputs = (
                {
                    name: self._operand(name, each, found["axes"])
                    for name, each in found[key].items()
                }
                for key in ("inputs", "outputs")
            )
            self.source: str = found["reference"]
        except KeyError as error:
            raise Problem(f"{file}: the key {error} is missing") from error
        self.constraints: list[str] = found.get("constraints") or []
        self.op_type: str = found.get("op_type") or ""
        self.custom_inputs: str | None = found.get("custom_inputs_entrypoint")
        # From constraints such as "len_indptr == batch_size + 1", and "total == indptr[-1].item()".
        self.related: dict[str, str] = {}
        self.totals: dict[str, str] = {}
        for axis, _, other in (each.replace(" ", "").partition("==") for each in self.constraints):
            if axis in found["axes"] and (last := re.fullmatch(r"(\w+)\[-1\](\.item\(\))?", other)):
                self.totals[last[1]] = axis
            elif axis in self.variables and other and not re.search(r"[.\[]", other):
                self.related[axis] = other

    def _operand(self, name: str, given: dict[str, Any], axes: Mapping[str, Any]) -> Operand:
        is_replaced = self._dtype and given["dtype"] in ("float16", "bfloat16")
        dtype = getattr(torch, str(self._dtype if is_replaced else given["dtype"]), None)
        if not isinstance(dtype, torch.dtype):
            raise Problem(
                f"{self.file}: {name} is {given['dtype']!r}, which is no dtype of PyTorch"
            )
        shape = None if given.get("shape") is None else list(map(str, given["shape"]))
        if unknown := [each for each in shape or () if each not in axes and not each.isdigit()]:
            raise Problem(f"{self.file}: {name} has the axis {unknown[0]!r}, which is not in axes")
        return Operand(shape, dtype, bool(given.get("optional")))

    def completed(self, variables: Axes, relates: bool = False) -> Axes:
        """With the constants and formulas. `relates` also sets what a constraint fixes."""
        axes = variables | self.constants
        formulas = self.formulas | (self.related if relates else {})
        for name, formula in [*formulas.items()] * len(formulas):
            with contextlib.suppress(NameError):
                axes[name] = int(_evaluated(formula, axes))
        return axes

    def elements(self, axes: Axes) -> int:
        operands = [*self.inputs.values(), *self.outputs.values()]
        return sum(math.prod(each.sizes(axes)) for each in operands)

    def axes_of(self, args: Sequence[Any]) -> Axes:
        found = {
            axis: size
            for operand, each in zip(self.inputs.values(), args, strict=True)
            if isinstance(each, torch.Tensor)
            for axis, size in zip(operand.shape or (), each.shape, strict=False)
        }
        return self.completed(found)

    def broken_constraint(self, axes: Axes, args: Sequence[Any] = ()) -> str:
        """One that cannot be evaluated holds, since the sets never evaluate theirs."""
        for each in self.constraints:
            with contextlib.suppress(NameError, SyntaxError, AttributeError, IndexError, TypeError):
                if not _evaluated(each, axes | dict(zip(self.inputs, args, strict=False))):
                    return each
        return ""

    def allows(self, *args: Any) -> bool:
        axes = self.axes_of(args)
        return not self.broken_constraint(axes, args) and all(
            list(each.shape) == operand.sizes(axes) and each.numel()
            if isinstance(each, torch.Tensor)
            else operand.shape is None or operand.is_optional
            for operand, each in zip(self.inputs.values(), args, strict=True)
        )

    def declaration(self, roles: Mapping[str, dict[str, Any]]) -> type:
        """So that probes leave the constants alone."""

        def written(text: str) -> str:
            formulas = self.related | self.formulas
            for _ in formulas:
                text = re.sub(
                    r"\w+", lambda w: f"({formulas[w[0]]})" if w[0] in formulas else w[0], text
                )
            text = re.sub(r"\w+", lambda word: str(self.constants.get(word[0], word[0])), text)
            return text.replace(" ", "").replace("//", "/")

        tensors = {
            name: {"shape": " ".join(map(written, each.shape))}
            | {
                key: written(value) if isinstance(value, str) and key != "rows" else value
                for key, value in roles.get(name, {}).items()
            }
            for name, each in self.inputs.items()
            if each.shape
        }
        return type("Definition", (), {"tensors": tensors, "may_refuse": True})

    def listed(self, returned: Any) -> list[Any]:
        if isinstance(returned, Mapping):
            return [returned[name] for name in self.outputs]
        return list(returned) if isinstance(returned, tuple | list) else [returned]

    def reference(self, run: Callable[..., Any]) -> Callable[..., Any]:
        """It has the inputs' names, and returns the outputs in their order and dtypes."""
        dtypes = [each.dtype for each in self.outputs.values()]

        def reference(*args: Any) -> Any:
            results = zip(self.listed(run(*args)), dtypes, strict=True)
            return as_returned([torch.as_tensor(each).to(dtype) for each, dtype in results])

        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        parameters = [inspect.Parameter(name, kind) for name in self.inputs]
        vars(reference)["__signature__"] = inspect.Signature(parameters)
        return reference


def as_returned(results: list[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)
