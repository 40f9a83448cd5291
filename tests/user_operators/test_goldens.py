"""What a Python golden must catch, and what it must let pass."""

from pathlib import Path

from support import E2E_RUNNER, run

WIDE = {"tensor_view_shapes": "((128, 4096),)", "tensor_dtypes": "'bfloat16'"}
TWO = {"tensor_view_shapes": "((37, 256), (37, 256))"}
NARROW = {"tensor_dtypes": "'bfloat16'"}
CACHE = TWO | {"inplace_input_indexes": "0"}
# The kernel, its golden, the case, and the verdict with a part of its reason.
WANTED = [
    ("quantize", "quantize", WIDE, "pass", ""),
    ("quantize_per_tensor", "quantize", WIDE, "fail", "result[1]"),
    ("quantize_without_abs", "quantize", WIDE, "fail", "result[1]"),
    ("route_by_sorting", "route", {}, "pass", ""),
    ("route_evenly", "route", {}, "fail", "result[0]"),
    ("store", "store", CACHE, "pass", ""),
    ("store_and_disturb", "store", CACHE, "fail", "beyond any rounding"),
    ("step_without_store", "step", TWO, "error", "changes state, which is not declared"),
    ("affine", "affine_in_other_order", {"attributes": "{'scale': 2, 'bias': 3}"}, "pass", ""),
    ("mask", "mask", {"tensor_dtypes": "'float16'"}, "pass", ""),
    ("total", "total", {}, "pass", ""),
    ("pair_reordered", "pair", {}, "pass", ""),
    ("pair_swapped", "pair", {}, "fail", "result[0]"),
    ("noisy", "noisy", {}, "error", "draws random numbers"),
    ("transposed", "leaves", {}, "error", "sys.exit(0)"),
    ("chain", "chain", NARROW, "pass", ""),
    ("same_chain", "chain", NARROW | {"compute_dtype": "float32"}, "fail", "beyond any rounding"),
    ("fill", "transposed", TWO | {"output_tensor_indexes": "1"}, "error", "does not fit"),
]


def test_wrong_kernels_fail_and_right_ones_pass():
    rows = [
        {
            "testcase_name": kernel,
            "api_name": f"kernels.{kernel}",
            "golden_api": f"kernels.{golden}",
            "tensor_view_shapes": "((37, 256),)",
            "tensor_dtypes": "'float32'",
        }
        | cells
        for kernel, golden, cells, _, _ in WANTED
    ]
    result = run(E2E_RUNNER, rows, f"--import={Path(__file__).parent}/kernels.py", "--run=1")
    assert [(row["testcase_name"], row["outcome"]) for row in result.rows] == [
        (each[0], each[3]) for each in WANTED
    ]
    for row, each in zip(result.rows, WANTED, strict=True):
        assert each[4] in row["reason"]
        # That flag also lets a lost term pass, so no failure may advise it.
        assert "compute-dtype" not in row["reason"]
