from functools import partial

import pytest
import torch
import torch.nn.functional as F
from contracts.proofs import (
    assert_agrees,
    assert_each_convention_is_named,
    assert_right,
    assert_wrong,
    contracts,
    published,
)

layer_norm = contracts.layer_norm
FAULTS = ["tail", "padding_counts", "saturates", "narrow_sum", "first_mean", "scale"]


def total_of(x, fault):
    total = torch.zeros(len(x), 1)
    for tile in x.split(1 if fault == "narrow_sum" else 64, -1):
        if fault != "tail" or tile.shape[1] == min(64, x.shape[1]):
            total = total + tile.sum(-1, True)
        total = total.bfloat16().float() if fault == "narrow_sum" else total
    return total / (-(-x.shape[1] // 64) * 64 if fault == "padding_counts" else x.shape[1])


def tiled(x, weight, bias, fault=""):
    mean = total_of(x.float(), fault)
    centred = x - (mean[:1] if fault == "first_mean" else mean)
    squares = centred.square().clamp(max=65504 if fault == "saturates" else None, min=0)
    scale = (total_of(squares, fault) + 1e-5).rsqrt() * (1.01 if fault == "scale" else 1)
    return (centred * scale * weight + bias).to(x.dtype)


def fused_add(x, residual, weight):
    total = x.float() + residual
    out = total * (total_of(total.square(), "") + 1e-6).rsqrt() * weight
    return out.to(x.dtype), total.to(x.dtype)


def test_a_tiled_kernel_passes():
    assert_right(tiled, layer_norm(), is_probed=True)
    assert_right(fused_add, layer_norm("flashinfer", adds_residual=True))


@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_kernel_fails(fault):
    assert_wrong(partial(tiled, fault=fault), layer_norm())


def test_it_agrees_with_pytorch():
    assert_agrees(lambda x, *rest: F.layer_norm(x, x.shape[-1:], *rest), layer_norm("torch"))
    contract = layer_norm("torch_rms", dtype=torch.float32)
    x, weight = contract.example()[0]
    assert_agrees(
        lambda x, weight: F.rms_norm(x, x.shape[-1:], weight), contract, (x / 1024, weight)
    )


@pytest.mark.parametrize("model", ["llama", "gemma"])
def test_it_agrees_with_transformers(model):
    module = published(f"transformers.models.{model}.modeling_{model}")

    def theirs(x, weight):
        norm = getattr(module, f"{model.title()}RMSNorm")(len(weight))
        norm.weight.data = weight
        return norm(x)

    assert_agrees(theirs, layer_norm(model))


def test_each_convention_is_named():
    x, weight, bias = layer_norm(dtype=torch.float32).example()[0]
    faint = x / 256, weight, bias
    other = {"centers": False, "weight_offset": 1}
    assert_each_convention_is_named(
        (layer_norm(), faint), (layer_norm("annotated_transformer", **other), faint)
    )
