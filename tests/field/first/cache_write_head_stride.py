"""vllm-project/vllm-xpu-kernels#429. A kernel that writes new keys into a cache assumed that one
head follows right after another. In a cache that holds each head's values next to its keys, heads
are twice as far apart, and keys were written over values."""

import torch


def reference(cache, new_keys, positions):
    for token, position in enumerate(positions.tolist()):
        cache[position] = new_keys[token]


def _write(cache, new_keys, positions, head_stride):
    slots, heads, width = cache.shape
    assert new_keys.shape == (len(positions), heads, width)
    assert all(-slots <= position < slots for position in positions.tolist())
    for token, position in enumerate(positions.tolist()):
        base = cache.storage_offset() + position % slots * cache.stride(0)
        for head in range(heads):
            line = cache.as_strided((width,), (cache.stride(2),), base + head * head_stride)
            line.copy_(new_keys[token, head])


def good(cache, new_keys, positions):
    _write(cache, new_keys, positions, cache.stride(1))


def bad(cache, new_keys, positions):
    _write(cache, new_keys, positions, cache.size(2) * cache.stride(2))


def example():
    torch.manual_seed(1)
    cache, new_keys = torch.randn(24, 3, 16).half(), torch.randn(6, 3, 16).half()
    return cache, new_keys, torch.tensor([17, 2, 9, 23, 4, 12])


def trigger():
    keys, _values = torch.zeros(2, 3, 2, 4).half().unbind(2)
    return keys, torch.arange(1, 13).view(1, 3, 4).half(), torch.tensor([1])
