"""The spec of aclnnRmsNorm. Only the golden is needed; the rest adds probes and shrinking."""

import torch

__spec__ = {"aclnnRmsNorm": "RmsNorm"}  # type: ignore[assignment]


class RmsNorm:
    tensors = {
        "x": {"shape": "T D", "dtype": "float32"},
        "gamma": {"shape": "D", "dtype": "like x"},
        "out": {"shape": "like x", "dtype": "like x"},
    }
    axes = {"D": {"max": 8192}}
    values = {"epsilon": [1e-6, 0.5]}

    @staticmethod
    def golden(x: torch.Tensor, gamma: torch.Tensor, epsilon: float) -> torch.Tensor:
        return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + epsilon) * gamma
