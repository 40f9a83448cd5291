"""ModelCloud/GPTQModel#2351. AWQ weights were repacked for a kernel that stores each 4-bit zero
point less one and adds the one back later. A zero point of 0 wrapped round to 15 in storage, so its
whole group of weights was shifted."""

import torch

NIBBLES = (0, 4, 1, 5, 2, 6, 3, 7)


def reference(packed_weights, packed_zeros, scales):
    def unpack(words):
        return torch.stack([(words >> 4 * nibble) & 15 for nibble in NIBBLES], 2).flatten(1)

    group = len(packed_weights) // len(scales)
    zeros = unpack(packed_zeros).repeat_interleave(group, 0)
    return (unpack(packed_weights) - zeros) * scales.repeat_interleave(group, 0)


def _dequantise(packed_weights, packed_zeros, scales, *, wrap_back):
    (rows, words), groups = packed_weights.shape, len(scales)
    assert packed_weights.dtype == packed_zeros.dtype == torch.int32
    assert packed_zeros.shape == (groups, words)
    assert scales.shape == (groups, 8 * words)
    assert rows % groups == 0
    wide = torch.promote_types(scales.dtype, torch.float32)
    column = torch.arange(8 * words)
    word, shift = column // 8, 4 * torch.tensor(NIBBLES)[column % 8]
    stored = (((packed_zeros[:, word] >> shift) & 15) - 1) & 15
    out = scales.new_empty(rows, 8 * words)
    for first in range(0, rows, 32):
        row = torch.arange(first, min(first + 32, rows))
        group = row // (rows // groups)
        zeros = stored[group] + 1
        if wrap_back:
            zeros &= 15
        levels = (packed_weights[row][:, word] >> shift) & 15
        out[first : first + 32] = (levels - zeros).to(wide) * scales[group].to(wide)
    return out


def good(packed_weights, packed_zeros, scales):
    return _dequantise(packed_weights, packed_zeros, scales, wrap_back=True)


def bad(packed_weights, packed_zeros, scales):
    return _dequantise(packed_weights, packed_zeros, scales, wrap_back=False)


def _quantise(weights, group):
    def pack(levels):
        return (levels.long().unflatten(1, (-1, 8)) << 4 * torch.tensor(NIBBLES)).sum(2).int()

    grouped = weights.unflatten(0, (-1, group))
    low, high = grouped.aminmax(dim=1)
    scales = (high - low) / 15
    zeros = (-low / scales).round().clamp(0, 15)
    levels = ((grouped / scales[:, None]).round() + zeros[:, None]).clamp(0, 15)
    return pack(levels.flatten(0, 1)), pack(zeros), scales.half()


def example():
    torch.manual_seed(1)
    return _quantise(torch.randn(128, 64), 32)


def trigger():
    return _quantise(torch.arange(32.0).view(4, 8), 4)
