"""The tokens that top-k, top-p and min-p leave to be sampled."""

import math
from typing import Literal

import torch
from torch import Tensor

from opgate.contracts._contract import Contract, Operands
from opgate.contracts._operands import Operand, wide


class Sampling(Contract):
    """B rows of logits for V tokens."""

    top_k: int = 0  # 0 keeps all
    top_p: float = 1
    min_p: float = 0
    temperature: float = 1
    # The logits over the temperature, with -inf for the others; their softmax; or True and False.
    gives: Literal["logits", "probs", "mask"] = "logits"
    # Top-p counts the mass of what the earlier filters keep, or under "joint" that of all.
    order: Literal["k_p_min", "min_k_p", "joint"] = "k_p_min"
    keeps_ties_at_k: bool = True
    keeps_ties_at_p: bool = False
    # A token stays even if the mass above it is exactly top_p.
    keeps_exact_p: bool = False

    PRESETS = {
        "transformers": {},
        "vllm": {"order": "min_k_p"},
        "flashinfer": {"keeps_ties_at_p": True},
        "sglang": {"order": "joint", "keeps_ties_at_k": False, "keeps_exact_p": True},
    }
    CONVENTIONS = {
        "top-k comes first, then top-p and min-p": {"order": "k_p_min"},
        "min-p comes first": {"order": "min_k_p"},
        "top-k and top-p both go by the original probabilities": {"order": "joint"},
        "all ties at k are kept": {"keeps_ties_at_k": True},
        "exactly k tokens are kept": {"keeps_ties_at_k": False},
        "all ties at p are kept": {"keeps_ties_at_p": True},
        "ties at p are cut": {"keeps_ties_at_p": False},
        "a token is kept where the mass above it equals p": {"keeps_exact_p": True},
        "a token is dropped where the mass above it equals p": {"keeps_exact_p": False},
        "there is no temperature": {"temperature": 1},
        "it gives logits": {"gives": "logits"},
        "it gives probabilities": {"gives": "probs"},
    }
    SHAPES = {
        "small": dict(B=16, V=256),
        "gpt2": dict(B=8, V=50257),
        "llama3": dict(B=8, V=128256),
    }

    def settle(self) -> None:
        if not (
            self.top_k >= 0
            and 0 < self.top_p <= 1
            and 0 <= self.min_p <= 1
            and self.temperature > 0
        ):
            raise ValueError(
                "top_k must be at least 0, top_p and min_p from 0 to 1, "
                "and top_p and temperature above 0"
            )

    def axes(self) -> dict[str, dict[str, int]]:
        return {"V": {"min": max(self.top_k, 1)}}

    def operands(self) -> Operands:
        return {"logits": Operand("B V", self.dtype or torch.float32, spread=2)}

    def results(self) -> Operands:
        return {
            "out": Operand(
                "B V", torch.bool if self.gives == "mask" else self.dtype or torch.float32
            )
        }

    def _by_k(self, x: Tensor) -> Tensor:
        if not 0 < self.top_k < x.shape[-1]:
            return torch.ones_like(x, dtype=torch.bool)
        values, tokens = x.topk(self.top_k)
        if self.keeps_ties_at_k:
            return x >= values[..., -1:]
        return torch.zeros_like(x, dtype=torch.bool).scatter(-1, tokens, True)

    def _by_p(self, x: Tensor, counted: Tensor) -> Tensor:
        if self.top_p == 1:
            return torch.ones_like(counted)
        values, tokens = x.masked_fill(~counted, -math.inf).sort(descending=True)
        probs = (values / self.temperature).softmax(-1)
        above = torch.cat([torch.zeros_like(probs[..., :1]), probs[..., :-1].cumsum(-1)], -1)
        is_kept = above <= self.top_p if self.keeps_exact_p else above < self.top_p
        if self.keeps_ties_at_p:
            return x >= values.masked_fill(~is_kept, math.inf).amin(-1, keepdim=True)
        return is_kept.scatter(-1, tokens, is_kept)

    def _by_min_p(self, x: Tensor) -> Tensor:
        if not self.min_p:
            return torch.ones_like(x, dtype=torch.bool)
        return ((x - x.amax(-1, keepdim=True)) / self.temperature).exp() >= self.min_p

    def formula(self, logits: Tensor) -> Tensor:
        x = wide(logits)
        by_k, by_min_p = self._by_k(x), self._by_min_p(x)
        counted = {"k_p_min": by_k, "min_k_p": by_k & by_min_p, "joint": torch.ones_like(by_k)}
        is_kept = by_k & by_min_p & self._by_p(x, counted[self.order])
        if self.gives == "mask":
            return is_kept
        x = (x if self.temperature == 1 else x / self.temperature).masked_fill(~is_kept, -math.inf)
        return x.softmax(-1) if self.gives == "probs" else x
