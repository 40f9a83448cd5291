"""The scatter in plain PyTorch, for slots that are not negative."""

import torch
from torch import Tensor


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
        by_position = cache.transpose(1, 2) if cache_mode == "PA_NZ" else cache
        size = by_position.shape[1]
        by_position[torch.div(slots, size, rounding_mode="floor"), slots % size] = source.reshape(
            -1, *by_position.shape[2:]
        )


FORMULAS = {"scatter_pa_kv_cache": scatter_pa_kv_cache}
