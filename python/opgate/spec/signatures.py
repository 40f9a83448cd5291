"""Fits a case's slots and attributes to the parameters of a torch callable."""

import difflib
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import torch

from opgate.core.environment import overloads_of
from opgate.core.errors import Invalid
from opgate.native.binding import engine

ACL_DTYPES = engine.dtypes_by_acl_id()
REDUCTIONS = {"none": 0, "mean": 1, "sum": 2}


@dataclass
class Parameter:
    name: str
    type: str  # as its schema or annotation has it; empty if it has neither
    is_required: bool = True
    is_keyword_only: bool = False
    is_written: bool = False
    is_variadic: bool = False

    def takes(self, slot: str | None) -> bool:
        if "Tensor" not in self.type or slot is None:
            return not self.type or "Tensor" in self.type
        is_list = any(word in self.type.lower() for word in ("list[", "sequence[", "tuple["))
        return is_list == (slot == "tensors") or (
            is_list and ("Union" in self.type or "|" in self.type)
        )


@dataclass
class Signature:
    parameters: list[Parameter]
    takes_any_keyword: bool = False
    # Output slots go to out=, and not to the parameters in order.
    has_out: bool = False

    def __str__(self) -> str:
        return f"({', '.join(each.name for each in self.parameters)})"


@dataclass
class Binding:
    """The parameters as the engine wants them, and the attributes in the types that they need."""

    parameters: list[engine.PatternParameter] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)
    misfits: int = 0
    # The arguments that only the case declares as written.
    claimed: list[str] = field(default_factory=list)


class Misfit(Exception):
    def __init__(self, text: str, word: str = "TENSOR_COUNT_MISMATCH") -> None:
        super().__init__(text)
        self.word = word


def of_schema(schema: Any, first_name: str = "self") -> Signature:
    return Signature(
        [
            Parameter(
                first_name if each.name == "self" else each.name,
                str(each.real_type),
                not each.has_default_value(),
                each.kwarg_only,
                bool(each.alias_info and each.alias_info.is_write),
            )
            for each in schema.arguments
        ]
    )


def of_python(function: Callable[..., Any]) -> Signature:
    try:
        parameters = inspect.signature(getattr(function, "forward", function)).parameters
    except (TypeError, ValueError):
        return Signature([Parameter("input", "", False, is_variadic=True)], True, True)
    made = Signature([], has_out="out" in parameters and parameters["out"].default is None)
    for each in parameters.values():
        annotation = "" if each.annotation in (each.empty, Any, "Any") else str(each.annotation)
        if each.kind == each.VAR_KEYWORD:
            made.takes_any_keyword = True
        else:
            is_variadic = each.kind == each.VAR_POSITIONAL
            made.parameters.append(
                Parameter(
                    each.name,
                    annotation,
                    each.default is each.empty and not is_variadic,
                    each.kind == each.KEYWORD_ONLY,
                    is_variadic=is_variadic,
                )
            )
    return made


def signatures_of(function: Callable[..., Any], path: str) -> list[Signature]:
    if overloads := overloads_of(function):
        return [of_schema(each._schema) for each in overloads]
    own = of_python(function)
    if not path.startswith("torch.") or not all(each.is_variadic for each in own.parameters):
        return [own]
    # PyTorch's compiled functions have no signature, but their operators have.
    overloads = overloads_of(getattr(torch.ops.aten, getattr(function, "__name__", ""), None))
    schemas = [
        of_schema(each._schema, "self" if ".Tensor." in path else "input") for each in overloads
    ]
    for schema in schemas:
        schema.has_out = True
    functional = [
        each
        for each in schemas
        if not any(one.is_written and one.is_keyword_only for one in each.parameters)
    ]
    return functional or [own]


def dtype_of(value: Any) -> Any:
    name = ACL_DTYPES.get(value) if isinstance(value, int) else str(value).removeprefix("torch.")
    found = getattr(torch, engine.find_dtype(str(name)) or str(name), None)
    return found if isinstance(found, torch.dtype) else value


def coerce(value: Any, parameter: Parameter) -> Any:
    """Case files write dtypes, fractions and the like as text, and a list of one as a number."""
    kind = parameter.type
    if value is None or value == "None":
        return None
    if "ScalarType" in kind or "dtype" in kind or parameter.name.endswith("dtype"):
        return dtype_of(value)
    if isinstance(value, str) and "str" not in kind:
        if kind == "int" and value in REDUCTIONS:
            return REDUCTIONS[value]
        if value.startswith("torch.") or "MemoryFormat" in kind:
            return getattr(torch, value.removeprefix("torch."), value)
        try:
            number = float(Fraction(value) if "/" in value else value)
        except (ValueError, ZeroDivisionError):
            return value
        if kind or "/" in value:
            value = int(number) if "int" in kind.lower() and number.is_integer() else number
    if kind.startswith(("List[", "Optional[List[")) and not isinstance(value, list):
        return [value]
    if "bool" in kind and "int" not in kind and value in (0, 1):
        return bool(value)
    return value


def fits(value: Any, kind: str) -> bool:
    if isinstance(value, list):
        return "list[" in kind.lower()
    return isinstance(value, str) == ("str" in kind or "Device" in kind) and "Tensor" not in kind


class Binder:
    """Tries one signature."""

    def __init__(
        self,
        signature: Signature,
        slots: list[str | None],
        attributes: dict[str, Any],
        outputs: list[int],
    ) -> None:
        self._signature = signature
        self._attributes = attributes
        self._outputs = outputs
        self._slots = slots
        self._out = sorted(outputs) if signature.has_out else []
        self._left = [index for index in range(len(slots)) if index not in self._out]
        self._by_keyword = False
        self.binding = Binding()

    def bind(self) -> Binding:
        parameters = [
            each
            for each in self._signature.parameters
            if each.name != "out" or not self._signature.has_out
        ]
        for place, parameter in enumerate(parameters):
            self._by_keyword = self._by_keyword or parameter.is_keyword_only
            later = sum(
                (not each.type and each.name not in self._attributes)
                or "Tensor" in each.type
                or each.is_variadic
                for each in parameters[place + 1 :]
            )
            self._bind_one(
                parameter,
                may_be_value=later >= len(self._left)
                or any(each.is_variadic for each in parameters),
            )
        if self._left:
            raise Misfit(f"it has no parameter for slot {self._left[0]}")
        for name in self._attributes if self._signature.takes_any_keyword else ():
            if all(name != each.name for each in self.binding.parameters):
                self._by_keyword = True
                self._add_value(Parameter(name, ""))
        self._add_out(len(self._slots))
        return self.binding

    def _bind_one(self, parameter: Parameter, may_be_value: bool) -> None:
        is_named = parameter.name in self._attributes
        if parameter.is_variadic:
            if is_named and self._left:
                raise Misfit(f"*{parameter.name} takes tensors or an attribute, not both")
            for count in range(len(self._left)):
                self._add_slot(parameter, f"{parameter.name}{count}")
        elif (
            self._left
            and parameter.takes(self._slots[self._left[0]])
            and (parameter.type or not (is_named and may_be_value))
        ):
            self._add_slot(parameter, parameter.name)
        elif is_named:
            self._add_value(parameter)
        elif not parameter.is_required:
            self._by_keyword = True
        elif "Tensor" in parameter.type or not parameter.type:
            raise Misfit(f"no slot fits {parameter.name}")
        else:
            raise Misfit(f"attributes lacks {parameter.name!r}", "MISSING_REQUIRED_ATTR")

    def _add(self, name: str, kind: str, role: str, by_keyword: bool) -> None:
        self.binding.parameters.append(
            engine.PatternParameter(name=name, kind=kind, role=role, by_keyword=by_keyword)
        )

    def _add_out(self, before: int) -> None:
        """The engine gives out slots in order, so out= takes its place among the others."""
        while self._out and self._out[0] < before:
            slot = self._out.pop(0)
            name = f"out[{self._outputs.index(slot)}]" if len(self._outputs) > 1 else "out"
            self._add(name, self._slots[slot] or "tensor", "output", True)

    def _add_slot(self, parameter: Parameter, name: str) -> None:
        slot = self._left.pop(0)
        self._add_out(slot)
        role = "in_place" if parameter.is_written else "input"
        self._add(
            name,
            self._slots[slot] or "tensor",
            "output" if slot in self._outputs else role,
            self._by_keyword,
        )

    def _add_value(self, parameter: Parameter) -> None:
        value = coerce(self._attributes[parameter.name], parameter)
        self.binding.values[parameter.name] = value
        self.binding.misfits += not fits(self._attributes[parameter.name], parameter.type)
        self._add(parameter.name, "value", "input", self._by_keyword)


def refuse_misspelt(
    attributes: dict[str, Any], binding: Binding, signatures: list[Signature], path: str
) -> None:
    """Without an attribute that was only misspelt, the case would test something else."""
    names = {each.name for signature in signatures for each in signature.parameters}
    for key in sorted(attributes.keys() - names - binding.values.keys()):
        for meant in difflib.get_close_matches(key, names - attributes.keys(), 1, 0.75):
            raise Invalid(
                f"the attribute {key!r} is no parameter of {path}; did you mean {meant!r}?",
                "PARAM_TYPE_MISMATCH",
            )


def bind(
    function: Callable[..., Any],
    path: str,
    slots: list[str | None],
    attributes: dict[str, Any],
    outputs: list[int],
    in_place: list[int],
) -> Binding:
    """By the overload that takes the slots and most of the attributes."""
    if any(not 0 <= slot < len(slots) for slot in outputs):
        raise Invalid(
            f"output_tensor_indexes is {tuple(outputs)}; an index must be from 0 to "
            f"{len(slots) - 1}",
            "OUTPUT_INDEX_INVALID",
        )
    changes_first = (
        path.endswith("_") and not path.endswith("__") and not overloads_of(function)
    ) or attributes.get("inplace") is True
    if changes_first:
        outputs = [slot for slot in outputs if slot != 0]
    bindings, misfits = [], []
    signatures = signatures_of(function, path)
    for signature in signatures:
        try:
            bindings.append(Binder(signature, slots, attributes, outputs).bind())
        except Misfit as misfit:
            names = [each.name for each in signature.parameters]
            meant = [
                f"; {key!r} may mean {near[0]!r}"
                for key in attributes
                if key not in names and (near := difflib.get_close_matches(key, names, 1))
            ]
            misfits.append(
                (
                    misfit.word != "MISSING_REQUIRED_ATTR",
                    f"{signature}: {misfit}{''.join(meant)}",
                    misfit.word,
                )
            )
    if not bindings:
        misfits = sorted(dict.fromkeys(misfits), key=lambda each: each[0])
        raise Invalid(
            f"the case does not fit {path}" + "; nor ".join(each[1] for each in misfits[:3]),
            misfits[0][2],
        )
    best = max(bindings, key=lambda each: (len(each.values), -each.misfits))
    refuse_misspelt(attributes, best, signatures, path)
    positional = [each for each in best.parameters if each.role != "output"]
    for index in [0] * changes_first + in_place:
        if not -len(positional) <= index < len(positional) or positional[index].kind == "value":
            raise Invalid(
                f"inplace_input_indexes holds {index}, which is no tensor among the "
                f"arguments {', '.join(each.name for each in positional)}",
                "OUTPUT_INDEX_INVALID",
            )
        if positional[index].role == "input" and not (changes_first and index == 0):
            best.claimed.append(positional[index].name)
        positional[index].role = "in_place"
    return best
