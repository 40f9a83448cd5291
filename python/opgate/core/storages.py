"""Tensors as views of storages: copies that share as the originals do, and their bits."""

from collections.abc import Callable, Iterator

import torch

from opgate.core.tensors import Tensors, as_tensor

INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
# In bytes. No kernel asks for more of an address.
ALIGNMENT = 512
PIECE = 2**20  # elements


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether it is no more than a view of its storage."""
    return (
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and tensor.layout == torch.strided
        and not (tensor.is_nested or tensor.is_quantized)
    )


def whole_storage(storage: torch.UntypedStorage, dtype: torch.dtype = torch.uint8) -> torch.Tensor:
    return torch.empty(0, dtype=dtype, device=storage.device).set_(storage)


def same_view_of(
    storage: torch.UntypedStorage, tensor: torch.Tensor, first: int = 0
) -> torch.Tensor:
    """The storage stands for the tensor's own, from its element `first` on."""
    made = torch.empty(0, dtype=tensor.dtype, device=storage.device)
    made.set_(storage, tensor.storage_offset() - first, tensor.shape, tensor.stride())
    torch._C._set_conj(made, tensor.is_conj())
    torch._C._set_neg(made, tensor.is_neg())
    return made


def on_storages(
    tensors: Tensors, new_storage: Callable[[torch.Tensor], torch.UntypedStorage]
) -> Tensors:
    """The same views of other storages, which they share as before."""
    storages: dict[torch.UntypedStorage, torch.UntypedStorage] = {}

    def view(tensor: torch.Tensor) -> torch.Tensor:
        if not is_plain(tensor):
            return tensor.detach().clone()
        if (old := tensor.untyped_storage()) not in storages:
            storages[old] = new_storage(tensor)
        return same_view_of(storages[old], tensor)

    return {label: view(each) for label, each in tensors.items()}


def copied_storage(
    tensor: torch.Tensor, device: torch.device | None = None
) -> torch.UntypedStorage:
    flat = whole_storage(tensor.untyped_storage())
    return flat.to(device or tensor.device, copy=True).untyped_storage()


def copies_of(tensors: Tensors, device: torch.device | None = None) -> Tensors:
    return on_storages(tensors, lambda tensor: copied_storage(tensor, device))


def extent_of(tensor: torch.Tensor) -> int:
    """The elements from its first to its last, gaps included."""
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    return 1 + sum((size - 1) * stride for size, stride in steps) if tensor.numel() else 0


def unexpanded(tensor: torch.Tensor, like: torch.Tensor | None = None) -> torch.Tensor:
    """With one index of each axis along which it, or `like`, repeats."""
    for axis, stride in enumerate((tensor if like is None else like).stride()):
        if stride == 0 and tensor.shape[axis] > 1:
            tensor = tensor.narrow(axis, 0, 1)
    return tensor


def as_integers(tensor: torch.Tensor) -> torch.Tensor:
    """Its bits, without a copy where that can be. Every kernel of PyTorch takes these dtypes."""
    tensor = as_tensor(tensor)
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    if tensor.element_size() > 8:
        tensor = torch.view_as_real(tensor)
    return tensor.view(INTEGERS[tensor.element_size()])


def write(target: torch.Tensor, values: torch.Tensor) -> None:
    """Every bit. Where the target repeats along an axis, it gets the first of the values."""
    if target.is_conj() or target.is_neg():
        unexpanded(target).copy_(unexpanded(values, target))
    else:
        as_integers(unexpanded(target)).copy_(as_integers(unexpanded(values, target)))


def differ(a: torch.Tensor, b: torch.Tensor) -> bool:
    """In shape, in dtype, or in any bit."""
    return a.dtype != b.dtype or not torch.equal(as_integers(a), as_integers(b))


def _pieces(tensor: torch.Tensor) -> Iterator[torch.Tensor]:
    if tensor.numel() <= PIECE:
        yield tensor
    elif len(tensor) == 1:
        yield from _pieces(tensor[0])
    else:
        for part in torch.split(tensor, max(1, PIECE * len(tensor) // tensor.numel())):
            yield from _pieces(part)


def digest_of(tensors: Tensors) -> int:
    """Of their labels, types and values, whatever their layouts."""
    digests = []
    for label, tensor in tensors.items():
        digests.append(hash((label, tensor.dtype, tensor.shape)))
        for piece in _pieces(as_integers(tensor)):
            digests.append(hash(piece.cpu().numpy().tobytes()))
    return hash(tuple(digests)) % 2**63
