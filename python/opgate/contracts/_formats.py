"""Quantised formats: their codes, the blocks that share a scale, and how both are laid out."""

from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from opgate.contracts._contract import Options
from opgate.core.tensors import FLOAT4_PAIR

FormatName = Literal[
    "int8", "fp8", "fp8_e5m2", "fp8_fnuz", "mxfp8", "mxfp4", "nvfp4", "int4", "uint4"
]
# Of a scale: all elements; a row, with an axis of 1 or with none; so many along a row; or
# (rows, so many along them).
Block = Literal["tensor", "row", "vector"] | int | tuple[int, int]
Nibbles = Literal["low_first", "high_first", "awq", "halves"]
# An element is (q - z) * s, (q - z - 1) * s, (q - 8) * s + z or q * s + z.
Zeros = Literal["subtracted", "subtracted_less_one", "added", "minimum"]


class Format(NamedTuple):
    codes: str  # a dtype's name
    lowest: float
    highest: float
    block: Block
    scales: str = "float32"

    @property
    def is_packed(self) -> bool:
        return self.codes in ("e2m1", "int4", "uint4")


FORMATS = {
    "int8": Format("int8", -128, 127, "row"),
    "fp8": Format("float8_e4m3fn", -448, 448, "tensor"),
    "fp8_e5m2": Format("float8_e5m2", -57344, 57344, "tensor"),
    "fp8_fnuz": Format("float8_e4m3fnuz", -240, 240, "tensor"),
    "mxfp8": Format("float8_e4m3fn", -448, 448, 32, "float8_e8m0fnu"),
    "mxfp4": Format("e2m1", -6, 6, 32, "float8_e8m0fnu"),
    "nvfp4": Format("e2m1", -6, 6, 16, "float8_e4m3fn"),
    "int4": Format("int4", -8, 7, 128),
    "uint4": Format("uint4", 0, 15, 128),
}
# The element that each nibble of a group holds, from the lowest on.
ORDERS = {
    "low_first": [0, 1],
    "high_first": [1, 0],
    "awq": [0, 2, 4, 6, 1, 3, 5, 7],
    "halves": [place // 2 + place % 2 * 16 for place in range(32)],
}
SHARED_CONVENTIONS: dict[str, Options] = {
    "the nibbles are swapped, with the first element in the high one": {"nibbles": "high_first"},
    "the nibbles are swapped, with the first element in the low one": {"nibbles": "low_first"},
    "the nibbles are in AWQ's order": {"nibbles": "awq"},
    "a byte holds the elements j and j + 16": {"nibbles": "halves"},
    "the scales divide the codes": {"scales_divide": True},
    "the scales multiply the codes": {"scales_divide": False},
    "the global scale divides": {"global_divides": True},
    "the global scale multiplies": {"global_divides": False},
    "the scales are swizzled": {"swizzled": True},
    "the scales are not swizzled": {"swizzled": False},
    "an element is (q - zero) * scale": {"zeros": "subtracted"},
    "the zero points are stored less 1": {"zeros": "subtracted_less_one"},
    "an element is (q - 8) * scale + zero": {"zeros": "added"},
    "an element is q * scale + zero": {"zeros": "minimum"},
}


def container_of(form: Format, word_bits: int) -> torch.dtype:
    """At 4 bits nothing is packed, and each element has a value of its own."""
    if not form.is_packed:
        dtype: torch.dtype = getattr(torch, form.codes)
        return dtype
    if form.codes == "e2m1" and word_bits <= 8:
        return torch.float8_e4m3fn if word_bits == 4 else FLOAT4_PAIR or torch.uint8
    return {4: torch.int8, 8: torch.uint8, 32: torch.int32}[word_bits]


def packed(codes: Tensor, order: Nibbles, dtype: torch.dtype) -> Tensor:
    """Along the last axis."""
    nibbles = torch.unflatten((codes & 15).to(torch.uint8), -1, (-1, len(ORDERS[order])))
    nibbles = nibbles[..., ORDERS[order]].flatten(-2)
    return (nibbles[..., ::2] | nibbles[..., 1::2] << 4).contiguous().view(dtype)


def unpacked(words: Tensor, order: Nibbles) -> Tensor:
    size = words.element_size()
    words = words.view(torch.uint8) if size == 1 else words
    nibbles = torch.stack([words >> shift & 15 for shift in range(0, 8 * size, 4)], -1).flatten(-2)
    places = [ORDERS[order].index(element) for element in range(len(ORDERS[order]))]
    return torch.unflatten(nibbles, -1, (-1, len(places)))[..., places].flatten(-2).int()


def decoded(form: Format, nibbles: Tensor) -> Tensor:
    if form.codes != "e2m1":
        return ((nibbles ^ 8) - 8 if form.codes == "int4" else nibbles).float()
    exponent, fraction = nibbles >> 1 & 3, nibbles & 1
    halves = torch.where(exponent > 0, (2 + fraction) << (exponent - 1).clamp(min=0), fraction)
    return torch.where(nibbles < 8, halves, -halves).float() * 0.5


def block_sizes(block: Block, rows: int, columns: int) -> tuple[int, int]:
    if isinstance(block, str):
        return max(rows, 1) if block == "tensor" else 1, max(columns, 1)
    sizes = block if isinstance(block, tuple) else (1, block)
    if min(sizes) < 1:
        raise ValueError(f"a block is {block}; its sizes must be at least 1")
    return sizes


def require_fit(
    form: Format, given: Block | None, is_swizzled: bool, word_bits: int, order: Nibbles
) -> None:
    """`given` is the block that an option names."""
    block_sizes(form.block if given is None else given, 1, 1)
    if is_swizzled and not isinstance(form.block, int):
        raise ValueError(f"a block is {form.block!r}; swizzled scales need a number")
    if form.is_packed and word_bits == 4 and order != "low_first":
        raise ValueError(
            f"nibbles is {order!r}; it needs word_bits of 8 or 32, and a tensor of words"
        )


def scale_axes(block: Block, rows: str, is_swizzled: bool) -> list[str]:
    """For a tensor of the axes `rows` and K."""
    if isinstance(block, str):
        return {"tensor": ["..."], "row": [rows, "1"], "vector": [rows]}[block]
    height, width = block_sizes(block, 0, 0)
    axes = [rows if height == 1 else f"({rows}+{height - 1})/{height}", f"K/{width}"]
    return [f"({axes[0]}+127)/128*(({axes[1]}+3)/4)*512"] if is_swizzled else axes


def spread_out(scales: Tensor, block: Block, shape: torch.Size) -> Tensor:
    """One for each element of that shape, as far as broadcasting does not give that."""
    if block == "tensor":
        return scales.reshape(1, 1)
    height, width = block_sizes(block, *shape[-2:])
    counts = -(-shape[-2] // height), -(-shape[-1] // width)
    if scales.dim() == len(shape) and scales.shape[-2:] != counts:
        raise ValueError(f"scales have the shape {tuple(scales.shape)}; it must end in {counts}")
    scales = scales.reshape(*shape[:-2], *counts)
    if isinstance(block, str):
        return scales
    return scales.repeat_interleave(height, -2).repeat_interleave(width, -1)[
        ..., : shape[-2], : shape[-1]
    ]


def swizzle(scales: Tensor) -> Tensor:
    """Into cuBLAS's tiles of 128 x 4."""
    padded = F.pad(scales, (0, -scales.shape[1] % 4, 0, -scales.shape[0] % 128))
    return padded.view(-1, 4, 32, padded.shape[1] // 4, 4).transpose(1, 3).flatten()


def unswizzle(scales: Tensor, rows: int, columns: int) -> Tensor:
    tiles = scales.reshape(-(-rows // 128), -(-columns // 4), 32, 4, 4).transpose(1, 3)
    return tiles.flatten(3).flatten(0, 2)[:rows, :columns]


def scale_values(scales: Tensor, form: Format) -> Tensor:
    """Block scales often come as plain bytes."""
    is_raw = scales.dtype == torch.uint8 and form.scales != "float32"
    scales = scales.view(getattr(torch, form.scales)) if is_raw else scales
    return scales if scales.dtype == torch.float64 else scales.float()
