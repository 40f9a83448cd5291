"""Chooses which of a site's calls are judged. All that it keeps grows with a logarithm at most."""

import math
import weakref
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import torch

from opgate.core.storages import is_plain
from opgate.core.tensors import as_doubles
from opgate.verifying.surveys import Survey

# An input is a new extreme from a new power of two up, or from so many of them down.
SMALLER_BY = 4
# Beyond so many elements, a tensor that a site gets again is taken for a weight or a cache.
LARGE = 2**16
# An argument that has had more strings than these is a name, and no option.
MOST_WORDS = 8


def size_class(number: int) -> int:
    """1, 2, up to 4, up to 8, and so on. Zero and negative numbers have their own."""
    return (number - 1).bit_length() + 1 if number > 0 else -(-number).bit_length()


def _kind_of(tensor: torch.Tensor) -> tuple[Hashable, ...]:
    is_dense = tensor.layout == torch.strided and tensor.is_contiguous()
    return tensor.dtype, tensor.device, tensor.requires_grad, is_dense


def _shape_class(leaves: Mapping[str, Any]) -> Hashable:
    return tuple(
        (label, size_class(each))
        if isinstance(each, int)
        else (label, *_kind_of(each), *map(size_class, each.shape))
        for label, each in leaves.items()
        if isinstance(each, int) or not each.is_nested
    )


def _sides_of(tensor: torch.Tensor) -> Iterator[tuple[str, float]]:
    """How far it reaches on each side, by the exponent; further is more."""
    values = tensor.detach()
    if values.is_complex():
        values = values.abs()
    elif values.element_size() == 1 or not values.dtype.is_signed:
        values = as_doubles(values)
    low, high = torch.stack(values.aminmax()).tolist()
    if not (math.isfinite(low) and math.isfinite(high)):
        yield from ((str(each), 0) for each in (low, high) if not math.isfinite(each))
        low, high = torch.stack(values.nan_to_num(0, 0, 0).aminmax()).tolist()
    exponent = math.frexp(max(-low, high))[1] if low or high else -math.inf
    yield "large", exponent
    yield "small", -exponent / SMALLER_BY
    if low < 0:
        yield "negative", 0


class Sampler:
    def __init__(self, every: int | None) -> None:
        self.calls = 0
        self._every = every
        self._last_judged = 0
        self._classes: set[Hashable] = set()
        self._words: dict[str, set[str]] = {}
        self._reaches: dict[tuple[str, str], float] = {}
        self._storages = weakref.WeakValueDictionary[str, torch.UntypedStorage]()

    def _is_state(self, label: str, tensor: torch.Tensor) -> bool:
        """Reading such a tensor at each call could cost more than the call."""
        is_again = self._storages.get(label) is tensor.untyped_storage()
        self._storages[label] = tensor.untyped_storage()
        return isinstance(tensor, torch.nn.Parameter) or (is_again and tensor.numel() > LARGE)

    def _reaches_further(self, leaves: Mapping[str, Any]) -> bool:
        reaches = {
            (label, side): reach
            for label, each in leaves.items()
            if isinstance(each, torch.Tensor) and is_plain(each) and not each.is_meta
            # An object such as a cache may hold the tensors of all layers.
            if each.numel() and "." not in label and not self._is_state(label, each)
            for side, reach in _sides_of(each)
        }
        further = {
            key: reach
            for key, reach in reaches.items()
            if key not in self._reaches or reach - self._reaches[key] >= 1
        }
        self._reaches |= further
        return bool(further)

    def _options_in(self, named: Mapping[str, Any]) -> Iterator[Hashable]:
        for name, each in named.items():
            if isinstance(each, float):
                yield name, math.frexp(each)[1]
            elif isinstance(each, str):
                words = self._words.setdefault(name, set())
                words.update([each] * (len(words) < MOST_WORDS))
                yield name, each in words and each

    def class_if_due(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], manner: Hashable
    ) -> Hashable | None:
        """Of the next call. `manner` is what else tells it from others."""
        self.calls += 1
        named = {str(key): each for key, each in (*enumerate(args), *kwargs.items())}
        leaves = Survey(named).leaves
        kind = _shape_class(leaves), *self._options_in(named), manner
        gap = self._every or self._last_judged
        is_extreme = self._every == 1 or self._reaches_further(leaves)
        if not is_extreme and kind in self._classes and self.calls < self._last_judged + gap:
            return None
        self._classes.add(kind)
        self._last_judged = self.calls
        return kind
