"""Small cases that reach each dtype, form and kind of width."""

ENABLED_PARAMS: list[dict[str, object]] = [
    {"testcase_name": "mlp", "m": 5, "h": 1024},
    {
        "testcase_name": "heads_f16",
        "form": "heads",
        "m2": 3,
        "m": 4,
        "h": 128,
        "x_dtype": "float16",
    },
    {"testcase_name": "odd_f32", "m": 7, "h": 333, "x_dtype": "float32"},
    {"testcase_name": "first_axis", "form": "first_axis", "h": 3, "n": 50},
    {"testcase_name": "middle_axis", "x_shape": (3, 6, 17), "dim": 1},
    {"testcase_name": "saturated", "m": 4, "h": 96, "x_datarange": (-100, 100)},
    {"testcase_name": "padded", "m": 4, "h": 36, "x_padding": (0, 9), "x_offset": 3},
    {"testcase_name": "empty", "m": 0, "h": 64},
]
