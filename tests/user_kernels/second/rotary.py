"""Partial rotary embedding, against a reference with a float32 buffer of frequencies."""

import torch
from user_kernels.family import Family
from user_kernels.second.common import dims, magnitude, randn, store, through, variants

INV_FREQ = 1.0 / 10000 ** (torch.arange(0, 48, 2, dtype=torch.float32) / 48)


def reference(x, positions):
    half = min(len(INV_FREQ), x.shape[-1] // 2)
    angles = torch.outer(positions.float(), INV_FREQ[:half]).repeat(1, 2)[:, None]
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    head, rest = x[..., : 2 * half], x[..., 2 * half :]
    turned = torch.cat((-head[..., half:], head[..., :half]), -1)
    return torch.cat((head * cos + turned * sin, rest), -1)


def kernel(x, positions, cached=True, packed=False, bug=None):
    dtype, half = x.dtype, min(len(INV_FREQ), x.shape[-1] // 2)
    positions = positions.short() if bug == "positions_in_int16" else positions
    freq = through(INV_FREQ[:half], dtype, bug == "frequencies_16_bit")
    at = through(
        positions.float() + (bug == "position_off_by_one"), dtype, bug == "positions_16_bit"
    )
    angle = through(at[:, None, None] * freq, dtype, bug == "angle_16_bit")
    cos, sin = through(angle.cos(), dtype, cached), through(angle.sin(), dtype, cached)
    sin = sin * 1.01 if bug == "sine_1pct_high" else sin
    pairs = torch.arange(half - (bug == "slowest_pair_not_turned"))
    i, j = (2 * pairs, 2 * pairs + 1) if bug == "interleaved_pairs" else (pairs, pairs + half)
    out = x.to(torch.float32, copy=True)
    if bug == "copies_at_most_64_features":
        out[..., 64:] = 0
    a, b, cos, sin = out[..., i], out[..., j], cos[..., pairs], sin[..., pairs]
    out[..., i] = through(a * cos, dtype, packed) - b * sin
    a = out[..., i] if bug == "reads_its_own_write" else a
    out[..., j] = through(b * cos, dtype, packed) + a * sin
    return store(out, dtype, bug)


def make(dtype, t, h, d, longest=4096, scale=1.0):
    return randn(dtype, t, h, d, scale=scale), torch.randint(longest, (t,))


def sized(dtype, elements, rng):
    d, h, t = dims(elements, rng, 128, 7)
    return make(dtype, t, h, d, rng.choice([16, 2048, 32768]), magnitude(rng, -4, 6))


FAMILIES = [
    Family(
        "rotary",
        reference,
        lambda dtype: make(dtype, 53, 3, 64),
        sized,
        correct=variants(
            kernel, table_16_bit={}, on_the_fly={"cached": False}, packed_fma={"packed": True}
        ),
        subtle=variants(
            kernel,
            "angle_16_bit",
            "frequencies_16_bit",
            "positions_16_bit",
            "sine_1pct_high",
            "slowest_pair_not_turned",
            "truncating_store",
        ),
        gross=variants(kernel, "interleaved_pairs", "reads_its_own_write", "position_off_by_one"),
        hidden=variants(kernel, "positions_in_int16", "copies_at_most_64_features"),
    )
]
