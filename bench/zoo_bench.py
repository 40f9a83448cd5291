"""Times the default opgate.verify over the zoo in two built checkouts, which take turns.

usage: zoo_bench.py CHECKOUT BASELINE [STEP]

The kernels are a correct one of each family and the faults that only probes show, or with STEP
every so many of those. It fails if the two checkouts differ in a verdict.
"""

import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

WORKER = """
import sys, torch
from user_kernels.probing import jobs_of, probed
torch.set_num_threads(1)
jobs = jobs_of("correct", 0) + jobs_of("hidden", 0)
probed(jobs[9])
print(len(jobs), flush=True)
for line in sys.stdin:
    found = probed(jobs[int(line)])
    print(found.family[1], found.kernel, found.has_failed, found.seconds, flush=True)
"""


class Checkout:
    def __init__(self, root: str) -> None:
        environment = {"PYTHONPATH": str(Path(root, "tests")), "OMP_NUM_THREADS": "1"}
        self._process = subprocess.Popen(
            [sys.executable, "-c", WORKER],
            env=os.environ | environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.jobs, self.seconds = int(self._answer()[0]), defaultdict[str, float](float)

    def _answer(self) -> list[str]:
        assert self._process.stdout
        return self._process.stdout.readline().split() or sys.exit("a worker has ended")

    def verdict(self, job: int) -> list[str]:
        print(job, file=self._process.stdin, flush=True)
        *verdict, seconds = self._answer()
        for group in ("all", "fail" if verdict[-1] == "True" else "pass"):
            self.seconds[group] += float(seconds)
        return verdict


def main(checkout: str, baseline: str, step: str = "1") -> int:
    new, old = Checkout(checkout), Checkout(baseline)
    jobs, differences = range(0, new.jobs, int(step)), 0
    for job in jobs:
        ours, theirs = new.verdict(job), old.verdict(job)
        if ours != theirs:
            print(f"{ours}, and in the baseline {theirs}")
            differences += 1
    print(f"{len(jobs)} kernels, of which {differences} differ in their verdict")
    for group, seconds in new.seconds.items():
        before = old.seconds[group]
        print(
            f"{group}: {seconds:.0f} s, and {before:.0f} s in the baseline: {seconds / before:.2f}"
        )
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
