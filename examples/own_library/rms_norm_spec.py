"""The spec of aclnnRmsNorm. Only the golden is needed; the rest adds probes and shrinking."""

from typing import Any, ClassVar

import torch

__spec__ = {"aclnnRmsNorm": "RmsNorm"}  # type: ignore[assignment]


class RmsNorm:
    tensors: ClassVar[dict[str, Any]] = {
        "x": {"shape": "T D", "dtype": "float32"},
        "gamma": {"shape": "D", "dtype": "like x"},
        "out": {"shape": "like x", "dtype": "like x"},
    }
    axes: ClassVar[dict[str, Any]] = {"D": {"max": 8192}}
    values: ClassVar[dict[str, Any]] = {"epsilon": [1e-6, 0.5]}

    @staticmethod
    def golden(x: torch.Tensor, gamma: torch.Tensor, epsilon: float) -> torch.Tensor:
        return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + epsilon) * gamma
