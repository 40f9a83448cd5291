"""The convolution update in plain PyTorch, for one token a sequence and none that is skipped."""

import torch
from torch import Tensor


def causal_conv1d_update(
    x: Tensor,
    state: Tensor,
    weight: Tensor,
    *,
    bias: Tensor | None,
    activation: str,
    conv_state_indices: Tensor | None,
    **_: object,
) -> Tensor:
    rows = slice(len(x)) if conv_state_indices is None else conv_state_indices
    history = state[:, : len(weight) - 1]
    window = torch.cat((history[rows], x), 1)
    history[rows] = window[:, 1:]
    y = (window.float() * weight).sum(1, keepdim=True)
    if bias is not None:
        y = y + bias
    return (y if activation == "none" else torch.nn.functional.silu(y)).to(x.dtype)


FORMULAS = {"causal_conv1d_update": causal_conv1d_update}
