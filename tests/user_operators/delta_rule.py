"""The recurrent gated delta rule in plain PyTorch, as a provider or a plugin's golden has it."""

import torch


def step(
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
    out = value.new_empty(value.shape)
    first = 0
    for sequence, length in enumerate(actual_seq_lengths.tolist()):
        accepted = 1 if num_accepted_tokens is None else int(num_accepted_tokens[sequence])
        now = state[ssm_state_indices[first + accepted - 1]].float()
        for t in range(first, first + length):
            now = now if g is None else now * g[t].exp()[:, None, None]
            now = now if gk is None else now * gk[t].exp()[:, None]
            delta = beta[t].float()[:, None] * (value[t].float() - (now * k[t][:, None]).sum(-1))
            now = now + delta[..., None] * k[t][:, None]
            out[t] = (now * (q[t] * scale)[:, None]).sum(-1)
            state[ssm_state_indices[t]] = now.to(state.dtype)
        first += length
    return out


def ignores_slots(*tensors, ssm_state_indices, **options):
    """Right only where token i has slot i."""
    return step(*tensors, ssm_state_indices=torch.arange(len(ssm_state_indices)), **options)
