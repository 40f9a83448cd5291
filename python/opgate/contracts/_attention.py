"""softmax(q k^T * scale + mask) v, for dense, packed and paged sequences."""

import math
from itertools import pairwise
from typing import Any, Literal

import torch
from torch import Tensor

from opgate.contracts._contract import Contract, Operands, Options
from opgate.contracts._operands import Operand, by_head, wide

FLASH: Options = {"layout": "BSHD", "diagonal": "bottom_right"}


class Attention(Contract):
    """B sequences, H heads of keys with G of queries each, Q queries, K keys, widths D and E."""

    layout: Literal["BHSD", "BSHD", "THD"] = "BHSD"
    # The keys and values lie in P pages of S tokens, of which a sequence has up to N.
    pages: Literal["PSHD", "PHSD"] | None = None
    causal: bool | Literal["top_left", "bottom_right"] = False
    # Query i lies at key i, or at key i + K - Q.
    diagonal: Literal["top_left", "bottom_right"] = "top_left"
    # The keys before the diagonal, or (before, after). -1 stands for all.
    window: int | tuple[int | None, int | None] | None = None
    window_counts_query: bool = False
    scale: float | None = None  # else D ** -0.5
    softcap: float | None = None
    alibi: bool = False
    alibi_bias: Literal["distance", "key", "key_less_query", "key_less_last"] = "distance"
    alibi_before_cap: bool = False
    sinks: bool = False
    head_order: Literal["grouped", "interleaved"] = "grouped"
    empty_row: Literal["zero", "nan", "mean"] = "zero"
    lse: bool = False
    lse_base: Literal[2] | None = None
    lse_layout: Literal["HS", "SH"] = "HS"
    empty_lse: float = -math.inf

    PRESETS = {
        "sdpa": {"layout": "BHSD", "diagonal": "top_left"},
        "flex": {"layout": "BHSD", "diagonal": "top_left"},
        "flash_attention": FLASH | {"empty_lse": math.inf},
        "flash_attention_3": FLASH,
        "flashinfer": {"layout": "THD", "diagonal": "bottom_right", "lse_base": 2}
        | {"lse_layout": "SH", "alibi_bias": "key_less_query", "alibi_before_cap": True},
        "vllm": {"layout": "THD", "diagonal": "bottom_right", "window_counts_query": True}
        | {"alibi_bias": "key_less_last"},
        "xformers": {"layout": "BSHD", "diagonal": "top_left", "window_counts_query": True},
        "cudnn": {"scale": 1.0, "window_counts_query": True, "alibi_bias": "key_less_query"},
    }
    CONVENTIONS = {
        "the causal mask is aligned top-left": {"causal": "top_left"},
        "the causal mask is aligned bottom-right": {"causal": "bottom_right"},
        "there is no causal mask": {"causal": False},
        "the diagonal is aligned top-left": {"diagonal": "top_left"},
        "the diagonal is aligned bottom-right": {"diagonal": "bottom_right"},
        "the window counts the query's own key": {"window_counts_query": True},
        "the window does not count the query's own key": {"window_counts_query": False},
        "there is no window": {"window": None},
        "the scale is 1": {"scale": 1.0},
        "the scale is D ** -0.5": {"scale": None},
        "there is no soft cap": {"softcap": None},
        "ALiBi is added before the soft cap": {"alibi_before_cap": True},
        "ALiBi is added after the soft cap": {"alibi_before_cap": False},
        "ALiBi goes by the distance from the diagonal": {"alibi_bias": "distance"},
        "ALiBi goes by the key's place": {"alibi_bias": "key"},
        "ALiBi goes by the key's place less the query's": {"alibi_bias": "key_less_query"},
        "ALiBi counts from the last key": {"alibi_bias": "key_less_last"},
        "query head h reads key head h // G": {"head_order": "grouped"},
        "query head h reads key head h % H": {"head_order": "interleaved"},
        "a query without keys gives zeros": {"empty_row": "zero"},
        "a query without keys gives NaN": {"empty_row": "nan"},
        "a query without keys gives the mean of the values": {"empty_row": "mean"},
        "the log-sum-exp is in base 2": {"lse_base": 2},
        "the log-sum-exp is in base e": {"lse_base": None},
        "the log-sum-exp has its heads first": {"lse_layout": "HS"},
        "the log-sum-exp has its heads last": {"lse_layout": "SH"},
        "the log-sum-exp of no keys is inf": {"empty_lse": math.inf},
        "the log-sum-exp of no keys is -inf": {"empty_lse": -math.inf},
        "the heads come before the tokens": {"layout": "BHSD"},
        "the tokens come before the heads": {"layout": "BSHD"},
        "a page has its tokens first": {"pages": "PSHD"},
        "a page has its heads first": {"pages": "PHSD"},
    }
    SHAPES = {
        "small": dict(B=2, H=3, G=1, Q=128, K=128, D=64, E=64, P=24, N=9, S=16),
        "gpt2_prefill": dict(B=1, H=12, Q=1024, K=1024, P=64, N=64),
        "llama3_8b_prefill": dict(B=1, H=8, G=4, Q=1024, K=1024, D=128, E=128, P=64, N=64),
        "llama3_8b_decode": dict(B=8, H=8, G=4, Q=1, K=2048, D=128, E=128, P=1024, N=128),
        "gpt_oss_20b_prefill": dict(B=1, H=8, G=8, Q=512, K=512, P=32, N=32),
        "deepseek_v3_prefill": dict(B=1, H=16, Q=1024, K=1024, D=192, E=128, P=64, N=64),
    }

    def settle(self) -> None:
        if isinstance(self.causal, str):
            self.diagonal = self.causal
            self.causal = True
        sides = self.window if isinstance(self.window, tuple) else (self.window, None)
        if min(each or 0 for each in sides) < -1 or (self.window_counts_query and sides[0] == 0):
            raise ValueError(f"window is {self.window}; it must hold a key, or be -1 for all")
        if (self.softcap or 0) < 0:
            raise ValueError(f"softcap is {self.softcap}; it must be positive, or 0 for none")

    def least(self, sizes: dict[str, int]) -> dict[str, int]:
        return {"P": sizes["B"] * sizes["N"]}

    def sizes(self) -> dict[str, int]:
        sizes = super().sizes()
        # Packed, Q and K count the tokens of all sequences.
        return sizes | {axis: sizes["B"] * sizes[axis] for axis in "QK" if self.layout == "THD"}

    def _shape(self, heads: str, tokens: str, has_heads_first: bool) -> str:
        order = f"{heads} {tokens}" if has_heads_first else f"{tokens} {heads}"
        return order if self.layout == "THD" else f"B {order}"

    def operands(self) -> Operands:
        has_heads_first, is_packed = self.layout == "BHSD", self.layout == "THD"
        keys = self._shape("H", "K", has_heads_first)
        keys = " ".join(self.pages[:-1]) if self.pages else keys
        found = {
            "q": Operand(f"{self._shape('G*H', 'Q', has_heads_first)} D", spread=2),
            "k": Operand(f"{keys} D"),
            "v": Operand(f"{keys} E"),
            "cu_seqlens_q": is_packed and Operand("B+1", holds=("offsets", "Q")),
            "cu_seqlens_k": is_packed and not self.pages and Operand("B+1", holds=("offsets", "K")),
            "block_table": self.pages and Operand("B N", holds=("indexes", "P"), distinct=True),
            "seq_lens": self.pages and Operand("B", holds=("lengths", "N*S")),
            "alibi_slopes": self.alibi and Operand("G*H", torch.float32, (0.004, 0.5)),
            "sink_logits": self.sinks and Operand("G*H", torch.float32, (0, 6)),
        }
        return {name: each for name, each in found.items() if isinstance(each, Operand)}

    def results(self) -> Operands:
        found = {"out": Operand(f"{self._shape('G*H', 'Q', self.layout == 'BHSD')} E")}
        sums = Operand(self._shape("G*H", "Q", self.lse_layout == "HS"), torch.float32)
        return found | ({"lse": sums} if self.lse else {})

    def formula(self, q: Tensor, k: Tensor, v: Tensor, **more: Tensor) -> Any:
        """Gives each sequence to `_attend`, with its heads before its tokens."""
        q = q if self.layout == "BHSD" else q.transpose(-3, -2)
        if (self.pages or self.layout) not in ("BHSD", "PHSD"):
            k, v = k.transpose(-3, -2), v.transpose(-3, -2)
        if self.layout != "THD" and not self.pages:
            out, lse = self._attend(q, k, v, more)
        else:
            queries = _sequences(q, more["cu_seqlens_q"]) if self.layout == "THD" else list(q)
            keys, values = (
                _from_pages(each, more["block_table"], more["seq_lens"])
                if self.pages
                else _sequences(each, more["cu_seqlens_k"])
                for each in (k, v)
            )
            parts = [self._attend(*each, more) for each in zip(queries, keys, values, strict=True)]
            out, lse = (
                torch.cat(each, 1) if self.layout == "THD" else torch.stack(each)
                for each in zip(*parts, strict=True)
            )
        out = (out if self.layout == "BHSD" else out.transpose(-3, -2)).to(
            q.dtype if q.element_size() > 1 else out.dtype
        )
        return (out, lse if self.lse_layout == "HS" else lse.mT) if self.lse else out

    def _attend(
        self, q: Tensor, k: Tensor, v: Tensor, more: dict[str, Tensor]
    ) -> tuple[Tensor, Tensor]:
        heads, queries, keys = q.shape[-3], q.shape[-2], k.shape[-2]
        k, v = (by_head(wide(each), heads, -3, self.head_order) for each in (k, v))
        scores = wide(q) @ k.mT * (q.shape[-1] ** -0.5 if self.scale is None else self.scale)
        i, j = torch.arange(queries, device=q.device)[:, None], torch.arange(keys, device=q.device)
        ahead = j - (i if self.diagonal == "top_left" else i + keys - queries)

        places = {
            "distance": -ahead.abs(),
            "key": j,
            "key_less_query": j - i,
            "key_less_last": j - keys + 1,
        }
        bias = (
            wide(more["alibi_slopes"])[:, None, None] * places[self.alibi_bias]
            if self.alibi
            else None
        )
        if bias is not None and self.alibi_before_cap:
            scores, bias = scores + bias, None
        if self.softcap:
            scores = self.softcap * torch.tanh(scores / self.softcap)
        scores = scores if bias is None else scores + bias

        left, right = self.window if isinstance(self.window, tuple) else (self.window, None)
        is_hidden = (ahead > 0) & bool(self.causal)
        if left is not None and left >= 0:
            is_hidden |= ahead < self.window_counts_query - left
        if right is not None and right >= 0:
            is_hidden |= ahead > right
        is_empty = is_hidden.all(-1, keepdim=True) & (not self.sinks)
        if self.causal or self.window is not None:
            # An empty row gets even weights at first, so that its gradients stay finite.
            scores = scores.masked_fill(is_hidden, -math.inf).masked_fill(is_empty, 0)
        if self.sinks:
            sinks = wide(more["sink_logits"])[:, None, None].expand(*scores.shape[:-1], 1)
            scores = torch.cat([scores, sinks], -1)

        out = scores.softmax(-1)[..., :keys] @ v
        if self.empty_row != "mean":
            out = out.masked_fill(is_empty, 0 if self.empty_row == "zero" else math.nan)
        if not self.lse:
            return out, out[..., 0]
        lse = scores.logsumexp(-1) / math.log(self.lse_base or math.e)
        return out, lse.masked_fill(is_empty[:, 0], self.empty_lse)


def _sequences(packed: Tensor, offsets: Tensor) -> list[Tensor]:
    starts = offsets.tolist()
    if starts[0] != 0 or starts[-1] != packed.shape[1] or starts != sorted(starts):
        raise ValueError(f"the offsets are {starts}; they must rise from 0 to {packed.shape[1]}")
    return [packed[:, first:end] for first, end in pairwise(starts)]


def _from_pages(pages: Tensor, table: Tensor, lengths: Tensor) -> list[Tensor]:
    size = pages.shape[2]
    tokens = (torch.arange(length, device=pages.device) for length in lengths.tolist())
    return [
        pages[row[each // size].long(), :, each % size].transpose(0, 1)
        for row, each in zip(table, tokens, strict=True)
    ]
