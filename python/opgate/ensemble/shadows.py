"""The float64 values behind the tensors that a watched reference sees.

The reference gets stand-ins: plain tensors of its own dtypes, so that its casts, torch.finfo and
autocast work as always. Their memory is never touched, and code outside PyTorch that asks for it
gets an exception. The values are in a shadow of each storage, so views need no help.
"""

import weakref
from dataclasses import dataclass, field
from typing import NamedTuple

import torch

from opgate.core.memory import LITTLE, require_memory
from opgate.core.storages import is_plain, on_storages, whole_storage
from opgate.ensemble.binding import is_dense

# About so many float64 copies of the largest tensor live at once, over the runs and their judging.
COPIES = 6

# The arguments' storages in float64, which all runs of a reference share.
Widened = dict[tuple[torch.UntypedStorage, torch.dtype], torch.Tensor]


class Unwatchable(Exception):
    """The reference does what float64 shadows cannot follow."""


class Lineage(NamedTuple):
    """Where values come from."""

    # The dtypes in which the data behind them was given, or to which it was last cast.
    origins: frozenset[torch.dtype]
    # Nothing has been computed: they are given values, perhaps moved.
    is_exact: bool = True
    # Of a matrix product's results: the usual error that 16-bit operands cause.
    product_noise: float = 0

    def joined(self, other: "Lineage") -> "Lineage":
        return Lineage(
            self.origins | other.origins,
            self.is_exact and other.is_exact,
            max(self.product_noise, other.product_noise),
        )


@dataclass(slots=True)
class Shadow:
    # They fill the whole storage, in any shape. A complex number is its two parts.
    values: torch.Tensor
    lineage: Lineage
    # The steps that made these values, and whose results no further step has yet used.
    unread_steps: set[int] = field(default_factory=set)
    is_written: bool = False
    # Such as a cache, of which a step has written only some.
    has_exact_parts: bool = False
    # An argument shares its values, as does a cast that rounds nothing, until it is written.
    is_shared: bool = False
    is_of_a_step: bool = False

    def is_temporary(self) -> bool:
        return not (self.lineage.is_exact or self.is_shared or self.has_exact_parts)

    def values_of(self, tensor: torch.Tensor) -> torch.Tensor:
        values = self.values
        if not tensor.numel():
            wide = torch.complex128 if tensor.is_complex() else torch.float64
            return values.new_empty_strided(tensor.shape, tensor.stride(), dtype=wide)
        if tensor.is_complex():
            values = values.as_strided([values.numel() // 2 * 2], [1]).view(torch.complex128)
        values = values.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
        values = values.conj() if tensor.is_conj() else values
        return torch._neg_view(values) if tensor.is_neg() else values


class Shadows:
    def __init__(self, widened: Widened) -> None:
        self._widened = widened
        self._shadows = weakref.WeakKeyDictionary[torch.UntypedStorage, Shadow]()
        self._given = weakref.WeakKeyDictionary[torch.UntypedStorage, torch.UntypedStorage]()

    def stand_in_for(self, given: torch.UntypedStorage) -> torch.UntypedStorage:
        stand_in = torch.empty(given.nbytes(), dtype=torch.uint8, device=given.device)
        torch._C._set_throw_on_mutable_data_ptr(stand_in)
        self._given[stand_in.untyped_storage()] = given
        return stand_in.untyped_storage()

    def of(self, tensor: torch.Tensor) -> Shadow:
        """A tensor that has none yet is an argument, or one that the reference holds itself."""
        storage = tensor.untyped_storage()
        shadow = self._shadows.get(storage)
        if shadow is None:
            key = source, dtype = self._given.get(storage, storage), tensor.dtype.to_real()
            widened = self._widened if storage in self._given else {}
            if key not in widened:
                widened[key] = whole_storage(source, dtype).to(torch.float64, copy=True)
            shadow = Shadow(widened[key], Lineage(frozenset([dtype])), is_shared=True)
            self._shadows[storage] = shadow
        return shadow

    def _is_stand_in(self, storage: torch.UntypedStorage) -> bool:
        shadow = self._shadows.get(storage)
        return storage in self._given or (shadow is not None and shadow.is_of_a_step)

    def make_real(self, tensors: list[torch.Tensor]) -> bool:
        """Those that are stand-ins become ordinary tensors with their values. Says if any was."""

        def real(tensor: torch.Tensor) -> torch.UntypedStorage:
            return self.of(tensor).values.to(tensor.dtype.to_real(), copy=True).untyped_storage()

        stand_ins = {
            str(number): each
            for number, each in enumerate(tensors)
            if is_plain(each) and self._is_stand_in(each.untyped_storage())
        }
        for label, made in on_storages(stand_ins, real).items():
            stand_ins[label].data = made
        return bool(stand_ins)

    def is_written(self, tensor: torch.Tensor) -> bool:
        shadow = self._shadows.get(tensor.untyped_storage())
        return shadow is not None and shadow.is_written

    def own(self, tensor: torch.Tensor) -> None:
        """Before it is written."""
        shadow = self.of(tensor)
        if shadow.is_shared:
            shadow.values, shadow.is_shared = shadow.values.clone(), False

    def adopt(
        self, values: torch.Tensor, dtype: torch.dtype, lineage: Lineage, unread_steps: set[int]
    ) -> torch.Tensor:
        """A stand-in for a step's new result. `dtype` is real."""
        if values.layout != torch.strided:
            raise Unwatchable(f"it makes a tensor of the layout {values.layout}")
        if (needed := COPIES * values.nbytes) > LITTLE:
            what = f"a tensor of shape {tuple(values.shape)} that the reference makes"
            require_memory(needed, values.device, what)
        values = values.resolve_conj().resolve_neg()
        if not is_dense(values):
            values = values.contiguous()
        if values.storage_offset():
            values = values.clone()
        is_complex = values.is_complex()
        stand_in = values.new_empty_strided(
            values.shape, values.stride(), dtype=dtype.to_complex() if is_complex else dtype
        )
        torch._C._set_throw_on_mutable_data_ptr(stand_in)
        self._shadows[stand_in.untyped_storage()] = Shadow(
            torch.view_as_real(values) if is_complex else values,
            lineage,
            unread_steps,
            is_of_a_step=True,
        )
        return stand_in
