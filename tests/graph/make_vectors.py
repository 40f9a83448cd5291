"""Writes transformers_vectors.json: 32 decode steps of Hugging Face's Qwen3NextGatedDeltaNet.

It needs `pip install transformers==5.27.1`. Weights and hidden states are random. What goes into
the mixer is rounded to values that bfloat16 holds, so that both sides start from the same numbers.
"""

import json
import sys
from pathlib import Path

import torch
import transformers
from transformers import DynamicCache, Qwen3NextConfig
from transformers.models.qwen3_next.modeling_qwen3_next import Qwen3NextGatedDeltaNet

BATCH, STEPS, HIDDEN = 2, 32, 48
SIZES = {"key_heads": 2, "value_heads": 4, "key_width": 16, "value_width": 12}


def coarse(x):
    return (x * 32).round().clamp(-127, 127) / 32


def listed(x):
    return [float(f"{value:.7g}") for value in x.flatten().tolist()]


def make_layer():
    config = Qwen3NextConfig(
        hidden_size=HIDDEN,
        num_hidden_layers=1,
        layer_types=["linear_attention"],
        linear_num_key_heads=SIZES["key_heads"],
        linear_num_value_heads=SIZES["value_heads"],
        linear_key_head_dim=SIZES["key_width"],
        linear_value_head_dim=SIZES["value_width"],
    )
    layer = Qwen3NextGatedDeltaNet(config, layer_idx=0).float().eval()
    for projection in (layer.in_proj_qkvz, layer.in_proj_ba):
        projection.weight.normal_(std=HIDDEN**-0.5)
    layer.conv1d.weight.copy_(coarse(layer.conv1d.weight.uniform_(-1, 1)))
    layer.norm.weight.copy_(coarse(layer.norm.weight.uniform_(0.5, 1.5)))
    # A slow decay, so that early steps still count at the end.
    layer.A_log.uniform_(-4, -2)
    return layer, DynamicCache(config=config)


@torch.no_grad()
def main(file):
    torch.manual_seed(0)
    layer, cache = make_layer()
    steps = []
    split = layer.fix_query_key_value_ordering

    def record_inputs(qkvz, ba):
        query, key, value, z, b, a = split(coarse(qkvz), ba)
        beta = coarse(b.sigmoid()).clamp(1 / 32, 31 / 32)
        g = -layer.A_log.exp() * torch.nn.functional.softplus(a + layer.dt_bias)
        qkv = torch.cat([each.flatten(2) for each in (query, key, value)], -1)
        steps.append({"qkv": listed(qkv), "z": listed(z), "g": listed(g), "beta": listed(beta)})
        return query, key, value, z, beta.logit(), a

    layer.fix_query_key_value_ordering = record_inputs
    layer.out_proj.register_forward_pre_hook(
        lambda _, inputs: steps[-1].update(mixed=listed(inputs[0]))
    )
    for _ in range(STEPS):
        layer(torch.randn(BATCH, 1, HIDDEN), cache)
    vectors = {
        "source": f"Qwen3NextGatedDeltaNet of Hugging Face transformers {transformers.__version__}",
        "batch": BATCH,
        **SIZES,
        "weights": {
            "conv_weight": listed(layer.conv1d.weight[:, 0].T),
            "norm_weight": listed(layer.norm.weight),
        },
        "steps": steps,
    }
    Path(file).write_text(json.dumps(vectors, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else Path(__file__).with_name("transformers_vectors.json"))
