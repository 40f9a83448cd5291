"""The scatter in plain PyTorch, for slots that are not negative."""

import torch
from torch import Tensor

# PyTorch cannot index the first of each.
SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32}


def scatter_pa_kv_cache(
    key: Tensor,
    value: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    slots: Tensor,
    *,
    cache_mode: str | None,
    **_: None,
) -> None:
    for source, cache in ((key, key_cache), (value, value_cache)):
        if source.dtype in SIGNED:
            source, cache = source.view(SIGNED[source.dtype]), cache.view(SIGNED[source.dtype])
        by_position = cache.transpose(1, 2) if cache_mode == "PA_NZ" else cache
        size = by_position.shape[1]
        by_position[torch.div(slots, size, rounding_mode="floor"), slots % size] = source.reshape(
            -1, *by_position.shape[2:]
        )


FORMULAS = {"scatter_pa_kv_cache": scatter_pa_kv_cache}
