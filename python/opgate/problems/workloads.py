"""The trials of a definition: its workloads, with a solution in either calling style."""

import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from opgate.core.environment import import_file
from opgate.core.errors import Problem
from opgate.core.memory import require_memory
from opgate.problems.definitions import Axes, Definition, as_returned
from opgate.problems.drawing import NothingToIndex, drawn, role_of
from opgate.problems.tasks import Task, read_json
from opgate.problems.trials import BYTES_PER_ELEMENT, Rule, Settings, Trial, module_of

NATIVE = {"cpp", "cuda", "cuda_cpp", "cutlass", "cudnn", "cublas"}
# Sizes for a definition without workloads. Later axes get more, as keys and pages should.
FIRST_SIZE, GROWTH, SEQUENCES = 5, 2, 3


@dataclass(frozen=True)
class Workload:
    name: str
    axes: Axes
    rule: Rule | None = None
    inputs: dict[str, Any] = field(default_factory=dict)
    is_sol: bool = False
    is_smaller: bool = False


def _read_workloads(file: Path, definition: Definition) -> Iterator[Workload]:
    for line, text in enumerate(file.read_bytes().splitlines(), 1):
        if not text.strip():
            continue
        found = read_json(file, text, line)
        is_sol, own = "workload" not in found, found.get("workload", found)
        axes = own.get("axes", {})
        for name in definition.variables:
            if type(axes.get(name)) is not int or axes[name] < 0:
                raise Problem(f"{file}:{line}: {name} is {axes.get(name)}; it must be a size")
        axes = definition.completed(axes)
        if broken := definition.broken_constraint(axes):
            raise Problem(f"{file}:{line}: its axes break the constraint {broken}")
        given = own.get("tolerance") or {}
        rule = Rule(1e-2, 1e-2, takes_either=True, share=0.95 if definition.op_type == "moe" else 1)
        if is_sol:
            bounds = given.get("max_atol", 1e-2), given.get("max_rtol", 1e-2)
            rule = Rule(*bounds, share=given.get("required_matched_ratio", 0.99))
        yield Workload(f"line {line} of {file.name}", axes, rule, own.get("inputs", {}), is_sol)


def _made_up(definition: Definition) -> Axes:
    """Small sizes that keep the constraints."""
    offsets = [each.shape for name, each in definition.inputs.items() if name in definition.totals]
    counts = {shape[0] for shape in offsets if shape}
    counts |= {
        axis
        for axis in definition.variables
        for each in counts
        if axis in definition.related.get(each, "")
    }
    ordered = sorted(
        set(definition.variables) - counts,
        key=lambda axis: (
            axis not in definition.totals.values() and bool(definition.totals),
            definition.variables.index(axis),
        ),
    )
    for first in (FIRST_SIZE, 8, 32, 64):
        sizes = {
            axis: first * GROWTH**place + place % 2 * (first % 2)
            for place, axis in enumerate(ordered)
        }
        axes = definition.completed(sizes | dict.fromkeys(counts, SEQUENCES), relates=True)
        if not definition.broken_constraint(axes):
            break
    return axes


def _half(size: int) -> int:
    """An odd size stays odd, down to 2."""
    return max(size // 2 | size % 2, 2)


def _within(definition: Definition, workload: Workload, memory: int) -> Workload:
    """Halves the largest variable axis while that helps. A solution may count on the constants."""
    axes = workload.axes
    while BYTES_PER_ELEMENT * definition.elements(axes) > memory:
        free = (each for each in definition.variables if each not in definition.related)
        tried = (
            definition.completed(axes | {axis: _half(axes[axis])}, relates=True)
            for axis in sorted(free, key=axes.__getitem__, reverse=True)
            if axes[axis] > 2
        )
        for smaller in tried:
            if definition.elements(smaller) < 0.95 * definition.elements(axes) and (
                not definition.broken_constraint(smaller)
            ):
                axes = smaller
                break
        else:
            break
    return replace(workload, axes=axes, is_smaller=axes != workload.axes)


def _stored(given: dict[str, Any], near: Path) -> torch.Tensor | None:
    """Its path starts at the set's root, which is some folder above the workloads."""
    files = (folder / given["path"] for folder in near.absolute().parents)
    if (file := next((each for each in files if each.is_file()), None)) is None:
        return None
    tensor: torch.Tensor = importlib.import_module("safetensors.torch").load_file(file)[
        given["tensor_key"]
    ]
    return tensor


def _arguments(
    task: Task, definition: Definition, workload: Workload, posed: Any, remarks: list[str]
) -> list[Any]:
    kinds = {name: each.get("type", "random") for name, each in workload.inputs.items()}
    found = {name: workload.inputs[name]["value"] for name in kinds if kinds[name] == "scalar"}
    if definition.custom_inputs and ("custom" in kinds.values() or not kinds):
        make = getattr(posed, definition.custom_inputs)
        found |= make(workload.axes | found, torch.device("cpu"))
    names = [name for name in kinds if kinds[name] == "safetensors" and not workload.is_smaller]
    stored = {name: _stored(workload.inputs[name], task.workloads or Path()) for name in names}
    # They must fit each other.
    if any(each is None for each in stored.values()):
        remarks.append(f"{', '.join(stored)} were drawn, since a file of theirs is missing")
        stored = {}
    is_plain = workload.is_sol and workload.rule is not None
    found |= stored
    return [
        found[name] if name in found else drawn(definition, name, workload.axes, is_plain)
        for name in definition.inputs
    ]


def trials_of(
    task: Task, settings: Settings, folder: Path, left_out: dict[str, None]
) -> Iterator[Trial]:
    """The solution's sources are written into `folder`. `left_out` gets a sentence for each."""
    assert task.problem
    assert task.solution
    definition = Definition(task.problem, settings.dtype)
    entry = _unpacked(task.solution, folder)
    posed = module_of(
        definition.source, f"<the reference of {task.problem.name}>", "opgate_problem"
    )
    if not hasattr(posed, "run"):
        raise Problem(f"{task.problem}: its reference has no function run")
    given = list(_read_workloads(task.workloads, definition)) if task.workloads else []
    chosen = given or [
        Workload("sizes of our choice", _made_up(definition), Rule(1e-2, 1e-2, True))
    ]
    fitted = (_within(definition, each, settings.memory) for each in chosen)
    # Those that were made smaller may now be the same.
    workloads = list(
        {repr(each.axes) if each.is_smaller else each.name: each for each in fitted}.values()
    )
    workloads.sort(key=lambda each: definition.elements(each.axes))
    # The probes start from a call in which no axis is 1, if there is one.
    rich = (each for each in workloads if all(each.axes[a] > 1 for a in definition.variables))
    base = next(rich, workloads[-1])
    workloads.insert(1, replace(base, name=f"other data for {base.name}", rule=None))

    for number, workload in enumerate(workloads):
        axes = workload.axes
        needed = BYTES_PER_ELEMENT // 2 * definition.elements(axes)
        require_memory(needed, torch.device("cpu"), "judging its tensors of constant size")
        remarks = ["it has no workloads, so the sizes are of our choice"] * (not given)
        remarks += ["some workloads were judged at smaller sizes"] * workload.is_smaller
        torch.manual_seed(settings.seed + number)
        try:
            args = _arguments(task, definition, workload, posed, remarks)
        except NothingToIndex as error:
            left_out[f"{workload.name} was left out, since {error}"] = None
            continue
        roles = {name: role_of(definition, name, axes) for name in definition.inputs}
        sizes = ", ".join(f"{axis} {axes[axis]}" for axis in definition.variables)
        # Inputs that a function of the problem makes may be related in any way.
        yield Trial(
            f"{workload.name} ({sizes})" if sizes else workload.name,
            definition.reference(posed.run),
            [each.to(settings.device) if isinstance(each, torch.Tensor) else each for each in args],
            (solution_of, task.problem, settings, entry, _beyond_inputs(definition, axes)),
            workload.rule,
            may_be_probed=workload.rule is None,
            is_smaller=workload.is_smaller,
            remarks=remarks,
            optional=[i for i, each in enumerate(definition.inputs.values()) if each.is_optional],
            spec=definition.declaration({} if definition.custom_inputs else roles),
            assume=definition.allows,
        )


def _beyond_inputs(definition: Definition, axes: Axes) -> Axes:
    shown = {axis for each in definition.inputs.values() for axis in each.shape or ()}
    needed = {axis for each in definition.outputs.values() for axis in each.shape or ()}
    return {axis: axes[axis] for axis in definition.variables if axis in needed - shown}


@dataclass(frozen=True)
class EntryPoint:
    file: Path
    function: str
    passes_destinations: bool | None  # else as the function's parameters show
    zeroes_destinations: bool = False


def _unpacked(solution: Path, folder: Path) -> EntryPoint:
    if solution.suffix != ".json":
        return EntryPoint(solution.absolute(), "run", None)
    found = read_json(solution)
    try:
        spec = found["spec"]
        languages = spec.get("languages") or [spec["language"]]
        if native := NATIVE.intersection(languages):
            raise Problem(f"{solution}: its language is {min(native)}; it must be Python or Triton")
        for source in found["sources"]:
            if not (file := (folder / source["path"]).resolve()).is_relative_to(folder.resolve()):
                raise Problem(f"{solution}: the source {source['path']!r} lies outside its folder")
            file.parent.mkdir(parents=True, exist_ok=True)
            text = source.get("content")
            file.write_bytes(
                (solution.parent / source["path"]).read_bytes() if text is None else text.encode()
            )
        name, _, function = spec["entry_point"].partition("::")
    except KeyError as error:
        raise Problem(f"{solution}: the key {error} is missing") from error
    if not (folder / name).is_file() or not function:
        raise Problem(
            f"{solution}: entry_point is {spec['entry_point']!r}; it must be source::function"
        )
    passes = spec.get("destination_passing_style", True)
    return EntryPoint(folder / name, function, passes, zeroes_destinations="languages" in spec)


@functools.cache
def _function_at(entry: EntryPoint) -> Any:
    """Its folder is a package, so that it may import its other sources in either way."""
    package = module_of("", "<package>", "opgate_solution")
    package.__path__ = [str(entry.file.parent)]
    sys.path.insert(0, str(entry.file.parent))
    return getattr(import_file(entry.file, "opgate_solution.entry"), entry.function)


def solution_of(
    problem: Path, settings: Settings, entry: EntryPoint, axes: Axes
) -> Callable[..., Any]:
    definition, function = Definition(problem, settings.dtype), _function_at(entry)
    passes = entry.passes_destinations
    if passes is None:
        needed = [
            p for p in inspect.signature(function).parameters.values() if p.default is p.empty
        ]
        passes = len(needed) == len(definition.inputs) + len(definition.outputs)

    def solution(*args: Any) -> Any:
        if not passes:
            return as_returned(definition.listed(function(*args)))
        sizes = definition.completed(axes | definition.axes_of(args))
        make = torch.zeros if entry.zeroes_destinations else torch.empty
        outputs = [
            make(each.sizes(sizes), dtype=each.dtype, device=settings.device)
            for each in definition.outputs.values()
        ]
        function(*args, *outputs)
        return as_returned(outputs)

    return solution
