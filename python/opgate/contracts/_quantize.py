"""Codes and scales for a tensor, in each format that `matmul` takes."""

import math
from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor

from opgate.contracts import _formats as formats
from opgate.contracts._contract import Contract, Operands
from opgate.contracts._formats import FORMATS, Block, Format, FormatName, Nibbles, Zeros
from opgate.contracts._operands import Operand, wide

EPSILON = 2.0**-23
ROUNDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "even": torch.round,
    "away": lambda x: (x.abs() + 0.5).floor().copysign(x),
    "up": lambda x: (x + 0.5).floor(),
    "toward_zero": lambda x: (x.abs() - 0.5).ceil().copysign(x),
}
GGML = {"block": 32, "scale_dtype": torch.float16, "format": "uint4", "nibbles": "halves"}


class Quantize(Contract):
    """x is M x K, and blocks and packing go along K."""

    format: FormatName = "int8"
    block: Block | None = None  # else the format's own
    scale_dtype: torch.dtype | None = None  # likewise
    # The code that the largest size is mapped to. Else the highest, or 7 in 4 bits.
    limit: float | None = None
    # The element of the largest size, with its sign, is mapped to the lowest code.
    signed_scale: bool = False
    # Makes the scale a power of two. MX formats have "floor" unless told.
    scale_rule: Literal["floor", "ceil", "even", "rceil"] | None = None
    min_amax: float = 0
    min_scale: float = 0
    ties: Literal["even", "away", "up", "toward_zero"] = "even"  # 8-bit floats go to even
    zeros: Zeros | None = None
    range_holds_zero: bool = True  # of zero points that are subtracted
    scales_divide: bool = False
    global_divides: bool = False
    swizzled: bool = False
    word_bits: Literal[4, 8, 32] = 8
    nibbles: Nibbles = "low_first"

    PRESETS = {
        "torch": {"limit": 127.5, "min_scale": EPSILON},
        "vllm_int8": {"format": "int8"},
        "vllm_fp8": {"format": "fp8", "block": "row", "min_scale": 1 / (448 * 512)},
        "vllm_fp8_groups": {"format": "fp8", "block": 128, "min_amax": 1e-10},
        "vllm_fp8_fnuz": {"format": "fp8_fnuz", "block": "row", "limit": 224}
        | {"min_scale": 1 / (224 * 512)},
        "deepgemm": {"format": "fp8", "block": 128, "min_amax": 1e-4},
        "torchao_float8": {"format": "fp8", "min_amax": 1e-12, "scales_divide": True},
        "tinygemm": {"format": "uint4", "zeros": "added", "nibbles": "high_first"}
        | {"min_scale": 1e-6 / 15},
        "q8_0": {"block": 32, "scale_dtype": torch.float16, "ties": "away"},
        "q4_0": GGML | {"signed_scale": True, "ties": "up"},
        "q4_1": GGML | {"zeros": "minimum", "ties": "up"},
    }
    CONVENTIONS = {
        **formats.SHARED_CONVENTIONS,
        "the scale maps to the highest code": {"limit": None},
        "the scale is amax / 127.5": {"limit": 127.5},
        "the scale is amax / 7.5": {"limit": 7.5},
        "the scale is amax / 224": {"limit": 224},
        "the scale is the signed extreme over the lowest code": {"signed_scale": True},
        "the scale is positive": {"signed_scale": False},
        "the scale's exponent is rounded down": {"scale_rule": "floor"},
        "the scale is amax / max, rounded up to a power of two": {"scale_rule": "rceil"},
        "the scale's exponent is rounded up": {"scale_rule": "ceil"},
        "amax is first rounded to the codes' precision": {"scale_rule": "even"},
        "ties go to even": {"ties": "even"},
        "ties go away from zero": {"ties": "away"},
        "ties go up": {"ties": "up"},
        "ties go toward zero": {"ties": "toward_zero"},
        "a block of zeros has the scale 0": {"min_amax": 0, "min_scale": 0},
        **{
            f"amax is at least {each}": {"min_amax": each, "min_scale": 0}
            for each in (1e-12, 1e-10, 1e-8, 1e-6, 1e-5, 1e-4)
        },
        "the scale is at least float32's epsilon": {"min_amax": 0, "min_scale": EPSILON},
        "the scale is at least 1 / (448 * 512)": {"min_amax": 0, "min_scale": 1 / (448 * 512)},
        "the range is widened to hold zero": {"range_holds_zero": True},
        "the range is not widened to hold zero": {"range_holds_zero": False},
        "the codes are in two's complement": {"format": "int4"},
        "the codes are unsigned, with 8 for zero": {"format": "uint4"},
    }
    SHAPES = {
        "small": dict(M=48, K=256),
        "llama3_8b_activations": dict(M=512, K=4096),
        "llama3_8b_down_weight": dict(M=4096, K=14336),
        "deepseek_v3_activations": dict(M=128, K=7168),
    }

    @property
    def _form(self) -> Format:
        form = FORMATS[self.format]
        return form._replace(block=self.block or form.block)

    @property
    def _is_packed(self) -> bool:
        return self._form.is_packed and self.word_bits > 4

    def settle(self) -> None:
        if (self.zeros or self.signed_scale) and "int" not in self.format:
            raise ValueError(f"format is {self.format!r}; zeros and signed_scale need whole codes")
        if self.limit is not None and self.limit <= 0:
            raise ValueError(f"limit is {self.limit}; it must be positive")
        formats.require_fit(self._form, self.block, self.swizzled, self.word_bits, self.nibbles)

    def axes(self) -> dict[str, dict[str, int]]:
        step = formats.block_sizes(self._form.block, 1, 1)[1]
        words = math.lcm(self.word_bits // 4, len(formats.ORDERS[self.nibbles]))
        return {"K": {"multiple": math.lcm(step, words if self._is_packed else 1)}}

    def operands(self) -> Operands:
        return {"x": Operand("M K")}

    def results(self) -> Operands:
        form = self._form
        shape = " ".join(formats.scale_axes(form.block, "M", self.swizzled))
        scale = Operand(shape, self.scale_dtype or getattr(torch, form.scales))
        codes = f"M K/{self.word_bits // 4}" if self._is_packed else "M K"
        found = {
            "codes": Operand(codes, formats.container_of(form, self.word_bits)),
            "scale": scale,
        }
        if self.zeros:
            found["zero"] = Operand(shape, torch.int32) if "subtracted" in self.zeros else scale
        return found | (
            {"global_scale": Operand("...", torch.float32)} if self.format == "nvfp4" else {}
        )

    def _extremes(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The least and the greatest element of each block."""
        if self._form.block == "tensor":
            return x.amin(), x.amax()
        height, width = formats.block_sizes(self._form.block, *x.shape[-2:])
        if rest := -x.shape[-2] % height:
            x = torch.cat([x, *[x[..., -1:, :]] * rest], -2)
        blocks = torch.unflatten(torch.unflatten(x, -1, (-1, width)), -3, (-1, height))
        return blocks.amin((-3, -1)), blocks.amax((-3, -1))

    def _power_of_two(self, amax: Tensor, limit: float) -> Tensor:
        (fraction, exponent), (top_fraction, top) = amax.frexp(), math.frexp(limit)
        bits = {"e2m1": 1, "float8_e5m2": 2}.get(self._form.codes, 3)
        beyond = {
            "floor": 1,
            "ceil": 0.5,
            "rceil": top_fraction,
            "even": 1 - 2.0 ** -(bits + 2) - 2.0**-24,
        }
        exponent = exponent - top + (fraction > beyond[self.scale_rule or "floor"]).int()
        biased = (exponent + 127).clamp(0, 254).masked_fill(amax == 0, 0)
        # 2 ** -127 is a subnormal.
        return (biased << 23).clamp(min=1 << 22).view(torch.float32)

    def _symmetric_scale(self, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor | None]:
        """And the global one."""
        form = self._form
        limit = self.limit or (7 if form.codes == "uint4" else form.highest)
        amax = (
            torch.maximum(high, -low).clamp(min=self.min_amax)
            if self.min_amax
            else torch.maximum(high, -low)
        )
        if self.signed_scale:
            # Where both are of one size, either may be taken.
            both = torch.stack([low, high], -1)
            extreme = both.gather(-1, both.abs().argmax(-1, keepdim=True))[..., 0]
            return extreme / (-8 if form.is_packed else -128), None
        if self.scale_rule or form.scales == "float8_e8m0fnu":
            return self._power_of_two(amax, limit), None
        if self.format != "nvfp4":
            return amax / limit, None
        whole = amax.amax() / (448 * limit)
        scale = (amax / limit / whole.masked_fill(amax.amax() == 0, 1)).clamp(2.0**-6, 448)
        return scale.to(torch.float8_e4m3fn).float(), whole

    def _codes(self, x: Tensor, y: Tensor, offset: Tensor | int) -> Tensor:
        """`y` is x in units of its scale."""
        form, rounded = self._form, ROUNDINGS[self.ties]
        dtype = formats.container_of(form, self.word_bits)
        if form.codes.startswith("float8"):
            return y.clamp(form.lowest, form.highest).to(dtype)
        if form.codes == "e2m1":
            y = y.clamp(-6, 6)
            binade = (y.frexp()[1] - 1).clamp(0, 2)
            codes = rounded(y * (4 >> binade) * 0.5).abs().int() + 2 * binade + 8 * x.signbit()
            if not self._is_packed:
                return formats.decoded(form, codes).to(dtype)
        else:
            codes = (rounded(y.clamp(-(2**24), 2**24)).int() + offset).clamp(
                int(form.lowest), int(form.highest)
            )
        return formats.packed(codes, self.nibbles, dtype) if self._is_packed else codes.to(dtype)

    def formula(self, x: Tensor) -> Any:
        form, x, results = self._form, wide(x), self.results()
        low, high = self._extremes(x)
        is_subtracted = "subtracted" in (self.zeros or "")
        if is_subtracted and self.range_holds_zero:
            low, high = low.clamp(max=0), high.clamp(min=0)
        scale, whole = (
            ((high - low) / (form.highest - form.lowest), None)
            if self.zeros
            else self._symmetric_scale(low, high)
        )
        scale = scale.clamp(min=self.min_scale) if self.min_scale else scale
        step = scale if whole is None else scale * whole
        step = step.masked_fill(step == 0, 1)

        def spread_out(each: Tensor) -> Tensor:
            return formats.spread_out(each, form.block, x.shape)

        middle = 8 * (form.codes == "uint4")
        if is_subtracted:
            zero = int(form.lowest) - (low / step).clamp(-(2**24), 2**24).round().int()
            codes = self._codes(x, x / spread_out(step), spread_out(zero))
            zero = zero - int(self.zeros == "subtracted_less_one")
        elif self.zeros:
            codes = self._codes(x, (x - spread_out(low)) / spread_out(step), int(form.lowest))
            zero = low + scale * ((middle if self.zeros == "added" else 0) - form.lowest)
        else:
            codes, zero = self._codes(x, x / spread_out(step), middle), low

        def stored(name: str, each: Tensor) -> Tensor:
            each = formats.swizzle(each) if self.swizzled else each
            return (each[..., 0] if form.block == "vector" else each).to(results[name].dtype)

        made = [codes, stored("scale", 1 / scale if self.scales_divide else scale)]
        made += [stored("zero", zero)] if self.zeros else []
        return tuple(
            made if whole is None else [*made, 1 / whole if self.global_divides else whole]
        )
