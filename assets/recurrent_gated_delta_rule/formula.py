"""The delta rule in plain PyTorch, for one token a sequence and none that is padding."""

import torch
from torch import Tensor


def recurrent_gated_delta_rule(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    state: Tensor,
    *,
    beta: Tensor,
    scale: float,
    ssm_state_indices: Tensor,
    g: Tensor | None,
    gk: Tensor | None,
    **_: object,
) -> Tensor:
    q, k = (
        x.float().repeat_interleave(value.shape[1] // key.shape[1], 1)[:, :, None]
        for x in (query, key)
    )
    s = state[ssm_state_indices].float()
    if g is not None:
        s = s * g.exp()[..., None, None]
    if gk is not None:
        s = s * gk.exp()[:, :, None]
    delta = beta[..., None] * (value - (s * k).sum(-1))
    s = torch.addcmul(s, delta[..., None], k)
    state[ssm_state_indices] = s.to(state.dtype)
    return (s * (q * scale)).sum(-1).to(value.dtype)


FORMULAS = {"recurrent_gated_delta_rule": recurrent_gated_delta_rule}
