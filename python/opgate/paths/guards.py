"""Storages with a guard band on each side, on any device."""

import functools

import torch

from opgate.core.errors import Finding
from opgate.core.storages import ALIGNMENT, whole_storage
from opgate.core.tensors import name_of
from opgate.native.binding import engine

LEAST_GUARD, MOST_GUARD = 2**12, 2**22


@functools.lru_cache(maxsize=128)
def filler_of(dtype: torch.dtype | None, mark: int, device: torch.device) -> torch.Tensor:
    """Bytes to repeat: a dtype's poison, which shows wherever it is read.

    For None they are a tiny number, to which nothing can be added unseen. The mark tells buffers
    apart, so that a copy from one band to another shows too.
    """
    if dtype is None:
        pattern = bytes([0x85 + mark, 0x81]) * 8
    else:
        known = engine.find_dtype(name_of(dtype))
        pattern = engine.poison_of(known, mark) if known else b"\xff" * 16
    filler = bytearray(pattern * (LEAST_GUARD // len(pattern)))
    return torch.frombuffer(filler, dtype=torch.uint8).to(device)


def fill(target: torch.Tensor, filler: torch.Tensor) -> torch.Tensor:
    size = target.numel()
    if size <= LEAST_GUARD:
        return target.copy_(filler if size == LEAST_GUARD else filler[:size])
    whole = size // LEAST_GUARD * LEAST_GUARD
    target[:whole].view(-1, LEAST_GUARD).copy_(filler)
    if whole < size:
        target[whole:] = filler[: size - whole]
    return target


def poison(tensor: torch.Tensor) -> torch.Tensor:
    """Its whole storage. Bytes are mostly a workspace, so they get what is NaN in any float."""
    dtype = torch.bits8 if tensor.dtype == torch.uint8 else tensor.dtype
    fill(whole_storage(tensor.untyped_storage()), filler_of(dtype, 0, tensor.device))
    return tensor


class Bands:
    """The two sides of one storage."""

    def __init__(
        self, block: torch.Tensor, inside: slice, filler: torch.Tensor, element: int
    ) -> None:
        self._bands = block[: inside.start], block[inside.stop :]
        self._filler, self._element = filler, element
        for band in self._bands:
            fill(band, filler)

    def damage(self) -> list[str]:
        """Such as "2 bytes past the end were written". The bands are whole again afterwards."""
        texts = []
        for band in self._bands:
            filler = self._filler
            if len(band) != len(filler):
                filler = fill(torch.empty_like(band), filler)
            if not torch.equal(band, filler):
                is_before = band is self._bands[0]
                texts.append(
                    engine.damage_between(band.cpu(), filler.cpu(), is_before, self._element)
                )
                with torch.inference_mode():  # in which it may have been made
                    band.copy_(filler)
        return texts


def findings_in(bands: Bands, label: str) -> list[Finding]:
    return [Finding(label, "guard", text, is_stray_write=True) for text in bands.damage()]


def guarded_storage(
    like: torch.Tensor, filler: torch.Tensor, reach: int = 0
) -> tuple[torch.UntypedStorage, Bands]:
    """One with the size and the alignment of that tensor's, so a view of it shows nothing of this.

    The bands cover one step too far on the first axis, and `reach` bytes past the end.
    """
    size, address = like.untyped_storage().nbytes(), like.untyped_storage().data_ptr()
    step = max(like.stride(), default=1) * like.element_size()
    width = -(-min(max(step, 1), MOST_GUARD) // LEAST_GUARD) * LEAST_GUARD
    total = width + size + max(width, reach)
    block = torch.empty(total + ALIGNMENT, dtype=torch.uint8, device=like.device)
    shift = (address - block.data_ptr()) % ALIGNMENT
    storage = block.untyped_storage()[shift + width : shift + width + size]
    inside = slice(width, width + size)
    return storage, Bands(block[shift : shift + total], inside, filler, like.element_size())
