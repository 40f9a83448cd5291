"""Shapes of real models, for --bench: one token, a decode batch, and more than a cache holds."""

# Each has query_heads, key_heads, width, turned, most.
MODELS = {"llama3": (32, 8, 128, 128, 16384), "qwen3_next": (16, 2, 256, 64, 32768)}

ENABLED_PARAMS = [
    {
        "testcase_name": f"{model}_t{tokens}",
        "layout": "TND",
        "t": tokens,
        "nq": query_heads,
        "nk": key_heads,
        "d": width,
        "r": turned,
        "rotary_mode": "interleave",
    }
    for model, (query_heads, key_heads, width, turned, most) in MODELS.items()
    for tokens in (1, 64, most)
]
