"""pytorch/pytorch#40302. A layer norm took the variance in one pass, as the mean of the squares
less the square of the mean. When a row varies little next to its mean, the two cancel in float32
and only rounding error is left."""

import torch
from torch.nn import functional


def reference(rows, weight, bias, eps):
    return functional.layer_norm(rows, rows.shape[-1:], weight, bias, eps)


def _normalise(rows, weight, bias, eps, *, one_pass):
    width = rows.shape[-1]
    assert weight.shape == bias.shape == (width,)
    assert width > 0
    wide = torch.promote_types(rows.dtype, torch.float32)

    def average(values):
        return sum(tile.sum(-1, keepdim=True) for tile in values.split(256, -1)) / width

    values = rows.to(wide)
    mean = average(values)
    centred = values - mean
    centred = centred - average(centred)
    if one_pass:
        variance = (average(values * values) - mean * mean).clamp(min=0)
    else:
        variance = average(centred * centred)
    return (centred * torch.rsqrt(variance + eps) * weight.to(wide) + bias.to(wide)).to(rows.dtype)


def good(rows, weight, bias, eps):
    return _normalise(rows, weight, bias, eps, one_pass=False)


def bad(rows, weight, bias, eps):
    return _normalise(rows, weight, bias, eps, one_pass=True)


def example():
    torch.manual_seed(1)
    return torch.randn(8, 768), torch.randn(768), torch.randn(768), 1e-5


def trigger():
    rows = 128 + torch.tensor([[-1.0, 1.0, 1.0, -1.0]]) / 128
    return rows, torch.ones(4), torch.zeros(4), 1e-5
