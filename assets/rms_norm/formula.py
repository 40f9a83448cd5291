"""The four RMS norms in plain PyTorch."""

import torch
from torch import Tensor


def normalised(x: Tensor, gamma: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    axes = tuple(range(-gamma.dim(), 0))
    rstd = torch.rsqrt(x.square().mean(axes, keepdim=True) + epsilon)
    return x * rstd * gamma, rstd


def rms_norm(x: Tensor, gamma: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    y, rstd = normalised(x.float(), gamma, epsilon)
    return y.to(x.dtype), rstd


def gemma_rms_norm(x: Tensor, gamma: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    return rms_norm(x, 1 + gamma.float(), epsilon)


def add_rms_norm(
    x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float
) -> tuple[Tensor, Tensor, Tensor]:
    x = x1 + x2
    return *rms_norm(x, gamma, epsilon), x


def inplace_add_rms_norm(x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float) -> Tensor:
    y, rstd = normalised(x2.add_(x1).float(), gamma, epsilon)
    x1.copy_(y)
    return rstd


FORMULAS = {
    "rms_norm": rms_norm,
    "gemma_rms_norm": gemma_rms_norm,
    "add_rms_norm": add_rms_norm,
    "inplace_add_rms_norm": inplace_add_rms_norm,
}
