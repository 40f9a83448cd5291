"""What the default verify, with its probes, says of the zoo's correct kernels and hidden faults.

usage: python -m user_kernels.probing correct|hidden SEED,... [FAMILY...]
"""

import sys
import time
from dataclasses import dataclass

import torch
from user_kernels.scores import all_families, in_parallel
from user_kernels.zoo import DTYPES, opgate


@dataclass(frozen=True)
class Probed:
    family: tuple[str, str]
    kernel: str
    is_correct: bool
    dtype: torch.dtype
    seed: int
    has_failed: bool
    rows: int
    seconds: float
    text: str

    @property
    def is_right(self):
        return self.has_failed != self.is_correct


def report_of(kernel, reference, args, **options):
    try:
        return opgate.verify(kernel, reference, args, **options)
    except opgate.GateFailure as failure:
        return failure.report


def probed(job):
    key, kind, number, dtype, seed = job
    family, start = all_families()[key], time.process_time()
    kernel = getattr(family, kind)[number]
    torch.manual_seed(seed)
    report = report_of(kernel, family.reference, family.example(dtype), seed=seed)
    has_failed, seconds = any(row.failed for row in report.rows), time.process_time() - start
    facts = has_failed, len(report.rows), seconds, f"{report}\n{report.spec}"
    return Probed(key, kernel.__name__, kind == "correct", dtype, seed, *facts)


def jobs_of(kind, seed):
    """Each hidden fault, or one correct kernel of each family. Kernels and dtypes take turns."""
    return [
        (key, kind, number, DTYPES[(place + number + seed) % 2], seed)
        for place, (key, family) in enumerate(all_families().items())
        for count in [len(getattr(family, kind))]
        for number in ([seed // 2 % count] if kind == "correct" else range(count))
    ]


def sweep(kind, seeds):
    return in_parallel(probed, [job for seed in seeds for job in jobs_of(kind, seed)])


def main(kind, seeds, *names):
    jobs = [job for seed in seeds.split(",") for job in jobs_of(kind, int(seed))]
    found = in_parallel(probed, [job for job in jobs if not names or job[0][1] in names])
    for each in found:
        verdict = "right" if each.is_right else "WRONG"
        names = *each.family, each.kernel, each.dtype, each.seed
        print(verdict, *names, f"{each.rows} rows, {each.seconds:.1f} s")
        if not each.is_right:
            print(each.text)
    print(f"{sum(each.is_right for each in found)} of {len(found)} verdicts are right")


if __name__ == "__main__":
    main(*sys.argv[1:])
