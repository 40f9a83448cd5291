"""A C kernel that misbehaves costs its own case, and nothing passes that was not judged."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import ACLNN_RUNNER, BUILD, IS_SANITIZED, LIB, read_rows, run, write_rows
from user_operators.unruly_case import HEADERS, UNRULY, negate, with_files

NEGATIVE = negate("negative", tensor_view_shapes="((2, 2), (2, 2))", expected_status="error")


def unruly_and_good(how, *flags):
    return run(
        ACLNN_RUNNER, [with_files("bad"), with_files("good", 8)], *UNRULY, *flags, UNRULY=how
    )


def resumed(*flags, **environment):
    command = [ACLNN_RUNNER, "-i", "cases.csv", "-o", "result.csv", "--resume", *flags]
    return subprocess.run(
        command, capture_output=True, text=True, env=os.environ | environment, check=False
    )


def wait_until(is_so):
    deadline = time.monotonic() + 30
    while not is_so() and time.monotonic() < deadline:
        time.sleep(0.02)
    return is_so()


@pytest.mark.parametrize(
    ("how", "outcome", "reason"),
    [
        ("log_to_3", "pass", ""),
        ("garble", "crash", "a descriptor that is not its own"),
        ("stammer", "timeout", "--proc-timeout"),
        ("round_in_plan", "fail", "its thread now rounds upward"),
        ("round_on_stream", "fail", "its thread now rounds toward zero"),
        ("gross_tail", "fail", "4 of 4096 elements are gross outliers"),
    ],
)
def test_it_costs_only_its_own_case(how, outcome, reason):
    result = unruly_and_good(how, "--proc-timeout=2")
    assert result.column("outcome") == [outcome, "pass"]
    assert reason in result.rows[0]["reason"]
    assert "input" not in result.rows[0]["reason"]


def test_isclose_stays_ttks_rule_and_strict_says_what_it_lacks():
    result = unruly_and_good("gross_tail", "--compare=isclose")
    assert result.column("outcome") == ["pass", "pass"]
    assert "no scale of error" in unruly_and_good("").rows[0]["warning"]


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_no_subprocess_outlives_the_runner(stop):
    command = [ACLNN_RUNNER, "-i", write_rows([with_files("a")]), *UNRULY]
    with subprocess.Popen(command, env=os.environ | {"UNRULY": "daemon"}) as runner:
        file = Path("daemon.pid")
        assert wait_until(lambda: file.exists() and file.read_text().endswith("\n"))
        runner.send_signal(stop)

    def has_ended():
        try:
            return ") Z " in Path(f"/proc/{int(file.read_text())}/stat").read_text()
        except OSError:
            return True

    assert wait_until(has_ended)


def test_a_row_without_a_golden_is_an_error():
    result = run(ACLNN_RUNNER, [negate("a"), NEGATIVE], *UNRULY)
    assert (result.status, result.column("outcome")) == (1, ["error", "pass"])
    assert "has no golden" in result.rows[0]["reason"]
    result = run(ACLNN_RUNNER, [negate("a")], HEADERS, "--no-prof", "--dump=in,golden")
    assert "no golden to store" in result.rows[0]["reason"]


def test_a_refusal_cannot_vouch_for_cases_that_were_skipped():
    assert run(ACLNN_RUNNER, [NEGATIVE], *UNRULY).status == 0
    result = run(ACLNN_RUNNER, [with_files("a", exclude_targets="cpu"), NEGATIVE], *UNRULY)
    assert (result.status, result.column("outcome")) == (2, ["skip", "pass"])


@pytest.mark.parametrize("how", ["no_kernel", "no_runtime"])
def test_a_missing_kernel_is_no_refusal(how):
    [row] = run(ACLNN_RUNNER, [negate("a", expected_status="error")], *UNRULY, UNRULY=how).rows
    assert (row["outcome"], row["reason"][-27:]) == ("fail", "no refusal of the arguments")


def test_a_crash_at_exit_shows_in_the_result_file_and_survives_resuming():
    result = unruly_and_good("abort_at_exit")
    assert (result.status, result.column("precision_status")) == (1, ["PASS", "PASS", "FAIL"])
    assert resumed(*UNRULY, UNRULY="abort_at_exit").returncode == 1
    assert resumed(*UNRULY).returncode == 0
    assert len(read_rows("result.csv")) == 2


def test_resuming_sees_a_changed_golden_file():
    assert unruly_and_good("").status == 0
    assert "rows kept from the earlier run: 2" in resumed(*UNRULY).stdout
    shutil.copy("good_x.bin", "good_out.bin")
    done = resumed(*UNRULY)
    assert done.returncode == 1
    assert "good_out.bin has changed" in done.stdout


@pytest.mark.skipif(IS_SANITIZED, reason="the sanitizer's library must be loaded first")
def test_resuming_sees_any_library_that_was_loaded_and_trusts_no_foreign_rows():
    shutil.copy(LIB / "libopgate_golden_baseline.so", "dependency.so")
    preloaded = {"LD_PRELOAD": str(Path("dependency.so").resolve())}
    run(ACLNN_RUNNER, [with_files("a")], *UNRULY, **preloaded)
    shutil.copy("result.csv", "earlier.csv")
    assert "earlier run: 1" in resumed(*UNRULY, **preloaded).stdout
    shutil.copy(LIB / "libopgate_golden_baseline.so", "dependency.so")
    assert "dependency.so has changed" in resumed(*UNRULY, **preloaded).stdout
    assert "search path has changed" in resumed(*UNRULY).stdout
    shutil.copy("earlier.csv", "result.csv")
    assert "not known what they loaded" in resumed(*UNRULY).stdout


@pytest.mark.parametrize(
    ("first", "outcome"), [("libopapi_math.so", "pass"), ("libmine.so", "error")]
)
def test_a_similar_name_stops_the_search_unless_it_is_in_a_part_of_cann(first, outcome):
    shutil.copy(BUILD / "tests/libunruly_by_other_names.so", first)
    result = run(ACLNN_RUNNER, [with_files("a")], f"--lib={first}", *UNRULY)
    assert result.column("outcome") == [outcome]
