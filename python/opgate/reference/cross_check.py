"""TTK's cross_check: a result may not be much worse than another implementation's."""

import math

import torch

from opgate.core.errors import HookFailure
from opgate.core.tensors import are_same, name_of
from opgate.native.binding import engine
from opgate.spec.declarations import LEVELS

# The size below which a golden is small, and the error that counts there.
LIMITS = {
    torch.float16: (2**-11, 2**-16),
    torch.bfloat16: (2**-8, 2**-16),
    torch.float32: (2**-14, 2**-30),
}
SMALL_RATIO = 2


def statistics(values: torch.Tensor, golden: torch.Tensor) -> list[float]:
    if golden.numel() == 0:
        return [0.0] * 3
    error = (values - golden).abs()
    relative = error / (golden.abs() + 1e-7)
    return [float(relative.max()), float(relative.mean()), float(error.square().mean().sqrt())]


def cross_check(
    result: torch.Tensor, golden: torch.Tensor, third: torch.Tensor, level: str
) -> engine.HookVerdict:
    if result.dtype not in LIMITS:
        raise HookFailure(
            f"cross_check has no limits for {name_of(result.dtype)}", "COMPARE_FAILURE"
        )
    small, small_error = LIMITS[result.dtype]
    a, b, g = result.double(), third.to(result.dtype).double(), golden
    finite = a.isfinite() & b.isfinite() & g.isfinite()
    large = finite & (g.abs() >= small)
    ratios = {}
    for name, own, other in zip(
        ("max_rel_ratio", "mean_rel_ratio", "rmse_ratio"),
        statistics(a[large], g[large]),
        statistics(b[large], g[large]),
        strict=True,
    ):
        ratios[name] = 1.0 if math.isinf(own) and math.isinf(other) else own / max(other, small)
    own_misses, other_misses = (
        int(((each - g).abs() > small_error)[finite & ~large].sum()) for each in (a, b)
    )
    ratios["small_value_ratio"] = own_misses / max(other_misses, 1)
    reasons = [
        f"{name} is {ratio:.3g}, and at most {limit:g} is allowed at {level}"
        for (name, ratio), limit in zip(ratios.items(), (*LEVELS[level], SMALL_RATIO), strict=True)
        if ratio > limit
    ]
    strays = ~finite & ~are_same(a, b) & ~are_same(a, g.to(result.dtype).double())
    if strays.any():
        reasons.append(
            f"{int(strays.sum())} elements agree with neither the golden nor the third "
            "party in being Inf or NaN"
        )
    return engine.HookVerdict(passed=not reasons, reason="; ".join(reasons), figures=ratios)
