"""Small cases that reach each dtype, form and kind of width."""

ENABLED_PARAMS: list[dict[str, object]] = [
    {"testcase_name": "hidden", "m": 5, "d": 2048},
    {
        "testcase_name": "heads_f16",
        "form": "heads",
        "m2": 3,
        "m": 4,
        "d": 128,
        "epsilon": 1e-05,
        "x1_dtype": "float16",
    },
    {"testcase_name": "odd_f32", "m": 7, "d": 333, "x1_dtype": "float32"},
    {"testcase_name": "planes", "form": "planes", "m": 3, "d2": 5, "d": 24},
    {"testcase_name": "vector", "form": "vector", "d": 1, "x1_dtype": "float32"},
    {
        "testcase_name": "near_epsilon",
        "m": 4,
        "d": 96,
        "x1_datarange": (-0.002, 0.002),
        "x2_datarange": (-0.002, 0.002),
    },
    {"testcase_name": "padded", "m": 4, "d": 72, "x1_padding": (0, 9), "x1_offset": 3},
    {"testcase_name": "empty", "m": 0, "d": 64},
]
