"""Small layers with a fault that can be set, and what the tests of watch share."""

import pytest
import torch
from torch import nn
from user_kernels.zoo import opgate

__all__ = ["opgate"]
WIDTH = 32


def rms(x, weight):
    return x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * weight


def saturating_rms(x, weight):
    return x * (x.square().clamp(max=65504).mean(-1, keepdim=True) + 1e-6).rsqrt() * weight


def fused_rms(x, weight):
    return nn.functional.rms_norm(x, weight.shape, weight, 1e-6)


class PlainNorm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.linspace(0.5, 1.5, WIDTH))

    def forward(self, x):
        return rms(x, self.weight)


class Norm(PlainNorm):
    def __init__(self, kernel=fused_rms):
        super().__init__()
        self.kernel = kernel

    def forward(self, x):
        return self.kernel(x, self.weight)


REFERENCES = {Norm: PlainNorm.forward}


def stack(*norms):
    """Its norms are the modules 0, 2, 4 and so on."""
    torch.manual_seed(0)
    return nn.Sequential(*(layer for each in norms for layer in (each, nn.Linear(WIDTH, WIDTH))))


def rows(count=4, seed=0):
    return torch.randn(count, WIDTH, generator=torch.Generator().manual_seed(seed))


def watched(model, inputs, references=REFERENCES, **options):
    with opgate.watch(model, references, **options) as seen, torch.no_grad():
        for each in inputs:
            model(each)
    return seen


def failure_of(seen):
    with pytest.raises(opgate.GateFailure) as raised:
        seen.check()
    return raised.value.report


def outcomes(report):
    return {row.name: row.outcome for row in report.rows}
