"""Rounding, products and shapes that the families share."""

import torch

LOG2E = 1.4426950408889634


def variants(kernel, *bugs, **settings):
    """Named forms of a kernel: one with each `bug`, and one with each dict of options."""

    def named(name, options):
        def run(*args):
            return kernel(*args, **options)

        run.__name__ = run.__qualname__ = name
        return run

    forms = {bug: {"bug": bug} for bug in bugs} | settings
    return tuple(named(name, options) for name, options in forms.items())


def through(x, dtype, when=True):
    """Round float32 values to `dtype` and widen them again."""
    return x.to(dtype).float() if when else x


def truncate(x, dtype):
    """Cast towards zero."""
    near = x.to(dtype)
    bits = near.view(torch.int16 if near.element_size() == 2 else torch.int8)
    return (bits - (near.float().abs() > x.abs()).to(bits.dtype)).view(dtype)


def store(x, dtype, bug=None):
    """A kernel's last step, with the two faults that any kernel can have there."""
    if bug == "truncating_store":
        return truncate(x, dtype)
    return (x * 1.01 if bug == "output_1pct_high" else x).to(dtype)


def dot(a, b, tile=64, partial=torch.float32, total=torch.float32):
    """a @ b in tiles of the summed axis, with dtypes for each tile's sum and the running sum."""
    a, b, acc = a.float(), b.float(), 0
    for i in range(0, a.shape[-1], tile):
        acc = through(acc + through(a[..., i : i + tile] @ b[..., i : i + tile, :], partial), total)
    return acc


def as_dense(x):
    """What a kernel reads from the address of x if it ignores the strides."""
    return x.as_strided(x.shape, torch.empty(x.shape, device="meta").stride())


def ceil_div(a, b):
    return -(-a // b)


def randn(dtype, *shape, scale=1.0, mean=0.0):
    return (torch.randn(shape) * scale + mean).to(dtype)


def dims(elements, rng, *limits):
    """One size under each limit, then one more that brings their product near `elements`."""
    sizes = []
    for limit in limits:
        most = max(1, min(limit, int(elements)))
        sizes.append(rng.randint(ceil_div(most, 2), most))
        elements /= sizes[-1]
    return (*sizes, max(1, round(elements)))


def depth(elements, rng, most, budget=24_000_000):
    """The length of a sum, shorter where there are many outputs."""
    return rng.randint(1, max(1, min(most, budget // elements)))


def magnitude(rng, low=-4, high=3):
    return 2 ** rng.uniform(low, high)
