"""activation(a b + bias), where either factor may be quantised."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from opgate.contracts import _formats as formats
from opgate.contracts._contract import Contract, Operands
from opgate.contracts._formats import FORMATS, Block, Format, FormatName, Nibbles, Zeros
from opgate.contracts._operands import Operand, wide

Activation = Literal["relu", "silu", "gelu", "gelu_tanh", "gelu_quick"]
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": F.relu,
    "silu": F.silu,
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "gelu_quick": lambda x: x * torch.sigmoid(1.702 * x),
}
ACTIVATION_CONVENTIONS = {
    "GELU is computed with erf": {"activation": "gelu"},
    "GELU is computed with tanh": {"activation": "gelu_tanh"},
    "GELU is x * sigmoid(1.702 * x)": {"activation": "gelu_quick"},
    "the activation is SiLU": {"activation": "silu"},
}
GPTQ = {"b_format": "uint4", "word_bits": 32, "packs_zeros": True}


class Matmul(Contract):
    """a is M x K and b is K x N. B counts the matrices of a batch, or the groups."""

    batched: bool = False
    # The rows of a up to offs[i] meet b[i].
    grouped: bool = False
    a_format: FormatName | None = None
    b_format: FormatName | None = None
    # Else the format's own. The rows of a block are those of a, and the columns of b.
    a_block: Block | None = None
    b_block: Block | None = None
    scales_divide: bool = False
    global_divides: bool = False
    swizzled: bool = False
    word_bits: Literal[4, 8, 32] = 8
    nibbles: Nibbles = "low_first"
    b_packed_along: Literal["K", "N"] = "K"
    zeros: Zeros | None = None  # of b
    packs_zeros: bool = False  # along N
    biased: bool = False
    bias_before_scales: bool = False
    activation: Activation | None = None

    PRESETS = {
        "scaled_mm": {"a_format": "fp8", "b_format": "fp8"},
        "torchao_float8": {"a_format": "fp8", "b_format": "fp8", "scales_divide": True},
        "deepgemm": {"a_format": "fp8", "b_format": "fp8", "a_block": 128, "b_block": (128, 128)},
        "mxfp8": {"a_format": "mxfp8", "b_format": "mxfp8"},
        "mxfp4": {"a_format": "mxfp4", "b_format": "mxfp4"},
        "nvfp4": {"a_format": "nvfp4", "b_format": "nvfp4"},
        "gptq": GPTQ | {"zeros": "subtracted_less_one"},
        "awq": GPTQ | {"zeros": "subtracted", "nibbles": "awq", "b_packed_along": "N"},
        "tinygemm": {"b_format": "uint4", "zeros": "added", "nibbles": "high_first"},
        "q4_0": {"b_format": "uint4", "b_block": 32, "nibbles": "halves"},
        "q4_1": {"b_format": "uint4", "b_block": 32, "nibbles": "halves", "zeros": "minimum"},
    }
    CONVENTIONS = {
        **formats.SHARED_CONVENTIONS,
        **ACTIVATION_CONVENTIONS,
        "there is no activation": {"activation": None},
        "b's codes are in two's complement": {"b_format": "int4"},
        "b's codes are unsigned, with 8 for zero": {"b_format": "uint4"},
        "the bias is added before the scales": {"bias_before_scales": True},
        "the bias is added after the scales": {"bias_before_scales": False},
    }
    SHAPES = {
        "small": dict(B=3, M=48, N=160, K=256),
        "llama3_8b_qkv_prefill": dict(M=512, N=6144, K=4096),
        "llama3_8b_down_decode": dict(M=8, N=4096, K=14336),
        "qwen3_30b_a3b_experts": dict(B=16, M=256, N=1536, K=2048),
        "deepseek_v3_kv": dict(M=128, N=576, K=7168),
    }

    def settle(self) -> None:
        if self.batched and self.grouped:
            raise ValueError("grouped is True; it must be False in a batched product")
        if self.swizzled and (self.batched or self.grouped):
            raise ValueError("swizzled is True; it must be False for several matrices")
        if self.zeros and self.b_format not in ("int8", "int4", "uint4"):
            raise ValueError(f"zeros is {self.zeros!r}; b_format must then be int8, int4 or uint4")
        for side in "ab":
            block = getattr(self, f"{side}_block")
            if form := self._format(side):
                formats.require_fit(form, block, self.swizzled, self.word_bits, self.nibbles)
            elif block is not None:
                raise ValueError(f"{side}_block is given; {side}_format must be too")
        if self.packs_zeros and (self.word_bits == 4 or self.b_block in ("tensor", "vector")):
            raise ValueError(
                "packs_zeros is True; it needs word_bits of 8 or 32, and scales with two axes"
            )

    def _format(self, side: str) -> Format | None:
        form = FORMATS.get(getattr(self, f"{side}_format"))
        return form and form._replace(block=getattr(self, f"{side}_block") or form.block)

    def _packed_axis(self, side: str, form: Format | None) -> str:
        is_packed = form is not None and form.is_packed and self.word_bits > 4
        return ("K" if side == "a" else self.b_packed_along) * is_packed

    def axes(self) -> dict[str, dict[str, int]]:
        steps = {"K": 1, "N": 8 if self.packs_zeros else 1}
        for side, form in ((side, form) for side in "ab" if (form := self._format(side))):
            steps["K"] = math.lcm(steps["K"], formats.block_sizes(form.block, 1, 1)[1])
            if axis := self._packed_axis(side, form):
                steps[axis] = math.lcm(
                    steps[axis], self.word_bits // 4, len(formats.ORDERS[self.nibbles])
                )
        return {axis: {"multiple": step} for axis, step in steps.items()}

    def unprobed(self) -> list[str]:
        # Tensor cores read the padding of swizzled scales.
        return ["unread_nan"] * self.swizzled

    def _shape(self, side: str, axes: list[str]) -> str:
        has_lead = (self.batched or (self.grouped and side == "b")) and axes != ["..."]
        return " ".join(["B"] * has_lead + (axes if side == "a" else axes[::-1]))

    def operands(self) -> Operands:
        found: Operands = {}
        for side, rows in ("a", "M"), ("b", "N"):
            form = self._format(side)
            packed = self._packed_axis(side, form)
            axes = [
                f"{each}/{self.word_bits // 4}" if each == packed else each for each in (rows, "K")
            ]
            if form is None:
                found[side] = Operand(self._shape(side, axes), spread=1 if side == "a" else "K")
                continue
            limits = None if packed else (max(form.lowest, -128), min(form.highest, 127))
            found[side] = Operand(
                self._shape(side, axes),
                formats.container_of(form, self.word_bits),
                limits,
                is_free="float8" in form.codes,
            )
            # The product is then of about the size of a bias.
            size = (
                8
                if form.block == 16 and form.scales != "float32"
                else 1 / min(form.highest, 127) / (1 if side == "a" else 4)
            )
            is_weight = side == "b" and self.a_format is None and form.scales == "float32"
            scale = Operand(
                self._shape(side, formats.scale_axes(form.block, rows, self.swizzled)),
                None if is_weight else getattr(torch, form.scales),
                (1 / size, 8 / size) if self.scales_divide else (size / 8, size),
                is_free="float8" in form.scales,
            )
            found[f"{side}_scale"] = scale
            if side == "b" and self.zeros:
                found["b_zero"] = self._zero_points(scale, form)
            if getattr(self, f"{side}_format") == "nvfp4":
                found[f"{side}_global"] = Operand(
                    "...", torch.float32, (20, 100) if self.global_divides else (0.01, 0.05)
                )
        order = "a", "b", "a_scale", "b_scale", "b_zero", "a_global", "b_global"
        found = {name: found[name] for name in order if name in found}
        found |= {"bias": Operand("B N" if self.grouped else "N")} if self.biased else {}
        return found | ({"offs": Operand("B", holds=("ends", "M"))} if self.grouped else {})

    def _zero_points(self, scale: Operand, form: Format) -> Operand:
        if self.packs_zeros:
            return Operand(
                f"{scale.shape}/{self.word_bits // 4}", formats.container_of(form, self.word_bits)
            )
        if self.zeros in ("added", "minimum"):
            return Operand(scale.shape, scale.dtype, (-0.1, 0.1))
        return Operand(scale.shape, torch.int8, (form.lowest, form.highest))

    def results(self) -> Operands:
        return {"out": Operand("B M N" if self.batched else "M N")}

    def _dequantized(self, side: str, tensors: dict[str, Tensor]) -> tuple[Tensor, Tensor | None]:
        """With K last; and its scales."""
        form, codes = self._format(side), tensors[side] if side == "a" else tensors[side].mT
        if form is None:
            return wide(codes), None
        if axis := self._packed_axis(side, form):
            codes = formats.unpacked(codes if axis == "K" else codes.mT, self.nibbles)
            codes = formats.decoded(form, codes if axis == "K" else codes.mT)
        codes = wide(codes)

        def spread_out(each: Tensor) -> Tensor:
            if self.swizzled and isinstance(form.block, int):
                each = formats.unswizzle(each, len(codes), codes.shape[-1] // form.block)
            elif side == "b" and each.dim() == codes.dim():
                each = each.mT
            return formats.spread_out(each, form.block, codes.shape)

        scales = spread_out(formats.scale_values(tensors[f"{side}_scale"], form))
        scales = 1 / scales if self.scales_divide else scales
        if (whole := tensors.get(f"{side}_global")) is not None:
            scales = (
                scales / whole.reshape(()) if self.global_divides else scales * whole.reshape(())
            )
        zeros = tensors.get(f"{side}_zero")
        if zeros is None:
            return (codes - 8 if form.codes == "uint4" else codes) * scales, scales
        if self.packs_zeros:
            zeros = formats.decoded(form, formats.unpacked(zeros, self.nibbles))
        zeros = spread_out(wide(zeros))
        if self.zeros in ("added", "minimum"):
            middle = 8 * (form.codes == "uint4" and self.zeros == "added")
            return (codes - middle) * scales + zeros, scales
        return (codes - zeros - int(self.zeros == "subtracted_less_one")) * scales, scales

    def formula(self, **tensors: Tensor) -> Tensor:
        (a, a_scales), (b, b_scales) = (self._dequantized(side, tensors) for side in "ab")
        bias = wide(tensors["bias"]) if self.biased else None
        if bias is not None and self.bias_before_scales:
            bias = bias if a_scales is None else bias * a_scales[..., :1]
            bias = bias if b_scales is None else bias * b_scales[..., :1].mT
        if self.grouped:
            ends = [0, *tensors["offs"].tolist()]
            if ends != sorted(ends) or ends[-1] != len(a):
                raise ValueError(f"offs is {ends[1:]}; it must rise to {len(a)}")
            out = torch.cat(
                [
                    a[first:end] @ each.mT
                    for (first, end), each in zip(pairwise(ends), b, strict=True)
                ]
            )
            groups = torch.tensor(ends, device=a.device).diff()
            bias = None if bias is None else bias.repeat_interleave(groups, 0)
        else:
            out = a @ b.mT
        out = out if bias is None else out + bias
        return ACTIVATIONS[self.activation](out) if self.activation else out
