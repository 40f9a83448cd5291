"""Every dtype: conversions against PyTorch's, and a trip through each kind of file."""

import ctypes
from pathlib import Path

import numpy as np
import pytest
import torch
from contracts.proofs import published
from support import ACLNN_RUNNER, BUILD, E2E_RUNNER, SOURCE, read_rows, run, torch_row

NATIVE = ctypes.CDLL(str(BUILD / "tests/libconversions.so"))
FLOATS = [
    "bfloat16",
    "float16",
    "float8_e4m3fn",
    "float8_e5m2",
    "float8_e4m3fnuz",
    "float8_e5m2fnuz",
]
E8M0 = "float8_e8m0fnu"
NIBBLES = ["int4", "uint4", "float4_e2m1fn"]
INTEGERS = ["int8", "uint8", "int16", "uint16"]
ALL = [
    *FLOATS,
    *INTEGERS,
    E8M0,
    "float4_e2m1fn_x2",
    "bool",
    "int32",
    "uint32",
    "int64",
    "uint64",
    "float32",
    "float64",
    "complex32",
    "complex64",
    "complex128",
]


def convert(function, name, source, dtype):
    result = torch.empty(source.shape, dtype=dtype)
    function(
        name.encode(),
        ctypes.c_void_p(source.data_ptr()),
        source.numel(),
        ctypes.c_void_p(result.data_ptr()),
    )
    return result


def every_value(name):
    dtype = getattr(torch, name)
    codes = torch.arange(256**dtype.itemsize)
    return codes.to(torch.uint8 if dtype.itemsize == 1 else torch.int16).view(dtype)


def assert_same(ours, theirs):
    ours, theirs = ours.double(), theirs.double()
    assert torch.equal(ours.isnan(), theirs.isnan())
    assert torch.equal(
        ours.nan_to_num(0, 1e300, -1e300).view(torch.int64),
        theirs.nan_to_num(0, 1e300, -1e300).view(torch.int64),
    )


@pytest.mark.parametrize("name", [*FLOATS, *INTEGERS, E8M0])
def test_every_code_is_read_and_written_as_pytorch_does(name):
    values = every_value(name)
    assert_same(convert(NATIVE.opgate_load, name, values, torch.float64), values)
    assert_same(convert(NATIVE.opgate_store, name, values.double(), values.dtype), values)


@pytest.mark.parametrize("name", FLOATS)
def test_every_rounding_boundary_is_pytorchs(name):
    dtype = getattr(torch, name)
    values = every_value(name).double()
    values = values[values.isfinite()].unique()
    beyond = values[-1:] + (values[-1] - values[-2])
    values = torch.cat([-beyond, values, beyond])
    ties = ((values[1:] + values[:-1]) / 2).float()
    far = torch.tensor([torch.inf, -torch.inf, 3e38, -3e38, 1e-44, -1e-44])
    tried = torch.cat([ties, ties.nextafter(far[0]), ties.nextafter(far[1]), far])
    assert_same(convert(NATIVE.opgate_store, name, tried.double(), dtype), tried.to(dtype))


def test_every_boundary_between_powers_of_two_is_pytorchs():
    ties = 1.5 * torch.arange(-126.0, 128).exp2()
    tried = torch.cat([ties, ties.nextafter(ties * 0), ties.nextafter(ties * 2), torch.zeros(1)])
    dtype = getattr(torch, E8M0)
    assert_same(convert(NATIVE.opgate_store, E8M0, tried.double(), dtype), tried.to(dtype))


@pytest.mark.parametrize("name", NIBBLES)
def test_every_4_bit_code_and_boundary_is_that_of_ml_dtypes(name):
    dtype, codes = getattr(published("ml_dtypes"), name), torch.arange(16, dtype=torch.uint8)
    values = torch.from_numpy(codes.numpy().view(dtype).astype("f8"))
    assert_same(convert(NATIVE.opgate_load, name, codes, torch.float64), values)
    assert torch.equal(convert(NATIVE.opgate_store, name, values, torch.uint8), codes)
    tried = torch.arange(-20, 20, 0.125).double()
    wanted = tried if "float" in name else tried.round().clamp(values.min(), values.max())
    wanted = wanted.numpy().astype(dtype).view("u1").tolist()
    assert convert(NATIVE.opgate_store, name, tried, torch.uint8).tolist() == wanted


def test_4_bit_tensors_are_packed_in_raw_files_and_on_the_c_path():
    example = SOURCE / "examples/contracts"
    rows = read_rows(example / "cases.csv")[-1:]
    flags = f"--headers={example}", f"--lib={BUILD}/examples/libexample_kernels.so"
    for form in ("bin", "npy", "pt"):
        place = f"--manual-data-dirs={form}"
        prepare = "--no-prof", "--dump=in,golden", f"--dump-format={form}"
        assert run(ACLNN_RUNNER, rows, *flags, *prepare, place).status == 0
        assert run(ACLNN_RUNNER, rows, *flags, place, "--seed=9").column("outcome") == ["pass"]
    codes = np.load("npy/int4/input_1_int4.npy").view("u1")
    assert (codes.shape, set(codes.flat)) == ((512, 96), set(range(16)))
    pairs = codes[:, ::2] | codes[:, 1::2] << 4
    assert Path("bin/int4/input_1_int4.bin").read_bytes() == pairs.tobytes()
    assert np.array_equal(torch.load("pt/int4/input_1_int4.pt"), pairs)

    values = (codes.astype("i1") ^ 8) - 8
    x, _, scales = map(str, sorted(Path("npy/int4").glob("input_*")))
    named = [rows[0] | {"manual_tensor_binaries": repr((x, "values.npy", scales))}]
    np.save("values.npy", values)
    assert run(ACLNN_RUNNER, named, *flags, "--dump=in").status == 0
    assert Path("dump/int4/input_1_int4.bin").read_bytes() == pairs.tobytes()
    np.save("values.npy", values + 1)
    result = run(ACLNN_RUNNER, named, *flags)
    assert "the byte 8, which is no code of int4" in result.rows[0]["reason"]
    odd = [rows[0] | {"tensor_view_shapes": "((5,32),(32,7),(1,7),(5,7))"}]
    assert "a byte holds two elements of int4" in run(ACLNN_RUNNER, odd, *flags).rows[0]["reason"]


def test_the_framework_path_asks_for_pairs():
    result = run(E2E_RUNNER, [torch_row("case", "torch.clone", tensor_dtypes="'fp4_e2m1'")])
    assert "it must be float4_e2m1fn_x2, with the last axis halved" in result.rows[0]["reason"]


def test_every_dtype_is_judged_to_its_last_element_and_goes_through_files():
    Path("twins.py").write_text("""
import torch
def copy(x): return x.clone()
def last_is_off(x):
    y = x.clone()
    y.view(torch.uint8)[-1] ^= 0x40 if x.is_floating_point() or x.is_complex() else 1
    return y
def low_bit(x):
    y = x.clone()
    y.view(torch.int64)[5] ^= 1
    return y
""")
    rows = [
        {
            "testcase_name": name,
            "api_name": "torch.clone",
            "tensor_view_shapes": "((70,),)",
            "tensor_dtypes": repr(name),
            "input_data_ranges": "(-1e19, 1e19)" if "int64" in name else "(-100, 100)",
        }
        for name in ALL
    ]
    result = run(
        E2E_RUNNER,
        rows,
        "--provider=right=twins.copy,wrong=twins.last_is_off",
        "--dump=in",
        "--dump-format=pt",
    )
    assert result.column("outcome") == ["pass", "fail"] * len(ALL)
    for name in ALL:
        tensor = torch.load(f"dump/{name}/input_0_{name}.pt")
        assert (tensor.dtype, tensor.shape) == (getattr(torch, name), (70,))
    assert Path("dump/int64.wrong/input_0_int64.pt").exists()
    assert torch.load("dump/complex64/input_0_complex64.pt").imag.abs().mean() > 30
    assert torch.load("dump/int64/input_0_int64.pt").remainder(2).sum() > 20

    for form in ("npy", "pt"):
        flags = [
            "--no-prof",
            "--dump=in,golden",
            f"--dump-format={form}",
            f"--manual-data-dirs={form}",
        ]
        assert run(E2E_RUNNER, rows, *flags).status == 0
    result = run(
        E2E_RUNNER,
        rows,
        "--manual-data-dirs=npy",
        "--provider=right=twins.copy,low=twins.low_bit",
        "--seed=9",
        "-t",
        "int64,uint64",
    )
    assert result.column("outcome") == ["pass", "fail"] * 2
    assert "differ in bits beyond the first 53" in result.rows[1]["reason"]
    for form in ("npy", "pt"):
        result = run(E2E_RUNNER, rows, f"--manual-data-dirs={form}", "--seed=9")
        assert (result.status, set(result.column("golden_source"))) == (0, {"stored"})
