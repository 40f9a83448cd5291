"""Hugging Face transformers' recurrent gated delta rule, behind opgate's signature.

e2e_runner -i cases.csv --import transformers_provider.py --provider hf=transformers_provider.step
"""

import torch
from transformers.models.qwen3_next.modeling_qwen3_next import torch_recurrent_gated_delta_rule


def step(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    state: torch.Tensor,
    *,
    beta: torch.Tensor,
    scale: float | None,
    actual_seq_lengths: torch.Tensor,
    ssm_state_indices: torch.Tensor,
    num_accepted_tokens: torch.Tensor | None,
    g: torch.Tensor | None,
    gk: torch.Tensor | None,
) -> torch.Tensor:
    # It has a key head for each value head, its own scale, and no decay per channel.
    group = value.shape[1] // key.shape[1]
    q, k = (each.float().repeat_interleave(group, 1) for each in (query, key))
    q = q if scale is None else q * (scale * key.shape[2] ** 0.5)
    g = torch.zeros(beta.shape) if g is None else g
    out = value.new_empty(value.shape)
    first = 0
    for sequence, length in enumerate(actual_seq_lengths.tolist()):
        accepted = 1 if num_accepted_tokens is None else int(num_accepted_tokens[sequence])
        now = state[ssm_state_indices[first + accepted - 1]].float().mT[None]
        # A token at a time, since each token's state is kept.
        for token in range(first, first + length):
            now = now if gk is None else now * gk[token].exp()[..., None]
            inputs = (each[None, token : token + 1].float() for each in (q, k, value, g, beta))
            result, now = torch_recurrent_gated_delta_rule(*inputs, now, output_final_state=True)
            out[token] = result[0, 0]
            state[ssm_state_indices[token]] = now[0].mT
        first += length
    return out
