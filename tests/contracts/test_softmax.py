from functools import partial

import pytest
import torch
from contracts.proofs import (
    assert_agrees,
    assert_each_convention_is_named,
    assert_right,
    assert_wrong,
    contracts,
)

FAULTS = ["tail", "no_rescale", "zero_maximum", "padding_counts", "narrow_sum", "scale"]


def online(x, fault=""):
    top = torch.full((len(x), 1), 0.0 if fault == "zero_maximum" else -torch.inf)
    total = torch.zeros_like(top)
    for tile in x.float().split(1 if fault == "narrow_sum" else 64, -1):
        if fault == "tail" and tile.shape[1] < 64 < x.shape[1]:
            break
        if fault == "padding_counts":
            tile = torch.nn.functional.pad(tile, (0, 64 - tile.shape[1]))
        before, top = top, top.maximum(tile.amax(-1, True))
        total = total * (1 if fault == "no_rescale" else (before - top).exp())
        total = total + (tile - top).exp().sum(-1, True)
        total = total.bfloat16().float() if fault == "narrow_sum" else total
    return ((x - top).exp() * (1.01 if fault == "scale" else 1) / total).to(x.dtype)


def test_a_tiled_kernel_passes():
    assert_right(online, contracts.softmax(), is_probed=True)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_kernel_fails(fault):
    assert_wrong(partial(online, fault=fault), contracts.softmax())


def test_it_agrees_with_pytorch():
    assert_agrees(partial(torch.softmax, dim=-1), contracts.softmax(), backward=True)
    contract = contracts.softmax(dim=0, log=True, dtype=torch.float32)
    assert_agrees(torch.log_softmax, contract.mapped("x", "dim"))


def test_each_convention_is_named():
    assert_each_convention_is_named(
        contracts.softmax(), contracts.softmax(dim=0, log=True, scale=0.5)
    )
