"""Loops for the calls that the plain formulas leave out: drafts, padding and skipped sequences."""

import itertools

import plain_pytorch
import torch


def convolve(x, state, weight, *, bias, activation, conv_state_indices, **options):
    starts, accepted = options["query_start_loc"], options["num_accepted_tokens"]
    tokens = x.reshape(len(x), -1)
    y = torch.zeros(tokens.shape, dtype=torch.float64)
    bounds = range(len(x) + 1) if starts is None else starts.tolist()
    for b, (first, end) in enumerate(itertools.pairwise(bounds)):
        row = b if conv_state_indices is None else int(conv_state_indices[b])
        if first == end or (conv_state_indices is not None and row == options["null_block_id"]):
            continue
        offset = 0 if accepted is None else max(int(accepted[b]) - 1, 0)
        inputs = torch.cat((state[row, offset : offset + len(weight) - 1], tokens[first:end]))
        y[first:end] = (inputs.double().unfold(0, len(weight), 1) * weight.double().T).sum(-1)
        state[row, : len(inputs) - 1] = inputs[1:]
    if bias is not None:
        y += bias
    return (y if activation == "none" else y * y.sigmoid()).to(x.dtype).reshape(x.shape)


def scatter(key, value, key_cache, value_cache, slots, **options):
    plain = plain_pytorch.FORMULAS["torch.ops.opgate.scatter_pa_kv_cache"]
    if bool((slots >= 0).all()):
        return plain(key, value, key_cache, value_cache, slots, **options)
    for token in (slots >= 0).nonzero().flatten().tolist():
        one = slice(token, token + 1)
        plain(key[one], value[one], key_cache, value_cache, slots[one], **options)
    return None


FORMULAS = plain_pytorch.FORMULAS | {
    "torch.ops.opgate.causal_conv1d_update": convolve,
    "torch.ops.opgate.scatter_pa_kv_cache": scatter,
}
