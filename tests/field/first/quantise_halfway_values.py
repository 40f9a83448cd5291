"""ggml-org/llama.cpp#16295, where the kernels were sound. A test of 4-bit block quantisation failed
at random: a value that falls halfway between two codes may get either one, by the last bit of an
intermediate. In this version that bit comes from multiplying by an inverse instead of dividing."""

import torch

bad = None


def reference(rows):
    blocks = rows.float().unflatten(1, (-1, 32))
    unit = (blocks.abs().amax(2) / 8).clamp_min(2.0**-100)
    codes = torch.floor(blocks / unit[..., None] + 8.5).clamp_max(15)
    return unit, codes.flatten(1).to(torch.uint8)


def good(rows):
    assert rows.shape[1] % 32 == 0
    unit = torch.empty(len(rows), rows.shape[1] // 32)
    codes = torch.empty(rows.shape, dtype=torch.uint8)
    for number in range(unit.shape[1]):
        lanes = slice(32 * number, 32 * number + 32)
        block = rows[:, lanes].float()
        unit[:, number] = (block.abs().amax(1) / 8).clamp_min(2.0**-100)
        codes[:, lanes] = (block * (1 / unit[:, number, None]) + 8.5).clamp_max(15).to(torch.uint8)
    return unit, codes


def example():
    torch.manual_seed(1)
    return (torch.randn(96, 128),)


def trigger():
    """Blocks whose values, but for the largest, all lie halfway between two codes."""
    steps = torch.cat([torch.tensor([8.0, 0.0]), (torch.arange(15) - 7.5).repeat(2)])
    return (torch.arange(3, 19, 2)[:, None] / 8 * steps,)
