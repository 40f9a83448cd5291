"""Runs a user's golden in a chosen precision, and watches what it does."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType
from typing import Any
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode

Asked = dict[tuple[CodeType, int], list[torch.dtype]]  # by the line that asks

UNIT = 2.0**-24
# An inexact value this near to a boundary, in units of its tensor's size, may fall on either side.
BOUNDARY = 128 * UNIT
WIDER = {torch.float32: torch.float64, torch.complex64: torch.complex128}
JUMPING = {
    "round",
    "floor",
    "ceil",
    "trunc",
    "frac",
    "sign",
    "sgn",
    "signbit",
    "remainder",
    "fmod",
    "floor_divide",
    "lt",
    "le",
    "gt",
    "ge",
    "heaviside",
    "threshold",
    "threshold_backward",
    "bucketize",
}


def widened(tensor: torch.Tensor, real: torch.dtype | None) -> torch.Tensor:
    """A dense copy, with inexact elements in that precision; or in their own, for None."""
    dtype = tensor.dtype
    if real is not None and tensor.is_floating_point():
        dtype = real
    elif real is not None and tensor.is_complex():
        dtype = torch.complex128 if real == torch.float64 else torch.complex64
    return tensor.to(dtype, copy=True, memory_format=torch.contiguous_format)


class Watch(TorchDispatchMode):
    """Keeps a golden in float64 where it asks for float32, and finds its rounding boundaries.

    With a `push` of 1 or -1, what goes into a step function is moved by a kernel's rounding error,
    unless float32 holds it exactly: a kernel must get an exact tie right.
    """

    def __init__(self, promotes: bool, push: int = 0) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.promotes = promotes
        self._push = push
        self.has_steps = False
        self.reads_bits = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        args = list(args)
        name = func.overloadpacket.__name__.rstrip("_")
        if name == "view" and isinstance(args[1], torch.dtype):
            self.reads_bits |= args[0].is_floating_point() or args[1].is_floating_point
        elif self.promotes and kwargs.get("dtype") in WIDER:
            kwargs["dtype"] = WIDER[kwargs["dtype"]]
        rounding = "floor" if name == "floor_divide" else kwargs.get("rounding_mode")
        if rounding and self._push and args[0].dtype == torch.float64:
            # The step comes after the division.
            quotient = getattr(torch, rounding)(self._moved(args[0] / args[1]))
            target = kwargs.get("out", args[0] if func._schema.is_mutable else None)
            return quotient if target is None else target.copy_(quotient)
        place = int(name == "copy")
        target = (
            args[0].dtype if name == "copy" else kwargs.get("dtype") if name == "_to_copy" else None
        )
        value = args[place] if len(args) > place else None
        narrows = target is not None and target not in (*WIDER, *WIDER.values())
        is_step = narrows or name in JUMPING or bool(rounding)
        if is_step and isinstance(value, torch.Tensor) and value.dtype == torch.float64:
            self.has_steps = True
            if self._push and value.numel() > 0:
                writes_it = place == 0 and func._schema.is_mutable and "out" not in kwargs
                args[place] = value.copy_(self._moved(value)) if writes_it else self._moved(value)
        return func(*args, **kwargs)

    def _moved(self, value: torch.Tensor) -> torch.Tensor:
        size = value.abs().nan_to_num(0, 0, 0)
        step = self._push * BOUNDARY * torch.maximum(size, size.median())
        return torch.where(value.to(torch.float32) == value, value, value + step)


@contextmanager
def default_dtype(dtype: torch.dtype) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


@contextmanager
def limits_of(asked: Asked, records: bool) -> Iterator[None]:
    """Notes the dtypes that a golden gives torch.finfo, or answers for those in the same order.

    So finfo(x.dtype).min stays that of the case's dtype when x is wider.
    """
    real = torch.finfo
    answers = {place: iter(dtypes) for place, dtypes in asked.items()}

    def finfo(dtype: torch.dtype | None = None) -> Any:
        caller = sys._getframe(1)
        place = caller.f_code, caller.f_lineno
        dtype = dtype or torch.get_default_dtype()
        if records:
            asked.setdefault(place, []).append(dtype)
        return real(next(answers.get(place, iter(())), dtype))

    with mock.patch.object(torch, "finfo", finfo):
        yield
