"""Rows over their deviation or their root mean square, times a weight."""

from typing import Any

import torch
from torch import Tensor

from opgate.contracts._contract import Contract, Operands
from opgate.contracts._operands import Operand, wide

RMS = {"centers": False, "biased": False, "eps": 1e-6}


class LayerNorm(Contract):
    """M rows of N elements."""

    centers: bool = True
    biased: bool = True
    eps: float = 1e-5
    eps_outside_root: bool = False
    correction: int = 0  # the variance is over N less this
    weight_offset: float = 0
    casts_before_weight: bool = False
    # x + residual is normalised unrounded, and is returned too.
    adds_residual: bool = False

    PRESETS = {
        "torch": {},
        "torch_rms": RMS | {"eps": 2.0**-23},
        "llama": RMS | {"casts_before_weight": True},
        "gemma": RMS | {"weight_offset": 1},
        "flashinfer": RMS,
        "annotated_transformer": {"eps": 1e-6, "eps_outside_root": True, "correction": 1},
    }
    CONVENTIONS = {
        "the mean is subtracted": {"centers": True},
        "the mean is not subtracted": {"centers": False},
        "the weight is 1 + w": {"weight_offset": 1},
        "the weight is w": {"weight_offset": 0},
        "the variance is over N": {"correction": 0},
        "the variance is over N - 1": {"correction": 1},
        "eps is added inside the root": {"eps_outside_root": False},
        "eps is added outside the root": {"eps_outside_root": True},
        **{f"eps is {each:g}": {"eps": each} for each in (1e-5, 1e-6, 2.0**-23, 1e-12)},
    }
    SHAPES = {
        "small": dict(M=48, N=256),
        "gpt2": dict(M=1024, N=768),
        "llama3_8b": dict(M=512, N=4096),
        "deepseek_v3": dict(M=128, N=7168),
    }

    def settle(self) -> None:
        if self.eps < 0:
            raise ValueError(f"eps is {self.eps}; it must be at least 0")

    def operands(self) -> Operands:
        names = ["x", *["residual"] * self.adds_residual, "weight", *["bias"] * self.biased]
        return {name: Operand("M N" if name in ("x", "residual") else "N") for name in names}

    def results(self) -> Operands:
        return dict.fromkeys(["out", *["sum"] * self.adds_residual], Operand("M N"))

    def formula(
        self, x: Tensor, weight: Tensor, bias: Tensor | None = None, residual: Tensor | None = None
    ) -> Any:
        y = total = wide(x) if residual is None else wide(x) + wide(residual)
        y = y - y.mean(-1, keepdim=True) if self.centers else y
        variance = y.square().sum(-1, keepdim=True) / (y.shape[-1] - self.correction)
        y = (
            y / (variance.sqrt() + self.eps)
            if self.eps_outside_root
            else y * torch.rsqrt(variance + self.eps)
        )
        y = wide(y.to(x.dtype)) if self.casts_before_weight else y
        y = y * (wide(weight) + self.weight_offset if self.weight_offset else wide(weight))
        y = (y if bias is None else y + wide(bias)).to(x.dtype)
        return y if residual is None else (y, total.to(residual.dtype))
