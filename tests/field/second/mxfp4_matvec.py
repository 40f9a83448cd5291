"""ml-explore/mlx#3762. A matrix-vector product over 4-bit weights had a branch of its own for
matrices with fewer rows than one tile. The main loop of that branch multiplied by the byte that
encodes each group's scale instead of by the scale, though the loop over the tail decoded it."""

import torch

_VALUES = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def reference(vector, packed, scales):
    codes = torch.stack([packed & 15, packed >> 4], 2).flatten(1).long()
    weights = _VALUES[codes] * torch.exp2(scales.float() - 127).repeat_interleave(32, 1)
    return (weights @ vector.float()).to(vector.dtype)


def _matvec(vector, packed, scales, *, always_decode):
    (width,), rows = vector.shape, len(packed)
    assert packed.dtype == scales.dtype == torch.uint8
    assert width % 32 == 0
    assert (packed.shape, scales.shape) == ((rows, width // 2), (rows, width // 32))
    out = vector.new_empty(rows)
    for top in range(0, rows, 8):
        tile, total = slice(top, top + 8), torch.zeros(min(8, rows - top))
        for first in range(0, width, 256):
            pairs = packed[tile, first // 2 : first // 2 + 128].long()
            scale = scales[tile, first // 32 : first // 32 + 8].float()
            if always_decode or rows >= 8 or first + 256 >= width:
                scale = torch.exp2(scale - 127)
            scale, block = scale.repeat_interleave(16, 1), vector[first : first + 256].float()
            total += (_VALUES[pairs % 16] * scale) @ block[0::2]
            total += (_VALUES[pairs // 16] * scale) @ block[1::2]
        out[tile] = total
    return out


def good(vector, packed, scales):
    return _matvec(vector, packed, scales, always_decode=True)


def bad(vector, packed, scales):
    return _matvec(vector, packed, scales, always_decode=False)


def _inputs(rows, width):
    torch.manual_seed(1)
    packed = torch.randint(256, (rows, width // 2), dtype=torch.uint8)
    scales = torch.randint(120, 124, (rows, width // 32), dtype=torch.uint8)
    return torch.randn(width).half(), packed, scales


def example():
    return _inputs(64, 512)


def trigger():
    return _inputs(5, 512)
