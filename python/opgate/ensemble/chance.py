"""A reference that draws random numbers has no one golden."""

import pickle
import random
from collections.abc import Callable

import numpy as np
import torch

from opgate.core.storages import differ
from opgate.core.tensors import as_doubles, is_inexact
from opgate.ensemble.binding import difference_of_draws

Draw = Callable[[], dict[str, torch.Tensor]]

MOST_DRAWS, LEAST_DRAWS = 512, 64
MOST_VALUES = 2**22  # of one side, over all draws


def state_outside_pytorch() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state()))


def varies(draw: Draw) -> bool:
    """Beyond the last places, in which a sum of atomic additions varies too."""
    try:
        first = draw()
    except Exception:
        # It takes only wider dtypes than its arguments have, and its ensemble will show.
        return False
    # A few draws of one token may well agree.
    for _ in range(16 if sum(each.numel() for each in first.values()) < 64 else 1):
        again = draw()
        if again.keys() != first.keys() or not all(_is_near(again[n], first[n]) for n in first):
            return True
    return False


def _is_near(a: torch.Tensor, b: torch.Tensor) -> bool:
    if not differ(a, b):
        return True
    if a.shape != b.shape or not is_inexact(a):
        return False
    x, y = (as_doubles(each).nan_to_num(0, 0, 0) for each in (a, b))
    return bool((x - y).norm() <= 4 * torch.finfo(a.dtype).eps * x.norm())


def judge_draws(reference: Draw, kernel: Draw, first: dict[str, torch.Tensor]) -> tuple[str, str]:
    """The outcome and its reason. `first` is one of the kernel's draws."""
    elements = sum(each.numel() for each in first.values())
    count = min(MOST_DRAWS, MOST_VALUES // max(elements, 1))
    if count < LEAST_DRAWS or any(map(is_inexact, first.values())):
        return "undecided", (
            "the reference draws random numbers, and only up to "
            f"{MOST_VALUES // LEAST_DRAWS:,} integers can be judged by their distribution; "
            "give both sides the random numbers as an argument"
        )
    draws = [draw() for draw in (reference, kernel) for _ in range(count)]
    for label, result in first.items():
        if any(label not in each or each[label].shape != result.shape for each in draws):
            return "fail", f"{label} does not have one shape in all draws"
        values = torch.stack([each[label].cpu().long().flatten() for each in draws], 1)
        if reason := difference_of_draws(values):
            return "fail", f"{label}: {reason}"
    return "pass", f"the reference is random, and {count} draws of each have one distribution"
