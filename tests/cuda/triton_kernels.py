"""torch.abs and a product as a user would write them in Triton, right and wrong."""

import torch
import triton
import triton.language as tl

BLOCK = 256


@triton.jit
def absolute(source, target, count, block: tl.constexpr):
    places = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(target + places, tl.abs(tl.load(source + places, places < count)), places < count)


def right(x, blocks=None):
    out = torch.empty_like(x)
    absolute[(blocks or triton.cdiv(x.numel(), BLOCK),)](x, out, x.numel(), BLOCK)
    return out


def drops_the_tail(x):
    return right(x, x.numel() // BLOCK)


def equal_times(call, quantiles):
    """The interpreter has no clock for the autotuner."""
    call()
    return [1.0] * len(quantiles)


@triton.autotune(
    [triton.Config({"tile": tile, "depth": depth}) for tile, depth in ((32, 32), (64, 16))],
    key=["m", "n", "k"],
    **({} if torch.cuda.is_available() else {"do_bench": equal_times}),
)
@triton.jit
def product(
    a, b, out, m, n, k, a_row, a_step, b_step, b_column, tile: tl.constexpr, depth: tl.constexpr
):
    rows = (tl.program_id(0) * tile + tl.arange(0, tile))[:, None]
    columns = (tl.program_id(1) * tile + tl.arange(0, tile))[None, :]
    total = tl.zeros((tile, tile), tl.float32)
    for start in range(0, k, depth):
        steps = start + tl.arange(0, depth)
        left = tl.load(
            a + rows * a_row + steps[None, :] * a_step, (rows < m) & (steps[None, :] < k), 0
        )
        right = tl.load(
            b + steps[:, None] * b_step + columns * b_column,
            (steps[:, None] < k) & (columns < n),
            0,
        )
        total = tl.dot(left, right, total)
    tl.store(out + rows * n + columns, total, (rows < m) & (columns < n))


def tuned_product(a, b, drops_the_tail=False):
    (m, k), n = a.shape, b.shape[1]
    out = a.new_empty(m, n)

    def grid(config):
        return triton.cdiv(m, config["tile"]), triton.cdiv(n, config["tile"])

    product[grid](a, b, out, m, n, k // 16 * 16 if drops_the_tail else k, *a.stride(), *b.stride())
    return out
