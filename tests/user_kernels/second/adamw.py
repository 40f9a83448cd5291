"""An AdamW step on 16-bit parameters with float32 moments."""

import torch
from user_kernels.family import Family
from user_kernels.second.common import magnitude, randn, store, through, variants

B1, B2, EPS = 0.9, 0.95, 1e-8
PLANS = {}


def reference(param, grad, m, v, step, lr, decay):
    p, g, m, v = param.float().clone(), grad.float(), m.clone(), v.clone()
    p.mul_(1 - lr * decay)
    m.lerp_(g, 1 - B1)
    v.mul_(B2).addcmul_(g, g, value=1 - B2)
    t = step.item()
    p.addcdiv_(m, (v / (1 - B2**t)).sqrt().add_(EPS), value=-lr / (1 - B1**t))
    return p.to(param.dtype), m, v


def kernel(param, grad, m, v, step, lr, decay, folded=False, bug=None):
    dtype, p, g = param.dtype, param.float(), grad.float()
    m = through(B1 * m + (1 - B1) * g, dtype, bug == "first_moment_16_bit")
    v = B2 * v + (1 - B2) * through(g * g, dtype, bug == "square_16_bit")
    t = int(step) - (bug == "step_count_stale")
    t = PLANS.setdefault(param.shape, t) if bug == "step_cached_by_shape" else t
    c1, c2 = (1, 1) if bug == "no_bias_correction" else (1 - B1**t, 1 - B2**t)
    if folded:
        return (
            (p * (1 - lr * decay) - lr * c2**0.5 / c1 * m / (v.sqrt() + EPS * c2**0.5)).to(dtype),
            m,
            v,
        )
    root = (v / c2 + EPS).sqrt() if bug == "eps_inside_root" else (v / c2).sqrt() + EPS
    pull = {"decay_lost": 0, "decay_without_lr": decay / lr, "decay_hard_coded": 0.2}.get(
        bug, decay
    )
    return store(p - lr * (m / c1 / root + pull * p), dtype, bug), m, v


def make(dtype, n, step, lr, scale=1.0):
    size = torch.logspace(0, -4, n) * scale
    m, v = torch.randn(n) * size / 4, (0.1 + torch.rand(n)) * size**2
    return (
        randn(dtype, n, scale=0.1),
        randn(dtype, n, scale=size),
        m,
        v,
        torch.tensor(step),
        lr,
        0.2,
    )


def sized(dtype, elements, rng):
    return make(dtype, elements, rng.randint(1, 2000), magnitude(rng, -14, -5), magnitude(rng))


FAMILIES = [
    Family(
        "adamw",
        reference,
        lambda dtype: make(dtype, 6001, 4, 0.03),
        sized,
        correct=variants(kernel, one_update={}, folded_corrections={"folded": True}),
        subtle=variants(
            kernel,
            "first_moment_16_bit",
            "square_16_bit",
            "step_count_stale",
            "eps_inside_root",
            "decay_lost",
            "truncating_store",
        ),
        gross=variants(kernel, "no_bias_correction", "decay_without_lr"),
        hidden=variants(kernel, "step_cached_by_shape", "decay_hard_coded"),
    )
]
