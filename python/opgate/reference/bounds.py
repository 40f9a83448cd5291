"""How far a correct kernel may be from a golden that reports no magnitudes.

docs/gate.md gives the rule and its margins. All tensors here are float64, and of one shape.
"""

import torch

from opgate.reference.precision import UNIT

# Covers a kernel that flushes subnormals to zero.
LEAST_MAGNITUDE = 2.0**-102
# A gap above this share of a value is a jump, as at a tie, and says nothing of rounding.
JUMP = 2.0**-10
# Noise above this many roundoffs of a value comes from terms that cancelled.
CANCELLED = 8
# The comparator's isclose excuses this many roundoffs of a magnitude.
EXCUSED = 16


def finite(values: torch.Tensor) -> torch.Tensor:
    return values.nan_to_num(0, 0, 0)


def quartile(values: torch.Tensor) -> float:
    """The lower one; 0 if there are no values."""
    return (
        float(values.reshape(-1).kthvalue((values.numel() + 3) // 4).values)
        if values.numel()
        else 0.0
    )


def noise_of(
    golden: torch.Tensor, plain: torch.Tensor, shaken: list[torch.Tensor], has_steps: bool
) -> torch.Tensor:
    """The largest gap to the float32 runs, on the inputs as they are and a last place off."""
    size = finite(golden).abs()
    gap = finite(plain - golden).abs()
    limit = JUMP * (size + quartile(size[size > 0]))
    if not has_steps:
        limit = torch.maximum(limit + 256 * quartile(gap), 16 * gap)
    noise = torch.zeros_like(golden)
    for run in (plain, *shaken):
        gap = finite(run - golden).abs()
        noise = torch.maximum(noise, torch.where(gap <= limit, gap, 0))
    return noise


def magnitudes_of(golden: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
    """An element's few runs may agree by chance, so it has at least the noise of most others."""
    size = finite(golden).abs()
    floor = quartile(noise[noise > CANCELLED * UNIT * size])
    return torch.maximum(size, noise.clamp(min=floor) / UNIT)


def across_boundaries(
    golden: torch.Tensor, candidates: list[torch.Tensor]
) -> tuple[torch.Tensor, torch.Tensor]:
    """The farthest value that is as right as the golden, and magnitudes for the other way."""
    moves = torch.stack([torch.zeros_like(golden), *(finite(each - golden) for each in candidates)])
    up, down = moves.amax(0), moves.amin(0)
    return golden + torch.where(up > -down, up, down), torch.minimum(up, -down) / (EXCUSED * UNIT)
