"""Shapes of real models, for --bench: one token, a decode batch, and more than a cache holds."""

# Each has heads, width, mode, most.
MODELS = {
    "llama3": (8, 128, "Norm", 32768),
    "qwen3_next": (2, 256, "Norm", 65536),
    "llama3_grouped": (8, 128, "PA_NZ", 32768),
}

ENABLED_PARAMS = [
    {
        "testcase_name": f"{model}_t{tokens}",
        "t": tokens,
        "h": heads,
        "dk": width,
        "nb": tokens // 128 + 16,
        "bs": 128,
        "cache_mode": mode,
    }
    for model, (heads, width, mode, most) in MODELS.items()
    for tokens in (1, 64, most)
]
