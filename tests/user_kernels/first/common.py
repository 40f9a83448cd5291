"""What the kernels and the argument makers of these families share."""

import torch


def variants(kernel, **named_options):
    """One function for each name: the kernel with those keyword arguments bound."""

    def bind(name, options):
        def bound(*args):
            return kernel(*args, **options)

        bound.__name__ = bound.__qualname__ = name
        return bound

    return tuple(bind(name, options) for name, options in named_options.items())


def rounded(x, dtype):
    """The float32 value of x after a trip through dtype."""
    return x.to(dtype).float()


def store(x, dtype, truncate=False):
    """Casts float32 to a 16-bit dtype, to nearest or toward zero."""
    y = x.to(dtype)
    if not truncate:
        return y
    too_large = y.float().abs() > x.abs()
    return (y.view(torch.int16) - too_large.to(torch.int16)).view(dtype)


def as_dense(x):
    """What a kernel reads from the address of x if it ignores the strides."""
    return x.as_strided(x.shape, torch.empty(x.shape, device="meta").stride())


def tiles(size, tile):
    return [slice(start, min(start + tile, size)) for start in range(0, size, tile)]


def product(a, b, tile=64, accumulator=torch.float32):
    """a @ b in float32, with the running sum held in `accumulator` between tiles."""
    a, b, total = a.float(), b.float(), 0
    for part in tiles(a.shape[-1], tile):
        total = rounded(total + a[..., part] @ b[..., part, :], accumulator)
    return total


def row_sum(x, tile=128, accumulator=torch.float32):
    """Sums the last axis, which is kept, with the running sum held in `accumulator`."""
    total = 0
    for part in x.split(tile, -1):
        total = rounded(total + part.sum(-1, keepdim=True), accumulator)
    return total


def top_k(x, k, last_wins=False):
    """The k largest of the last axis and their indices; a tie goes to the first or the last."""
    order = (x.flip(-1) if last_wins else x).argsort(dim=-1, descending=True, stable=True)
    ids = x.shape[-1] - 1 - order[..., :k] if last_wins else order[..., :k]
    return x.gather(-1, ids), ids.contiguous()


def split(elements, rng, *ranges):
    """A size from each (low, high), as far as `elements` allows, and last the size left over."""
    sizes, left = [], elements
    for low, high in ranges:
        high = max(1, min(high, int(left)))
        sizes.append(rng.randint(min(low, high), high))
        left /= sizes[-1]
    return (*sizes, max(1, round(left)))


def affordable(rng, budget, cost, most):
    """A length up to `most`, whose product with `cost` stays within `budget`."""
    return rng.randint(1, max(1, min(most, int(budget / cost))))


def any_scale(rng, octaves=4):
    return 2 ** rng.uniform(-octaves, octaves)


def normal(dtype, *shape, scale=1.0, mean=0.0):
    return (torch.randn(shape) * scale + mean).to(dtype)
