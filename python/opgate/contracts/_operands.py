"""The tensors of a contract: how they are declared, drawn for an example, and passed."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch

from opgate.core.tensors import is_inexact_dtype
from opgate.native.binding import engine

ONE_ELEMENT = "..."


@dataclass(frozen=True)
class Operand:
    """Its fields are as in a plugin's declaration, but for the dtype, which is the example's."""

    shape: str
    dtype: torch.dtype | None = None  # else the contract's
    range: tuple[float, float] | None = None
    # Of normal data, where there is no range: the deviation, or the axis whose root divides it.
    spread: float | str = 1
    holds: tuple[str, str] | None = None  # such as ("offsets", "Q")
    distinct: bool | str = False
    padding: int | None = None
    rows: Literal["unit"] | None = None
    # Its range is only for drawing, since any value of an 8-bit float is legal.
    is_free: bool = False

    def declaration(self, is_given: bool = False) -> dict[str, Any]:
        keys = ["distinct", "padding", "rows"] + ["range"] * (not (is_given and self.is_free))
        found = {key: getattr(self, key) for key in keys}
        found = {key: each for key, each in found.items() if each is not None and each is not False}
        return {"shape": self.shape} | found | dict([self.holds] if self.holds else [])

    def shape_at(self, sizes: Mapping[str, int]) -> list[int]:
        return [engine.size_of(each, sizes) for each in self.shape.split() if each != ONE_ELEMENT]

    def drawn(self, sizes: Mapping[str, int], usual: torch.dtype) -> torch.Tensor:
        shape, dtype = self.shape_at(sizes), self.dtype or usual
        if self.holds:
            bound = engine.size_of(self.holds[1], sizes)
            return self._whole_numbers(shape, self.holds[0], bound).to(self.dtype or torch.int32)
        if self.range and dtype.is_floating_point:
            return torch.empty(shape).uniform_(*self.range).to(dtype)
        if self.range:
            return torch.randint(int(self.range[0]), int(self.range[1]) + 1, shape).to(dtype)
        if self.rows:
            return torch.nn.functional.normalize(torch.randn(shape), dim=-1).to(dtype)
        if is_inexact_dtype(dtype):
            spread = sizes[self.spread] ** -0.5 if isinstance(self.spread, str) else self.spread
            return (spread * torch.randn(shape)).to(dtype)
        # Any bits are legal codes.
        shape[-1] *= dtype.itemsize
        return torch.randint(256, shape, dtype=torch.uint8).view(dtype)

    def _whole_numbers(self, shape: list[int], kind: str, bound: int) -> torch.Tensor:
        count = torch.Size(shape).numel()
        if kind == "lengths":
            return torch.randint(bound // 2 + 1, bound + 1, shape)
        if kind in ("offsets", "ends"):
            # Each tensor is cut at the same places, so queries and keys have equal lengths.
            shares = torch.arange(count + (kind == "ends"), dtype=torch.float64)
            return (bound * (shares / shares[-1]) ** 1.5).round()[-count:]
        needed = shape[-1] if self.distinct == "rows" else count * bool(self.distinct)
        if needed > bound:
            axis = self.holds and self.holds[1]
            raise ValueError(f"{axis} in shapes is {bound}; it must be at least {needed}")
        if self.distinct == "rows":
            drawn = torch.rand(*shape[:-1], bound).argsort()[..., : shape[-1]].flatten()
        else:
            drawn = torch.randperm(bound)[:count] if needed else torch.randint(bound, [count])
        if self.padding is not None:
            drawn[1::4] = self.padding
        return drawn.view(shape)


@dataclass(frozen=True)
class Passed:
    """One argument or result of a kernel, in the contract's terms."""

    name: str  # of a tensor or an option
    # The contract's axes in the kernel's order. Fewer than it has are the last ones.
    order: tuple[int, ...] = ()

    @classmethod
    def of(cls, text: Any) -> "Passed":
        found = re.fullmatch(r"(\w+)(\.m?T|\.permute\(([\d, ]+)\))?", str(text).strip())
        order = tuple(map(int, re.findall(r"\d+", found[3] or "1 0"))) if found and found[2] else ()
        if found is None or sorted(order) != list(range(len(order))):
            raise ValueError(
                f"the mapping has {text!r}; it must be a name, as in 'b', 'b.T' or "
                "'q.permute(0, 2, 1, 3)'"
            )
        return cls(found[1], order)

    def inverse(self) -> "Passed":
        return replace(self, order=tuple(map(self.order.index, range(len(self.order)))))

    def _axes(self, rank: int) -> list[int]:
        if (lead := rank - len(self.order)) < 0:
            raise ValueError(
                f"the mapping orders {len(self.order)} axes of {self.name}; it has {rank}"
            )
        return [*range(lead), *(lead + each for each in self.order)]

    def permuted(self, tensor: Any) -> Any:
        return tensor.permute(self._axes(tensor.dim())) if self.order else tensor

    def operand(self, operand: Operand) -> Operand:
        sizes = operand.shape.split()
        return replace(operand, shape=" ".join(sizes[axis] for axis in self._axes(len(sizes))))


def wide(tensor: torch.Tensor) -> torch.Tensor:
    """In float32, unless it is wider."""
    return tensor if tensor.dtype == torch.float64 else tensor.float()


def by_head(tensor: torch.Tensor, heads: int, dim: int, order: str) -> torch.Tensor:
    """With the head that each of so many reads."""
    group = heads // tensor.shape[dim]
    if group * tensor.shape[dim] != heads:
        raise ValueError(f"{heads} heads cannot share {tensor.shape[dim]} evenly")
    if group == 1:
        return tensor
    is_grouped = order == "grouped"
    return tensor.repeat_interleave(group, dim) if is_grouped else torch.cat([tensor] * group, dim)
