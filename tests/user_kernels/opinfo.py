"""PyTorch's own kernels on the samples of its OpInfo database, each with itself as reference."""

import itertools
import sys
import warnings
from dataclasses import dataclass

import torch
from support import SOURCE
from torch.utils._pytree import tree_leaves, tree_map_only
from user_kernels.probing import report_of
from user_kernels.scores import in_parallel
from user_kernels.zoo import row_of

DTYPES = (torch.float32, torch.bfloat16, torch.float16)
SAMPLES = 5
FACTOR = 1.02
SHARDS = 16
# The database imports expecttest, which conda-forge lacks.
PACKAGES = SOURCE / "build/published"

# By the names of entries.
CAUSES = {
    "igamma igammac special.zeta special.bessel_y0 special.bessel_y1 special.modified_bessel_k0 "
    "special.modified_bessel_k1 special.scaled_modified_bessel_k0 "
    "special.scaled_modified_bessel_k1": "Undecided: the sample gives only NaN",
    "linalg.pinv.singular nn.functional.hinge_embedding_loss": (
        "Undecided: rounding alone could cause an error of 25%"
    ),
    "matrix_exp nn.functional.soft_margin_loss": (
        "In 16 bits, PyTorch's kernel gives Inf or NaN where the true value is finite"
    ),
    "nn.functional.conv_transpose3d": "One bfloat16 element of 73,568 is beyond its range",
    "nn.functional.linear_cross_entropy.chunked_none": (
        "A custom operator, which cannot be watched; one loss is beyond its range"
    ),
    "nextafter": "It means something else in float64",
    "broadcast_shapes": "It returns an empty shape, so there is nothing to judge",
}


# These end the process, so the sweep counts them as crashes and does not run them.
CRASHES = {
    "torch.ops.aten._scaled_dot_product_flash_attention_for_cpu": (
        "PyTorch's fault: it checks no shapes, and divides by zero on some"
    ),
    "linalg.ldl_solve": "PyTorch's fault: it does not check its pivots, and corrupts the heap",
}
CAUSES_WITH_PROBES = CRASHES | {
    "nn.functional.ctc_loss": "PyTorch's fault: it reads outside its input for a target that is "
    "no class, where it should raise",
    "nn.functional.linear_cross_entropy.chunked_none broadcast_shapes linalg.pinv.singular": (
        "The sample itself does not pass, as above"
    ),
}


@dataclass(frozen=True)
class Outcome:
    entry: str
    dtype: torch.dtype
    sample: int
    outcome: str
    reason: str
    scaled: str | None = None  # the outcome of the scaled result, if the factor changes it
    rows: int = 1


def is_inexact(value):
    return isinstance(value, torch.Tensor) and (value.is_floating_point() or value.is_complex())


def scaled(result):
    def scale(tensor):
        if not is_inexact(tensor):
            return tensor
        wide = torch.complex128 if tensor.is_complex() else torch.float64
        return (tensor.to(wide) * FACTOR).to(tensor.dtype)

    return tree_map_only(torch.Tensor, scale, result)


def are_equal(first, second):
    for a, b in zip(tree_leaves(first), tree_leaves(second), strict=True):
        if isinstance(a, torch.Tensor):
            a, b = a.to_dense(), b.to_dense()
            if a.shape != b.shape or not ((a == b) | ((a != a) & (b != b))).all():
                return False
    return True


def is_deterministic(entry, args, kwargs):
    """An entry that draws numbers seeds the generator itself, so each step is looked at."""

    class Draws(torch.utils._python_dispatch.TorchDispatchMode):
        found = False

        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            state = torch.get_rng_state()
            result = func(*args, **(kwargs or {}))
            Draws.found |= not torch.equal(state, torch.get_rng_state())
            return result

    with Draws():
        entry.op(*args, **kwargs)
    return not (Draws.found or entry.has_nondeterministic_output)


def samples_of(entry, dtype):
    """Numbered, with their results. Only those that are deterministic, and run on a CPU."""
    torch.manual_seed(0)
    samples = entry.sample_inputs("cpu", dtype) if entry.supports_dtype(dtype, "cpu") else ()
    for number, sample in enumerate(itertools.islice(samples, SAMPLES)):
        args, kwargs = (sample.input, *sample.args), sample.kwargs

        def copies(values=(args, kwargs)):
            return tree_map_only(torch.Tensor, torch.clone, values)

        try:
            if not is_deterministic(entry, *copies()):
                continue
            own_args, own_kwargs = copies()
            result = entry.op(*own_args, **own_kwargs)
        except (RuntimeError, AssertionError):
            continue
        yield number, args, kwargs, result


def entries_of(shard):
    sys.path.append(str(PACKAGES))
    from torch.testing._internal.common_methods_invocations import op_db

    warnings.simplefilter("ignore")
    return op_db[shard::SHARDS]


def probed(entry):
    """Its largest float32 sample, with the default probes."""
    if entry.full_name in CRASHES:
        return Outcome(entry.full_name, torch.float32, 0, "crash", CRASHES[entry.full_name])
    samples = list(samples_of(entry, torch.float32))
    if not samples:
        return None
    number, args, kwargs, _ = max(
        samples, key=lambda each: sum(x.numel() for x in tree_leaves(each[1]) if torch.is_tensor(x))
    )
    rows = report_of(entry.op, entry.op, args, kwargs=kwargs).rows
    row = next((row for row in rows if row.failed), rows[0])
    reason = f"{row.name}: {row.reason}"
    return Outcome(entry.full_name, torch.float32, number, row.outcome, reason, rows=len(rows))


def probed_of_shard(shard):
    return list(filter(None, map(probed, entries_of(shard))))


def outcomes(shard):
    for entry, dtype in itertools.product(entries_of(shard), DTYPES):
        for number, args, kwargs, result in samples_of(entry, dtype):

            def wrong(*args, op=entry.op, **kwargs):
                return scaled(op(*args, **kwargs))

            row = row_of(entry.op, entry.op, args, kwargs)
            is_changed = not are_equal(result, scaled(result))
            of_scaled = row_of(wrong, entry.op, args, kwargs).outcome if is_changed else None
            yield Outcome(entry.full_name, dtype, number, row.outcome, row.reason, of_scaled)


def outcomes_of_shard(shard):
    return list(outcomes(shard))


def in_shards(function):
    return [each for part in in_parallel(function, range(SHARDS)) for each in part]


def all_outcomes():
    return in_shards(outcomes_of_shard)


def all_probed():
    return in_shards(probed_of_shard)
