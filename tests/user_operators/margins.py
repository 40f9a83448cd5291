"""Measures the bound that a replay has of a Python golden: python -m user_operators.margins."""

import sys
from functools import partial

import torch
import torch.nn.functional as F
from support import LIB

sys.path.insert(0, str(LIB / "python"))
from opgate.ensemble.example import Example
from opgate.reference.bounds import bounds_of

UNIT = 2.0**-24
SEEDS = 40


def added_up(terms, stride=1):
    """Over the last axis: one after another, in `stride` lanes."""
    total = torch.zeros_like(terms[..., :stride])
    for start in range(0, terms.shape[-1], stride):
        total = total + terms[..., start : start + stride]
    return total.sum(-1)


def product(a, b, stride=1):
    return added_up(a[..., :, None, :] * b.mT[..., None, :, :], stride)


def softmax(x, stride=1):
    weights = torch.exp2((x - x.amax(-1, keepdim=True)) * 1.4426950408889634)
    return weights * (1 / added_up(weights, stride))[..., None]


def layer_norm(x, stride):
    centred = x - added_up(x, stride)[..., None] / x.shape[-1]
    return centred * torch.rsqrt(
        added_up(centred * centred, stride)[..., None] / x.shape[-1] + 1e-5
    )


def scan(x, stride):
    sums = [x[..., 0]]
    for index in range(1, x.shape[-1]):
        sums.append(sums[-1] + x[..., index])
    return torch.stack(sums, -1)


# The golden, a kernel that rounds in another order, the shapes, and the range of the data.
KINDS = {
    "sum of 4,096": (lambda x: x.sum(-1), added_up, [(64, 4096)], (-2, 2)),
    "one sum of 4,096": (lambda x: x.sum(-1), added_up, [(4096,)], (-2, 2)),
    "sum of 4,096, one sign": (lambda x: x.sum(-1), added_up, [(64, 4096)], (0, 2)),
    "matmul, K = 1,024": (torch.matmul, product, [(32, 1024), (1024, 32)], (-2, 2)),
    "relu of matmul": (
        lambda a, b: (a @ b).relu(),
        lambda a, b, stride: product(a, b, stride).relu(),
        [(64, 256), (256, 64)],
        (-2, 2),
    ),
    "cumsum of 1,024": (lambda x: x.cumsum(-1), scan, [(32, 1024)], (-2, 2)),
    "softmax": (lambda x: x.softmax(-1), softmax, [(32, 1024)], (-20, 20)),
    "layer norm": (lambda x: F.layer_norm(x, x.shape[-1:]), layer_norm, [(32, 1024)], (-1, 3)),
    "attention": (
        F.scaled_dot_product_attention,
        lambda q, k, v, stride: product(softmax(product(q, k.mT, stride) / 8, stride), v, stride),
        [(1, 64, 64)] * 3,
        (-2, 2),
    ),
    "gelu": (F.gelu, lambda x, stride: x * torch.erfc(-x * 0.5**0.5) / 2, [(16384,)], (-6, 6)),
    "exp": (torch.exp, lambda x, stride: torch.exp2(x * 1.4426950408889634), [(16384,)], (-80, 80)),
}


def errors(golden, kernel, shapes, limits, seed):
    """In roundoffs of the magnitude: of correct kernels, and of one with float16 inputs."""
    generator = torch.Generator().manual_seed(seed)
    inputs = [torch.empty(shape).uniform_(*limits, generator=generator) for shape in shapes]
    tensors = {str(place): each for place, each in enumerate(inputs)}
    example = Example(
        lambda each: {"result": golden(*each.values())}, tensors, torch.device("cpu"), None, None
    )
    exact = example.run.outputs["result"]
    ensemble, levels = example.golden_for({"result": torch.float32})
    magnitudes, _ = bounds_of(ensemble, levels[0])["result"]

    def worst(function, tensors):
        return float(((function(*tensors) - exact).abs() / (UNIT * magnitudes)).max())

    correct = max(worst(partial(kernel, stride=stride), inputs) for stride in (1, 8))
    return correct, worst(golden, [each.half().float() for each in inputs])


def margins():
    for name, kind in KINDS.items():
        correct, narrow = zip(*(errors(*kind, seed) for seed in range(SEEDS)), strict=True)
        yield name, max(correct), min(narrow)


if __name__ == "__main__":
    print(
        "| Golden | Correct kernels, at most | Inputs rounded to float16, at least |\n|---|---|---|"
    )
    for row in margins():
        print("| {} | {:.0f} | {:,.0f} |".format(*row))
