"""tracel-ai/burn#5373. A softplus took the exponential of its scaled input however large that was.
Once the exponential overflowed float32, the result was infinite and its gradient NaN, though the
right answer there is just the input."""

import math

import torch

OPTIONS = {"backward": True}


def reference(values, beta):
    return torch.nn.functional.softplus(values, beta)


def _softplus(values, beta, linear_above):
    assert beta > 0
    wide, tiles = torch.promote_types(values.dtype, torch.float32), []
    for tile in values.reshape(-1).to(wide).split(1024):
        scaled = tile * beta
        linear = scaled > linear_above
        curve = scaled.masked_fill(linear, 0.0).exp().log1p() / beta
        tiles.append(torch.where(linear, tile, curve))
    return torch.cat(tiles).view(values.shape).to(values.dtype)


def good(values, beta):
    return _softplus(values, beta, 20.0)


def bad(values, beta):
    return _softplus(values, beta, math.inf)


def example():
    torch.manual_seed(1)
    return torch.randn(16, 160), 1.0


def trigger():
    return torch.tensor([[-3.0, 0.5, 25.0, 120.0]]), 1.0
