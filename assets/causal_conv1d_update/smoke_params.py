"""Small cases that reach each dtype, form and kind of width."""

ENABLED_PARAMS: list[dict[str, object]] = [
    {
        "testcase_name": "decode",
        "b": 3,
        "n": 6,
        "d": 256,
        "has_bias": True,
        "has_cache_indices": True,
    },
    {
        "testcase_name": "speculative",
        "b": 3,
        "t": 9,
        "n": 5,
        "sl": 8,
        "d": 128,
        "has_cache_indices": True,
    },
    {
        "testcase_name": "two_taps_f16",
        "b": 2,
        "k": 2,
        "d": 64,
        "x_dtype": "float16",
        "activation": "none",
    },
    {"testcase_name": "three_taps", "b": 4, "k": 3, "sl": 4, "d": 80, "has_bias": True},
    {
        "testcase_name": "null_blocks",
        "b": 4,
        "n": 5,
        "d": 64,
        "cache_indices": [[-1, 0, -1, 4]],
        "null_block_id": -1,
    },
    {
        "testcase_name": "odd_f32",
        "b": 2,
        "t": 5,
        "sl": 6,
        "d": 77,
        "x_dtype": "float32",
        "has_bias": True,
    },
    {"testcase_name": "padded_state", "b": 3, "d": 96, "state_padding": (0, 1, 8)},
]
