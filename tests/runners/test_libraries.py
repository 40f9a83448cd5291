"""--lib: other people's stacks, and the ways in which one could pass without having run."""

import shutil
from pathlib import Path

import pytest
from support import ACLNN_RUNNER, BUILD, LIB, run, zoo
from zoo.catalogue import bundled

CASES = bundled("only_gk", "padded_state_bf16")
OURS = f"--lib={LIB}/libopgate_aclnn.so"
SPLIT = [zoo("zoo_operator"), zoo("zoo_descriptors"), zoo("zoo_runtime")]


@pytest.mark.parametrize(
    ("flags", "target", "implementation"),
    [
        ([zoo()], "ZooChip", "libzoo.so"),
        (SPLIT, "foreign", "libzoo_operator.so"),
        (SPLIT[::-1], "foreign", "libzoo_operator.so"),
        ([zoo("zoo_on_ours")], "cpu", "libzoo_on_ours.so"),
        ([OURS, zoo("zoo_on_ours")], "cpu", "libzoo_on_ours.so"),
    ],
)
def test_a_stack_passes_when_right_and_fails_when_wrong(flags, target, implementation):
    result = run(ACLNN_RUNNER, CASES, *flags)
    assert (result.status, result.column("outcome")) == (0, ["pass", "pass"])
    assert result.column("target") == [target] * 2
    assert Path(result.rows[0]["implementation"]).name == implementation
    assert implementation in result.stdout
    result = run(ACLNN_RUNNER, CASES, *flags, ZOO_KERNEL="K20_out_truncated")
    assert (result.status, result.column("outcome")) == (1, ["fail", "fail"])


def test_calls_into_a_foreign_runtime_come_one_at_a_time_from_threads_with_a_device():
    cases = bundled("widest", "decode_f32_state")
    assert run(ACLNN_RUNNER, cases, *SPLIT, OPGATE_NUM_THREADS="4").status == 0


@pytest.mark.parametrize(("flags", "queued"), [(SPLIT, "skip"), ([zoo("zoo_on_ours")], "pass")])
def test_a_probe_that_needs_an_optional_function_is_a_skip(flags, queued):
    names = "only_gk@reused_executor,only_gk@queued_data,only_gk@late_data"
    result = run(ACLNN_RUNNER, CASES, *flags, "-t", names)
    assert (result.status, result.column("outcome")) == (0, ["skip", queued, "pass"])
    assert "executors cannot be made repeatable" in result.stdout


def test_work_that_bypasses_a_stream_of_our_runtime_fails():
    flags = [zoo("zoo_on_ours"), "-t", "only_gk,only_gk@queued_data"]
    result = run(ACLNN_RUNNER, CASES, *flags, ZOO_KERNEL="K28_stream_bypassed")
    assert result.column("outcome") == ["pass", "fail"]


def test_the_environment_names_files_or_folders_and_the_flag_wins():
    Path("stack").mkdir()
    for flag in SPLIT[1:]:
        shutil.copy(flag.removeprefix("--lib="), "stack")
    path = f"{BUILD}/tests/zoo/libzoo_operator.so:stack"
    [row, _] = run(ACLNN_RUNNER, CASES, OPGATE_LIBRARY_PATH=path).rows
    assert (row["outcome"], row["target"], row["rerun"].count("--lib=")) == ("pass", "foreign", 3)
    assert run(ACLNN_RUNNER, CASES, zoo(), OPGATE_LIBRARY_PATH=path).rows[0]["target"] == "ZooChip"


@pytest.mark.parametrize("others", [[], [OURS], [zoo("zoo_on_ours")]])
def test_a_misspelt_export_falls_through_to_no_other_kernel(others):
    result = run(ACLNN_RUNNER, CASES, zoo("zoo_misspelt"), *others)
    assert (result.status, result.column("outcome")) == (1, ["error", "error"])
    assert result.column("implementation") == ["", ""]
    assert (
        "libzoo_misspelt.so does not define aclnnRecurrentGatedDeltaRuleGetWorkspaceSize;"
        " it has aclnnRecurrentDeltaGated"
    ) in result.rows[0]["reason"]


def test_hidden_exports_fall_through_to_no_other_kernel():
    result = run(ACLNN_RUNNER, CASES, zoo("zoo_hidden"), zoo())
    assert (result.status, result.column("outcome")) == (1, ["error", "error"])
    assert "it exports nothing" in result.rows[0]["reason"]


@pytest.mark.parametrize("others", [[], [OURS], ["--lib=libascendcl.so"]])
def test_a_library_without_the_operator_does_not_borrow_ours(others):
    Path("libascendcl.so").symlink_to(LIB / "libopgate_aclnn.so")
    result = run(ACLNN_RUNNER, CASES, f"--lib={LIB}/libforeach_aclnn.so", *others)
    assert (result.status, result.column("outcome")) == (1, ["error", "error"])
    assert "no file under test defines aclnnRecurrentGatedDeltaRule" in result.rows[0]["reason"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--lib=nowhere.so"], "--lib names 'nowhere.so'"),
        (["--lib="], "lib"),
        (["--lib=cases.csv"], "cannot load"),
        (SPLIT[:2], "libzoo_runtime.so: cannot open"),
        (SPLIT[2:], "no file provides aclCreateTensor, aclDestroyTensor"),
    ],
)
def test_a_missing_file_or_function_is_named(flags, message):
    result = run(ACLNN_RUNNER, CASES, *flags)
    assert (result.status, result.rows) == (2, [])
    assert message in result.stderr
