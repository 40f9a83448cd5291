"""A bound for each element, for what has only the golden's values: a replay, and the reports."""

import torch

from opgate.core.tensors import as_doubles
from opgate.ensemble.golden import FLIP_RUNS, Golden, Level
from opgate.ensemble.roundings import Rounding

# Covers a kernel that flushes subnormals to zero.
LEAST_MAGNITUDE = 2.0**-102
# The comparator's isclose excuses this many roundoffs of a magnitude, which are to be 8 sigmas.
EXCUSED = 16

Bound = tuple[torch.Tensor | None, torch.Tensor | None]


def _finite(values: torch.Tensor) -> torch.Tensor:
    return values.nan_to_num(0, 0, 0)


def bounds_of(golden: Golden, level: Level) -> dict[str, Bound]:
    """Each output's magnitudes, and its farthest values across rounding boundaries."""
    golden.run_ensembles(level, 2 if golden.is_large else 4)
    flips = []
    if golden.run.sites:
        golden.measure_tolerances(level)
        flips = [golden.noisy(Rounding.FLIPS, index).outputs for index in range(FLIP_RUNS // 2)]
    bounds: dict[str, Bound] = {}
    for label, comparator in golden.outputs.items():
        values = as_doubles(golden.run.outputs[label])
        runs = [as_doubles(each[label]) for each in flips if label in each]
        moves = [_finite(each - values) for each in runs if each.shape == values.shape]
        up, down = torch.stack([torch.zeros_like(values), *moves]).aminmax(dim=0)[::-1]
        others = values + torch.where(up > -down, up, down) if moves else None
        magnitudes = None
        if not comparator.is_discrete:
            unit = 2.0**-53 if comparator.dtype.to_real() == torch.float64 else 2.0**-24
            error = torch.maximum(8 * comparator.scales(golden.allowance(level)), up.minimum(-down))
            # A value that all runs have clamped may be one that a kernel has not.
            if golden.run.sites and error.any():
                error = error.where(error > 0, error[error > 0].median())
            magnitudes = torch.maximum(_finite(values).abs(), _finite(error) / (EXCUSED * unit))
            magnitudes = (magnitudes + (unit == 2.0**-24) * LEAST_MAGNITUDE).where(error > 0, 0)
        bounds[label] = magnitudes, others
    return bounds
