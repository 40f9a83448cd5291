"""A built-in operator's inputs, golden and comparison, for a test that makes the call itself."""

import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch

from opgate.core.literals import plain
from opgate.core.tensors import as_tensor, view_of
from opgate.native.binding import engine


@functools.cache
def built_in_operators() -> dict[str, engine.BuiltIn]:
    """By name, and by API name."""
    operators = engine.built_in_operators()
    return {name: each for each in operators for name in (each.name, each.api_name)}


def _operator(name: str) -> engine.BuiltIn:
    if name not in built_in_operators():
        raise ValueError(f"op is {name!r}; it must be one of {', '.join(built_in_operators())}")
    return built_in_operators()[name]


def _require_known(what: str, given: Collection[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            raise TypeError(f"{name!r} is no {what}; there are {', '.join(known)}")


def _copies(contents: engine.Contents) -> dict[str, torch.Tensor]:
    return {each.label: view_of(each).clone() for each in contents.tensors}


def _on_host(value: Any) -> torch.Tensor:
    return as_tensor(value).to("cpu", copy=True, memory_format=torch.contiguous_format)


def generate_inputs(
    op: str,
    *,
    form: str = "",
    dtypes: Mapping[str, torch.dtype] | None = None,
    optional: Collection[str] = (),
    values: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: str | torch.device = "cpu",
    **sizes: int,
) -> dict[str, Any]:
    """Legal arguments by their names, in the order of the PyTorch operator.

    `sizes` go by the operator's axes, and those that are left out are small. `optional` names the
    optional tensors that are wanted. `values` gives attributes, or the data of tensors.
    `form` is one of those that --list-ops shows.
    """
    operator = _operator(op)
    parameters = dict(operator.parameters)
    _require_known(f"axis of {op}", sizes, operator.sizes)
    _require_known(f"parameter of {op}", [*(dtypes or {}), *optional, *(values or {})], parameters)
    _require_known(f"form of {op}", [form] if form else [], operator.forms)
    contents = operator.generate(
        form,
        plain(sizes),
        plain(dtypes or {}),
        plain(values or {}),
        [*optional, *(dtypes or {}), *(values or {})],
        seed,
    )
    made, attributes = _copies(contents), contents.attributes
    return {
        name: made[name].to(device) if name in made else attributes[name]
        for name in parameters
        if name in made or name in attributes
    }


class Expected(dict[str, torch.Tensor]):
    """The golden of each output by its name, in float64. It keeps a copy of its inputs."""

    def __init__(self, operator: engine.BuiltIn, call: engine.GivenCall) -> None:
        self.operator = operator.name
        self._call = call
        super().__init__(_copies(operator.golden(call)))

    def failures(self, results: list[torch.Tensor], compute_dtype: str) -> list[str]:
        return _operator(self.operator).failures(self._call, results, plain(compute_dtype))


def golden(op: str, *arguments: Any, **keywords: Any) -> Expected:
    """Takes the PyTorch operator's arguments and changes none, so call it before the kernel."""
    operator = _operator(op)
    parameters = dict(operator.parameters)
    _require_known(f"parameter of {op}", keywords, parameters)
    if len(arguments) > len(parameters) or keywords.keys() & list(parameters)[: len(arguments)]:
        raise TypeError(f"{op} takes each of {', '.join(parameters)} once")
    given = {
        name: value
        for name, value in (*zip(parameters, arguments, strict=False), *keywords.items())
        if value is not None or not parameters[name]
    }
    tensors = {name: _on_host(value) for name, value in given.items() if parameters[name]}
    attributes = {
        name: value if isinstance(value, str | None) else as_tensor(value).item()
        for name, value in given.items()
        if name not in tensors
    }
    return Expected(operator, engine.GivenCall(tensors=tensors, attributes=attributes))


Tensors = torch.Tensor | Sequence[torch.Tensor] | Mapping[str, torch.Tensor]


def _by_name(tensors: Tensors, names: Sequence[str] | None = None) -> dict[str, torch.Tensor]:
    if isinstance(tensors, Mapping):
        return {name: _on_host(each) for name, each in tensors.items()}
    listed = [tensors] if isinstance(tensors, torch.Tensor) else list(tensors)
    names = (
        names
        if names and len(names) == len(listed)
        else [f"output {index}" for index in range(len(listed))]
    )
    return {name: _on_host(each) for name, each in zip(names, listed, strict=True)}


def assert_close(
    op: str, actual: Tensors, expected: Tensors, *, compute_dtype: str = "float32"
) -> None:
    """Holds results to what golden() gave by `strict`, and to any other tensors by `isclose`.

    `actual` has every output, in-place ones included: in the order of `expected`, or by name.
    """
    __tracebackhide__ = True
    operator = _operator(op)
    wanted = expected if isinstance(expected, Expected) else _by_name(expected)
    found = _by_name(actual, list(wanted))
    if found.keys() != wanted.keys() or not found:
        raise ValueError(
            f"actual must have a tensor for each of {', '.join(wanted) or 'the outputs'}; "
            f"it has {len(found)}"
        )
    if isinstance(expected, Expected):
        if expected.operator != operator.name:
            raise ValueError(f"expected is a golden of {expected.operator}, and op is {op}")
        failures = expected.failures([found[name] for name in wanted], compute_dtype)
    else:
        failures = [
            text
            for name in wanted
            for text in operator.differences(name, found[name], wanted[name])
        ]
    if failures:
        raise AssertionError("\n".join([f"{op} does not match", *failures]))
