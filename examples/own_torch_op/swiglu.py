"""A custom operator with its reference, and a twin with a fault in its tail."""

import torch


def reference(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.silu(gate) * up


@torch.library.custom_op("example::swiglu", mutates_args=())
def swiglu(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    out = gate.new_empty(gate.shape)
    return out.copy_(gate.float() * torch.sigmoid(gate.float()) * up.float())


@torch.library.custom_op("example::faulty_swiglu", mutates_args=())
def faulty_swiglu(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    out = gate.new_empty(gate.shape)
    whole = gate.shape[-1] // 8 * 8
    out[:, :whole] = swiglu(gate, up)[:, :whole]
    return out


@swiglu.register_fake
@faulty_swiglu.register_fake
def _(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    return gate.new_empty(gate.shape)
