"""Kernels of Liger and flash-linear-attention, from `pip install liger-kernel fla-core`."""

import pytest
import torch
import torch.nn.functional as F

import opgate


def test_ligers_softmax_and_its_gradient(device):
    kernel = pytest.importorskip("liger_kernel.ops.softmax").LigerSoftmaxFunction.apply
    x = torch.randn(6, 100, dtype=torch.float16, device=device)
    opgate.verify(kernel, lambda x: x.softmax(-1), (x,), backward=True)


def test_ligers_cross_entropy_destroys_its_logits(device):
    function = pytest.importorskip("liger_kernel.ops.cross_entropy").LigerCrossEntropyFunction

    def kernel(logits, target):
        return function.apply(logits, target, None)[0]

    def reference(logits, target):
        return F.cross_entropy(logits, target)

    args = torch.randn(6, 100, device=device), torch.randint(100, (6,), device=device)
    with pytest.raises(opgate.GateFailure, match="pass scratch='logits'"):
        opgate.verify(kernel, reference, args, backward=True)
    opgate.verify(kernel, reference, args, backward=True, scratch="logits", skip="layouts")


def test_the_recurrent_delta_rule_of_flash_linear_attention(device):
    fused = pytest.importorskip("fla.ops.gated_delta_rule").fused_recurrent_gated_delta_rule

    def kernel(q, k, v, g, beta):
        return fused(q, k, v, g=g, beta=beta, scale=1.0, output_final_state=True)

    def reference(q, k, v, g, beta):
        state, outputs = q.new_zeros(1, 2, 16, 16, dtype=torch.float32), []
        for step in zip(*(each.float().unbind(1) for each in (q, k, v, g, beta)), strict=True):
            query, key, value, gate, rate = step
            state = state * gate.exp()[..., None, None]
            change = (value - (state * key[..., None]).sum(-2)) * rate[..., None]
            state = state + key[..., None] * change[..., None, :]
            outputs.append((state * query[..., None]).sum(-2))
        return torch.stack(outputs, 1).to(v.dtype), state

    q, k, v = torch.randn(3, 1, 6, 2, 16, device=device)
    g, beta = torch.rand(2, 1, 6, 2, device=device)
    args = q.half(), F.normalize(k, dim=-1).half(), v.half(), -g, beta.half()
    opgate.verify(kernel, reference, args)
