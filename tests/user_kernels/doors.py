"""The zoo as cases: one kernel and one golden, which an attribute sends to the zoo's own."""

import functools

import torch
from torch.utils._pytree import tree_flatten, tree_unflatten
from user_kernels.scores import all_families
from user_kernels.zoo import DTYPES

__spec__ = {"*": "Zoo"}


@functools.cache
def example(family, which):
    """Its dense tensors, and a function that puts others in their places."""
    torch.manual_seed(0)
    leaves, tree = tree_flatten(list(all_families().values())[family].example(DTYPES[which]))
    places = [place for place, each in enumerate(leaves) if isinstance(each, torch.Tensor)]

    def with_tensors(tensors):
        others = dict(zip(places, tensors, strict=True))
        return tree_unflatten([others.get(place, each) for place, each in enumerate(leaves)], tree)

    return [leaves[place].detach().contiguous().clone() for place in places], with_tensors


def kernels_of(family):
    found = list(all_families().values())[family]
    return [*found.correct, *found.subtle, *found.gross]


def kernel(*tensors, family, which, number):
    return kernels_of(family)[number](*example(family, which)[1](tensors))


def reference(*tensors, family, which, number):
    return list(all_families().values())[family].reference(*example(family, which)[1](tensors))


class Zoo:
    golden = reference

    def customize_inputs(*tensors, family, which, number):
        for tensor, given in zip(tensors, example(family, which)[0], strict=True):
            tensor.copy_(given)
