"""Checks a spec's tolerances and declarations, and puts them in the engine's terms."""

import difflib
import inspect
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import torch

from opgate.core.literals import plain
from opgate.core.tensors import name_of
from opgate.native.binding import engine
from opgate.spec.plugins import Spec
from opgate.spec.signatures import dtype_of

Declaration = engine.TensorDeclaration

# By their names in a plugin. TTK's isclose is its `close`, and quant depends on the dtype.
STANDARDS = {"mix_tolerance": "mixed", "isclose": "close", "binary_equal": "binary"} | {
    name: name for name in (*engine.standards(), "quant") if name not in ("isclose", "compare")
}
SHARES = ("ptol", "required_matched_ratio")
NUMBERS = ("rtol", "atol", *SHARES, "max_abs_error_limit", "threshold")
LEVELS = {"L0": (10, 2, 2), "L1": (5, 1.5, 1.5), "L2": (2, 1.2, 1.2)}
TENSOR_KEYS = (
    "shape",
    "dtype",
    "role",
    "range",
    "optional",
    "distinct",
    "padding",
    "rows",
    "fixed",
    *engine.bound_names(),
)
# TTK's dtypes that no case here can have.
ABSENT_DTYPES = re.compile(r"hif(loat|p)?\d+|u?int1|[su]1|u4|(float|fp|f)4_e1m2(fn)?(_x2)?")
LARGEST_SIZE = 2**31 - 1


class Reader:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    def table(
        self, value: Any, place: str, keys: Collection[str] | None = None
    ) -> Mapping[Any, Any]:
        if value is not None and not isinstance(value, Mapping):
            raise self.spec.refusal(f"{place} is {value!r}; it must be a dict")
        for key in value or {}:
            if keys is not None:
                self.choice(key, f"a key of {place}", keys)
        return value or {}

    def choice(self, value: Any, place: str, choices: Collection[str]) -> str:
        if not isinstance(value, str) or value not in choices:
            advice = "".join(
                f"; did you mean {near!r}?"
                for near in difflib.get_close_matches(str(value), choices, 1)
            )
            raise self.spec.refusal(
                f"{place} is {value!r}; it must be one of {', '.join(choices) or 'none'}{advice}"
            )
        return value

    def dtype(self, value: Any, place: str) -> str:
        found = dtype_of(value)
        name = name_of(found) if isinstance(found, torch.dtype) else engine.find_dtype(str(value))
        return self.choice(name or value, place, engine.dtypes())

    def axes_in(self, size: str, fact: str = "") -> list[str]:
        try:
            return engine.axes_in(size)
        except ValueError as error:
            raise self.spec.refusal(
                f"{fact}; {error}, as in 'T 2*D B+1', or a shape is 'like x' or '...'"
            ) from None

    def number(self, value: Any, place: str, low: float, high: float) -> float:
        if not isinstance(value, int | float) or not low <= value <= high:
            raise self.spec.refusal(
                f"{place} is {value!r}; it must be a number from {low:g} to {high:g}"
            )
        return value


def read_tolerance(spec: Spec) -> dict[str, tuple[engine.ToleranceRule, str]]:
    """By the name of the dtype, each with its level of cross_check."""
    read = Reader(spec)
    rules = {}
    for dtype, entry in read.table(spec.member("tolerance"), "tolerance").items():
        if ABSENT_DTYPES.fullmatch(str(dtype).removeprefix("torch.")):
            continue
        place = f"tolerance[{dtype!r}]"
        given = {"level": "L1", **read.table(entry, place, ("standard", "level", *NUMBERS))}
        standard = None
        if "standard" in given:
            standard = STANDARDS[
                read.choice(given["standard"], f"the standard of {place}", STANDARDS)
            ]
        level = read.choice(given["level"], f"the level of {place}", LEVELS)
        numbers = {
            key: read.number(value, f"the {key} of {place}", 0, 1 if key in SHARES else 1e38)
            for key, value in given.items()
            if key in NUMBERS
        }
        if "required_matched_ratio" in numbers:
            numbers["ptol"] = 1 - numbers["required_matched_ratio"]
        rule = engine.ToleranceRule(
            standard=None if standard == "quant" else standard,
            is_quant=standard == "quant",
            rtol=numbers.get("rtol"),
            atol=numbers.get("atol"),
            miss_fraction=numbers.get("ptol"),
            limit=numbers.get("max_abs_error_limit", numbers.get("threshold", 0)),
        )
        rules[read.dtype(dtype, "a key of tolerance")] = rule, level
    return rules


def read_tensor(read: Reader, name: str, entry: Any, earlier: list[str]) -> Declaration:
    place = f"tensors[{name!r}]"
    given = read.table({"shape": entry} if isinstance(entry, str) else entry, place, TENSOR_KEYS)

    def model_of(key: str) -> str:
        if not (isinstance(given.get(key), str) and given[key].startswith("like ")):
            return ""
        what = f"the model of the {key} of {place}, a tensor that is always passed before it,"
        return read.choice(given[key].removeprefix("like "), what, earlier)

    made = Declaration(
        optional=bool(given.get("optional")),
        distinct=bool(given.get("distinct")) and given["distinct"] != "rows",
        distinct_in_rows=given.get("distinct") == "rows",
        is_fixed=bool(given.get("fixed")),
        shape_like=model_of("shape"),
        dtype_like=model_of("dtype"),
    )
    if len(held := [key for key in (*engine.bound_names(), "rows") if key in given]) > 1:
        raise read.spec.refusal(f"{place} has both {held[0]} and {held[1]}; it may have one")
    if held == ["rows"]:
        made.rows = read.choice(given["rows"], f"the rows of {place}", engine.row_names())
    elif held:
        made.holds, made.bound = held[0], str(given[held[0]]).replace(" ", "")
        read.axes_in(made.bound, f"{held[0]} of {place} is {given[held[0]]!r}")
    if "padding" in given:
        made.padding = read.number(given["padding"], f"the padding of {place}", -(2**53), 2**53)
    if "shape" in given and not made.shape_like:
        shape = given["shape"]
        # A space beside a sign belongs to that size.
        axes = (
            re.sub(r"\s*([-+*/])\s*", r"\1", shape).replace(",", " ").split()
            if isinstance(shape, str)
            else [str(each).replace(" ", "") for each in shape]
        )
        for axis in axes if axes != ["..."] else ():
            read.axes_in(axis, f"the shape of {place} is {shape!r}")
        made.axes = axes
    if "dtype" in given and not made.dtype_like:
        dtypes = given["dtype"] if isinstance(given["dtype"], list | tuple) else [given["dtype"]]
        made.dtypes = [read.dtype(each, f"a dtype of {place}") for each in dtypes]
    if "role" in given:
        made.role = read.choice(
            given["role"], f"the role of {place}", ("input", "in_place", "output")
        )
    if "range" in given:
        if not isinstance(given["range"], list | tuple) or len(given["range"]) != 2:
            raise read.spec.refusal(
                f"the range of {place} is {given['range']!r}; it must be (low, high)"
            )
        low, high = (
            read.number(each, f"a bound of {place}", -1e308, 1e308) for each in given["range"]
        )
        made.range = engine.ValueRange(low=low, high=high)
    return made


def read_axes(read: Reader, tensors: dict[str, Declaration]) -> list[engine.Axis]:
    """The last axis of a tensor of data is a width, unless the spec says otherwise."""
    shapes = [each.axes for each in tensors.values() if each.axes and each.axes != ["..."]]

    def names_in(sizes: Iterable[str]) -> list[str]:
        return [name for size in sizes for name in read.axes_in(size) or [size] * size.isdigit()]

    names = list(dict.fromkeys(names_in(axis for shape in shapes for axis in shape)))
    inner = set(names_in(axis for shape in shapes for axis in shape[:-1]))
    given = read.table(read.spec.member("axes"), "axes", names)
    for name, each in tensors.items():
        if each.holds:
            inner.update(names_in(each.axes or []) if each.axes != ["..."] else ())
            place = f"an axis in {each.holds} of tensors[{name!r}]"
            inner.update(read.choice(axis, place, names) for axis in read.axes_in(each.bound))
    axes = []
    for name in names:
        entry = read.table(given.get(name), f"axes[{name!r}]", ("min", "max", "multiple", "width"))
        low, high = (
            (int(name),) * 2
            if name.isdigit()
            else (entry.get("min", 1), entry.get("max", LARGEST_SIZE))
        )
        low = int(read.number(low, f"the min of axes[{name!r}]", 0, LARGEST_SIZE))
        high = int(read.number(high, f"the max of axes[{name!r}]", low, 2**62))
        is_width = bool(entry.get("width", name not in inner and low < high))
        step = int(
            read.number(
                entry.get("multiple", 1), f"the multiple of axes[{name!r}]", 1, max(high, 1)
            )
        )
        axes.append(engine.Axis(name=name, low=low, high=high, is_width=is_width, step=step))
    return axes


def read_declarations(spec: Spec, parameters: dict[str, bool]) -> engine.Declarations:
    """`parameters` says of each, in order, whether it is a tensor. Others are not passed here."""
    read = Reader(spec)
    names = [name for name, is_tensor in parameters.items() if is_tensor]
    given = read.table(spec.member("tensors"), "tensors")
    tensors: dict[str, Declaration] = {}
    for name in given:
        near = difflib.get_close_matches(str(name), set(names) - set(given), 1)
        if name not in names and (
            near or not isinstance(given[name], Mapping) or not given[name].get("optional")
        ):
            read.choice(name, "a key of tensors", names)
    for place, name in enumerate(names):
        if name in given:
            earlier = [
                each for each in names[:place] if not (each in tensors and tensors[each].optional)
            ]
            tensors[name] = read_tensor(read, name, given[name], earlier)
    axes = read_axes(read, tensors)
    constraints = read.table(spec.member("constraints"), "constraints")
    for rule, test in constraints.items():
        if not callable(test):
            raise spec.refusal(f"constraints[{rule!r}] is {test!r}; it must be a function of axes")
        for name in inspect.signature(test).parameters:
            read.choice(name, f"a parameter of constraints[{rule!r}]", [axis.name for axis in axes])
    values = {}
    for name, tried in read.table(spec.member("values"), "values").items():
        if not isinstance(tried, list | tuple) or parameters.get(name):
            raise spec.refusal(
                f"values[{name!r}] is {tried!r}; it must be a list of values for a "
                "parameter that is no tensor"
            )
        values[name] = plain(tried)
    return engine.Declarations(
        tensors=tensors,
        axes=axes,
        constraints=list(map(str, constraints)),
        values=values,
        repeatable=bool(spec.member("repeatable")),
        may_refuse=bool(spec.member("may_refuse")),
    )
