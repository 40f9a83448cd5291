"""A small Llama of transformers: registries of functions, a static cache, padding and training."""

import pytest
import torch
from watch.layers import failure_of, opgate
from watch.swaps import generated, transformers

llama = transformers.models.llama.modeling_llama
SDPA = "transformers.integrations.sdpa_attention.sdpa_attention_forward"


def small_llama(dtype):
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 96, "vocab_size": 96, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(initializer_range=0.15, **sizes, **heads)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="sdpa")
    model.model.embed_tokens.weight.data[:, 5] *= 100
    return model.to(dtype).eval()


def attention(module, q, k, v, attention_mask, scaling, is_causal=True, **_):
    k, v = (each.repeat_interleave(module.num_key_value_groups, 1) for each in (k, v))
    if attention_mask is None:
        attention_mask = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool)
        attention_mask = attention_mask.tril() if is_causal and q.shape[2] > 1 else attention_mask
    scores = (q.float() @ k.float().mT * scaling).masked_fill(~attention_mask, -torch.inf)
    return (scores.softmax(-1).nan_to_num() @ v.float()).to(v.dtype).transpose(1, 2), None


@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_attention_from_a_registry_and_its_layer_with_the_cache(cache):
    model = small_llama(torch.bfloat16)
    references = {SDPA: attention, llama.LlamaAttention: llama.LlamaAttention.forward}
    with opgate.watch(model, references) as seen:
        generated(model, 6, cache_implementation=cache)
    assert [row.name for row in seen.check().rows][:2] == [
        "model.layers.0.self_attn",
        f"model.layers.0.self_attn:{SDPA}",
    ]
    with opgate.watch(
        model, {SDPA: lambda *a, **k: attention(*a, **k | {"is_causal": False})}
    ) as seen:
        generated(model, 2)
    assert failure_of(seen).first_failure.name == f"model.layers.0.self_attn:{SDPA}"


def test_a_batch_with_padding_on_the_left():
    model, ids = small_llama(torch.bfloat16), torch.arange(16).view(2, 8)
    mask = (torch.arange(8) >= torch.tensor([[0], [3]])).long()
    with opgate.watch(model, {SDPA: attention}) as seen:
        model.generate(ids, attention_mask=mask, max_new_tokens=4, pad_token_id=0)
    seen.check()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_step_of_training(dtype):
    model, ids = small_llama(dtype).train(), torch.arange(32).view(2, 16)
    kinds = llama.LlamaRMSNorm, llama.LlamaMLP, llama.LlamaAttention
    with opgate.watch(model, {each: each.forward for each in kinds}, backward=True) as seen:
        model(ids, labels=ids).loss.backward()
    assert all("1 with their gradients" in row.reason for row in seen.check().rows)


def test_a_namesake_that_is_given_another_mask_is_no_reference():
    model, eager = small_llama(torch.float32), small_llama(torch.float32)
    eager.set_attn_implementation("eager")
    with opgate.watch(model, ["*_attn"], like=eager) as seen:
        generated(model, 1)
    text = "ERROR model.layers.0.self_attn: in step 1, the two models call it differently"
    assert str(failure_of(seen)).startswith(f"{text} (attention_mask is None here")
