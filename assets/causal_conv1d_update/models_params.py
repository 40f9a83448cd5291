"""Shapes of real models, for --bench: one token, a decode batch, and more than a cache holds."""

# Each has channels, most.
MODELS = {"qwen3_next": (8192, 1024)}

ENABLED_PARAMS = [
    {"testcase_name": f"{model}_t{tokens}", "b": tokens, "d": channels, "has_cache_indices": True}
    for model, (channels, most) in MODELS.items()
    for tokens in (1, 64, most)
]
