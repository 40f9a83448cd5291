"""vllm-project/vllm#53877. The write strength of a gated delta rule, a float32 sigmoid, was rounded
to the 16-bit dtype of its logit before use. That puts an error of up to 0.4% into every write to a
float32 state: too little for a tolerance of 2%, but it grows with each decoded token."""

import torch


def reference(memory, query, key, value, write_logit, log_decay):
    k = key.float().unsqueeze(-1)
    faded = memory.float() * log_decay.float().exp()[..., None, None]
    miss = value.float().unsqueeze(-2) - k.mT @ faded
    written = faded + k @ (torch.sigmoid(write_logit.float())[..., None, None] * miss)
    read = (query.float().unsqueeze(-2) @ written).squeeze(-2)
    return read.to(value.dtype), written.to(memory.dtype)


def _step(memory, query, key, value, write_logit, log_decay, gate_dtype):
    strength = torch.sigmoid(write_logit.float()).to(gate_dtype).float()
    read, written = value.new_empty(value.shape), memory.new_empty(memory.shape)
    for head in range(memory.shape[1]):
        q, k = query[:, head, :, None].float(), key[:, head, :, None].float()
        tile = memory[:, head].float() * log_decay[:, head, None, None].float().exp()
        miss = value[:, head].float() - (k * tile).sum(1)
        tile += k * (strength[:, head, None] * miss)[:, None]
        read[:, head], written[:, head] = (q * tile).sum(1), tile
    return read, written


def good(memory, query, key, value, write_logit, log_decay):
    return _step(memory, query, key, value, write_logit, log_decay, torch.float32)


def bad(memory, query, key, value, write_logit, log_decay):
    return _step(memory, query, key, value, write_logit, log_decay, write_logit.dtype)


def example():
    torch.manual_seed(1)
    query, key, value = ((torch.randn(2, 4, width) / 5).bfloat16() for width in (24, 24, 40))
    write_logit, log_decay = torch.randn(2, 4).bfloat16(), torch.rand(2, 4).neg()
    return torch.randn(2, 4, 24, 40), query, key, value, write_logit, log_decay


def trigger():
    query, key, value = (torch.full((1, 1, 2), fill).bfloat16() for fill in (0.5, 1.0, 4.0))
    write_logit = torch.tensor([[0.25]]).bfloat16()
    return torch.zeros(1, 1, 2, 2), query, key, value, write_logit, torch.zeros(1, 1)
