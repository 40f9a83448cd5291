from functools import partial

import pytest
import torch
import torch.nn.functional as F
from contracts import products
from contracts.proofs import (
    assert_agrees,
    assert_each_convention_is_named,
    assert_right,
    assert_wrong,
    contracts,
    opgate,
    published,
)

matmul = contracts.matmul
FLOATS = {
    "plain": (products.plain, matmul()),
    "batched": (products.plain, matmul(batched=True)),
    "grouped": (products.grouped, matmul(grouped=True)),
    "epilogue": (products.with_epilogue, matmul(biased=True, activation="gelu_tanh")),
    "gptq": (products.gptq, matmul("gptq")),
}
BY_ROWS = {"a_block": "row", "b_block": "row"}
CODES = {
    **{
        each: (products.by_rows, matmul(a_format=each, b_format=each, **BY_ROWS))
        for each in ("int8", "fp8", "fp8_e5m2", "fp8_fnuz")
    },
    "deepgemm": (products.by_blocks, matmul("deepgemm")),
    "mxfp8": (partial(products.by_blocks, terms=32, columns=1), matmul("mxfp8")),
    "mxfp4": (products.mxfp4, matmul("mxfp4")),
    "nvfp4": (products.nvfp4, matmul("nvfp4")),
}


@pytest.mark.parametrize("name", FLOATS)
def test_a_tiled_kernel_passes(name):
    assert_right(*FLOATS[name], is_probed=name == "plain")


@pytest.mark.parametrize("name", CODES)
def test_a_tiled_kernel_of_codes_passes(name):
    assert_right(*CODES[name], dtypes=[None], is_probed=name == "mxfp4")


@pytest.mark.parametrize("fault", products.FAULTS)
def test_a_wrong_kernel_fails(fault):
    assert_wrong(partial(products.plain, fault=fault), matmul())


def test_probes_keep_block_scales_legal():
    seen = []

    def kernel(a, b, a_scale, b_scale):
        seen.append(a_scale.dtype == b_scale.dtype == torch.float8_e8m0fnu)
        seen.append(a.shape[1] == 16 * a_scale.shape[1] and not a_scale.float().isnan().any())
        return products.mxfp4(a, b, a_scale, b_scale)

    opgate.verify(kernel, matmul("mxfp4", shapes={"M": 4, "N": 8, "K": 64}), probe="values")
    assert len(seen) > 20
    assert all(seen)


def test_it_agrees_with_pytorchs_products():
    assert_agrees(torch.matmul, matmul(batched=True))
    assert_agrees(F.linear, matmul(biased=True).mapped("a", "b.T", "bias"))
    assert_agrees(lambda a, b, offs: torch._grouped_mm(a, b, offs), matmul(grouped=True))


@pytest.mark.parametrize("block", ["tensor", "row"])
def test_it_agrees_with_scaled_mm(block):
    def theirs(a, b, a_scale, b_scale, bias):
        return torch._scaled_mm(a, b.T, a_scale, b_scale, bias, out_dtype=torch.bfloat16)

    contract = matmul("scaled_mm", a_block=block, b_block=block, biased=True)
    assert_agrees(theirs, contract.mapped("a", "b.T", "a_scale", "b_scale", "bias"))


@pytest.mark.parametrize("name", ["mxfp8", "mxfp4"])
@pytest.mark.parametrize("swizzled", [False, True])
def test_it_agrees_with_torchaos_mx_tensors(name, swizzled):
    mx = published("torchao.prototype.mx_formats.mx_tensor")
    utils = published("torchao.prototype.mx_formats.utils")
    dtype = torch.float4_e2m1fn_x2 if name == "mxfp4" else torch.float8_e4m3fn
    torch.manual_seed(0)
    (a_scale, a), (b_scale, b) = (mx.to_mx(torch.randn(rows, 160), dtype, 32) for rows in (40, 136))
    left, right = (
        mx.to_dtype(*each, dtype, 32, torch.float32) for each in ((a, a_scale), (b, b_scale))
    )
    scales = map(utils.to_blocked, (a_scale, b_scale)) if swizzled else (a_scale, b_scale.T)
    opgate.verify_result(left @ right.T, matmul(name, swizzled=swizzled), (a, b.T, *scales))


def test_it_agrees_with_torchaos_nvfp4_tensors():
    nvfp4 = published("torchao.prototype.mx_formats.nvfp4_tensor")
    torch.manual_seed(0)
    a, b = (
        nvfp4.NVFP4Tensor.to_nvfp4(
            x, per_tensor_scale=nvfp4.per_tensor_amax_to_scale(x.abs().max())
        )
        for x in (torch.randn(40, 64), torch.randn(24, 64))
    )
    args = a.qdata, b.qdata.T, a.scale, b.scale.T, a.per_tensor_scale, b.per_tensor_scale
    result = a.dequantize(torch.float32) @ b.dequantize(torch.float32).T
    opgate.verify_result(result, matmul("nvfp4"), args)


def test_it_agrees_with_pytorchs_4_bit_product():
    def theirs(a, b, scales, zeros):
        codes = torch.stack([b >> 4, b & 15], -1).flatten(1).int()
        weight = torch._convert_weight_to_int4pack_for_cpu(codes, 1)
        return torch._weight_int4pack_mm_for_cpu(a, weight, 128, torch.stack([scales, zeros], -1))

    assert_agrees(theirs, matmul("tinygemm").mapped("a", "b.T", "b_scale", "b_zero"))


def test_each_convention_is_named():
    small = partial(matmul, shapes={"M": 8, "N": 16, "K": 256}, dtype=torch.float32)
    tiles = {"shapes": {"M": 128, "N": 128, "K": 128}}
    swizzled = matmul("mxfp8", swizzled=True, **tiles)
    a, b, *scales = swizzled.example()[0]
    rows = [each.view(128, 4) for each in scales]
    assert_each_convention_is_named(
        small(b_format="uint4", zeros="subtracted"),
        small("tinygemm"),
        small(b_format="uint4"),
        small(b_format="int4", scales_divide=True),
        small("nvfp4"),
        small("nvfp4", global_divides=True),
        (matmul("mxfp8"), (a, b, rows[0], rows[1].T)),
        (swizzled, (a, b, rows[0], rows[1].T)),
        small(activation="gelu"),
        small(activation="gelu_tanh"),
        small("scaled_mm", biased=True),
        small("scaled_mm", biased=True, bias_before_scales=True),
    )
