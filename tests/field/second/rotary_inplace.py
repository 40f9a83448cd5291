"""sgl-project/sglang#35096. An in-place rotary embedding rounded its tile's width up to a power of
two and masked the rows but not the columns. At any other width it also rotated whatever lay after
each head in memory, which is usually the start of the next head."""

import torch


def reference(heads, cos, sin):
    even, odd = heads[..., 0::2].float(), heads[..., 1::2].float()
    cos, sin = cos[:, None].float(), sin[:, None].float()
    heads.copy_(torch.stack([even * cos - odd * sin, even * sin + odd * cos], 3).flatten(2))


def _memory(tensor):
    return tensor.as_strided((tensor.untyped_storage().nbytes() // tensor.element_size(),), (1,), 0)


def _addresses(matrix, columns):
    rows = torch.arange(len(matrix))[:, None]
    return matrix.storage_offset() + rows * matrix.stride(0) + columns * matrix.stride(1)


# Past the end of an allocation, loads give zero and stores are lost.
def _load(matrix, columns, mask):
    memory, at = _memory(matrix), _addresses(matrix, columns)
    return memory[at.clamp_max(len(memory) - 1)].float().where(mask & (at < len(memory)), 0.0)


def _store(matrix, columns, mask, values):
    memory, at = _memory(matrix), _addresses(matrix, columns)
    mask = mask & (at < len(memory))
    memory[at[mask]] = values[mask].to(matrix.dtype)


def _rotate(heads, cos, sin, *, mask_columns):
    tokens, count, width = heads.shape
    assert width % 2 == 0
    assert cos.shape == sin.shape == (tokens, width // 2)
    if heads.numel() == 0:
        return
    pairs = torch.arange(1 << (width - 1).bit_length() - 1)
    mask = pairs < (width // 2 if mask_columns else len(pairs))
    cos, sin = _load(cos, pairs, mask), _load(sin, pairs, mask)
    for index in range(count):
        head = heads[:, index]
        even, odd = _load(head, 2 * pairs, mask), _load(head, 2 * pairs + 1, mask)
        _store(head, 2 * pairs, mask, even * cos - odd * sin)
        _store(head, 2 * pairs + 1, mask, even * sin + odd * cos)


def good(heads, cos, sin):
    _rotate(heads, cos, sin, mask_columns=True)


def bad(heads, cos, sin):
    _rotate(heads, cos, sin, mask_columns=False)


def _inputs(tokens, count, width):
    torch.manual_seed(1)
    angles = torch.arange(tokens)[:, None] * 10_000 ** (-torch.arange(0, width, 2) / width)
    return torch.randn(tokens, count, width).bfloat16(), angles.cos(), angles.sin()


def example():
    return _inputs(12, 8, 64)


def trigger():
    return _inputs(4, 8, 6)
