from functools import partial

import pytest
import torch
from contracts.products import E2M1
from contracts.proofs import (
    assert_agrees,
    assert_each_convention_is_named,
    assert_right,
    assert_wrong,
    contracts,
    failure_of,
    opgate,
    published,
)

quantize = contracts.quantize
FAULTS = ["tail", "truncates", "positive_amax", "first_rows_scale", "wraps", "narrow_scale"]


def by_rows(x, dtype=torch.int8, fault=""):
    """It finds the largest size tile by tile, and multiplies by a reciprocal."""
    x, limit = x.float(), 127 if dtype == torch.int8 else torch.finfo(dtype).max
    amax = torch.zeros(len(x), 1)
    tiles = x.split(64, -1)
    is_cut = fault == "tail" and len(tiles) > 1 and x.shape[1] % 64
    for tile in tiles[: -1 if is_cut else None]:
        amax = amax.maximum((tile if fault == "positive_amax" else tile.abs()).amax(-1, True))
    scale = amax / limit
    scale = scale.bfloat16().float() if fault == "narrow_scale" else scale
    used = scale[:1] if fault == "first_rows_scale" else scale
    y = x * torch.where(used > 0, 1 / used, 0) * (1.01 if fault == "wraps" else 1)
    if dtype != torch.int8:
        return y.clamp(-limit, limit).to(dtype), scale
    return (y if fault == "truncates" else y.round()).int().to(dtype), scale


def nearest_e2m1(y):
    """The codes with an even number come first, and so take the ties."""
    order = torch.tensor([0, 2, 4, 6, 1, 3, 5, 7])
    codes = order[(y.abs().clamp(max=6)[..., None] - E2M1[order]).abs().argmin(-1)] + 8 * (y < 0)
    return pairs_of(codes.flatten(1))


def pairs_of(codes):
    return (codes[:, ::2] % 16 + codes[:, 1::2] % 16 * 16).to(torch.uint8)


def mx(x, bits):
    blocks = x.float().unflatten(1, (-1, 32))
    field = blocks.abs().amax(-1).view(torch.int32) >> 23
    biased = (field - (2 if bits == 4 else 8)).clamp(min=0)
    y = blocks * (127.0 - biased).exp2()[..., None]
    codes = nearest_e2m1(y) if bits == 4 else y.clamp(-448, 448).flatten(1).to(torch.float8_e4m3fn)
    return codes, biased.to(torch.uint8)


def nvfp4(x):
    blocks = x.float().unflatten(1, (-1, 16))
    whole = blocks.abs().max() / 2688
    inverse = 1 / whole if whole else 1
    scale = (blocks.abs().amax(-1) / 6 * inverse).clamp(2**-6, 448).to(torch.float8_e4m3fn)
    return nearest_e2m1(blocks * (inverse / scale.float())[..., None]), scale, whole


def int4(x, has_zeros):
    blocks = x.float().unflatten(1, (-1, 128))
    low, high = blocks.amin(-1).clamp(max=0), blocks.amax(-1).clamp(min=0)
    scale = (high - low) / 15 if has_zeros else high.maximum(-low) / 7
    step = torch.where(scale > 0, scale, 1)
    zero = (-low / step).round().int() * has_zeros
    codes = (blocks / step[..., None]).round().int() + zero[..., None]
    codes = pairs_of(codes.clamp(*((0, 15) if has_zeros else (-8, 7))).flatten(1))
    return (codes, scale, zero) if has_zeros else (codes, scale)


RIGHT = {
    "int8": (by_rows, quantize()),
    "fp8": (partial(by_rows, dtype=torch.float8_e4m3fn), quantize(format="fp8", block="row")),
    "fp8_e5m2": (
        partial(by_rows, dtype=torch.float8_e5m2),
        quantize(format="fp8_e5m2", block="row"),
    ),
    "fp8_fnuz": (
        partial(by_rows, dtype=torch.float8_e4m3fnuz),
        quantize(format="fp8_fnuz", block="row"),
    ),
    "mxfp8": (partial(mx, bits=8), quantize(format="mxfp8")),
    "mxfp4": (partial(mx, bits=4), quantize(format="mxfp4")),
    "nvfp4": (nvfp4, quantize(format="nvfp4")),
    "int4": (partial(int4, has_zeros=False), quantize(format="int4")),
    "uint4": (partial(int4, has_zeros=True), quantize(format="uint4", zeros="subtracted")),
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_tiled_kernel_passes(name):
    assert_right(*RIGHT[name], is_probed=name == "mxfp4")


@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_kernel_fails(fault):
    assert_wrong(partial(by_rows, fault=fault), quantize())


def test_a_packed_result_is_judged_by_its_elements():
    def kernel(x, change):
        codes, scale = mx(x, 4)
        return change(codes), scale

    def one_off(codes):
        codes[3, 5] ^= 0x40
        return codes

    def with_minus_zeros(codes):
        return torch.where(codes & 7 == 0, codes | 8, codes).view(torch.float4_e2m1fn_x2)

    assert_agrees(partial(kernel, change=with_minus_zeros), quantize(format="mxfp4"))
    text = failure_of(partial(kernel, change=one_off), quantize(format="mxfp4"))
    assert "1 of 12288 elements" in text
    assert "[3, 11]" in text


@pytest.mark.parametrize("name", ["mxfp8", "mxfp4"])
@pytest.mark.parametrize("rule", ["floor", "ceil", "even", "rceil"])
def test_it_agrees_with_torchaos_mx_code(name, rule):
    module = published("torchao.prototype.mx_formats.mx_tensor")
    dtype = torch.float4_e2m1fn_x2 if name == "mxfp4" else torch.float8_e4m3fn
    mode = module.ScaleCalculationMode[rule.upper()]
    assert_agrees(
        lambda x: module.to_mx(x, dtype, 32, mode)[::-1], quantize(format=name, scale_rule=rule)
    )


@pytest.mark.parametrize("swizzled", [False, True])
def test_it_agrees_with_torchaos_nvfp4_code(swizzled):
    module = published("torchao.prototype.mx_formats.nvfp4_tensor")
    to_blocked = published("torchao.prototype.mx_formats.utils").to_blocked

    def theirs(x):
        whole = module.per_tensor_amax_to_scale(x.abs().max())
        scale, codes = module.nvfp4_quantize(x, 16, whole)
        return codes, to_blocked(scale) if swizzled else scale, whole

    assert_agrees(theirs, quantize(format="nvfp4", swizzled=swizzled))


def test_it_agrees_with_torchaos_4_bit_code():
    utils = published("torchao.quantization.utils")

    def theirs(x):
        scale, zero = utils.get_groupwise_affine_qparams(x, 4, 128, torch.float32)
        codes = utils.groupwise_affine_quantize_tensor_from_qparams(x, scale, zero, 4, 128)
        return (codes[:, ::2] << 4 | codes[:, 1::2]).to(torch.uint8), scale, zero

    assert_agrees(theirs, quantize("tinygemm", dtype=torch.float32))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_it_agrees_with_pytorchs_observer():
    def theirs(x):
        kind = {"dtype": torch.qint8, "qscheme": torch.per_channel_symmetric}
        observer = torch.ao.quantization.PerChannelMinMaxObserver(**kind)
        observer(x)
        scale, zero = observer.calculate_qparams()
        codes = torch.fake_quantize_per_channel_affine(x, scale, zero.int(), 0, -128, 127)
        return (codes / scale[:, None]).round().to(torch.int8), scale

    assert_agrees(theirs, quantize("torch", block="vector", dtype=torch.float32))


@pytest.mark.parametrize("preset", ["tinygemm", "q4_0", "q4_1"])
def test_matmul_undoes_it(preset):
    torch.manual_seed(0)
    x = torch.randn(8, 256)
    codes, *scales = quantize(preset)(x)
    back = contracts.matmul(preset)(torch.eye(256), codes.T, *(each.T for each in scales))
    assert 0 < (back.T - x).abs().max() <= scales[0].abs().max() * 1.01
    assert (back.T - x).abs().mean() < scales[0].abs().mean() * 0.3
    opgate.verify_result((codes, *scales), quantize(preset), (x,))


def test_each_convention_is_named():
    small = partial(quantize, shapes={"M": 8, "K": 256})
    x = small().example()[0][0]
    with_zeros, positive = x * (torch.arange(8) > 0)[:, None], x.abs() + 2
    tiles = {"format": "mxfp8", "shapes": {"M": 128, "K": 128}}
    assert_each_convention_is_named(
        small(format="mxfp4"),
        small(format="mxfp4", nibbles="high_first", scale_rule="rceil", ties="away"),
        small(),
        small(limit=127.5, scales_divide=True),
        small(format="fp8"),
        small(format="int4"),
        small("q4_0"),
        small(format="nvfp4"),
        small(format="nvfp4", global_divides=True),
        quantize(**tiles),
        quantize(**tiles, swizzled=True),
        *(small(format="uint4", zeros=each) for each in ("subtracted", "subtracted_less_one")),
        *(small(format="uint4", zeros=each) for each in ("added", "minimum")),
        (small(), (with_zeros,)),
        (small(min_amax=1e-4), (with_zeros,)),
        *(
            (small(format="uint4", zeros="subtracted", range_holds_zero=each), (positive,))
            for each in (True, False)
        ),
    )
