"""The contract that a case names in golden_api, fitted to the function under test."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from opgate import contracts
from opgate.contracts._operands import Passed
from opgate.core.errors import Invalid
from opgate.core.literals import with_lists
from opgate.native.binding import engine

PREFIX = "opgate.contracts."


def names_a_contract(golden_api: str) -> bool:
    return golden_api.startswith(PREFIX)


@dataclass
class NamedContract:
    """It takes the function's inputs by their names, and returns the outputs in their order."""

    contract: contracts.Contract
    warnings: list[str]

    @classmethod
    def of(
        cls, pattern: engine.CallPattern, inputs: Sequence[str], values: Mapping[str, Any]
    ) -> "NamedContract":
        """`values` are the function's other arguments."""
        try:
            return cls._of(pattern, list(inputs), values)
        except ValueError as error:
            raise Invalid(
                f"golden_api is {pattern.golden_api!r}: {error}", "GOLDEN_FAILURE"
            ) from None

    @classmethod
    def _of(
        cls, pattern: engine.CallPattern, inputs: list[str], values: Mapping[str, Any]
    ) -> "NamedContract":
        name = pattern.golden_api.partition("(")[0].strip().removeprefix(PREFIX)
        if name not in (known := [each for each in contracts.__all__ if each.islower()]):
            raise ValueError(f"the contract must be one of {', '.join(known)}")
        make = getattr(contracts, name)
        given = {key: with_lists(each) for key, each in pattern.golden_options.items()}
        # Such as b='weight.T'.
        tensors = {
            key: each.partition(".")
            for key, each in given.items()
            if key not in make.option_types()
            and isinstance(each, str)
            and key != "preset"
            and each.partition(".")[0] in inputs
        }
        options = {key: key for key in values if key in make.option_types()} | given
        taken = {
            key: each for key, each in options.items() if isinstance(each, str) and each in values
        }
        options |= {key: values[each] for key, each in taken.items()}
        # On the C path a 4-bit tensor has a dtype of its own.
        if pattern.is_aclnn and "word_bits" in make.option_types():
            options = {"word_bits": 4} | options
        if "preset" in options and "word_bits" in make.PRESETS.get(options["preset"], ()):
            options["word_bits"] = given.get(
                "word_bits", make.PRESETS[options["preset"]]["word_bits"]
            )
        contract = make(**{key: each for key, each in options.items() if key not in tensors})
        wanted = list(contract.operands())
        if len(wanted) != len(inputs) or tensors.keys() - set(wanted):
            raise ValueError(
                f"its inputs are ({', '.join(wanted)}); those of the case are ({', '.join(inputs)})"
            )
        rest = iter(
            [each for each in inputs if each not in [parts[0] for parts in tensors.values()]]
        )
        mapping = {
            tensors[key][0] if key in tensors else next(rest): _inverted(key, tensors.get(key))
            for key in wanted
        }
        unused = values.keys() - taken.values()
        return cls(
            contract.mapped(**mapping),
            [f"no option of the contract takes the parameter {each}" for each in sorted(unused)],
        )

    def declaration(self, pattern: engine.CallPattern, outputs: Sequence[str]) -> type | None:
        """`outputs` are those that are passed."""
        if pattern.is_aclnn and len(outputs) != len(wanted := self.contract.results()):
            raise Invalid(
                f"golden_api is {pattern.golden_api!r}: its outputs are ({', '.join(wanted)}); "
                f"those of the case are ({', '.join(outputs)})",
                "GOLDEN_FAILURE",
            )
        declared: Any = self.contract.declaration()
        for name, each in zip(outputs, self.contract.results().values(), strict=False):
            declared.tensors[name] = each.shape
        found: type = declared
        return found


def _inverted(name: str, parts: tuple[str, str, str] | None) -> str:
    """From how the parameter gives the contract's tensor, to how that gives the parameter."""
    if parts is None or not parts[1]:
        return name
    order = Passed.of(f"{name}.{parts[2]}").inverse().order
    return f"{name}.permute({', '.join(map(str, order))})"
