"""Builds chains of operators for --graph. docs/graphs.md is the manual. It needs no PyTorch."""

import math
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from opgate.core.literals import plain
from opgate.native.binding import engine

Answer = TypeVar("Answer")


class GraphError(ValueError):
    pass


def _ask(function: Callable[..., Answer], *arguments: Any) -> Answer:
    try:
        return function(*arguments)
    except ValueError as error:
        raise GraphError(str(error)) from None


def _caller() -> str:
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename == __file__:
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def _name_of(dtype: object) -> str:
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")


def _flat(values: Any) -> list[Any]:
    """Of a number, nested lists, an array or a tensor. JSON has no Inf or NaN, so they are text."""
    values = plain(values)
    if isinstance(values, list):
        return [number for each in values for number in _flat(each)]
    if isinstance(values, int | float):
        return [float(values) if math.isfinite(values) else repr(values)]
    return [values]


@dataclass(frozen=True)
class Shape:
    name: str
    dtype: str
    shape: tuple[int, ...]


def _shape_of(value: engine.Value) -> Shape:
    return Shape(value.name, value.dtype, tuple(value.shape))


@dataclass(frozen=True)
class Op:
    """A value of a graph that is being built. After an error it is empty, and false."""

    builder: "Builder" = field(repr=False)
    name: str | None = None

    def __bool__(self) -> bool:
        return self.name is not None


class Results(dict[str, Op]):
    """A call's outputs, and then each tensor that it has updated in place, by the spec's names."""

    def __init__(self, builder: "Builder", results: Iterable[tuple[str, Op]]) -> None:
        super().__init__(results)
        self._builder = builder

    def __missing__(self, name: str) -> Op:
        self._builder._report(f"the call has no result {name!r}; it has {', '.join(self)}")
        return Op(self._builder)


class Graph:
    def __init__(self, json: str, origin: str = "the graph") -> None:
        self.json = json
        self._text, self._dot = _ask(engine.print_graph, json, origin)

    @classmethod
    def load(cls, file: str | os.PathLike[str]) -> "Graph":
        return cls(Path(file).read_text(encoding="utf-8-sig"), str(file))

    def save(self, file: str | os.PathLike[str]) -> None:
        Path(file).write_text(self.json, encoding="utf-8")

    def dot(self) -> str:
        return self._dot

    def __str__(self) -> str:
        return self._text


class Builder:
    """By default the first error is kept for build(). With `immediate`, the failing call raises."""

    def __init__(self, name: str = "graph", *, immediate: bool = False) -> None:
        self._native = _ask(engine.GraphBuilder, name, bool(immediate))

    def _report(self, problem: str) -> None:
        _ask(self._native.report, problem, _caller())

    def _own(self, op: Op) -> str | None:
        if isinstance(op, Op) and op.builder is self:
            return op.name
        self._report(f"an input is {op!r}; it must be an Op of this builder")
        return None

    def _add(self, **node: Any) -> Results:
        names = _ask(self._native.add, plain(node), _caller())
        return Results(self, ((role, Op(self, name)) for role, name in names))

    def _add_one(self, kind: str, name: str, *inputs: Op, **fields: Any) -> Op:
        if inputs or kind == "concatenate":
            fields["inputs"] = [self._own(each) for each in inputs]
        return self._add(kind=kind, name=name, **fields).get("", Op(self))

    def parameter(
        self,
        name: str,
        dtype: object,
        shape: Sequence[int],
        role: str = "input",
        *,
        range: tuple[float, float] = (-2, 2),
        steps: Sequence[Any] = (),
    ) -> Op:
        """`role` is input, weight, state or donated. `steps` has the values of each in turn."""
        feed = {"role": role, "range": _flat(range), "steps": [_flat(each) for each in steps]}
        return self._add_one("parameter", name, dtype=_name_of(dtype), shape=list(shape), **feed)

    def constant(self, values: Any, dtype: object, shape: Sequence[int], *, name: str = "") -> Op:
        """One value fills it."""
        return self._add_one(
            "constant", name, dtype=_name_of(dtype), shape=list(shape), values=_flat(values)
        )

    def call(self, op: str, /, *, name: str = "", **arguments: Any) -> Results:
        """An Op or a list of them is an input, None is absent, and all else is an attribute."""
        inputs: dict[str, str | None] = {}
        attributes: dict[str, str] = {}
        for key, value in arguments.items():
            if isinstance(value, Op | Mapping):
                inputs[key] = self._own(value)  # type: ignore[arg-type]
            elif isinstance(value, list | tuple) and value and isinstance(value[0], Op):
                inputs |= {f"{key}[{index}]": self._own(each) for index, each in enumerate(value)}
            elif value is not None:
                attributes[key] = repr(plain(value))
        return self._add(kind="call", name=name, op=op, inputs=inputs, attributes=attributes)

    def reshape(self, x: Op, shape: Sequence[int], *, name: str = "") -> Op:
        return self._add_one("reshape", name, x, shape=list(shape))

    def slice(
        self, x: Op, axis: int, start: int, stop: int, step: int = 1, *, name: str = ""
    ) -> Op:
        return self._add_one("slice", name, x, axis=axis, start=start, stop=stop, step=step)

    def transpose(self, x: Op, order: Sequence[int], *, name: str = "") -> Op:
        return self._add_one("transpose", name, x, order=list(order))

    def broadcast(self, x: Op, shape: Sequence[int], *, name: str = "") -> Op:
        return self._add_one("broadcast", name, x, shape=list(shape))

    def latest(self, x: Op, *, name: str = "") -> Op:
        """What lies in that memory now: the whole of a tensor, after a part was updated."""
        return self._add_one("latest", name, x)

    def concatenate(self, parts: Sequence[Op], axis: int, *, name: str = "") -> Op:
        return self._add_one("concatenate", name, *parts, axis=axis)

    def alias(self, state: Op, value: Op, *, name: str = "") -> Op:
        """From here on the state has that value. Gives the state's new Op."""
        return self._add_one("alias", name, state, value)

    def output(self, name: str, value: Op) -> None:
        _ask(self._native.output, name, self._own(value), _caller())

    def shape(self, op: Op) -> Shape:
        return _shape_of(_ask(self._native.shape, self._own(op)))

    def program_shape(self) -> tuple[list[Shape], list[Shape]]:
        """The parameters, and the outputs."""
        found = _ask(self._native.program_shape)
        return list(map(_shape_of, found.parameters)), list(map(_shape_of, found.outputs))

    def build(self) -> Graph:
        return Graph(_ask(self._native.build))
