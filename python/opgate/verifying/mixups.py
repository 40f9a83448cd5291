"""After a failure: finds a plain mix-up by which the kernel computes what it does."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from opgate.core.storages import is_plain
from opgate.core.tensors import Tensors, as_doubles, is_inexact, name_of
from opgate.ensemble.opaque import attempt_plain_run
from opgate.verifying.judges import Judge

MOST_TRIED = 40
# Fewer elements could match by chance, and more would take long.
LEAST_ELEMENTS, MOST_ELEMENTS = 16, 2**20
# A mix-up is judged in full only if it leaves less than this share of the error.
LEFT = 1 / 4


@dataclass(frozen=True)
class Mixup:
    text: str
    # In place of the call's own. A tensor that is None is left out.
    values: Mapping[str, Any] = field(default_factory=dict)
    tensors: Mapping[str, torch.Tensor | None] = field(default_factory=dict)
    results: Mapping[str, torch.Tensor] = field(default_factory=dict)
    # The dtype of a further step that it takes, and may round.
    rounds_to: str = ""
    # One that must not match too, as it would where a number no longer matters.
    control: "Mixup | None" = None


def _of_options(given: Mapping[str, Any], defaults: Mapping[str, Any]) -> Iterator[Mixup]:
    for name, value in given.items():
        if not isinstance(value, int | float | str):
            continue
        if name in defaults and defaults[name] != value:
            yield Mixup(f"`{name}` is ignored", {name: defaults[name]})
        elif isinstance(value, bool):
            yield Mixup(f"`{name}` is {not value}", {name: not value})
        elif isinstance(value, float) and value != 1:
            yield Mixup(f"`{name}` is 1", {name: 1.0})
        if isinstance(value, float) and value not in (0, 1):
            for how, other in (("applied twice", value * value), ("inverted", 1 / value)):
                yield Mixup(
                    f"`{name}` is {how}", {name: other}, control=Mixup("", {name: 2 * other})
                )


def _with_axes_swapped(tensors: Tensors) -> Iterator[tuple[str, Tensors]]:
    for label, each in tensors.items():
        for a, b in itertools.combinations(range(each.dim()), 2):
            if each.shape[a] == each.shape[b] > 1:
                swapped = each.transpose(a, b).contiguous()
                yield f"the axes {a} and {b} of `{label}` are swapped", {label: swapped}


def _of_tensors(tensors: Tensors, defaults: Mapping[str, Any]) -> Iterator[Mixup]:
    for label in (each for each in tensors if defaults.get(each, 0) is None):
        yield Mixup(f"`{label}` is ignored", tensors={label: None})
    # Other indices could lie out of bounds.
    data = {label: each for label, each in tensors.items() if is_inexact(each)}
    for (a, first), (b, second) in itertools.combinations(data.items(), 2):
        if (first.shape, first.dtype) == (second.shape, second.dtype):
            yield Mixup(f"`{a}` and `{b}` are swapped", tensors={a: second, b: first})
    largest = max((each.numel() for each in data.values()), default=0)
    for label, each in data.items():
        if each.numel() < largest and each.element_size() > 1:
            text, rounds_to = f"`{label}` is applied twice", name_of(each.dtype)
            wide = each.to(torch.promote_types(each.dtype, torch.float32))
            yield Mixup(text, tensors={label: wide * wide}, rounds_to=rounds_to)
    yield from (Mixup(text, tensors=each) for text, each in _with_axes_swapped(data))


def relative_error(results: Tensors, wanted: Tensors) -> float:
    """The largest of any result, relative to its size."""
    errors = [0.0]
    for label, each in results.items():
        if label not in wanted or wanted[label].shape != each.shape:
            return torch.inf
        a, b = (as_doubles(one.cpu()).nan_to_num(0, 0, 0) for one in (each, wanted[label]))
        errors.append(float((a - b).norm() / a.norm().clamp(min=1e-300)))
    return max(errors)


def _explains(mixup: Mixup, judge: Judge, results: Tensors, error: float) -> bool:
    function = judge.reference
    function = replace(function, template=function.template.with_values(mixup.values))
    changed = {**judge.inputs, **mixup.tensors}
    inputs = {label: each for label, each in changed.items() if each is not None}
    results = {**results, **mixup.results}
    plain = attempt_plain_run(function, inputs, judge.device)
    if not plain or relative_error(results, plain) > LEFT * error:
        return False
    rules = replace(judge.rules, tells_smallest_seen=False)
    if mixup.rounds_to in ("bfloat16", "float16"):
        rules = replace(rules, compute_dtype=mixup.rounds_to)
    try:
        other = Judge(function, inputs, rules)
        found = other.comparisons(results, 0, lambda: results)
    except Exception:
        return False
    is_vague = mixup.control is not None and _explains(mixup.control, judge, results, error)
    return all(each.verdict == "pass" for each in found.values()) and not is_vague


def is_small(judge: Judge, results: Tensors) -> bool:
    return (
        sum(each.numel() for each in (*judge.inputs.values(), *results.values())) <= MOST_ELEMENTS
    )


def mixup_behind(judge: Judge, results: Tensors, defaults: Mapping[str, Any]) -> str:
    """Empty unless all results pass under one. `defaults` are those of the reference."""
    is_fit = sum(each.numel() for each in results.values()) >= LEAST_ELEMENTS and any(
        each.any() for each in map(as_doubles, results.values())
    )
    if (
        not (is_fit and is_small(judge, results))
        or judge.is_random
        or judge.first.reference.runs_native_code
    ):
        return ""
    function = judge.reference
    tensors = {
        label: each
        for label, each in judge.inputs.items()
        if is_plain(each) and label not in judge.labels and not function.is_incoming(label)
    }
    mixups = itertools.chain(
        _of_options(function.template.constants(), defaults),
        _of_tensors(tensors, defaults),
        (Mixup(text, results=each) for text, each in _with_axes_swapped(results)),
    )
    error = relative_error(results, judge.first.run.outputs)
    found = (
        each.text
        for each in itertools.islice(mixups, MOST_TRIED)
        if _explains(each, judge, results, error)
    )
    return next(found, "")
