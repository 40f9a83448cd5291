"""What an operator of the dispatcher declares of itself: its writes, and its results' layouts."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch

from opgate.core.environment import overloads_of
from opgate.core.errors import Finding

NO_META_KERNEL = "declared layouts, since no fake or meta kernel took the call"


def is_custom_operator(function: Any) -> bool:
    return any(each.namespace != "aten" for each in overloads_of(function))


def undeclared_writes(
    function: Any, positional: Sequence[str], written: Collection[str]
) -> list[str]:
    """The written arguments that no schema of the operator declares as such."""
    declared = {
        name
        for overload in overloads_of(function)
        for place, each in enumerate(overload._schema.arguments)
        if each.alias_info is not None and each.alias_info.is_write
        for name in (each.name, *positional[place : place + 1])
    }
    return [name for name in written if name not in declared and is_custom_operator(function)]


def undeclared_write(name: str) -> Finding:
    text = "it is updated in place, but the schema does not declare that, as Tensor(a!) would"
    return Finding(name, "declared", text)


def on_meta(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")


def _layout_text(tensor: torch.Tensor) -> str:
    """A stride means nothing on an axis of one element, or in an empty tensor."""
    strides = [
        stride if size > 1 and tensor.numel() else 0
        for size, stride in zip(tensor.shape, tensor.stride(), strict=True)
    ]
    return f"{tensor.dtype} {tuple(tensor.shape)} with strides {tuple(strides)}"


def broken_promises(
    function: Any, call_on_meta: Callable[[], Sequence[Any]], results: Sequence[torch.Tensor]
) -> list[Finding] | None:
    """Those of its meta kernel. None if there is none that takes the call."""
    # A kernel that is registered for all devices would get tensors without memory.
    if not all(
        torch._C._dispatch_has_kernel_for_dispatch_key(each.name(), "Meta")
        for each in overloads_of(function)
    ):
        return None
    try:
        promised = call_on_meta()
    except Exception:
        return None
    return [
        Finding(
            "",
            "meta",
            f"the meta kernel promises {_layout_text(meta)}, but it is {_layout_text(real)}",
        )
        for real, meta in zip(results, promised, strict=False)
        if isinstance(meta, torch.Tensor) and _layout_text(real) != _layout_text(meta)
    ]
