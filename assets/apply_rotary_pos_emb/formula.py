"""The rotary embedding in plain PyTorch. The tables broadcast, whatever the layout is."""

import torch
from torch import Tensor


def rotate(
    query: Tensor, key: Tensor, cos: Tensor, sin: Tensor, layout: str, rotary_mode: str
) -> None:
    width = cos.shape[-1]
    groups = {"half": 1, "quarter": 2, "interleave": width // 2}[rotary_mode]
    for whole in (query, key):
        x = whole[..., :width].float()
        front, back = torch.unflatten(x, -1, (groups, 2, width // groups // 2)).unbind(-2)
        whole[..., :width] = x * cos + torch.stack((-back, front), -2).flatten(-3) * sin


FORMULAS = {"apply_rotary_pos_emb": rotate, "apply_rotary_pos_emb_v2": rotate}
