"""SwiGlu in plain PyTorch."""

import torch
from torch import Tensor


def swi_glu(x: Tensor, dim: int) -> Tensor:
    gate, up = x.float().tensor_split(2, dim)
    return (torch.nn.functional.silu(gate) * up).to(x.dtype)


FORMULAS = {"swi_glu": swi_glu}
