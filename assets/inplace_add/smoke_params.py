"""Small cases that reach each dtype, form and kind of width."""

ENABLED_PARAMS: list[dict[str, object]] = [
    {"testcase_name": "same", "a2": 5, "a": 256},
    {
        "testcase_name": "row_f16",
        "form": "row",
        "a2": 3,
        "a": 77,
        "self_dtype": "float16",
        "alpha": -0.5,
    },
    {
        "testcase_name": "column_f32",
        "form": "column",
        "a2": 7,
        "a": 33,
        "self_dtype": "float32",
        "alpha": 0.3,
    },
    {
        "testcase_name": "scalar_f64",
        "form": "scalar",
        "a2": 2,
        "a": 9,
        "self_dtype": "float64",
        "alpha": 2,
    },
    {
        "testcase_name": "promoted",
        "a2": 4,
        "a": 40,
        "self_dtype": "float32",
        "other_dtype": "bfloat16",
    },
    {
        "testcase_name": "wraps_int8",
        "a2": 3,
        "a": 50,
        "self_dtype": "int8",
        "alpha": 3,
        "self_datarange": (-128, 127),
        "other_datarange": (-128, 127),
    },
    {
        "testcase_name": "complex",
        "form": "vector",
        "a": 21,
        "self_dtype": "complex64",
        "other_dtype": "int32",
        "alpha": 2,
        # Inductor cannot compile a custom operator that updates a complex tensor.
        "aclnn_only": True,
    },
    {"testcase_name": "padded", "a2": 4, "a": 72, "self_padding": (0, 9), "self_offset": 3},
    {"testcase_name": "empty", "a2": 0, "a": 8},
]
