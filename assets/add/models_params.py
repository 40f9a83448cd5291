"""Shapes of real models, for --bench: one token, a decode batch, and more than a cache holds."""

# Each has width, most.
MODELS = {"llama3": (4096, 8192), "qwen3_next": (2048, 16384)}

ENABLED_PARAMS = [
    {"testcase_name": f"{model}_t{tokens}", "a2": tokens, "a": width}
    for model, (width, most) in MODELS.items()
    for tokens in (1, 64, most)
]
