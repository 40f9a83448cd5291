"""What a file of the zoo of users' kernels exports, as FAMILIES."""

import random
from collections.abc import Callable
from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Family:
    """A reference, and kernels that take its arguments.

    `example(dtype)` gives ordinary arguments, on which each wrong kernel's fault is at work.
    `sized(dtype, elements, rng)` gives legal arguments of random shapes, whose largest output has
    about that many elements. Both draw their data from PyTorch's global generator.

    The faults in `hidden` are the exception: the example does not show them, and another legal
    input, or a later call, shows them grossly. A few keep state from one call to the next.
    """

    name: str
    reference: Callable
    example: Callable[[torch.dtype], tuple]
    sized: Callable[[torch.dtype, int, random.Random], tuple]
    correct: tuple[Callable, ...]
    subtle: tuple[Callable, ...]
    gross: tuple[Callable, ...]
    hidden: tuple[Callable, ...]
