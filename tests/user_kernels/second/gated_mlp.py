"""A SwiGLU block with float32 weights, against a reference under autocast."""

import torch
import torch.nn.functional as F
from user_kernels.family import Family
from user_kernels.second.common import (
    LOG2E,
    ceil_div,
    depth,
    dims,
    dot,
    magnitude,
    randn,
    store,
    through,
    truncate,
    variants,
)

CASTS = {}


def reference(x, w_gate, w_up, w_down):
    with torch.autocast(x.device.type, dtype=x.dtype, enabled=x.element_size() == 2):
        return F.linear(F.silu(F.linear(x, w_gate)) * F.linear(x, w_up), w_down)


def kernel(x, w_gate, w_up, w_down, spill=False, ranks=1, bug=None):
    dtype = x.dtype
    if bug == "cast_weight_cached_by_address":
        key = w_down.data_ptr(), w_down.shape, w_down.stride(), dtype
        if key not in CASTS:  # The entry holds the weight, so no other tensor gets its address.
            CASTS.clear()
            CASTS[key] = w_down, w_down.to(dtype, copy=True)
        w_down = CASTS[key][1]
    if bug == "partial_input_tile_lost":
        x = x * (torch.arange(x.shape[1]) < x.shape[1] // 32 * 32)
    cast = truncate if bug == "weights_truncated" else torch.Tensor.to
    w_gate, w_up, w_down = (cast(w, dtype).T for w in (w_gate, w_up, w_down))
    how = {"tile": 2, "total": dtype} if bug == "accumulators_16_bit" else {}
    gate, up = (through(dot(x, w, **how), dtype, spill) for w in (w_gate, w_up))
    if bug == "gate_and_up_swapped":
        gate, up = up, gate
    act = F.gelu(gate) if bug == "gelu_for_silu" else gate / (1 + torch.exp2(-LOG2E * gate))
    hidden = truncate(act * up, dtype) if bug == "hidden_truncated" else (act * up).to(dtype)
    if bug == "last_hidden_unit_lost":
        hidden[:, -1] = 0
    if ranks > 1:
        how = {"tile": ceil_div(len(w_down), ranks), "partial": dtype}
    return store(dot(hidden, w_down, **how), dtype, bug)


def make(dtype, m, d, h, scale=1.0):
    weights = (randn(torch.float32, a, b, scale=b**-0.5) for a, b in ((h, d), (h, d), (d, h)))
    return randn(dtype, m, d, scale=scale), *weights


def sized(dtype, elements, rng):
    d, m = dims(elements, rng, 260)
    return make(dtype, m, d, depth(elements, rng, 400), magnitude(rng, -2, 2))


FAMILIES = [
    Family(
        "gated_mlp",
        reference,
        lambda dtype: make(dtype, 37, 160, 250),
        sized,
        correct=variants(
            kernel, fused_gate={}, spilled_gate={"spill": True}, tensor_parallel={"ranks": 2}
        ),
        subtle=variants(
            kernel,
            "output_1pct_high",
            "last_hidden_unit_lost",
            "hidden_truncated",
            "weights_truncated",
            "accumulators_16_bit",
        ),
        gross=variants(kernel, "gate_and_up_swapped", "gelu_for_silu"),
        hidden=variants(kernel, "cast_weight_cached_by_address", "partial_input_tile_lost"),
    )
]
