"""Published Triton kernels, each with its own reference and a small example.

usage: python -m verify.published [NAME...]
"""

import os
import sys
from importlib import import_module

import numpy as np
import torch
import torch.nn.functional as F
from support import BUILD
from user_kernels.probing import report_of
from user_kernels.scores import in_parallel

# Each gives (kernel, reference, args, kwargs, options) for verify.
CALLS = {}
# Those that fail, each by a fault of its own, which its source shows.
FAULTS = {
    "liger_group_norm": "It takes the variance as the mean square less the squared mean, which "
    "is negative or far off for data far from zero",
    "liger_rope": "It turns its inputs in place where they have one head or one token, since its "
    "copy is then no copy",
    "liger_cross_entropy": "Its gradient is wrong for logits whose last axis has a stride",
}


def call(function):
    def seeded():
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            return function()

    CALLS[function.__name__] = seeded
    return function


def halves(*shapes):
    return tuple(torch.randn(shape).half() for shape in shapes)


def interpreted(function):
    """A NumPy function, for the tensors of Triton's interpreter."""
    import triton.language as tl
    from triton.runtime.interpreter import TensorHandle

    return lambda x: tl.tensor(TensorHandle(function(x.handle.data), x.handle.dtype), x.type)


def liger(file, name):
    module = import_module(f"liger_kernel.ops.{file}")
    # The interpreter has no libdevice: each of its functions returns None there.
    for missing, function in {"rsqrt": lambda x: 1 / np.sqrt(x), "tanh": np.tanh}.items():
        if hasattr(module, missing):
            setattr(module, missing, interpreted(function))
    return getattr(module, f"Liger{name}Function").apply


def give_a_timer(kernel):
    """Triton's own timer needs a GPU. Under this one all configurations tie, and the first wins."""
    while not hasattr(kernel, "configs"):
        kernel = kernel.fn
    kernel.do_bench = lambda launch, quantiles: [1.0] * len(quantiles)


@call
def liger_rms_norm():
    function = liger("rms_norm", "RMSNorm")

    def kernel(x, weight, eps):
        return function(x, weight, eps)

    def reference(x, weight, eps):
        return F.rms_norm(x, x.shape[-1:], weight, eps)

    # Its docstring says that it stores the gradient of x in the incoming one.
    options = {"backward": True, "scratch": "grad_output"}
    return kernel, reference, halves((3, 96), (96,)), {"eps": 1e-6}, options


@call
def liger_layer_norm():
    function = liger("layer_norm", "LayerNorm")

    def kernel(x, weight, bias, eps):
        return function(x, weight, bias, eps)

    def reference(x, weight, bias, eps):
        return F.layer_norm(x, x.shape[-1:], weight, bias, eps)

    return kernel, reference, halves((3, 96), (96,), (96,)), {"eps": 1e-5}, {}


@call
def liger_group_norm():
    function = liger("group_norm", "GroupNorm")

    def kernel(x, weight, bias, groups, eps):
        return function(x, weight, bias, x.shape[1], groups, eps)

    def reference(x, weight, bias, groups, eps):
        return F.group_norm(x, groups, weight, bias, eps)

    args = torch.randn(2, 6, 20), torch.randn(6), torch.randn(6)
    return kernel, reference, args, {"groups": 3, "eps": 1e-5}, {}


@call
def liger_softmax():
    def reference(x):
        return x.softmax(-1)

    return liger("softmax", "Softmax"), reference, halves((3, 100)), {}, {"backward": True}


@call
def liger_swiglu():
    def reference(x):
        gate, up = x.chunk(2, -1)
        return F.silu(gate) * up

    # LigerSiLUMulFunction calls .to() on a float argument, which the interpreter leaves a float.
    kernel = liger("swiglu", "FusedGateUpSiLUMul")
    return kernel, reference, halves((3, 192)), {}, {"backward": True}


@call
def liger_geglu():
    def reference(gate, up):
        return F.gelu(gate, approximate="tanh") * up

    return liger("geglu", "GELUMul"), reference, halves((3, 96), (3, 96)), {}, {}


@call
def liger_dyt():
    def reference(x, alpha, gamma, beta):
        return gamma * torch.tanh(alpha * x) + beta

    give_a_timer(import_module("liger_kernel.ops.dyt")._dyt_fwd_kernel)
    x, gamma, beta = halves((3, 96), (96,), (96,))
    return liger("dyt", "DyT"), reference, (x, torch.tensor([0.5]).half(), gamma, beta), {}, {}


@call
def liger_rope():
    def reference(q, k, cos, sin):
        def turn(x):
            first, second = x.chunk(2, -1)
            return x * cos[:, None] + torch.cat([-second, first], -1) * sin[:, None]

        return turn(q), turn(k)

    # As in Llama, the second half of a table repeats the first. The kernel reads only the first.
    angles = (torch.arange(3)[:, None] * 1e4 ** -(torch.arange(8) / 8)).repeat(1, 1, 2)
    args = *halves((1, 4, 3, 16), (1, 2, 3, 16)), angles.cos().half(), angles.sin().half()
    return liger("rope", "Rope"), reference, args, {}, {}


@call
def liger_cross_entropy():
    function = liger("cross_entropy", "CrossEntropy")

    def kernel(logits, target):
        return function(logits, target, None)[0]

    def reference(logits, target):
        return F.cross_entropy(logits, target)

    # It stores the gradient in the logits, to save memory.
    options = {"backward": True, "scratch": "logits"}
    return kernel, reference, (torch.randn(3, 100), torch.randint(100, (3,))), {}, options


@call
def liger_kl_div():
    def reference(predicted, target):
        return F.kl_div(predicted, target, reduction="batchmean")

    args = torch.randn(3, 100).log_softmax(-1), torch.randn(3, 100).softmax(-1)
    return liger("kl_div", "KLDivLoss"), reference, args, {}, {}


@call
def liger_relu_squared():
    def reference(x):
        return F.relu(x).square()

    kernel = liger("relu_squared", "ReLUSquared")
    return kernel, reference, halves((3, 96)), {}, {"backward": True}


def delta_inputs():
    """q, k and v as (batch, time, heads, width), and beta."""
    q, k, v, beta = halves((1, 3, 2, 16), (1, 3, 2, 16), (1, 3, 2, 8), (1, 3, 2))
    return q, F.normalize(k, dim=-1), v, beta.sigmoid()


@call
def fla_gated_delta_rule():
    from fla.ops.gated_delta_rule import fused_recurrent_gated_delta_rule as fused
    from fla.ops.gated_delta_rule.naive import naive_recurrent_gated_delta_rule as naive

    def kernel(q, k, v, beta, g, **kwargs):
        return fused(q, k, v, g=g, beta=beta, **kwargs)

    args = *delta_inputs(), F.logsigmoid(torch.randn(1, 3, 2))
    kwargs = {"initial_state": torch.randn(1, 2, 16, 8), "output_final_state": True}
    return kernel, naive, args, kwargs, {}


@call
def fla_delta_rule():
    from fla.ops.delta_rule import fused_recurrent_delta_rule as fused
    from fla.ops.delta_rule.naive import delta_rule_recurrence as naive

    def reference(q, k, v, beta, **kwargs):
        # It takes the heads before the time.
        output, state = naive(*(each.transpose(1, 2) for each in (q, k, v, beta)), **kwargs)
        return output.transpose(1, 2), state

    return fused, reference, delta_inputs(), {"output_final_state": True}, {}


@call
def fla_gla():
    from fla.ops.common.fused_recurrent import fused_recurrent_fwd_kernel
    from fla.ops.gla import fused_recurrent_gla as fused
    from fla.ops.gla.naive import naive_recurrent_gla as naive

    give_a_timer(fused_recurrent_fwd_kernel)
    q, k, v, gate = halves((1, 3, 2, 16), (1, 3, 2, 16), (1, 3, 2, 8), (1, 3, 2, 16))
    return fused, naive, (q, k, v, F.logsigmoid(gate)), {"output_final_state": True}, {}


@call
def fla_hgrn():
    from fla.ops.hgrn import fused_recurrent_hgrn as fused
    from fla.ops.hgrn.fused_recurrent import fused_recurrent_hgrn_fwd_kernel
    from fla.ops.hgrn.naive import naive_recurrent_hgrn as naive

    give_a_timer(fused_recurrent_hgrn_fwd_kernel)
    args = torch.randn(2, 5, 24), F.logsigmoid(torch.randn(2, 5, 24))
    return fused, naive, args, {"initial_state": torch.randn(2, 24), "output_final_state": True}, {}


@call
def fla_layer_norm():
    module = import_module("fla.modules.norm.layernorm")
    give_a_timer(module.layer_norm_fwd_kernel)
    give_a_timer(module.layer_norm_fwd_kernel_row)
    return module.layer_norm, module.layer_norm_ref, halves((6, 96), (96,), (96,)), {}, {}


@call
def fla_gated_rms_norm():
    from fla.modules.norm.layernorm_gated import rms_norm_ref, rmsnorm_fn

    x, weight, gate = halves((3, 96), (96,), (3, 96))
    return rmsnorm_fn, rms_norm_ref, (x, weight, None, gate), {}, {}


@call
def fla_rotary():
    from fla.modules.rotary import ops

    give_a_timer(ops.rotary_embedding_kernel)
    angles = torch.arange(5)[:, None] * 1e4 ** -(torch.arange(8) / 8)
    args = *halves((1, 5, 2, 16)), angles.cos().half(), angles.sin().half()
    return ops.rotary_embedding, ops.rotary_embedding_ref, args, {}, {}


def verdict_on(name):
    """Only in a process that has not yet imported Triton."""
    os.environ["TRITON_INTERPRET"] = "1"
    sys.path.append(str(BUILD / "published"))
    kernel, reference, args, kwargs, options = CALLS[name]()
    report = report_of(kernel, reference, args, kwargs=kwargs, **options)
    print(f"{name}: {report}", flush=True)
    return str(report) * any(row.failed for row in report.rows)


def failures(names=CALLS):
    texts = zip(names, in_parallel(verdict_on, names), strict=True)
    return {name: text for name, text in texts if text}


if __name__ == "__main__":
    print("Those that fail:", *failures(sys.argv[1:] or CALLS))
