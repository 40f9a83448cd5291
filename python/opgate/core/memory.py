"""Refuses work that the machine's memory would not hold, before the system ends the process."""

import torch

from opgate.native.binding import engine

# Below this it is not worth asking.
LITTLE = 2**28


class TooLarge(MemoryError):
    pass


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError)
        and any(sign in str(error) for sign in ("can't allocate memory", "out of memory"))
    )


def require_memory(needed: int, device: torch.device, what: str) -> None:
    """A device's allocator refuses by itself. The host's may not."""
    if needed > LITTLE and device.type == "cpu" and needed > (free := engine.available_memory()):
        raise TooLarge(
            f"{what} needs about {needed / 2**30:,.1f} GiB of memory, "
            f"and {free / 2**30:.1f} GiB are free"
        )
