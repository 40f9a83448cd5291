"""Every dtype: conversions against PyTorch's, and a trip through each kind of file."""

import ctypes
from pathlib import Path

import pytest
import torch
from support import BUILD, E2E_RUNNER, run

NATIVE = ctypes.CDLL(str(BUILD / "tests/libconversions.so"))
FLOATS = ["bfloat16", "float16", "float8_e4m3fn", "float8_e5m2"]
INTEGERS = ["int8", "uint8", "int16", "uint16"]
ALL = [
    *FLOATS,
    *INTEGERS,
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


@pytest.mark.parametrize("name", FLOATS + INTEGERS)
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
