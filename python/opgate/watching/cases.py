"""The shapes that a watch has judged, as a case file for e2e_runner."""

import inspect
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from opgate.core import shipping
from opgate.core.literals import plain
from opgate.core.nests import labelled
from opgate.core.pickling import operator_path
from opgate.core.storages import is_plain
from opgate.core.tensors import Tensors, as_doubles, is_float, name_of
from opgate.native.binding import engine
from opgate.verifying.plans import Plan
from opgate.verifying.surveys import Survey
from opgate.verifying.templates import Slot, Template
from opgate.watching.calls import Call
from opgate.watching.sites import Site
from opgate.watching.taps import Callee
from opgate.watching.targets import Target

# Up to so many elements, indices and masks keep their real values.
MOST_FIXED = 2**12


@dataclass(frozen=True)
class Drawn:
    shape: tuple[int, ...]
    dtype: str
    range: tuple[float, float]


@dataclass(frozen=True)
class Outline:
    name: str
    target: Target
    template: Template
    drawn: dict[str, Drawn]
    fixed: Tensors
    in_place: list[str]
    changes_its_module: bool


def outline_of(site: Site, call: Call, plan: Plan) -> Outline:
    pair, drawn, fixed = call.pair, {}, {}
    for label, each in pair.arguments.items():
        values = as_doubles(each)
        low, high = map(float, values.aminmax()) if values.numel() else (0, 0)
        # A mask of numbers has the least that its dtype holds, or less.
        is_data = is_float(each) and low > torch.finfo(each.dtype).min
        if not is_plain(each) or (not is_data and each.numel() <= MOST_FIXED):
            fixed[label] = each.clone()
        else:
            low, high = map(float, values.nan_to_num(0, 0, 0).aminmax())
            drawn[label] = Drawn(tuple(each.shape), name_of(each.dtype), (low, high))
    judged = [each["name"] for each in plan.entries[0]["outputs"]]
    remarks = pair.kernel.remarks
    return Outline(
        site.name,
        site.target,
        pair.kernel.template,
        drawn,
        fixed,
        [label for label in drawn if label in judged and label not in remarks.replaced],
        pair.reference.state.has_changed or any(label in pair.kernels_state for label in judged),
    )


@dataclass(frozen=True)
class OfTensors:
    """A call as the runner makes it, of tensors alone. It also gives what containers got."""

    callee: Callee
    template: Template
    labels: list[str]
    fixed: Tensors

    def __call__(self, *tensors: torch.Tensor) -> list[torch.Tensor]:
        given = dict(zip(self.labels, tensors, strict=True))
        args, kwargs = self.template.filled(
            given | {label: each.clone() for label, each in self.fixed.items()}
        )
        before = Survey({"args": args, "kwargs": kwargs})
        try:
            found = [each for _, each in labelled(self.callee(*args, **kwargs), "")]
            found += before.replacements()[0].values()
        finally:
            before.restore()
        return [each for each in found if isinstance(each, torch.Tensor)]


def _importable_path(function: Any) -> str | None:
    module, name = (getattr(function, each, "") for each in ("__module__", "__qualname__"))
    is_found = getattr(inspect.getmodule(function), name, None) is function
    is_public = module != "__main__" and "._" not in str(module)
    return operator_path(function) or (f"{module}.{name}" if is_found and is_public else None)


def _attributes_of(outline: Outline) -> dict[str, Any] | None:
    """None unless a row can give the call by itself, under the function's own name."""
    arguments = outline.template.arguments
    slots = [each.label for each in arguments.values() if isinstance(each, Slot)]
    constants = outline.template.constants()
    is_flat = slots == list(outline.drawn) and len(slots) + len(constants) == len(arguments)
    are_literal = all(
        name.isidentifier() and isinstance(one, int | float | str | torch.dtype)
        for name, each in constants.items()
        for _, one in labelled(each, "")
    )
    return plain(constants) if is_flat and are_literal else None


def write_cases(file: Path, outlines: Sequence[Outline]) -> dict[str, OfTensors]:
    """Gives the functions that the rows expect in the module `shipping.MODULE`."""
    rows, functions = [], {}
    for number, each in enumerate(outlines, 1):
        name, target = f"{identifier_of(each.name)}_{number}", each.target
        paths = [_importable_path(target.kernel), _importable_path(target.reference)]
        attributes = _attributes_of(each)
        if target.module is not None or attributes is None or not paths[1]:
            paths, attributes = [], {}
            for own, callee in ((name, target.kernel), (f"{name}_reference", target.reference)):
                functions[own] = OfTensors(callee, each.template, list(each.drawn), each.fixed)
                paths.append(f"{shipping.MODULE}.{own}")
        is_enabled = bool(each.drawn) and not each.changes_its_module
        rows.append(
            {
                "testcase_name": name,
                "api_name": paths[0] or target.path,
                "golden_api": paths[1],
                "tensor_view_shapes": tuple(one.shape for one in each.drawn.values()),
                "tensor_dtypes": tuple(one.dtype for one in each.drawn.values()),
                "input_data_ranges": tuple(one.range for one in each.drawn.values()),
                "attributes": attributes,
                "inplace_input_indexes": tuple(map(list(each.drawn).index, each.in_place)) or "",
                "is_enabled": is_enabled,
                "remark": "" if is_enabled else "it changes its module, or takes no data",
            }
        )
    file.write_bytes(engine.case_file_text([list(plain(row).items()) for row in rows]).encode())
    return functions


def identifier_of(name: str) -> str:
    return re.sub(r"\W+|^(?=\d)", "_", name, flags=re.ASCII)[:100]
