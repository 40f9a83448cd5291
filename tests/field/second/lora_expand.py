"""vllm-project/vllm#45368. The second half of a LoRA layer takes a flag that says whether to add
its product to the output or to overwrite the output. One backend accepted the flag but always
added, so a caller that asked to overwrite kept whatever the buffer held before."""

import torch


def reference(output, shrunk, adapters, adapter_ids, add_inputs):
    wide = torch.promote_types(output.dtype, torch.float32)
    product = torch.einsum("tr,thr->th", shrunk.to(wide), adapters[adapter_ids].to(wide))
    output.copy_(output.to(wide) + product if add_inputs else product)


def _expand(output, shrunk, adapters, adapter_ids, add_inputs):
    (tokens, hidden), (count, _, rank) = output.shape, adapters.shape
    assert shrunk.shape == (tokens, rank)
    assert adapters.shape[1] == hidden
    assert adapter_ids.shape == (tokens,)
    assert adapter_ids.dtype in (torch.int32, torch.int64)
    assert all(0 <= adapter < count for adapter in adapter_ids.tolist())
    wide = torch.promote_types(output.dtype, torch.float32)
    for adapter in adapter_ids.unique().tolist():
        rows = (adapter_ids == adapter).nonzero()[:, 0]
        for first in range(0, hidden, 64):
            columns = slice(first, first + 64)
            total = shrunk[rows].to(wide) @ adapters[adapter, columns].to(wide).T
            if add_inputs:
                total += output[rows, columns].to(wide)
            output[rows, columns] = total.to(output.dtype)


def good(output, shrunk, adapters, adapter_ids, add_inputs):
    _expand(output, shrunk, adapters, adapter_ids, add_inputs)


def bad(output, shrunk, adapters, adapter_ids, add_inputs):
    _expand(output, shrunk, adapters, adapter_ids, True)


def example():
    torch.manual_seed(1)
    tensors = (torch.randn(shape).half() for shape in ((12, 128), (12, 16), (4, 128, 16)))
    return *tensors, torch.randint(4, (12,)), True


def trigger():
    output, shrunk = torch.full((2, 3), 50.0).half(), torch.ones(2, 4).half()
    return output, shrunk, torch.ones(2, 3, 4).half(), torch.tensor([1, 0]), False
