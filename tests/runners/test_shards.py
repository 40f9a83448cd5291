"""--shard and --merge."""

import ast
import json
import math
import shutil
from pathlib import Path

import pytest
from support import ACLNN_RUNNER, ASSETS, read_rows, run, run_with, untimed, write_rows, zoo

ROWS = read_rows(ASSETS / "smoke_aclnn.csv")[2:9]
FAULT = {"ZOO_KERNEL": "K09_accepted_ignored"}


def shard(index, count, *flags, rows=ROWS, **environment):
    result = run(ACLNN_RUNNER, rows, f"--shard={index}/{count}", *flags, **environment)
    assert result.status in (0, 1)
    return Path("result.csv").rename(f"shard{index}.csv")


def merge(*files):
    return run_with(ACLNN_RUNNER, "--json=run.json", "--merge", *files)


def refusal(*files):
    result = merge(*files)
    assert (result.status, result.rows) == (2, [])
    return result.stderr


@pytest.mark.parametrize(
    ("count", "flags", "environment"),
    [(3, [zoo()], FAULT), (2, ["--probe=invalid", "--ti=6"], {}), (4, ["--ti=1,0"], {})],
)
def test_merged_shards_give_the_rows_of_one_run(count, flags, environment):
    whole = run(ACLNN_RUNNER, ROWS, *flags, **environment)
    files = [shard(index, count, *flags, **environment) for index in range(count, 0, -1)]
    merged = merge(*files)
    assert (merged.status, untimed(merged.rows)) == (whole.status, untimed(whole.rows))
    assert whole.status == (1 if environment else 0)
    assert len(json.loads(Path("run.json").read_text())["cases"]) == len(whole.rows)
    assert "missing" in refusal(*files[1:])


def test_shards_are_balanced_by_cost():
    def state_bytes(row):
        storage, dtypes = (row[key] for key in ("tensor_storage_shapes", "tensor_dtypes"))
        return math.prod(ast.literal_eval(storage)[4]) * int(ast.literal_eval(dtypes)[4][-2:]) // 8

    # No case fits into this memory, so the sweep is shared out and nothing runs.
    sweep = ASSETS / "rgdr_rdv_aclnn.csv"
    shares = [read_rows(shard(index, 3, "--memory=0", rows=sweep)) for index in (1, 2, 3)]
    loads = [sum(map(state_bytes, rows)) for rows in shares]
    assert sum(map(len, shares)) == 276
    assert max(loads) < 1.15 * min(loads)


def test_shards_may_come_from_other_folders():
    first = shard(1, 2, zoo())
    Path("elsewhere").mkdir()
    library = shutil.copy(zoo().removeprefix("--lib="), "elsewhere")
    second = shard(
        2, 2, f"--lib={library}", "--seed=0", "--pc=2", rows=write_rows(ROWS, "elsewhere/other.csv")
    )
    assert merge(first, second).status == 0


def test_a_missing_doubled_or_unfinished_shard_fails_the_merge():
    files = [shard(index, 3) for index in (1, 2, 3)]
    assert "shard 2 of 3 is missing" in refusal(files[0], files[2])
    assert "shard 1/3 is doubled" in refusal(*files, shutil.copy(files[0], "copy.csv"))
    assert "not a result file" in refusal(*files, "cases.csv")
    files[1].write_bytes(files[1].read_bytes()[:-20])
    assert "unfinished: 1 of the run's 7 rows" in refusal(*files)

    run(ACLNN_RUNNER, ROWS)
    assert "not written by a run with --shard" in refusal(Path("result.csv").rename("whole.csv"))


@pytest.mark.parametrize(
    ("count", "flags", "rows", "difference"),
    [
        (2, ["--seed=1"], ROWS, "seeds"),
        (2, [zoo()], ROWS, "libraries"),
        (2, ["--compare=isclose"], ROWS, "cases, flags"),
        (2, [], [*ROWS[:-1], ROWS[-1] | {"absolute_precision": "1"}], "cases, flags"),
        (3, [], ROWS, "numbers of shards"),
    ],
)
def test_a_shard_of_another_run_fails_the_merge(count, flags, rows, difference):
    message = refusal(shard(1, 2), shard(2, count, *flags, rows=rows))
    assert f"shard2.csv is from another run than shard1.csv: their {difference}" in message


def test_a_run_that_judged_nothing_fails_at_the_merge():
    rows = [row | {"soc_series": "Other"} for row in ROWS]
    merged = merge(*[shard(index, 2, zoo(), rows=rows) for index in (1, 2)])
    assert (merged.status, merged.column("outcome")) == (2, ["skip"] * 7)


@pytest.mark.parametrize("text", ["0/4", "5/4", "1", "1/0", "a/b"])
def test_a_bad_shard_is_named(text):
    result = run(ACLNN_RUNNER, ROWS, f"--shard={text}")
    assert result.status == 2
    assert "--shard" in result.stderr
