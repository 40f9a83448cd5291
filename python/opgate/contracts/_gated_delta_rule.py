"""A prefill of the gated delta rule, as the recurrence that decoding goes on with."""

from itertools import pairwise
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from opgate.contracts._contract import Contract, Operands
from opgate.contracts._operands import Operand, by_head, wide


class GatedDeltaRule(Contract):
    """B sequences of T tokens, H heads of keys with G of values each, and the widths K and V."""

    # All sequences lie in one row, and cu_seqlens parts them.
    packed: bool = False
    takes_state: bool = False
    state_layout: Literal["KV", "VK"] = "KV"
    scale: float | None = None  # else K ** -0.5
    # Without it the recurrence needs keys of unit length, which the example and the probes have.
    l2norm: bool = False
    # g is the decay's logarithm; the decay; or raw, for -exp(a_log) * softplus(g + dt_bias).
    gate: Literal["log", "linear", "raw"] = "log"
    strength: Literal["given", "sigmoid", "doubled_sigmoid"] = "given"
    head_order: Literal["grouped", "interleaved"] = "grouped"

    PRESETS = {
        "fla": {},
        "transformers": {"l2norm": True},
        "vllm": {"state_layout": "VK", "packed": True, "takes_state": True},
        "flashinfer": {"state_layout": "VK", "packed": True, "gate": "linear"},
        "flashinfer_decode": {"takes_state": True, "l2norm": True, "gate": "raw"}
        | {"strength": "sigmoid"},
    }
    CONVENTIONS = {
        "the state is K x V": {"state_layout": "KV"},
        "the state is V x K": {"state_layout": "VK"},
        "the scale is 1": {"scale": 1.0},
        "the scale is K ** -0.5": {"scale": None},
        "q and k are normalised": {"l2norm": True},
        "q and k are not normalised": {"l2norm": False},
        "g is the decay's logarithm": {"gate": "log"},
        "g is the decay itself": {"gate": "linear"},
        "beta is used as given": {"strength": "given"},
        "beta goes through a sigmoid": {"strength": "sigmoid"},
        "beta goes through a sigmoid, and is doubled": {"strength": "doubled_sigmoid"},
        "value head h reads key head h // G": {"head_order": "grouped"},
        "value head h reads key head h % H": {"head_order": "interleaved"},
    }
    SHAPES = {
        "small": dict(B=2, T=80, H=3, G=1, K=32, V=32),
        "qwen3_next": dict(B=1, T=256, H=16, G=2, K=128, V=128),
    }

    def operands(self) -> Operands:
        rows = "1 T" if self.packed else "B T"
        gates = {"log": (-0.5, 0), "linear": (0.6, 1), "raw": (-3, 1)}
        found = {
            "q": Operand(f"{rows} H K"),
            "k": Operand(f"{rows} H K", rows=None if self.l2norm else "unit"),
            "v": Operand(f"{rows} G*H V"),
            "g": Operand(f"{rows} G*H", torch.float32, gates[self.gate]),
            "beta": Operand(f"{rows} G*H", range=(0, 1) if self.strength == "given" else (-3, 3)),
        }
        if self.gate == "raw":
            found |= dict.fromkeys(("a_log", "dt_bias"), Operand("G*H", torch.float32, (-2, 0)))
        found |= {"initial_state": self.results()["state"]} if self.takes_state else {}
        return found | (
            {"cu_seqlens": Operand("B+1", holds=("offsets", "T"))} if self.packed else {}
        )

    def results(self) -> Operands:
        return {
            "out": Operand(f"{'1' if self.packed else 'B'} T G*H V"),
            "state": Operand(f"B G*H {' '.join(self.state_layout)}", torch.float32),
        }

    def formula(
        self, q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor, **more: Tensor
    ) -> tuple[Tensor, Tensor]:
        q, k, g, beta = map(wide, (q, k, g, beta))
        if self.l2norm:
            q, k = (
                each * torch.rsqrt(each.square().sum(-1, keepdim=True) + 1e-6) for each in (q, k)
            )
        q = q * (q.shape[-1] ** -0.5 if self.scale is None else self.scale)
        q, k = (by_head(each, v.shape[2], 2, self.head_order) for each in (q, k))
        if self.gate == "raw":
            g = -wide(more["a_log"]).exp() * F.softplus(g + wide(more["dt_bias"]))
        if self.strength != "given":
            beta = beta.sigmoid() * (1 if self.strength == "sigmoid" else 2)
        tokens = q, k, wide(v), g if self.gate == "linear" else g.exp(), beta

        starts = more["cu_seqlens"].tolist() if self.packed else [0, q.shape[1]]
        if self.takes_state:
            state = wide(
                more["initial_state"] if self.state_layout == "KV" else more["initial_state"].mT
            )
        else:
            state = q.new_zeros(
                len(starts) - 1 if self.packed else len(q), v.shape[2], k.shape[3], v.shape[3]
            )
        parts = [
            _recurrence(own, *(each[:, first:end] for each in tokens))
            for own, (first, end) in zip(
                state[:, None] if self.packed else [state], pairwise(starts), strict=True
            )
        ]
        out, state = (
            torch.cat([each for each, _ in parts], 1),
            torch.cat([each for _, each in parts]),
        )
        return out.to(v.dtype), state if self.state_layout == "KV" else state.mT


def _recurrence(
    state: Tensor, q: Tensor, k: Tensor, v: Tensor, decay: Tensor, beta: Tensor
) -> tuple[Tensor, Tensor]:
    outs = [v[:, :0]]
    for t in range(q.shape[1]):
        state = state * decay[:, t, :, None, None]
        change = beta[:, t, :, None, None] * (v[:, t, :, None] - k[:, t, :, None] @ state)
        state = state + k[:, t, :, :, None] * change
        outs.append((q[:, t, :, None] @ state).transpose(1, 2))
    return torch.cat(outs, 1), state
