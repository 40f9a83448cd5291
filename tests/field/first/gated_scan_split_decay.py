"""pytorch/executorch#21417 (compare huggingface/transformers#48455). To use a matmul inside a
chunk, a gated linear attention put the accumulated decay on the queries and its inverse on the
keys. When the log decays of a chunk add up to less than about -88, the inverse is infinite in
float32. The delta rule of the real kernel is not rebuilt."""

import torch


def reference(query, key, value, log_gate):
    memory = torch.zeros(len(query), query.shape[2], value.shape[2])
    out = torch.empty_like(value)
    for t in range(query.shape[1]):
        memory = memory * log_gate[:, t, :, None].float().exp()
        memory = memory + key[:, t, :, None].float() * value[:, t, None].float()
        out[:, t] = (query[:, t, :, None].float() * memory).sum(1)
    return out


def _scores_by_pair(q, k, gate):
    step = torch.arange(q.shape[1])
    between = torch.where((step[:, None] > step)[..., None], gate[:, :, None], 0.0).cumsum(1)
    return (q[:, :, None] * between.exp() * k[:, None]).sum(3)


def _scores_by_matmul(q, k, gate):
    so_far = gate.cumsum(1)
    return torch.bmm(q * so_far.exp(), (k * so_far.neg().exp()).mT)


def _scan(query, key, value, log_gate, scores):
    memory = torch.zeros(len(query), query.shape[2], value.shape[2])
    out = value.new_empty(value.shape)
    for first in range(0, query.shape[1], 24):
        chunk = slice(first, first + 24)
        q, k, v, gate = (each[:, chunk].float() for each in (query, key, value, log_gate))
        so_far = gate.cumsum(1).exp()
        to_come = torch.nn.functional.pad(gate[:, 1:], (0, 0, 0, 1)).flip(1).cumsum(1).flip(1)
        out[:, chunk] = torch.bmm(q * so_far, memory) + torch.bmm(scores(q, k, gate).tril(), v)
        memory = memory * so_far[:, -1, :, None] + torch.bmm((k * to_come.exp()).mT, v)
    return out


def good(query, key, value, log_gate):
    return _scan(query, key, value, log_gate, _scores_by_pair)


def bad(query, key, value, log_gate):
    return _scan(query, key, value, log_gate, _scores_by_matmul)


def example():
    torch.manual_seed(1)
    query, key, value = torch.randn(2, 48, 8), torch.randn(2, 48, 8), torch.randn(2, 48, 12)
    return query, key, value, -torch.nn.functional.softplus(torch.randn(2, 48, 8))


def trigger():
    return *(torch.ones(1, 6, 2) for _ in range(3)), torch.full((1, 6, 2), -20.0)
