"""A mixture of experts: the routing, and gated MLPs whose results are weighed and summed."""

import math
from typing import Any, Literal

import torch
from torch import Tensor

from opgate.contracts._contract import Contract, Operands
from opgate.contracts._matmul import ACTIVATION_CONVENTIONS, ACTIVATIONS, Activation
from opgate.contracts._operands import Operand, wide


class Moe(Contract):
    """T tokens of width H, and E experts of the inner width I, of which a token takes top_k."""

    part: Literal["all", "routing", "experts"] = "all"
    # Given ids may be -1, which names no expert.
    padded: bool = False
    top_k: int = 2
    score: Literal["softmax", "sigmoid"] = "softmax"
    renormalize: bool = True
    routed_scale: float = 1
    # A bias counts for the choice, and for the weights only if told.
    biased: bool = False
    weighs_with_bias: bool = False
    groups: int = 1
    top_groups: int = 1
    group_rank: Literal["best", "best_two"] | None = None  # else best_two with a bias
    losers_get_zero: bool = False
    gate: Literal["first", "second", "interleaved"] = "first"
    activation: Activation = "silu"
    # The gate is capped at this, and up is clamped to it.
    limit: float | None = None
    up_offset: float = 0
    weight_on: Literal["output", "input"] = "output"

    PRESETS = {
        "mixtral": {},
        "qwen3": {"top_k": 8},
        "gpt_oss": {"top_k": 4, "gate": "interleaved", "activation": "gelu_quick"}
        | {"limit": 7.0, "up_offset": 1.0},
        "llama4": {"top_k": 1, "score": "sigmoid", "renormalize": False, "weight_on": "input"},
        "deepseek_v3": {"top_k": 8, "score": "sigmoid", "biased": True, "routed_scale": 2.5}
        | {"groups": 8, "top_groups": 4},
        "flashinfer": {"renormalize": False, "gate": "second"},
    }
    CONVENTIONS = {
        **ACTIVATION_CONVENTIONS,
        "the weights are renormalised": {"renormalize": True},
        "the weights are not renormalised": {"renormalize": False},
        "the scores are a softmax": {"score": "softmax"},
        "the scores are sigmoids": {"score": "sigmoid"},
        "there is no routed scale": {"routed_scale": 1},
        "the bias counts for the weights too": {"weighs_with_bias": True},
        "the bias counts only for the choice": {"weighs_with_bias": False},
        "a group is ranked by its best expert": {"group_rank": "best"},
        "a group is ranked by its best two": {"group_rank": "best_two"},
        "experts of losing groups score 0": {"losers_get_zero": True},
        "experts of losing groups score -inf": {"losers_get_zero": False},
        "there are no groups": {"groups": 1, "top_groups": 1},
        "the gate is the first half": {"gate": "first"},
        "the gate is the second half": {"gate": "second"},
        "the gate lies at the even places": {"gate": "interleaved"},
        "nothing is clamped": {"limit": None},
        "nothing is added to up": {"up_offset": 0},
        "the weight is put on an expert's input": {"weight_on": "input"},
        "the weight is put on an expert's output": {"weight_on": "output"},
    }
    SHAPES = {
        "small": dict(T=40, H=64, E=8, I=48),
        "qwen3_30b_a3b": dict(T=64, H=2048, E=128, I=768),
        "granite_1b_a400m": dict(T=256, H=1024, E=32, I=512),
        "deepseek_v3_routing": dict(T=128, H=256, E=256, I=64),
    }

    def settle(self) -> None:
        if self.top_k < 1 or not 1 <= self.top_groups <= self.groups:
            raise ValueError("top_k must be at least 1, and top_groups from 1 to groups")

    def axes(self) -> dict[str, dict[str, int]]:
        in_group = max(-(-self.top_k // self.top_groups), 2 if self.groups > 1 else 1)
        return {"E": {"min": in_group * self.groups, "multiple": self.groups}}

    def _routes(self) -> Operands:
        shape = f"T {self.top_k}"
        ids = Operand(
            shape, holds=("indexes", "E"), distinct="rows", padding=-1 if self.padded else None
        )
        return {"topk_weights": Operand(shape, torch.float32, (0.05, 1)), "topk_ids": ids}

    def operands(self) -> Operands:
        router = {"logits": Operand("T E", torch.float32)}
        router |= {"bias": Operand("E", torch.float32, spread=0.25)} if self.biased else {}
        if self.part == "routing":
            return router
        experts = {
            "x": Operand("T H", spread=(self.limit or 3) / 3),
            "gate_up": Operand("E 2*I H", spread="H"),
            "down": Operand("E H I", spread="I"),
        }
        return experts | (router if self.part == "all" else self._routes())

    def results(self) -> Operands:
        return self._routes() if self.part == "routing" else {"out": Operand("T H")}

    def _route(self, logits: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor]:
        logits = wide(logits)
        scores = logits.softmax(-1) if self.score == "softmax" else logits.sigmoid()
        keys = scores if bias is None else scores + wide(bias)
        weights = keys if self.weighs_with_bias else scores
        if self.groups > 1:
            grouped = torch.unflatten(keys, -1, (self.groups, -1))
            counts_two = (self.group_rank or ("best_two" if self.biased else "best")) == "best_two"
            ranks = grouped.topk(2).values.sum(-1) if counts_two else grouped.amax(-1)
            winners = ranks.topk(self.top_groups, sorted=False).indices
            has_lost = torch.ones_like(ranks, dtype=torch.bool).scatter(-1, winners, False)
            keys = grouped.masked_fill(
                has_lost[..., None], 0 if self.losers_get_zero else -math.inf
            ).flatten(-2)
        ids = keys.topk(self.top_k, sorted=False).indices
        weights = weights.gather(-1, ids)
        weights = weights / weights.sum(-1, keepdim=True) if self.renormalize else weights
        return weights * self.routed_scale, ids

    def _expert(self, x: Tensor, gate_up: Tensor, down: Tensor) -> Tensor:
        both = x @ wide(gate_up).T
        gate, up = (
            (both[:, ::2], both[:, 1::2]) if self.gate == "interleaved" else both.chunk(2, -1)
        )
        gate, up = (up, gate) if self.gate == "second" else (gate, up)
        if self.limit:
            gate, up = gate.clamp(max=self.limit), up.clamp(-self.limit, self.limit)
        hidden = ACTIVATIONS[self.activation](gate) * (
            up + self.up_offset if self.up_offset else up
        )
        return hidden @ wide(down).T

    def formula(self, **tensors: Tensor) -> Any:
        if self.part == "experts":
            weights, ids = wide(tensors["topk_weights"]), tensors["topk_ids"]
        else:
            weights, ids = self._route(tensors["logits"], tensors.get("bias"))
        if self.part == "routing":
            return weights, ids
        x = wide(tensors["x"])
        out = torch.zeros_like(x)
        for expert in sorted(set(ids.flatten().tolist()) - {-1}):
            tokens, places = (ids == expert).nonzero(as_tuple=True)
            rows, weight = x[tokens], weights[tokens, places, None]
            rows = rows * weight if self.weight_on == "input" else rows
            rows = self._expert(rows, tensors["gate_up"][expert], tensors["down"][expert])
            out = out.index_add(0, tokens, rows * weight if self.weight_on == "output" else rows)
        return out.to(tensors["x"].dtype)
