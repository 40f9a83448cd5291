"""What all contracts share: options and presets, an example, and the mapping to a kernel."""

import copy
import difflib
import functools
import inspect
import typing
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal

import torch

from opgate.contracts._operands import ONE_ELEMENT, Operand, Passed
from opgate.core.environment import is_interpreted
from opgate.native.binding import engine

Options = dict[str, Any]
Operands = dict[str, Operand]


def _fits(value: Any, kind: Any) -> bool:
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is Literal:
        return value in parts
    if origin is tuple:
        is_pair = isinstance(value, tuple | list) and len(value) == len(parts)
        return is_pair and all(map(_fits, value, parts))
    if origin not in (None, dict):
        return any(_fits(value, each) for each in parts)
    if kind is bool:
        return isinstance(value, int) and value in (0, 1)
    is_flag = isinstance(value, bool)
    return not is_flag and isinstance(value, (int, float) if kind is float else origin or kind)


def _described(kind: Any) -> str:
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is Literal:
        return ", ".join(map(repr, parts))
    if origin in (None, tuple, dict):
        nouns = {bool: "True, False", type(None): "None", int: "a whole number", tuple: "a pair"}
        nouns |= {float: "a number", str: "a name"}
        return nouns.get(origin or kind, f"a {(origin or kind).__name__}")
    return ", ".join(map(_described, parts))


def _as_keywords(options: Options) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in options.items())


def _require_one_of(what: str, name: Any, known: Collection[str]) -> None:
    if name not in known:
        advice = (
            f"; did you mean {each!r}?" for each in difflib.get_close_matches(str(name), known, 1)
        )
        raise ValueError(
            f"{what} is {name!r}; it must be one of {', '.join(known) or 'none'}{''.join(advice)}"
        )


class Contract:
    """A reference with its declaration. The annotated attributes of a subclass are its options."""

    # By library, the options that it has whatever the call.
    PRESETS: ClassVar[dict[str, Options]] = {}
    # By what a failure then says, options that a kernel may have in place of the given ones.
    CONVENTIONS: ClassVar[dict[str, Options]] = {}
    # The sizes of the axes. The first set is the usual one, and gives what the others leave out.
    SHAPES: ClassVar[dict[str, dict[str, int]]]

    # These three are of the example.
    dtype: torch.dtype | None = None
    device: str | torch.device | None = None
    shapes: str | dict[str, int] | None = None

    def operands(self) -> Operands:
        """The parameters of `formula` under these options, in their order."""
        raise NotImplementedError

    def results(self) -> Operands:
        raise NotImplementedError

    def formula(self, *tensors: Any, **named: Any) -> Any:
        raise NotImplementedError

    def axes(self) -> dict[str, dict[str, int]]:
        """As in a plugin's declaration."""
        return {}

    def least(self, sizes: dict[str, int]) -> dict[str, int]:
        """For the example's axes that `shapes` leaves out. A choice needs more than is chosen."""
        return {axis: 2 * each["min"] for axis, each in self.axes().items() if "min" in each}

    def unprobed(self) -> list[str]:
        """Words of the probes that would make illegal calls."""
        return []

    def settle(self) -> None:
        """Raises ValueError for options that do not go together."""

    def __init__(self, preset: str | None = None, **options: Any) -> None:
        # By the kernel's parameter, with the first so many passed by their place.
        self._mapping: tuple[dict[str, Passed], int] | None = None
        self._returns: list[Passed] | None = None
        if preset is not None:
            _require_one_of(f"the preset of {self.name}", preset, self.PRESETS)
        self._take((self.PRESETS[preset] if preset else {}) | options)

    @classmethod
    @functools.cache
    def option_types(cls) -> dict[str, Any]:
        hints = typing.get_type_hints(cls)
        return {name: kind for name, kind in hints.items() if name.islower()}

    @property
    def name(self) -> str:
        return type(self).__module__.rpartition(".")[2].lstrip("_")

    def _take(self, options: Mapping[str, Any]) -> None:
        for name, value in options.items():
            _require_one_of(f"an option of {self.name}", name, self.option_types())
            if not _fits(value, kind := self.option_types()[name]):
                raise ValueError(
                    f"{name} of {self.name} is {value!r}; it must be one of {_described(kind)}"
                )
            setattr(self, name, tuple(value) if isinstance(value, list) else value)
        self.settle()

    def _changes(self) -> Options:
        own = {name: getattr(self, name) for name in self.option_types()}
        return {name: each for name, each in own.items() if each != getattr(type(self), name)}

    def __repr__(self) -> str:
        return f"contracts.{self.name}({_as_keywords(self._changes())})"

    def with_options(self, **options: Any) -> "Contract":
        other = copy.copy(self)
        other._take(options)
        return other

    def mapped(
        self, *args: str, returns: str | Sequence[str] | None = None, **kwargs: str
    ) -> "Contract":
        """For a kernel that is called so, as in mapped("a", weight="b.T", out="out").

        Each entry names a tensor, an option, or a result that the kernel writes into.
        """
        other = copy.copy(self)
        passed = [Passed.of(each) for each in args or (() if kwargs else self.operands())]
        arguments = {each.name: each for each in passed}
        other._mapping = (
            arguments | {name: Passed.of(each) for name, each in kwargs.items()},
            len(passed),
        )
        names = [
            *(each.name for each in passed),
            *(Passed.of(each).name for each in kwargs.values()),
        ]
        for name in names:
            known = [*self.operands(), *self.results(), *self.option_types()]
            _require_one_of(f"a name in the mapping of {self.name}", name, known)
        if wrong := [name for name in (*self.operands(), *names) if names.count(name) != 1]:
            raise ValueError(
                f"the mapping has {wrong[0]} {names.count(wrong[0])} times; it must have it once"
            )
        if returns is not None:
            other._returns = list(
                map(Passed.of, [returns] if isinstance(returns, str) else returns)
            )
            for each in other._returns:
                _require_one_of(f"a name in returns of {self.name}", each.name, self.results())
        return other

    def _parameters(self) -> tuple[dict[str, Passed], int]:
        plain = {name: Passed(name) for name in self.operands()}
        return self._mapping or (plain, len(plain))

    @property
    def __signature__(self) -> inspect.Signature:
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        return inspect.Signature([inspect.Parameter(name, kind) for name in self._parameters()[0]])

    def _bound(self, args: Sequence[Any], kwargs: Options) -> tuple["Contract", Options]:
        """With the options that the call gives; and its tensors, by the contract's names."""
        parameters = self._parameters()[0]
        given = dict(zip(parameters, args, strict=False)) | kwargs
        passed = {name: parameters.get(name, Passed(name)) for name in given}
        values = {each.name: each.inverse().permuted(given[name]) for name, each in passed.items()}
        tensors = {name: each for name, each in values.items() if isinstance(each, torch.Tensor)}
        options = {
            name: each for name, each in values.items() if name not in (*tensors, *self.operands())
        }
        contract = self.with_options(**options) if options else self
        if len(args) > len(parameters) or tensors.keys() - contract.results() != set(
            contract.operands()
        ):
            raise TypeError(
                f"{self!r} takes ({', '.join(parameters)}), and the call has {len(args)} arguments "
                f"and the keywords ({', '.join(kwargs)}); mapped() fits it to other calls"
            )
        return contract, tensors

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        contract, tensors = self._bound(args, kwargs)
        made = contract.formula(**{name: tensors[name] for name in contract.operands()})
        results = dict(
            zip(contract.results(), made if isinstance(made, tuple) else [made], strict=True)
        )
        for name in results.keys() & tensors.keys() - contract.operands().keys():
            tensors[name].copy_(results.pop(name))
        returns = list(map(Passed, results)) if self._returns is None else self._returns
        found = tuple(
            each.permuted(results.get(each.name, tensors.get(each.name))) for each in returns
        )
        return found if len(found) > 1 else next(iter(found), None)

    def _kernels_tensors(self) -> Iterator[tuple[str, Operand, bool]]:
        """Each with its parameter, and whether it is a result."""
        operands = self.results() | self.operands()
        for name, each in self._parameters()[0].items():
            if each.name in operands:
                yield name, each.operand(operands[each.name]), each.name not in self.operands()

    def sizes(self) -> dict[str, int]:
        usual = next(iter(self.SHAPES.values()))
        if isinstance(self.shapes, str):
            _require_one_of(f"shapes of {self.name}", self.shapes, self.SHAPES)
        given = self.SHAPES[self.shapes] if isinstance(self.shapes, str) else self.shapes or {}
        for axis, size in given.items():
            _require_one_of(f"an axis in shapes of {self.name}", axis, usual)
            if not isinstance(size, int) or size < 1:
                raise ValueError(f"{axis} in shapes is {size!r}; it must be a whole number from 1")
        sizes = usual | given
        sizes |= {
            axis: max(sizes[axis], each)
            for axis, each in self.least(sizes).items()
            if axis not in given
        }
        steps = {axis: each.get("multiple", 1) for axis, each in self.axes().items()}
        return sizes | {axis: -(-sizes[axis] // step) * step for axis, step in steps.items()}

    def example(self, seed: int = 0) -> tuple[tuple[Any, ...], Options]:
        """The arguments and keywords of a call."""
        # Triton's interpreter cannot compute in bfloat16.
        dtype = self.dtype or (torch.float16 if is_interpreted() else torch.bfloat16)
        has_gpu = torch.cuda.is_available() and not is_interpreted()
        device = self.device or ("cuda" if has_gpu else torch.get_default_device())
        parameters, positional = self._parameters()
        values = {name: getattr(self, each.name, None) for name, each in parameters.items()}
        with torch.random.fork_rng([]), torch.device("cpu"):
            torch.default_generator.manual_seed(seed)
            for name, operand, _ in self._kernels_tensors():
                values[name] = operand.drawn(self.sizes(), dtype).to(device)
        return tuple(values.values())[:positional], dict(list(values.items())[positional:])

    def declaration(self, call: tuple[Sequence[Any], Options] | None = None) -> type | None:
        """As a plugin's class. None for a call that it cannot describe, which is then learnt."""
        tensors = {
            name: operand.declaration(call is not None) | ({"role": "output"} if is_result else {})
            for name, operand, is_result in self._kernels_tensors()
        }
        given = dict(zip(self._parameters()[0], call[0], strict=False)) | call[1] if call else {}
        # A tensor that is given twice has only one name, and "result" is taken.
        if call and (
            len({id(given.get(name)) for name in tensors}) < len(tensors) or "result" in given
        ):
            return None
        for name, each in tensors.items() if call else ():
            rank = given[name].dim() if isinstance(given.get(name), torch.Tensor) else -1
            if each["shape"] != ONE_ELEMENT and rank != len(each["shape"].split()):
                return None
        sizes = (size for each in tensors.values() for size in each["shape"].split())
        names = {name for size in sizes if size != ONE_ELEMENT for name in engine.axes_in(size)}
        axes = {name: each for name, each in self.axes().items() if name in names}
        return type(self.name, (), {"tensors": tensors, "axes": axes, "may_refuse": True})

    def alternatives(self) -> Iterator[tuple[str, "Contract"]]:
        """Those that a kernel may have been written to, each with what a failure says of it."""
        stated = {
            f"{text}, as with {_as_keywords(options)}": options
            for text, options in self.CONVENTIONS.items()
        }
        conventional = {name for each in self.CONVENTIONS.values() for name in each}
        presets = {
            f"it has the conventions of the preset {preset!r}": {
                name: each for name, each in options.items() if name in conventional
            }
            for preset, options in self.PRESETS.items()
        }
        seen = [self._changes()]
        for text, options in (stated | presets).items():
            try:
                other = self.with_options(**options)
            except ValueError:
                continue
            if other._changes() not in seen:
                seen.append(other._changes())
                yield text, other
