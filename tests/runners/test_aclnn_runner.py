"""The command line, the console and the result file, on the bundled cases."""

import ast
import os
import pty
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from support import ACLNN_RUNNER, ASSETS, LIB, read_rows, run, write_rows

SMOKE = ASSETS / "smoke_aclnn.csv"
ROWS = read_rows(SMOKE)
NAMES = [row["testcase_name"] for row in ROWS]
# No float32 kernel meets these, so the row fails.
TOO_TIGHT = {"precision_tolerances": "(0, 0)", "absolute_precision": "0"}


def metrics(row):
    return ast.literal_eval(row["precision_metrics"])


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--compare", "isclose", "--index-fill", "sequential"],
        ["--run", "1", "--warmup", "false", "--seed", "7", "--pc", "3", "--targets", "cpu"],
    ],
)
def test_the_bundled_cases_pass(flags):
    result = run(ACLNN_RUNNER, SMOKE, *flags)
    assert (result.status, result.stderr) == (0, "")
    assert result.column("testcase_name") == NAMES
    assert set(result.column("outcome")) == {"pass"}
    assert f"{len(ROWS)} passed, 0 failed" in result.stdout


def test_a_result_row_has_the_verdict_the_timings_and_the_case():
    result = run(ACLNN_RUNNER, SMOKE, "--ti", "1", "--run", "3", "--warmup", "true", "--timings")
    [row] = result.rows
    assert (row["precision"], row["precision_status"]) == ("100.0%,100.0%", "PASS")
    assert (row["target"], row["seed"]) == ("cpu", "0")
    assert row["implementation"] == str(LIB / "libopgate_aclnn.so")
    assert row["implementation"] in result.stdout
    assert 0 < float(row["op_perf_us"]) <= float(row["api_perf_us"])
    assert [(each["name"], each["standard"], each["pass"]) for each in metrics(row).values()] == [
        ("out", "strict", True),
        ("stateRef", "strict", True),
    ]
    assert ast.literal_eval(row["tensor_view_strides"])[0] == (128, 64, 1)
    assert "golden, compare" in result.stdout


@pytest.mark.parametrize(
    ("flags", "order"),
    [
        (["--ti", "4,1-2"], [4, 1, 2]),
        (["-t", f"{NAMES[3]},{NAMES[2]}"], [3, 2]),
        (["--op", "aclnnRecurrentGatedDeltaRule", "--ti=2"], [2]),
    ],
)
def test_a_selection_sets_the_run_order_and_results_keep_the_input_order(flags, order):
    result = run(ACLNN_RUNNER, SMOKE, *flags)
    assert re.findall(r"^\[\d+/\d+\] PASS (\w+)$", result.stdout, re.M) == [NAMES[i] for i in order]
    assert result.column("testcase_name") == [NAMES[i] for i in sorted(order)]


def test_results_depend_on_the_seed_but_not_on_threads_or_other_cases():
    cases = write_rows([ROWS[2], ROWS[0] | TOO_TIGHT])
    first = metrics(run(ACLNN_RUNNER, cases).rows[1])
    assert first[1]["error_count"] > 1000
    assert len(first[1]["diff_indices"]) == 1000
    assert metrics(run(ACLNN_RUNNER, cases, "--ti=1", OPGATE_NUM_THREADS="1").rows[0]) == first
    assert metrics(run(ACLNN_RUNNER, cases, "--ti=1", "--seed=1").rows[0]) != first


@pytest.mark.parametrize("name", ["plain", "it's $(touch oops), =1"])
def test_the_rerun_command_repeats_its_row(name):
    cases = write_rows([ROWS[3], ROWS[2] | TOO_TIGHT | {"testcase_name": name}], "my cases.csv")
    result = run(ACLNN_RUNNER, cases, "--seed", "5", "--compare", "isclose")
    assert (result.status, result.column("outcome")) == (1, ["pass", "fail"])
    assert result.stdout.index("worst: ") < result.stdout.index("1 passed, 1 failed")
    assert subprocess.run(result.rows[1]["rerun"], shell=True, check=False).returncode == 1
    [again] = read_rows("my cases_rerun.csv")
    assert metrics(again) == metrics(result.rows[1])
    assert not Path("oops").exists()


def test_fail_fast_leaves_the_rest_as_skips():
    result = run(ACLNN_RUNNER, [ROWS[3], ROWS[2] | TOO_TIGHT, ROWS[4]], "--fail-fast")
    assert (result.status, result.column("precision_status")) == (1, ["PASS", "FAIL", "SKIP"])


def test_a_run_that_judged_nothing_is_no_success():
    huge = "((-1,1),(-1,1),(-2,2),(0,1),(-3e38,3e38))"
    result = run(ACLNN_RUNNER, [ROWS[2] | {"input_data_ranges": huge}])
    assert (result.status, result.column("outcome")) == (2, ["skip"])


def test_a_terminal_gets_a_bar_and_a_pipe_gets_plain_lines():
    ours, theirs = pty.openpty()
    command = [ACLNN_RUNNER, "-i", SMOKE, "--ti", "0-3"]
    shown = b""
    with subprocess.Popen(command, stdout=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        with suppress(OSError):  # how Linux says that the other end has closed
            while piece := os.read(ours, 4096):
                shown += piece
    os.close(ours)
    assert process.returncode == 0
    assert re.search(rb"\r\[[#-]+\] \d/4  0 failed  \S+ left", shown)
    assert b"4 passed, 0 failed" in shown
    assert b"PASS" not in shown
    assert len(read_rows("smoke_aclnn_result.csv")) == 4
    assert not re.search(rb"[\r\x1b]", subprocess.check_output(command))


def test_help_shows_examples():
    assert "aclnn_runner -i cases.csv" in run(ACLNN_RUNNER, SMOKE, "--help").stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--run", "0"], "--run is '0'; it must be a whole number from 1"),
        (["--compare", "vibes"], "--compare is 'vibes'; it must be strict, isclose"),
        (["--targets", "npu"], "--targets holds 'npu'"),
        (["--ti", "99"], "--ti holds '99'"),
        (["-t", "nobody"], "-t holds 'nobody'"),
        (["--frobnicate"], "--frobnicate"),
    ],
)
def test_bad_usage_is_named(flags, message):
    result = run(ACLNN_RUNNER, SMOKE, *flags)
    assert (result.status, result.rows) == (2, [])
    assert message in result.stderr


@pytest.mark.parametrize("output", ["cases.csv", "cases", "/dev/full", "missing/result.csv"])
def test_results_neither_replace_the_cases_nor_vanish(output):
    cases = write_rows(ROWS[2:3])
    before = cases.read_bytes()
    done = subprocess.run(
        [ACLNN_RUNNER, "-i", cases, "-o", output], capture_output=True, check=False
    )
    assert done.returncode == 2
    assert output.encode() in done.stderr
    assert cases.read_bytes() == before
