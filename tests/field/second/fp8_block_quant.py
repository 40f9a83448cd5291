"""huggingface/kernels-community#681. An FP8 quantiser took each block's scale from its largest
magnitude and put no floor under it. A block of nothing but zeros was divided by zero and came out
as NaN."""

import torch


def reference(activations, block):
    blocks = activations.float().unflatten(-1, (-1, block))
    scales = blocks.abs().amax(-1) / 448
    quantised = blocks / scales.clamp(min=1e-12)[..., None]
    return quantised.flatten(-2).to(torch.float8_e4m3fn), scales


def _quantise(activations, block, floor):
    assert block > 0
    assert activations.shape[-1] % block == 0
    blocks = activations.reshape(-1, block)
    out = torch.empty(blocks.shape, dtype=torch.float8_e4m3fn)
    scales = torch.empty(len(blocks), dtype=torch.float32)
    for first in range(0, len(blocks), 16):
        tile = blocks[first : first + 16].float()
        scale = tile.abs().amax(1) / 448
        out[first : first + 16] = (tile / scale.clamp(min=floor)[:, None]).to(out.dtype)
        scales[first : first + 16] = scale
    *lead, width = activations.shape
    return out.view(activations.shape), scales.view(*lead, width // block)


def good(activations, block):
    return _quantise(activations, block, 1e-12)


def bad(activations, block):
    return _quantise(activations, block, 0.0)


def example():
    torch.manual_seed(1)
    return torch.randn(12, 512).bfloat16(), 128


def trigger():
    return torch.cat([torch.ones(1, 128), torch.zeros(1, 128)], 1).bfloat16(), 128
