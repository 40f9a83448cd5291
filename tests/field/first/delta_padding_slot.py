"""sgl-project/sglang#23353. A batch is filled up with requests whose state slot is -1. A
gated-delta step stored a new state for these as well, and as an index, -1 is the pool's last
entry, which belongs to another request."""

import torch


def reference(states, slot_ids, query, key, value, strength):
    out = torch.zeros_like(value)
    for request in (slot_ids >= 0).nonzero().flatten().tolist():
        slot, k = int(slot_ids[request]), key[request].float()
        old = states[slot].float()
        new = old + k.outer(strength[request].float() * (value[request].float() - k @ old))
        states[slot], out[request] = new, query[request].float() @ new
    return out


def _step(states, slot_ids, query, key, value, strength, *, guard_store):
    out = value.new_zeros(value.shape)
    for request, slot in enumerate(slot_ids.tolist()):
        real, k = slot >= 0, key[request, :, None].float()
        for first in range(0, value.shape[1], 8):
            lanes = slice(first, first + 8)
            target = value[request, lanes].float()
            tile = states[slot, :, lanes].float() if real else torch.zeros(len(k), len(target))
            tile = tile + k * (strength[request].float() * (target - (k * tile).sum(0)))
            if real:
                out[request, lanes] = (query[request, :, None].float() * tile).sum(0)
            if real or not guard_store:
                states[slot, :, lanes] = tile
    return out


def good(states, slot_ids, query, key, value, strength):
    return _step(states, slot_ids, query, key, value, strength, guard_store=True)


def bad(states, slot_ids, query, key, value, strength):
    return _step(states, slot_ids, query, key, value, strength, guard_store=False)


def _inputs(slot_ids, slots, keys, values):
    torch.manual_seed(1)
    count = len(slot_ids)
    vectors = [torch.randn(count, width).div(4).half() for width in (keys, keys, values)]
    states = torch.randn(slots, keys, values)
    return states, torch.tensor(slot_ids, dtype=torch.int32), *vectors, torch.rand(count).half()


def example():
    return _inputs([7, 2, 4, 1, 8], 10, 16, 24)


def trigger():
    return _inputs([-1, 1], 4, 2, 3)
