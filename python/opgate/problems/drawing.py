"""Draws the inputs of a definition. It does not say which hold indices, so their names must."""

import math
import re
from typing import Any

import torch

from opgate.problems.definitions import Axes, Definition, size_of

OFFSETS = re.compile(r"indptr$|^cu_seqlens|offsets$")
INDICES = re.compile(r"(indices|ids|table|^positions)$")
LENGTHS = re.compile(r"_lens?$")
ACCUMULATES = re.compile(r"(index|scatter)_(add|reduce)|accumulate *= *True|bincount")
INDEXED = re.compile("cache|state|weight|pool|table|embed")


class NothingToIndex(Exception):
    pass


def _indexed_axis(definition: Definition, own: list[str], axes: Axes) -> str:
    firsts = {
        name: each.shape[0]
        for name, each in definition.inputs.items()
        if each.shape and len(each.shape) > 1 and each.shape[0] not in own
    }
    likely = [axis for name, axis in firsts.items() if INDEXED.search(name)]
    return min(likely or firsts.values() or own, key=lambda axis: size_of(axis, axes))


def role_of(definition: Definition, name: str, axes: Axes) -> dict[str, Any]:
    """As in a plugin's declaration."""
    operand = definition.inputs[name]
    if not operand.shape:
        return {}
    if operand.dtype.is_floating_point:
        return {"rows": "probabilities"} if name == "probs" else {}
    if name in definition.totals or OFFSETS.search(name):
        first = next(each.shape[0] for each in definition.inputs.values() if each.shape)
        return {"offsets": definition.totals.get(name, first)}
    if INDICES.search(name):
        axis = _indexed_axis(definition, operand.shape, axes)
        count = size_of(axis, axes)
        # A token's experts differ even so, but the rows that a list adds to need not.
        adds = len(operand.shape) == 1 and ACCUMULATES.search(definition.source)
        is_distinct = operand.sizes(axes)[-1] <= count and name != "positions" and not adds
        return {"indexes": axis} | ({"distinct": "rows"} if is_distinct else {})
    if LENGTHS.search(name) and "page_size" in axes:
        return {"lengths": "page_size", "range": (1, axes["page_size"])}
    return {"range": (1, 64)} if name == "top_k" or LENGTHS.search(name) else {}


def _integers(role: dict[str, Any], shape: list[int], axes: Axes, most: int) -> torch.Tensor:
    def size(key: str) -> int:
        return size_of(role[key], axes)

    if "offsets" in role:
        # All offsets part their totals alike, so a sequence has no fewer keys than queries.
        parts, total = shape[0] - 1, size("offsets")
        shares = (torch.arange(parts + 1) / max(parts, 1)) ** 1.5
        least = min(1, total // max(parts, 1))
        return (shares * (total - least * parts)).round().long() + least * torch.arange(parts + 1)
    if "indexes" in role and not size("indexes"):
        if math.prod(shape):
            raise NothingToIndex(f"it has indices into {role['indexes']}, which is 0")
        return torch.zeros(shape)
    if role.get("distinct"):
        return torch.rand(*shape[:-1], size("indexes")).argsort(-1)[..., : shape[-1]].contiguous()
    low, high = (0, size("indexes") - 1) if "indexes" in role else role.get("range", (-most, most))
    values = torch.randint(low, high + 1, shape)
    if "indexes" in role and values.numel() > 2:
        values.view(-1)[-1] = values.view(-1)[0]
    return values


def drawn(definition: Definition, name: str, axes: Axes, has_plain_norms: bool) -> Any:
    """`has_plain_norms` gives them weights of one and biases of zero, as SOL-ExecBench does."""
    operand, role = definition.inputs[name], role_of(definition, name, axes)
    shape, dtype = operand.sizes(axes), operand.dtype
    if operand.shape is None:
        number = 1e-5 if "eps" in name else 0.125
        return number if dtype.is_floating_point else False if dtype == torch.bool else 0
    if dtype == torch.bool:
        return torch.rand(shape) < 0.5
    if "float4" in str(dtype):
        return torch.randint(256, shape, dtype=torch.uint8).view(dtype)
    if not dtype.is_floating_point:
        return _integers(role, shape, axes, min(1024, torch.iinfo(dtype).max)).to(dtype)
    if has_plain_norms and "norm" in name and re.search("(weight|bias)$", name):
        return torch.full(shape, name.endswith("weight"), dtype=dtype)
    if name == "top_p":
        return torch.empty(shape).uniform_(0.3, 0.95).to(dtype)
    values = torch.randn(shape)
    if role:
        return (values * 4).softmax(-1).to(dtype)
    if dtype.itemsize == 1:
        return values.clamp_(-2, 2).to(dtype)
    is_matrix = "weight" in name and len(shape) > 1 and "scale" not in name
    return (values.div_(math.sqrt(shape[-1])) if is_matrix else values).to(dtype)
