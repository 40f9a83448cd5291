"""Qwen3-Next's decode step, for --bench. At batch 128 the state is more than a cache holds."""

ENABLED_PARAMS = [
    {
        "testcase_name": f"qwen3_next_{state}_b{batch}",
        "batch_size": batch,
        "nk": 16,
        "nv": 32,
        "dk": 128,
        "dv": 128,
        "has_gamma": True,
        "state_data_type": state,
    }
    for state in ("float32", "bfloat16")
    for batch in (1, 8, 128)
]
