"""HazyResearch/HipKittens#64, where the kernel was sound. Its test allowed a bfloat16 matmul 1% of
each result and nothing absolute. A long sum that ends close to zero moves by more than 1% of itself
when its terms are added in another order."""

import torch

bad = None


def reference(x, weight):
    return torch.nn.functional.linear(x, weight)


def good(x, weight):
    lanes = torch.zeros(2, len(x), len(weight))
    for step, first in enumerate(range(0, x.shape[1], 48)):
        block = slice(first, first + 48)
        lanes[step % 2].addmm_(x[:, block].float(), weight[:, block].float().T)
    return lanes.sum(0).to(x.dtype)


def example():
    torch.manual_seed(1)
    return torch.randn(48, 3072).bfloat16(), torch.randn(56, 3072).bfloat16()


def trigger():
    """Each product has its negative elsewhere in the row, so all exact results are zero."""
    torch.manual_seed(1)
    x, weight = torch.randn(3, 1536).bfloat16(), torch.randn(4, 1536).bfloat16()
    return torch.hstack([x, -x.flip(1)]), torch.hstack([weight, weight.flip(1)])
