"""The zoo's operators as a user would bring them: a function, a reference and an ordinary example.

An example serves all the faults of its operator, and none was chosen for a fault.
"""

import itertools
from ctypes import c_double, c_float, c_int64

import torch
import torch.nn.functional as F
from zoo.c_calls import launch
from zoo.catalogue import CONV, ROTARY, SCATTER

DELTA = "recurrent_gated_delta_rule"
BSND = 1


def empty(tensor):
    return torch.empty(tensor.shape, dtype=tensor.dtype)


def normal(*shape):
    return torch.randn(shape).bfloat16()


def integers(*values):
    return torch.tensor(values, dtype=torch.int32)


def delta_kernel(
    query,
    key,
    value,
    state,
    *,
    beta,
    scale,
    actual_seq_lengths,
    ssm_state_indices,
    num_accepted_tokens=None,
    g=None,
    gk=None,
):
    out = empty(value)
    launch(
        "aclnnRecurrentGatedDeltaRule",
        *(query, key, value, beta, state, actual_seq_lengths, ssm_state_indices),
        *(g, gk, num_accepted_tokens, c_float(scale), out),
        file="zoo_on_ours",
    )
    return out


def delta_reference(
    query,
    key,
    value,
    state,
    *,
    beta,
    scale,
    actual_seq_lengths,
    ssm_state_indices,
    num_accepted_tokens=None,
    g=None,
    gk=None,
):
    group = value.shape[1] // key.shape[1]
    q, k = (each.float().repeat_interleave(group, 1) for each in (query, key))
    out = value.new_zeros(value.shape)
    bounds = [0, *itertools.accumulate(actual_seq_lengths.tolist())]
    for b, (first, end) in enumerate(itertools.pairwise(bounds)):
        if first == end:
            continue
        accepted = 1 if num_accepted_tokens is None else int(num_accepted_tokens[b])
        start = int(ssm_state_indices[first + accepted - 1])
        if start < 0:  # padding
            continue
        now = state[start].float()
        for t in range(first, end):
            now = now if g is None else now * g[t].exp()[:, None, None]
            now = now if gk is None else now * gk[t].exp()[:, None]
            delta = beta[t].float()[:, None] * (value[t].float() - (now * k[t][:, None]).sum(-1))
            now = now + delta[..., None] * k[t][:, None]
            out[t] = (now * (q[t] * scale)[:, None]).sum(-1)
            state[ssm_state_indices[t]] = now.to(state.dtype)
    return out


def delta_example():
    query, key = (F.normalize(torch.randn(6, 2, 32), dim=-1).bfloat16() for _ in range(2))
    return (query, key, normal(6, 4, 16), normal(8, 4, 16, 32)), {
        "beta": torch.rand(6, 4).bfloat16(),
        "scale": 32**-0.5,
        "actual_seq_lengths": integers(2, 1, 3),
        "ssm_state_indices": torch.randperm(8)[:6].int(),
        "num_accepted_tokens": integers(2, 1, 2),
        "g": -torch.rand(6, 4),
        "gk": -torch.rand(6, 4, 32),
    }


def conv_kernel(
    x,
    state,
    weight,
    *,
    bias=None,
    activation="silu",
    conv_state_indices=None,
    num_accepted_tokens=None,
    query_start_loc=None,
    null_block_id=-1,
):
    y = empty(x)
    launch(
        "aclnnCausalConv1dUpdate",
        *(x, weight, state, bias, query_start_loc, conv_state_indices, num_accepted_tokens),
        *(None, None, activation.encode(), c_int64(null_block_id), c_int64(-1), y),
    )
    return y


def conv_reference(
    x,
    state,
    weight,
    *,
    bias=None,
    activation="silu",
    conv_state_indices=None,
    num_accepted_tokens=None,
    query_start_loc=None,
    null_block_id=-1,
):
    tokens = x.reshape(len(x), -1)
    y = empty(tokens)  # a skipped sequence has no output
    bounds = range(len(x) + 1) if query_start_loc is None else query_start_loc.tolist()
    for b, (first, end) in enumerate(itertools.pairwise(bounds)):
        row = b if conv_state_indices is None else int(conv_state_indices[b])
        if conv_state_indices is not None and row == null_block_id:
            continue
        offset = 0 if num_accepted_tokens is None else max(int(num_accepted_tokens[b]) - 1, 0)
        inputs = torch.cat((state[row, offset : offset + len(weight) - 1], tokens[first:end]))
        sums = (inputs.float().unfold(0, len(weight), 1) * weight.float().T).sum(-1)
        sums = sums if bias is None else sums + bias.float()
        y[first:end] = sums if activation == "none" else F.silu(sums)
        state[row, : len(inputs) - 1] = inputs[1:]
    return y.reshape(x.shape)


def conv_example(activation):
    return (normal(6, 64), normal(8, 5, 64), normal(4, 64)), {
        "bias": normal(64),
        "activation": activation,
        "conv_state_indices": torch.randperm(8)[:3].int(),
        "num_accepted_tokens": integers(2, 1, 2),
        "query_start_loc": integers(0, 2, 3, 6),
        "null_block_id": -1,
    }


def empty_rstd(x, gamma):
    return torch.empty(x.shape[: -gamma.dim()] + (1,) * gamma.dim(), dtype=torch.float32)


def norm_kernel(x, gamma, epsilon):
    y, rstd = empty(x), empty_rstd(x, gamma)
    launch("aclnnRmsNorm", x, gamma, c_double(epsilon), y, rstd)
    return y, rstd


def norm_reference(x, gamma, epsilon):
    axes = tuple(range(-gamma.dim(), 0))
    rstd = torch.rsqrt(x.float().square().mean(axes, keepdim=True) + epsilon)
    return (x.float() * rstd * gamma.float()).to(x.dtype), rstd


def norm_example():
    return (normal(6, 64), normal(64)), {"epsilon": 1e-6}


def gemma_kernel(x, gamma, epsilon):
    y, rstd = empty(x), empty_rstd(x, gamma)
    launch("aclnnGemmaRmsNorm", x, gamma, c_double(epsilon), y, rstd)
    return y, rstd


def gemma_reference(x, gamma, epsilon):
    return norm_reference(x, 1 + gamma.float(), epsilon)


def add_norm_kernel(x1, x2, gamma, epsilon):
    y, rstd, x = empty(x1), empty_rstd(x1, gamma), empty(x1)
    launch("aclnnAddRmsNorm", x1, x2, gamma, c_double(epsilon), y, rstd, x)
    return y, rstd, x


def add_norm_reference(x1, x2, gamma, epsilon):
    x = x1.float() + x2.float()
    y, rstd = norm_reference(x, gamma, epsilon)
    return y.to(x1.dtype), rstd, x.to(x1.dtype)


def add_norm_example():
    return (normal(6, 64), normal(6, 64), normal(64)), {"epsilon": 1e-6}


def swi_glu_kernel(x, dim):
    shape = list(x.shape)
    shape[dim] //= 2
    out = torch.empty(shape, dtype=x.dtype)
    launch("aclnnSwiGlu", x, c_int64(dim), out)
    return out


def swi_glu_reference(x, dim):
    gate, up = x.float().chunk(2, dim)
    return (F.silu(gate) * up).to(x.dtype)


def swi_glu_example():
    return (normal(6, 128),), {"dim": -1}


def rotary_kernel(query, key, cos, sin, rotary_mode):
    launch("aclnnApplyRotaryPosEmbV2", query, key, cos, sin, c_int64(BSND), rotary_mode.encode())


def rotary_reference(query, key, cos, sin, rotary_mode):
    width = cos.shape[-1]
    groups = {"half": 1, "quarter": 2, "interleave": width // 2}[rotary_mode]
    for whole in (query, key):
        x = whole[..., :width].float()
        front, back = x.unflatten(-1, (groups, 2, -1)).unbind(-2)
        turned = torch.stack((-back, front), -2).flatten(-3)
        whole[..., :width] = x * cos.float() + turned * sin.float()


def rotary_example(mode):
    angles = torch.randn(2, 5, 1, 64)
    tables = angles.cos().bfloat16(), angles.sin().bfloat16()
    return (normal(2, 5, 6, 64), normal(2, 5, 3, 64), *tables), {"rotary_mode": mode}


def scatter_kernel(key, value, key_cache, value_cache, slot_mapping, cache_mode):
    launch(
        "aclnnScatterPaKvCache",
        *(key, key_cache, slot_mapping, value, value_cache, None, None, None),
        *(cache_mode.encode(), None, None, None),
    )


def scatter_reference(key, value, key_cache, value_cache, slot_mapping, cache_mode):
    for source, cache in ((key, key_cache), (value, value_cache)):
        blocks = cache.transpose(1, 2) if cache_mode == "PA_NZ" else cache
        size = blocks.shape[1]
        rows = source.reshape(len(source), *blocks.shape[2:])
        blocks[slot_mapping // size, slot_mapping % size] = rows


def scatter_example(mode):
    shape = (5, 4, 8, 16) if mode == "PA_NZ" else (5, 8, 2, 32)
    tensors = normal(6, 2, 32), normal(6, 2, 32), normal(*shape), normal(*shape)
    return (*tensors, torch.randperm(40)[:6]), {"cache_mode": mode}


# The kernel, the reference, the example, and the values of an option that is a string.
OPERATORS = {
    DELTA: (delta_kernel, delta_reference, delta_example),
    CONV: (conv_kernel, conv_reference, conv_example, "silu", "none"),
    "rms_norm": (norm_kernel, norm_reference, norm_example),
    "gemma_rms_norm": (gemma_kernel, gemma_reference, norm_example),
    "add_rms_norm": (add_norm_kernel, add_norm_reference, add_norm_example),
    "swi_glu": (swi_glu_kernel, swi_glu_reference, swi_glu_example),
    ROTARY: (rotary_kernel, rotary_reference, rotary_example, "half", "interleave", "quarter"),
    SCATTER: (scatter_kernel, scatter_reference, scatter_example, "Norm", "PA_NZ"),
}
