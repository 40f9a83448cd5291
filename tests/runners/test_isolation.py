"""A fault costs one case; cases wait for memory; an interrupted run can be finished."""

import os
import shutil
import signal
import subprocess
import time
from itertools import accumulate
from pathlib import Path

import pytest
from support import ACLNN_RUNNER, BUILD, read_rows, run, write_rows, zoo
from zoo.catalogue import bundled

# The second has the key width that sets the zoo's crashes off.
CASES = bundled("only_gk", "odd_widths_bf16", "no_optionals")
NAMES = [case["testcase_name"] for case in CASES]


def log():
    return [line.split() for line in Path("log").read_text().splitlines()]


def is_running(process):
    status = Path(f"/proc/{process}/stat")
    return status.exists() and ") Z " not in status.read_text()


@pytest.mark.parametrize(
    ("kernel", "outcome", "reason"),
    [
        ("segfault", "crash", "killed by signal 11 (SIGSEGV"),
        ("killed", "crash", "(SIGKILL, Killed), as when memory runs out"),
        ("crash_beside_a_child", "crash", "killed by signal 6"),
        ("device_fault", "error", "aclrtSynchronizeStream returned 507015"),
    ],
)
def test_a_fault_costs_one_case(kernel, outcome, reason):
    result = run(ACLNN_RUNNER, CASES, zoo(), ZOO_KERNEL=kernel)
    assert (result.status, result.column("outcome")) == (1, ["pass", outcome, "pass"])
    assert reason in result.rows[1]["reason"]


def test_a_worker_is_replaced_after_a_stray_write_and_only_then():
    flags = [zoo(), "--run=1", "--warmup=false"]
    run(ACLNN_RUNNER, CASES, *flags, ZOO_LOG="log")
    assert len({process for _, process in log()}) == 1
    Path("log").unlink()
    run(ACLNN_RUNNER, CASES, *flags, ZOO_LOG="log", ZOO_KERNEL="K16_workspace_overrun")
    assert len({process for _, process in log()}) == 3


def test_a_failure_that_needs_earlier_calls_says_so_and_reruns_them():
    cases = [CASES[0], CASES[0] | {"testcase_name": "rescaled", "attributes": {"scaleValue": 2}}]
    [_, row] = run(ACLNN_RUNNER, cases, zoo(), ZOO_KERNEL="K27_stale_scale").rows
    assert row["outcome"] == "fail"
    assert "depends on earlier calls" in row["reason"]
    assert row["rerun"].endswith("-t only_gk,rescaled")


WIDE = [bundled("widest")[0] | {"testcase_name": f"wide{i}"} for i in range(4)]


def test_cases_that_do_not_fit_side_by_side_run_one_after_another():
    # Each takes 4 MiB, and the workers' own share is about 70 MiB.
    result = run(ACLNN_RUNNER, WIDE, zoo(), "--pc=4", "--memory=0.07", ZOO_LOG="log")
    assert result.column("outcome") == ["pass"] * 4
    assert max(accumulate(1 if word == "start" else -1 for word, _ in log())) == 1


def test_a_case_larger_than_memory_is_refused_at_once():
    result = run(ACLNN_RUNNER, [WIDE[0], CASES[0]], "--memory=0.002")
    assert (result.status, result.column("outcome")) == (1, ["error", "pass"])
    assert "only 0.002 GiB of memory are free" in result.rows[0]["reason"]


def test_a_case_larger_than_the_device_costs_only_itself():
    # Beside a block kept for the large case, the small one's workspace would not fit.
    for limit, outcomes in (1 << 20, ["pass", "error"]), (4_320_000, ["pass", "error"]):
        result = run(ACLNN_RUNNER, [CASES[0], WIDE[0]], zoo(), ZOO_MEMORY=str(limit))
        assert result.column("outcome") == outcomes
        assert "cannot allocate" in result.rows[1]["reason"]


def interrupt(signal_number, *flags):
    """Stops a run while its second case hangs, and returns its exit status and that worker."""
    command = [ACLNN_RUNNER, "-i", write_rows(CASES), "-o", "result.csv", *flags]
    environment = os.environ | {"ZOO_KERNEL": "hang", "ZOO_LOG": "log"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as runner:
        assert b"PASS only_gk" in runner.stdout.readline()
        while log()[-1][0] != "start":
            time.sleep(0.01)
        runner.send_signal(signal_number)
        runner.communicate()
    return runner.returncode, log()[-1][1]


def resume(*flags, **environment):
    command = [ACLNN_RUNNER, "-i", "cases.csv", "-o", "result.csv", "--resume", *flags]
    environment = os.environ | environment
    return subprocess.run(command, capture_output=True, text=True, env=environment, check=False)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_leaves_no_worker_and_resume_finishes_it(signal_number):
    status, worker = interrupt(signal_number, zoo())
    assert status in (128 + signal_number, -signal.SIGKILL)
    while is_running(worker):
        time.sleep(0.01)
    [first] = read_rows("result.csv")
    with Path("result.csv").open("a") as file:
        file.write('odd_widths_bf16,half a record,"')

    assert resume(zoo()).returncode == 0
    rows = read_rows("result.csv")
    assert [(row["testcase_name"], row["outcome"]) for row in rows] == [(n, "pass") for n in NAMES]
    assert rows[0] == first


def test_resume_keeps_a_failure_and_runs_an_edited_case_again():
    run(ACLNN_RUNNER, CASES, zoo(), "--fail-fast", ZOO_KERNEL="device_fault")
    assert resume(zoo()).returncode == 1
    assert [row["outcome"] for row in read_rows("result.csv")] == ["pass", "error", "pass"]
    write_rows([CASES[0], CASES[1] | {"attributes": {"scaleValue": 2}}, CASES[2]])
    assert resume(zoo()).returncode == 0


def test_resume_mixes_no_two_runs_and_loses_no_row():
    library = Path(shutil.copy(BUILD / "tests/zoo/libzoo.so", "."))
    run(ACLNN_RUNNER, CASES, f"--lib={library}")
    before = Path("result.csv").read_bytes()
    assert "other flags" in resume(f"--lib={library}", "--seed=1").stderr
    assert "other flags" in resume().stderr
    assert "does not cover" in resume(f"--lib={library}", "--ti=0").stderr
    shutil.copy2(BUILD / "tests/zoo/libzoo_on_ours.so", library)  # an older file
    assert "has changed" in resume(f"--lib={library}").stderr
    assert Path("result.csv").read_bytes() == before
