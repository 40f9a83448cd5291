"""Shapes of real models, for --bench: one token, a decode batch, and more than a cache holds."""

# Each has rows, width, most.
MODELS = {"llama3": (1, 4096, 4096), "qwen3_next": (1, 2048, 8192)}

ENABLED_PARAMS = [
    {"testcase_name": f"{model}_t{tokens}", "m": tokens * rows, "d": width}
    for model, (rows, width, most) in MODELS.items()
    for tokens in (1, 64, most)
]
