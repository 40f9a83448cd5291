"""Add in plain PyTorch, which promotes a tensor of rank 0 only if it is cast first."""

import torch
from torch import Tensor


def add(self: Tensor, other: Tensor, *, alpha: float) -> Tensor:
    if self.dtype != other.dtype:
        dtype = torch.promote_types(self.dtype, other.dtype)
        self, other = self.to(dtype), other.to(dtype)
    return torch.add(self, other, alpha=alpha)


def inplace_add(self: Tensor, other: Tensor, *, alpha: float) -> None:
    self.add_(other, alpha=alpha)


FORMULAS = {"add": add, "inplace_add": inplace_add}
