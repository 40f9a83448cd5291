"""pytorch/pytorch#183713. A rotary operator computes token by token and handed back a transposed
view of that buffer, while its fake implementation declared a contiguous result. Eager callers get
the right values. Compiled code is built for the declared strides, and fails or misreads them."""

import torch

_SCHEMA = "(Tensor heads, Tensor cos, Tensor sin) -> Tensor"


def reference(heads, cos, sin):
    half = heads.shape[3] // 2
    turned = torch.cat([-heads[..., half:], heads[..., :half]], 3)
    return (heads.float() * cos.float() + turned.float() * sin.float()).to(heads.dtype)


def _rotate_by_token(heads, cos, sin):
    batch, count, tokens, width = heads.shape
    assert width % 2 == 0
    assert cos.shape == sin.shape == (tokens, width)
    sign = torch.where(torch.arange(width) < width // 2, -1.0, 1.0)
    buffer = heads.new_empty(batch, tokens, count, width)
    for t in range(tokens):
        row = heads[:, :, t].float()
        buffer[:, t] = row * cos[t].float() + row.roll(width // 2, 2) * sign * sin[t].float()
    return buffer.permute(0, 2, 1, 3)


@torch.library.custom_op("field_first::rotary_dense", mutates_args=(), schema=_SCHEMA)
def good(heads, cos, sin):
    return _rotate_by_token(heads, cos, sin).clone(memory_format=torch.contiguous_format)


@torch.library.custom_op("field_first::rotary_permuted", mutates_args=(), schema=_SCHEMA)
def bad(heads, cos, sin):
    return _rotate_by_token(heads, cos, sin)


def _declared(heads, cos, sin):
    return torch.empty_like(heads, memory_format=torch.contiguous_format)


good.register_fake(_declared)
bad.register_fake(_declared)


def _inputs(*shape):
    torch.manual_seed(1)
    tokens, width = shape[2:]
    phase = torch.outer(torch.arange(tokens), 100 ** -torch.linspace(0, 1, width // 2)).repeat(1, 2)
    return torch.randn(shape), phase.cos(), phase.sin()


def example():
    return _inputs(2, 4, 6, 16)


def trigger():
    return _inputs(1, 3, 2, 4)
