"""Right and wrong kernels for transformers' GPT-2, and models into which they are swapped."""

import copy
import fnmatch
import sys

import torch
import torch.nn.functional as F
from support import SOURCE

sys.path.append(str(SOURCE / "build/published"))

import transformers
from transformers.models.gpt2.modeling_gpt2 import GPT2MLP, GPT2Attention

PAGE = 16


class FusedNorm(torch.nn.LayerNorm):
    def variance(self, centred):
        return centred.square().mean(-1, keepdim=True)

    def forward(self, x):
        centred = x.float() - x.float().mean(-1, keepdim=True)
        return (centred * (self.variance(centred) + self.eps).rsqrt() * self.weight + self.bias).to(
            x.dtype
        )


class SaturatingNorm(FusedNorm):
    def variance(self, centred):
        return centred.square().clamp(max=65504).mean(-1, keepdim=True)


class NormWithoutItsTail(FusedNorm):
    def variance(self, centred):
        return centred[..., :-16].square().sum(-1, keepdim=True) / centred.shape[-1]


def linear(layer, x):
    return F.linear(x, layer.weight.mT, layer.bias)


class FusedMlp(GPT2MLP):
    def activated(self, hidden):
        return F.gelu(hidden.float(), approximate="tanh").to(hidden.dtype)

    def forward(self, hidden_states):
        return linear(self.c_proj, self.activated(linear(self.c_fc, hidden_states)))


class MlpWithoutItsLastTile(FusedMlp):
    def activated(self, hidden):
        return F.pad(super().activated(hidden)[..., :-32], (0, 32))


class TiledAttention(GPT2Attention):
    """An online softmax over pages of keys. It gives no weights."""

    def scale(self):
        return self.scaling

    def stored(self, k, v, cache):
        return cache.update(k, v, self.layer_idx)

    def forward(self, hidden_states, cache=None, attention_mask=None, **_):
        parts = linear(self.c_attn, hidden_states).unflatten(-1, (3, self.num_heads, -1))
        q, k, v = parts.permute(2, 0, 3, 1, 4)
        k, v = (k, v) if cache is None else self.stored(k, v, cache)
        scores = q.float() @ k.float().mT * self.scale()
        scores = scores if attention_mask is None else scores + attention_mask
        top, total, out = torch.tensor(-torch.inf), 0, 0
        for page, values in zip(scores.split(4 * PAGE, -1), v.split(4 * PAGE, -2), strict=True):
            earlier, top = top, torch.maximum(top, page.amax(-1, keepdim=True))
            weights, decay = (page - top).exp(), (earlier - top).exp()
            total = total * decay + weights.sum(-1, keepdim=True)
            out = out * decay + weights.to(v.dtype).float() @ values.float()
        return linear(self.c_proj, (out / total).to(v.dtype).transpose(1, 2).flatten(2)), None


class AttentionWithAnotherScale(TiledAttention):
    def scale(self):
        return 1.1 * self.scaling


class AttentionThatMisreadsItsSecondPage(TiledAttention):
    def stored(self, k, v, cache):
        k, v = super().stored(k, v, cache)
        return k, v[..., torch.arange(v.shape[-2]) % PAGE, :]


class AttentionThatStoresScaledKeys(TiledAttention):
    """Its own result is right, and so is the cache that a later call is given."""

    def stored(self, k, v, cache):
        keys, values = super().stored(k * 0.5, v, cache)
        return torch.cat([keys[..., : -k.shape[-2], :], k], -2), values


RIGHT = {"*.ln_?": FusedNorm, "*.mlp": FusedMlp, "*.attn": TiledAttention}
# Each with where it is swapped in, and the first module to fail.
WRONG = {
    SaturatingNorm: ("*.ln_?", None),
    NormWithoutItsTail: ("*.1.ln_1", "transformer.h.1.ln_1"),
    MlpWithoutItsLastTile: ("*.2.mlp", "transformer.h.2.mlp"),
    AttentionWithAnotherScale: ("*.1.attn", "transformer.h.1.attn"),
    AttentionThatMisreadsItsSecondPage: ("*.attn", "transformer.h.0.attn"),
    AttentionThatStoresScaledKeys: ("*.attn", "transformer.h.0.attn"),
}


def swapped(plain, *swaps):
    model = copy.deepcopy(plain)
    for pattern, kind in (item for each in swaps for item in each.items()):
        for path, module in model.named_modules():
            if fnmatch.fnmatch(path, pattern):
                module.__class__ = kind
    return model


def small_gpt2(dtype=torch.float32, attention="eager"):
    """With random weights. From its second block on, one channel has outliers."""
    torch.manual_seed(0)
    drops = dict.fromkeys(["resid_pdrop", "embd_pdrop", "attn_pdrop"], 0.0)
    sizes = {"n_embd": 64, "n_head": 2, "n_layer": 3, "vocab_size": 96, "n_positions": 512}
    tokens = {"bos_token_id": 0, "eos_token_id": 0}
    config = transformers.GPT2Config(initializer_range=0.15, **sizes, **drops, **tokens)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention)
    model.transformer.h[1].mlp.c_proj.bias.data[7] = 400
    return model.to(dtype).eval()


def distilgpt2(dtype=torch.float32, attention="eager"):
    return transformers.AutoModelForCausalLM.from_pretrained(
        "distilbert/distilgpt2", dtype=dtype, attn_implementation=attention, use_kernels=False
    ).eval()


def prompt_for(model):
    """ "The kernel is right on every" to distilgpt2."""
    return torch.tensor([[464, 9720, 318, 826, 319, 790]]) % model.config.vocab_size


def generated(model, tokens, **options):
    counts = {"min_new_tokens": tokens, "max_new_tokens": tokens}
    ids = prompt_for(model)
    return model.generate(
        ids, attention_mask=torch.ones_like(ids), pad_token_id=0, **counts, **options
    )
