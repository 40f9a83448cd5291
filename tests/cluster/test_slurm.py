"""examples/slurm/ on a real Slurm, which with_slurm.sh starts around this file."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support import ACLNN_RUNNER, ASSETS, E2E_RUNNER, SOURCE, read_rows, run, write_rows

pytestmark = pytest.mark.skipif(
    "OPGATE_TEST_SLURM" not in os.environ,
    reason="it submits jobs only to the Slurm that with_slurm.sh starts",
)

SCRIPTS = SOURCE / "examples/slurm"
SMOKE = ASSETS / "smoke_aclnn.csv"
FOLDER = Path("run 100%a $(touch evaluated)")

# It stands for a node that goes down: the third task dies before its runner starts.
LOSES_A_TASK = """#!/bin/sh
if [ "$SLURM_ARRAY_TASK_ID" = 3 ] && [ ! -e lost ]; then touch lost && kill -KILL $$; fi
exec "$REAL_RUNNER" "$@"
"""


def call(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    print(done.stdout, done.stderr, *(log.read_text() for log in FOLDER.glob("shard-*.log")))
    return done


def submit(*command):
    return call(SCRIPTS / "submit.sh", "--output-dir", FOLDER, "--wait", "--", *command)


def comparable(rows):
    varying = ("_perf_us", "_kernel_details")
    return [{key: cell for key, cell in row.items() if not key.endswith(varying)} for row in rows]


def merged_rows():
    return comparable(read_rows(FOLDER / "result.csv"))


@pytest.mark.parametrize(
    ("runner", "file", "flags"),
    [(ACLNN_RUNNER, SMOKE, ["--probe"]), (E2E_RUNNER, ASSETS / "smoke_e2e.csv", [])],
    ids=["aclnn", "e2e"],
)
def test_four_tasks_merged_give_the_rows_of_a_single_run(runner, file, flags):
    if not runner.exists():
        pytest.skip(f"this build has no {runner.name}")
    cases = shutil.copy(file, "my cases; $(touch evaluated) *.csv")
    flags = [*flags, "--seed=7", "--run=1"]
    single = run(runner, cases, *flags)
    assert (single.status, submit(runner, "-i", cases, *flags).returncode) == (0, 0)
    assert merged_rows() == comparable(single.rows)
    sizes = [len(read_rows(FOLDER / f"shard-{task}.csv")) for task in range(1, 5)]
    assert (min(sizes) > 0, sum(sizes)) == (True, len(single.rows))
    assert all(
        (FOLDER / name).stat().st_size for name in ("junit.xml", "result.json", "report.html")
    )
    assert not Path("evaluated").exists()


def test_a_failing_case_reaches_the_merge_past_empty_shards():
    rows = read_rows(SMOKE)[2:4]
    cases = write_rows([rows[0], rows[1] | {"tensor_dtypes": "'int8'"}])
    single = run(ACLNN_RUNNER, cases)
    assert (single.status, submit(ACLNN_RUNNER, "-i", cases).returncode) == (1, 1)
    assert merged_rows() == comparable(single.rows)


def test_a_lost_task_fails_the_merge_until_it_is_run_again(monkeypatch):
    monkeypatch.setenv("REAL_RUNNER", str(ACLNN_RUNNER))
    Path("runner").write_text(LOSES_A_TASK)
    Path("runner").chmod(0o755)
    lost = submit("./runner", "-i", SMOKE)
    assert (lost.returncode, "shard-3.csv" in lost.stdout) == (2, True)
    assert not (FOLDER / "result.csv").exists()

    shard = [SCRIPTS / "shard.sh", FOLDER, "4", "./runner", "-i", SMOKE]
    assert call("sbatch", "--wait", "--array=3", *shard).returncode == 0
    assert call(SCRIPTS / "merge.sh", FOLDER, "4", "./runner").returncode == 0
    assert merged_rows() == comparable(run(ACLNN_RUNNER, SMOKE).rows)
