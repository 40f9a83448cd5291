"""ROCm/aiter#5286. A matmul with few rows divides the depth among several workers, and a worker
only knew how to run full blocks. If its part is not a whole number of blocks, it also adds the
start of its neighbour's part. Neither the block scales nor the read beyond the operands is
rebuilt."""

import math

import torch

_BLOCK = 64


def reference(x, weight):
    return torch.nn.functional.linear(x, weight)


def _matmul(x, weight, *, clip):
    workers = 3 if len(x) <= 16 else 1
    part = math.ceil(x.shape[1] / workers)
    partials = torch.zeros(workers, len(x), len(weight))
    for worker, partial in enumerate(partials):
        for done in range(0, part, _BLOCK):
            first = worker * part + done
            block = slice(first, first + (min(_BLOCK, part - done) if clip else _BLOCK))
            partial.addmm_(x[:, block].float(), weight[:, block].float().T)
    return partials.sum(0).to(x.dtype)


def good(x, weight):
    return _matmul(x, weight, clip=True)


def bad(x, weight):
    return _matmul(x, weight, clip=False)


def example():
    torch.manual_seed(1)
    return torch.randn(12, 384).half(), torch.randn(40, 384).half()


def trigger():
    return torch.ones(2, 6).half(), torch.ones(3, 6).half()
