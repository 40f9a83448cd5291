"""Fused operators that the watch follows through their inner steps."""

from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import decomposition_table

from opgate.core.tensors import is_inexact
from opgate.ensemble.shadows import Unwatchable

aten = torch.ops.aten
Steps = Callable[..., Any]  # gives NotImplemented to leave the operator whole

# Their terms cancel, so the errors of their inner steps show.
CANCELLING_INSIDE = {
    "_euclidean_dist",
    *("_log_softmax_backward_data", "_fused_rms_norm_backward", "native_layer_norm_backward"),
    *("native_group_norm_backward", "native_batch_norm_backward"),
}
# A kernel may round each row's factor to 16 bits.
FORWARD_PASSES = {
    *("_safe_softmax", "_log_softmax"),
    *("native_layer_norm", "native_group_norm", "_fused_rms_norm"),
}


def _scaled_mm(a: Any, b: Any, scale_a: Any, scale_b: Any, *rest: Any, **named: Any) -> Any:
    named |= zip(("bias", "scale_result", "out_dtype"), rest, strict=False)
    if scale_a.numel() not in (1, len(a)) or scale_b.numel() not in (1, b.shape[1]):
        raise Unwatchable("it calls _scaled_mm with block scales")
    product = a.float() @ b.float() * scale_a.reshape(-1, 1) * scale_b.reshape(1, -1)
    biased = product if named.get("bias") is None else product + named["bias"]
    return biased.to(named.get("out_dtype") or a.dtype)


def _divide_and_round(a: Any, b: Any, *, rounding_mode: str | None = "floor") -> Any:
    """The quotient is rounded to its dtype before it meets the boundary."""
    has_fractions = any(
        is_inexact(each) if isinstance(each, torch.Tensor) else isinstance(each, float)
        for each in (a, b)
    )
    return (
        getattr(torch, rounding_mode)(a / b) if rounding_mode and has_fractions else NotImplemented
    )


def _softmax_backward(gradient: Any, output: Any, dim: int, dtype: torch.dtype) -> Any:
    wide = torch.promote_types(gradient.dtype, torch.float32)
    gradient, output = gradient.to(wide), output.to(wide)
    return (output * (gradient - (output * gradient).sum(dim, keepdim=True))).to(dtype)


def _softmax(x: Any, dim: int, half_to_float: bool) -> Any:
    """In place, where PyTorch's own would hold four copies."""
    if not x.numel():
        return NotImplemented
    weights = (x.to(torch.promote_types(x.dtype, torch.float32)) - x.amax(dim, True)).exp_()
    return weights.div_(weights.sum(dim, True)).to(torch.float32 if half_to_float else x.dtype)


OUR_OWN: dict[Any, Steps] = {
    aten._scaled_mm.default: _scaled_mm,
    aten.div.Tensor_mode: _divide_and_round,
    aten.floor_divide.default: _divide_and_round,
    aten._softmax_backward_data.default: _softmax_backward,
}


def in_every_run(func: Any, name: str) -> Steps | None:
    return decomposition_table.get(func) if name in CANCELLING_INSIDE else OUR_OWN.get(func)


def where_all_steps_round(func: Any, name: str) -> Steps | None:
    if func is aten._softmax.default:
        return _softmax
    return decomposition_table.get(func) if name in FORWARD_PASSES else None
