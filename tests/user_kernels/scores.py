"""What verify, and two usual rules, say of the zoo's kernels."""

import functools
import multiprocessing
import random
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import torch
from user_kernels.zoo import DTYPES, families, row_of

SETS = ("first", "second")
RANDOM_CASES = 10_000


@functools.cache
def all_families():
    return {(folder, each.name): each for folder in SETS for each in families(folder)}


def in_parallel(function, jobs):
    with ProcessPoolExecutor(
        mp_context=multiprocessing.get_context("spawn"),
        initializer=torch.set_num_threads,
        initargs=(1,),
    ) as pool:
        return list(pool.map(function, jobs))


def outputs_of(function, args, real=None):
    """All that it returns, and its arguments afterwards."""
    copies = [
        each.to(real if real and each.is_floating_point() else each.dtype, copy=True)
        if isinstance(each, torch.Tensor)
        else each
        for each in args
    ]
    leaves = torch.utils._pytree.tree_leaves((function(*copies), copies))
    return [each.detach().double() for each in leaves if isinstance(each, torch.Tensor)]


def largest_error(a, b):
    errors = (a - b).abs().masked_fill(a == b, 0).nan_to_num(torch.inf)
    return errors.max() if errors.numel() else 0


@dataclass(frozen=True)
class Score:
    folder: str
    family: str
    kernel: str
    kind: str  # "correct", "subtle" or "gross"
    dtype: torch.dtype
    seed: int
    outcome: str
    reason: str
    passes_allclose: bool
    passes_flash_attentions_rule: bool
    remark: str

    @property
    def is_right(self):
        """No reason may advise a setting, since none makes a wrong kernel of the zoo right."""
        is_advised = "compute_dtype" in self.reason or "accumulate=" in self.reason
        return self.outcome == ("pass" if self.kind == "correct" else "fail") and not is_advised


def scores_of(job):
    key, dtype, seed = job
    family = all_families()[key]
    torch.manual_seed(seed)
    args = family.example(dtype)
    plain, wide = (outputs_of(family.reference, args, real) for real in (None, torch.float32))
    scores = []
    for kind in ("correct", "subtle", "gross"):
        for kernel in getattr(family, kind):
            row = row_of(kernel, family.reference, args)
            found = list(zip(outputs_of(kernel, args), plain, wide, strict=True))
            is_close = all(torch.allclose(a, p, 1e-2, 1e-2) for a, p, _ in found)
            is_within = all(largest_error(a, w) <= 2 * largest_error(p, w) for a, p, w in found)
            names = (*key, kernel.__name__, kind)
            verdicts = row.outcome, row.reason, is_close, is_within
            scores.append(Score(*names, dtype, seed, *verdicts, row.details["remark"]))
    return scores


def scores_over(seeds):
    jobs = [(key, dtype, seed) for seed in seeds for key in all_families() for dtype in DTYPES]
    return [score for scores in in_parallel(scores_of, jobs) for score in scores]


def random_case(seed):
    """A correct kernel's name, shapes and row. One case in 50 has over 10,000 elements."""
    rng = random.Random(seed)
    pairs = [(key, each) for key, family in all_families().items() for each in family.correct]
    key, kernel = rng.choice(pairs)
    digits = rng.uniform(0, 4) if seed % 50 else min(6, rng.uniform(4, 6.3))
    torch.manual_seed(seed)
    args = all_families()[key].sized(rng.choice(DTYPES), round(10**digits), rng)
    row = row_of(kernel, all_families()[key].reference, args)
    return seed, *key, kernel.__name__, row.details["tensor_view_shapes"], row.outcome, row.reason


def false_alarms(seeds):
    return [each for each in in_parallel(random_case, seeds) if each[-2] != "pass"]
