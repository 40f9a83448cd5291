"""Makes a problem of KernelBench smaller, by changing the numbers that its file assigns."""

import ast
import functools
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from opgate.core.errors import Problem
from opgate.problems.trials import BYTES_PER_ELEMENT, new_module

# For each number that is changed: its place among the file's, and its new value.
Sizes = tuple[tuple[int, int], ...]
LEAST = 4
ARITHMETIC = (ast.Constant, ast.BinOp, ast.operator)


def _whole_number(node: ast.expr) -> int | None:
    """Such as 2048 * 2."""
    if not all(isinstance(each, ARITHMETIC) for each in ast.walk(node)):
        return None
    value = eval(ast.unparse(node))
    return value if type(value) is int else None


def _numbers_in(tree: ast.Module) -> Iterator[tuple[str, ast.expr, int]]:
    for statement in tree.body:
        if not isinstance(statement, ast.Assign | ast.AnnAssign) or statement.value is None:
            continue
        target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
        parts, names = getattr(statement.value, "elts", None), getattr(target, "elts", None)
        for place, node in enumerate(parts or [statement.value]):
            name = ast.unparse(names[place] if names and parts else target)
            if (value := _whole_number(node)) is not None:
                yield name + f"[{place}]" * bool(parts and not names), node, value


class Replacing(ast.NodeTransformer):
    def __init__(self, values: Mapping[Any, int]) -> None:
        self._values = values

    def visit(self, node: ast.AST) -> Any:
        if node in self._values:
            return ast.copy_location(ast.Constant(self._values[node]), node)
        return self.generic_visit(node)


def _parsed(file: Path) -> ast.Module:
    return ast.parse(file.read_bytes(), str(file))


def with_sizes_of(problem: Path, sizes: Sizes, file: Path) -> ast.Module:
    """The file is the problem, or a solution, which may repeat its assignments."""
    given, tree = list(_numbers_in(_parsed(problem))), _parsed(file)
    changes = {(given[place][0], given[place][2]): new for place, new in sizes}
    found = {
        node: changes[name, value]
        for name, node, value in _numbers_in(tree)
        if (name, value) in changes
    }
    replaced: ast.Module = Replacing(found).visit(tree)
    return replaced


def load(file: Path, sizes: Sizes, name: str) -> ModuleType:
    tree = with_sizes_of(file, sizes, file)
    module = new_module(name)
    module.__file__ = str(file)
    exec(compile(tree, file, "exec"), vars(module))
    return module


def described(file: Path, sizes: Sizes) -> str:
    numbers = list(_numbers_in(_parsed(file)))
    changes = (f"{numbers[place][0]} {new} for {numbers[place][2]}" for place, new in sizes)
    return f"it was judged at smaller sizes: {', '.join(changes)}"


class Measuring(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.largest: int = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        made = func(*args, **(kwargs or {}))
        self.largest = max(self.largest, _elements(made))
        return made


def _elements(values: Any) -> int:
    return sum(each.numel() for each in tree_leaves(values) if isinstance(each, torch.Tensor))


def _needed(file: Path, sizes: Sizes, runs: bool) -> int | None:
    """In bytes, from a run without data. None if the problem does not take those sizes."""
    try:
        with torch.device("meta"), torch.no_grad():
            posed = load(file, sizes, "opgate_problem")
            model, args = posed.Model(*posed.get_init_inputs()), posed.get_inputs()
            measured = Measuring()
            with measured:
                if runs:
                    model(*args)
    except Exception:
        return None
    return BYTES_PER_ELEMENT * (_elements([args, model.state_dict()]) + measured.largest)


def sizes_within(file: Path, memory: int) -> Sizes:
    """Halves the largest number that saves memory, alone or with its equals, until all fits."""
    numbers = list(_numbers_in(_parsed(file)))
    given = [value for _, _, value in numbers]
    # A reference that reads its data cannot run without.
    runs = _needed(file, (), True) is not None
    needed = functools.partial(_needed, file, runs=runs)

    def changes(values: list[int]) -> Sizes:
        return tuple((place, new) for place, new in enumerate(values) if new != given[place])

    def halvings(values: list[int]) -> Iterator[list[int]]:
        for value in sorted({each for each in values if each >= 2 * LEAST}, reverse=True):
            equals = [place for place, each in enumerate(values) if each == value]
            for places in dict.fromkeys([*((each,) for each in equals), tuple(equals)]):
                # An odd size stays odd.
                yield [
                    each // 2 | each % 2 if i in places else each for i, each in enumerate(values)
                ]

    values, now = given, needed(())
    while now is not None and now > memory:
        for smaller in halvings(values):
            if (then := needed(changes(smaller))) is not None and then < 0.95 * now:
                values, now = smaller, then
                break
        else:
            raise Problem(
                f"it needs {now / 2**20:,.0f} MiB at the smallest sizes found, "
                f"and --memory is {memory / 2**20:,.0f} MiB"
            )
    # A norm over groups of one or two elements would show nothing.
    for place in (place for place, each in enumerate(numbers) if "group" in each[0]):
        while values[place] % 4 == 0 and any(
            new < old and new % values[place] == 0 and new < LEAST * values[place]
            for other, (new, old) in enumerate(zip(values, given, strict=True))
            if other != place
        ):
            values = [each // 2 if other == place else each for other, each in enumerate(values)]
    return changes(values)
