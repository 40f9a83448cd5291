"""The loss of logits against their labels."""

from typing import Literal

import torch
from torch import Tensor

from opgate.contracts._contract import Contract, Operands
from opgate.contracts._operands import Operand, wide


class CrossEntropy(Contract):
    """T tokens, and V classes."""

    reduction: Literal["mean", "sum", "none"] = "mean"
    ignore_index: int = -100
    # A mean divides by the kept tokens or their classes' weights, by all tokens, or by a number.
    mean_over: Literal["kept", "all"] | int = "kept"
    all_ignored: Literal["nan", "zero"] = "nan"
    # Each token is judged by the next one's label.
    shifts_labels: bool = False
    weighted: bool = False
    label_smoothing: float = 0
    # Else the smoothing goes to the V - 1 other classes.
    smooths_label: bool = True
    z_loss: float = 0
    softcap: float | None = None

    PRESETS = {
        "torch": {},
        "liger": {"all_ignored": "zero"},
        "flash_attention": {"reduction": "none"},
        "transformers": {"shifts_labels": True},
        "megatron": {"reduction": "none", "smooths_label": False},
    }
    CONVENTIONS = {
        "the mean of no tokens is 0": {"all_ignored": "zero"},
        "the mean of no tokens is NaN": {"all_ignored": "nan"},
        "the losses are summed": {"reduction": "sum"},
        "the losses are averaged": {"reduction": "mean"},
        "each token has a loss of its own": {"reduction": "none"},
        "the mean is over the kept tokens": {"mean_over": "kept"},
        "the mean is over all tokens": {"mean_over": "all"},
        "the labels are shifted by one": {"shifts_labels": True},
        "the labels are not shifted": {"shifts_labels": False},
        "the smoothing goes to all V classes": {"smooths_label": True},
        "the smoothing goes to the V - 1 others": {"smooths_label": False},
        "there is no smoothing": {"label_smoothing": 0},
        "there is no z-loss": {"z_loss": 0},
        "there is no soft cap": {"softcap": None},
    }
    SHAPES = {
        "small": dict(T=48, V=250),
        "gpt2": dict(T=128, V=50257),
        "llama3": dict(T=64, V=128256),
    }

    def settle(self) -> None:
        if not 0 <= self.label_smoothing <= 1:
            raise ValueError(f"label_smoothing is {self.label_smoothing}; it must be from 0 to 1")
        if isinstance(self.mean_over, int) and self.mean_over < 1:
            raise ValueError(f"mean_over is {self.mean_over}; it must be at least 1")

    def operands(self) -> Operands:
        found = {
            "logits": Operand("T V", spread=2),
            "target": Operand("T", torch.int64, holds=("indexes", "V"), padding=self.ignore_index),
        }
        return found | ({"weight": Operand("V", range=(0.25, 2))} if self.weighted else {})

    def results(self) -> Operands:
        return {"loss": Operand("T" if self.reduction == "none" else "...", torch.float32)}

    def formula(self, logits: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
        x = wide(logits)
        x = self.softcap * torch.tanh(x / self.softcap) if self.softcap else x
        if self.shifts_labels:
            target = torch.cat(
                [target[..., 1:], torch.full_like(target[..., :1], self.ignore_index)], -1
            )
        is_ignored = target == self.ignore_index
        labels = target.masked_fill(is_ignored, 0).long()[..., None]
        surprise = -x.log_softmax(-1)
        surprise = surprise if weight is None else surprise * wide(weight)
        loss = surprise.gather(-1, labels)[..., 0]
        if share := self.label_smoothing:
            total, classes = surprise.sum(-1), x.shape[-1]
            rest = total / classes if self.smooths_label else (total - loss) / (classes - 1)
            loss = (1 - share) * loss + share * rest
        if self.z_loss:
            loss = loss + self.z_loss * x.logsumexp(-1).square()
        loss = loss.masked_fill(is_ignored, 0)
        if self.reduction != "mean":
            return loss.sum() if self.reduction == "sum" else loss
        if self.mean_over != "kept":
            return loss.sum() / (loss.numel() if self.mean_over == "all" else self.mean_over)
        count = (
            ~is_ignored if weight is None else wide(weight)[labels[..., 0]] * ~is_ignored
        ).sum()
        return loss.sum() / (count + is_ignored.all() if self.all_ignored == "zero" else count)
