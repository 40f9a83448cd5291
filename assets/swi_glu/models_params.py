"""Shapes of real models, for --bench: one token, a decode batch, and more than a cache holds."""

# Each has rows, width, most.
MODELS = {"llama3": (1, 14336, 2048), "qwen3_next_experts": (10, 512, 4096)}

ENABLED_PARAMS = [
    {"testcase_name": f"{model}_t{tokens}", "m": tokens * rows, "h": width}
    for model, (rows, width, most) in MODELS.items()
    for tokens in (1, 64, most)
]
