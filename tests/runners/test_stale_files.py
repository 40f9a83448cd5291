"""Nothing that an earlier run left may pass for this run's."""

import json
import shutil
import subprocess
from pathlib import Path

from support import ACLNN_RUNNER, ASSETS, read_rows, run, run_with, write_rows, zoo

ROWS = read_rows(ASSETS / "smoke_aclnn.csv")[2:4]
PREPARE = ["--no-prof", "--dump=in,golden"]


def shard(index, *flags):
    """Runs one of two, and keeps its result file."""
    result = run(ACLNN_RUNNER, ROWS, f"--shard={index}/2", *flags)
    return Path("result.csv").rename(f"{index}.csv") if result.rows else result


def test_a_run_that_cannot_start_leaves_no_earlier_report():
    reports = ["--junit=a.xml", "--json=a.json", "--html=a.html"]
    assert run(ACLNN_RUNNER, ROWS, *reports).status == 0
    assert run(ACLNN_RUNNER, ROWS, *reports, "--lib=absent.so").status == 2
    assert not list(Path().glob("a.*"))


def test_a_report_that_cannot_be_written_shows_in_the_others():
    assert run(ACLNN_RUNNER, ROWS, "--json=a.json", "--html=/dev/full").status == 2
    assert json.loads(Path("a.json").read_text())["exit_status"] == 2


def test_prepared_shards_give_no_report():
    files = [shard(index, *PREPARE) for index in (1, 2)]
    result = run_with(ACLNN_RUNNER, "--junit=a.xml", "--merge", *files)
    assert (result.status, Path("a.xml").exists()) == (2, False)


def test_shards_and_resumed_runs_need_the_same_replay_data():
    for seed in (1, 2):
        run(ACLNN_RUNNER, ROWS, *PREPARE, f"--seed={seed}", f"--manual-data-dirs=data{seed}")
    files = [shard(index, f"--manual-data-dirs=data{index}") for index in (1, 2)]
    assert run_with(ACLNN_RUNNER, "--merge", *files).status == 2

    replay = [ACLNN_RUNNER, "-i", write_rows(ROWS), "--manual-data-dirs=data1", "--resume"]
    assert subprocess.run(replay, check=False).returncode == 0
    shutil.rmtree(f"data1/{ROWS[0]['testcase_name']}")
    assert subprocess.run(replay, check=False).returncode == 2


def test_data_without_a_manifest_is_never_replaced():
    run(ACLNN_RUNNER, ROWS[:1], *PREPARE)
    next(Path("manual_data").glob("*@manifest.json")).unlink()
    [row] = run(ACLNN_RUNNER, ROWS[:1], *PREPARE).rows
    assert row["outcome"] == "error"
    assert "has no manifest" in row["reason"]


def test_new_inputs_in_a_dump_take_the_old_goldens_away():
    run(ACLNN_RUNNER, ROWS[:1], "--dump")
    run(ACLNN_RUNNER, ROWS[:1], "--dump=in", "--seed=4")
    assert run(ACLNN_RUNNER, ROWS[:1], "--manual-data-dirs=dump").status == 0


def test_a_baseline_of_another_library_is_marked():
    run(ACLNN_RUNNER, ROWS, zoo(), "--json=a.json")
    assert "caution" not in run(ACLNN_RUNNER, ROWS, zoo(), "--baseline=a.json").stdout
    assert "the baseline ran libzoo.so" in run(ACLNN_RUNNER, ROWS, "--baseline=a.json").stdout


def test_a_rerun_names_the_cases_that_never_ran():
    run(ACLNN_RUNNER, [ROWS[0] | {"tensor_dtypes": "'int8'"}])
    Path("result.csv").rename("earlier.csv")
    assert (
        "no row for 1 of the file's cases"
        in run(ACLNN_RUNNER, ROWS, "--rerun-failed=earlier.csv").stderr
    )
