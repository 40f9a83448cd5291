"""The suffix .backward: a call's results, then the gradients of its inexact inputs."""

from collections.abc import Callable
from typing import Any

import torch

from opgate.core.arguments import Argument
from opgate.core.tensors import is_inexact, leaves_of
from opgate.native.binding import engine


def cotangent(result: torch.Tensor, number: int) -> torch.Tensor:
    """Quarters from -1 to 1, which every dtype holds exactly. Ones would hide many a fault."""
    generator = torch.Generator().manual_seed(number)
    # They are data, and no step of a reference that is being watched.
    with torch.utils._python_dispatch._disable_current_modes():
        quarters = torch.randint(1, 5, result.shape, generator=generator, device="cpu")
        signs = 2 * torch.randint(0, 2, result.shape, generator=generator, device="cpu") - 1
        return (quarters * signs / 4).to(result.device, result.dtype)


class Cotangents:
    """Draws each once, so that a timed launch draws none."""

    def __init__(self) -> None:
        self._drawn: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    def __call__(self, result: torch.Tensor, number: int) -> torch.Tensor:
        if number not in self._drawn:
            drawn = cotangent(result, number)
            self._drawn[number] = drawn.clone(), drawn
        return self._drawn[number][0]

    def restore(self) -> None:
        """A backward pass may work in place."""
        for used, drawn in self._drawn.values():
            used.copy_(drawn)


def with_gradients(
    forward: Callable[[list[Argument]], Any],
    arguments: list[Argument],
    cotangent_of: Callable[[torch.Tensor, int], torch.Tensor] = cotangent,
) -> list[Any]:
    def as_leaf(tensor: torch.Tensor, view: engine.TensorView) -> torch.Tensor:
        wanted = is_inexact(tensor) and view.role == "input"
        return tensor.detach().requires_grad_() if wanted else tensor

    arguments = [each.mapped(as_leaf) for each in arguments]
    inputs = [tensor for each in arguments for tensor in each.tensors if tensor.requires_grad]
    with torch.enable_grad():
        results = [each for each in leaves_of(forward(arguments)) if each is not None]
        roots = [each for each in results if isinstance(each, torch.Tensor) and each.requires_grad]
        if not roots:
            raise RuntimeError("no result has a gradient, so .backward has nothing to test")
        cotangents = [cotangent_of(each, number) for number, each in enumerate(roots)]
        gradients = torch.autograd.grad(
            roots, inputs, cotangents, allow_unused=True, materialize_grads=True
        )
    return [*results, *gradients]
