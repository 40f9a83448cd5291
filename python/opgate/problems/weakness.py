"""Finds where a problem's data cannot tell a right solution from one that ignores an input."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from opgate.core.tensors import as_doubles, is_float, is_inexact
from opgate.ensemble.surroundings import OnDevice
from opgate.problems.trials import Trial


def plain_run(trial: Trial, args: Sequence[Any], device: str) -> tuple[Any, list[Any]]:
    """What the reference returns as it is written, and the copies that it was given."""
    copies = tree_map_only(torch.Tensor, torch.clone, list(args))
    with torch.no_grad(), OnDevice(torch.device(device)):
        return trial.reference(*copies), copies


def tensors_in(returned: Any) -> list[torch.Tensor]:
    return [each for each in tree_leaves(returned) if isinstance(each, torch.Tensor)]


def is_finite(returned: Any) -> bool:
    """Minus infinity counts, since a mask gives it."""
    return not any(
        each.isnan().any() or each.isposinf().any()
        for each in map(as_doubles, tensors_in(returned))
    )


def _differs(other: torch.Tensor, own: torch.Tensor) -> bool:
    """By more than a few last places of its typical element."""
    if other.shape != own.shape or not is_inexact(own):
        return not torch.equal(other, own)
    bound = min(4 * torch.finfo(own.dtype).eps, 0.25) if own.element_size() > 1 else 0
    other, own = as_doubles(other), as_doubles(own)
    typical = float(own.nan_to_num(0, 0, 0).abs().median()) if own.numel() else 0
    return not torch.allclose(other, own, bound, bound * typical, equal_nan=True)


def ignored_inputs(trial: Trial, plain: Any, places: set[int], device: str) -> set[int]:
    """Those of `places` where quite other values leave the results as they are."""

    def matters(place: int) -> bool:
        given = trial.args[place]
        other = (0.5 - 1.5 * given.float().flatten().roll(1).view(given.shape)).to(given.dtype)
        try:
            found, _ = plain_run(
                trial, [*trial.args[:place], other, *trial.args[place + 1 :]], device
            )
        except (RuntimeError, ValueError, AssertionError, IndexError):
            return True
        return any(map(_differs, tensors_in(found), tensors_in(plain)))

    return {place for place in places if not matters(place)}


def float_inputs(trial: Trial) -> set[int]:
    return {
        place
        for place, each in enumerate(trial.args)
        if isinstance(each, torch.Tensor) and is_float(each) and "float4" not in str(each.dtype)
    } - set(trial.optional)
