"""--targets, the columns that name targets, and -m. No test here sees a GPU."""

import json
import re
import subprocess
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest
from support import ACLNN_RUNNER, ASSETS, E2E_RUNNER, HAS_TORCH, read_rows, run, run_with, zoo

SMALL = read_rows(ASSETS / "smoke_aclnn.csv")[7]
needs_torch = pytest.mark.skipif(not HAS_TORCH, reason="this build has no LibTorch")


def case(name, **cells):
    return SMALL | {"testcase_name": name} | cells


def verdicts(result):
    return [f"{row['testcase_name']} {row['target']} {row['outcome']}" for row in result.rows]


def listed(runner=ACLNN_RUNNER, *flags):
    text = subprocess.check_output([runner, "--list-targets", *flags], text=True)
    return dict(line.split(None, 1) for line in text.splitlines())


def test_the_list_says_what_is_usable_and_why_not():
    targets = listed()
    best = targets["cpu"].removeprefix("usable, as ")
    assert targets[best] == "usable"
    assert targets["cuda-sim"] == "usable, with 2 devices"
    assert re.match("absent: .*(driver|device|built without)", targets["cuda"])
    assert list(listed(ACLNN_RUNNER, zoo())) == ["ZooChip"]
    assert (
        run_with(ACLNN_RUNNER, "--list-targets", "--targets=cuda", "--require-targets").status == 1
    )


def test_all_gives_each_case_a_row_for_each_target():
    targets = listed()
    result = run(ACLNN_RUNNER, [case("a"), case("b")], "--targets=cpu,all")
    assert result.status == 0
    assert verdicts(result) == [
        f"{name} {target} {'pass' if state.startswith('usable') else 'skip'}"
        for name in "ab"
        for target, state in targets.items()
    ]
    assert "PASS a on cuda-sim\n" in result.stdout
    assert "  cuda: 0 passed, 0 failed, 2 skipped\n" in result.stdout


def test_an_absent_target_is_a_skip_unless_it_is_required():
    result = run(ACLNN_RUNNER, [case("a")], "--targets", "cpu;cuda")
    assert (result.status, verdicts(result)) == (0, ["a cpu pass", "a cuda skip"])
    assert result.rows[1]["reason"] == "the target cuda is " + listed()["cuda"]

    result = run(ACLNN_RUNNER, [case("a")], "--targets", "cpu;cuda", "--require-targets")
    assert (result.status, verdicts(result)) == (1, ["a cpu pass", "a cuda error"])
    assert subprocess.run(result.rows[1]["rerun"], shell=True, check=False).returncode == 1
    assert run(ACLNN_RUNNER, [case("a")], "--targets=cuda").status == 2


def test_a_target_of_another_build_is_a_skip():
    other = next(name for name in ("cpu-neon", "cpu-avx2") if name not in listed())
    result = run(ACLNN_RUNNER, [case("a")], f"--targets=cpu,{other}")
    assert result.rows[1]["reason"].endswith("this opgate was not built for it")


def test_the_flag_comes_before_the_variable_and_a_native_default_has_no_say():
    variable = {"OPGATE_TEST_TARGETS": "cuda-sim; cpu", "OPGATE_TARGET": "cuda"}
    assert run(ACLNN_RUNNER, [case("a")], **variable).column("target") == ["cuda-sim", "cpu"]
    assert verdicts(run(ACLNN_RUNNER, [case("a")], "--targets=cpu", **variable)) == ["a cpu pass"]
    assert verdicts(run(ACLNN_RUNNER, [case("a")], OPGATE_TARGET="cuda")) == ["a cpu pass"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--targets=cpu,cuda_sim"], "--targets holds 'cuda_sim'; it must be one of cpu, "),
        (["--targets=;"], "it must name a target"),
        (["--require-targets"], "needs --targets"),
        (["--targets=bogus", "--validate"], "--targets holds 'bogus'"),
        (["--targets=cuda-sim", "--devices=0-2"], "asks for device 2; those of the target"),
        (["--targets=Ascend", zoo()], "it must be one of ZooChip, all"),
        (["-m", "slow and"], "it ends where a name must follow"),
        (["-m", "(slow"], "a bracket is not closed"),
        (["-m", "slow)"], "')' stands where 'and' or 'or' must"),
        (["-m", "slow & gpu"], "'&' stands where"),
        (["-m", "gpu"], "-m chooses none on these targets"),
    ],
)
def test_bad_usage(flags, message):
    result = run(ACLNN_RUNNER, [case("a")], *flags)
    assert result.status == 2
    assert message in result.stderr


def test_columns_keep_a_case_off_a_target():
    best = listed()["cpu"].removeprefix("usable, as ")
    rows = [
        case("only", targets="('cuda-sim', 'Ascend910B')"),
        case("family", exclude_targets="CPU"),
        case("best", exclude_targets=best),
        case("gpu", targets="cuda; cpu", exclude_targets="None"),
    ]
    result = run(ACLNN_RUNNER, rows, f"--targets=cpu,{best},cuda-sim", "--require-targets")
    assert result.column("outcome") == ["skip", "skip", "pass"] * 3 + ["pass", "pass", "skip"]
    assert result.rows[3]["reason"] == "exclude_targets is CPU, and the target is cpu"
    assert result.status == 0


@pytest.mark.parametrize("column", ["targets", "exclude_targets", "known_failing_targets"])
@pytest.mark.parametrize(
    "name", ["cdua", "cuda_sim", "cpu-avx9", "gpu", "-cuda", "sim", "avx2", "not"]
)
def test_a_misspelt_target_in_a_cell_is_invalid(column, name):
    [row] = run(ACLNN_RUNNER, [case("a", **{column: f"cpu,{name}"})]).rows
    assert row["outcome"] == "invalid"
    assert f"{column} holds '{name}'" in row["reason"]


def test_a_cell_takes_no_negation():
    [row] = run(ACLNN_RUNNER, [case("a", targets="!cpu")]).rows
    assert (row["outcome"], "it takes only names" in row["reason"]) == ("invalid", True)


def test_a_required_target_must_run_a_case():
    rows = [case("a", exclude_targets="cuda-sim")]
    result = run(ACLNN_RUNNER, rows, "--targets=cpu,cuda-sim", "--require-targets")
    assert result.status == 1
    assert "cuda-sim is required, and no case ran on it" in result.stdout


WRONG = {"ZOO_KERNEL": "device_fault"}


@pytest.mark.parametrize(("kernel", "outcome"), [("segfault", "xfail"), ("killed", "crash")])
def test_a_known_failure_excuses_a_crash_but_not_a_kill(kernel, outcome):
    rows = [case("a", known_failing_targets="foreign")]
    assert run(ACLNN_RUNNER, rows, zoo(), ZOO_KERNEL=kernel).column("outcome") == [outcome]


@needs_torch
def test_a_known_failure_does_not_excuse_a_golden_that_crashes():
    Path("golden.py").write_text("import os\n\ndef golden(x):\n    os.abort()\n")
    row = {
        "testcase_name": "abs",
        "api_name": "torch.abs",
        "tensor_view_shapes": "((5,),)",
        "tensor_dtypes": "('float32',)",
        "golden_api": "golden.golden",
        "known_failing_targets": "cpu",
    }
    assert run(E2E_RUNNER, [row]).column("outcome") == ["crash"]


def test_a_known_failure_passes_the_run_and_an_unexpected_pass_fails_it():
    rows = [case("a", known_failing_targets="zoochip")]
    result = run(ACLNN_RUNNER, rows, zoo(), "--junit=r.xml", "--json=r.json", **WRONG)
    assert (result.status, verdicts(result)) == (0, ["a ZooChip xfail"])
    assert result.column("precision_status") == ["SKIP"]
    assert "0 passed, 0 failed, 1 failed as known" in result.stdout
    assert ET.parse("r.xml").find(".//skipped").get("type") == "xfail"

    result = run(ACLNN_RUNNER, rows, zoo(), "--junit=r.xml", "--baseline=r.json")
    assert (result.status, verdicts(result)) == (1, ["a ZooChip xpass"])
    assert result.column("precision_status") == ["FAIL"]
    assert "known_failing_targets is zoochip" in ET.parse("r.xml").find(".//failure").text


def test_a_known_failure_excuses_neither_another_target_nor_a_bad_row():
    rows = [
        case("a", known_failing_targets="cuda"),
        case("b", known_failing_targets="foreign", tensor_dtypes="'int3'"),
    ]
    assert run(ACLNN_RUNNER, rows, zoo(), **WRONG).column("outcome") == ["error", "invalid"]
    rows = [case("a", known_failing_targets="cuda")]
    assert verdicts(run(ACLNN_RUNNER, rows, "--targets=cuda", "--require-targets")) == [
        "a cuda error"
    ]


def test_one_case_does_not_take_the_probes_of_another_off_a_target():
    rows = [case("a", targets="cuda"), case("b", known_failing_targets="cpu"), case("c")]
    result = run(ACLNN_RUNNER, rows, "--probe=invalid", "--run=1")
    outcomes = {
        name: [row["outcome"] for row in result.rows if row["testcase_name"].startswith(f"{name}@")]
        for name in "abc"
    }
    assert set(outcomes["a"]) == {"skip"}
    assert outcomes["b"] == outcomes["c"]
    assert "pass" in outcomes["c"]


@pytest.mark.parametrize(
    ("expression", "chosen"),
    [
        ("slow", "b cpu,b cuda,c cpu,c cuda"),
        ("gpu and not slow", "a cuda"),
        ("not gpu and (BIG or not slow)", "a cpu,c cpu"),
        ("big or slow and gpu", "b cuda,c cpu,c cuda"),
        ("not not big", "c cpu,c cuda"),
    ],
)
def test_markers_choose_rows(expression, chosen):
    rows = [case("a"), case("b", markers="slow"), case("c", markers="('slow', 'big')")]
    result = run(ACLNN_RUNNER, rows, "--targets=cpu,cuda", "-m", expression)
    assert ",".join(each.rpartition(" ")[0] for each in verdicts(result)) == chosen


def test_a_marker_that_no_row_has_is_warned_of():
    result = run(ACLNN_RUNNER, [case("a")], "-m", "not slwo")
    assert result.status == 0
    assert "-m holds 'slwo'; no row has that marker" in result.stderr


def test_a_foreign_stack_is_one_target():
    result = run(ACLNN_RUNNER, [case("a")], zoo(), OPGATE_TEST_TARGETS="cpu,cuda")
    assert verdicts(result) == ["a ZooChip pass"]
    assert "holds cuda, which is not acted on" in result.stderr
    result = run(ACLNN_RUNNER, [case("a")], zoo(), "--targets=cuda", "--require-targets")
    assert (result.status, verdicts(result)) == (1, ["a ZooChip pass", "a cuda error"])


def test_a_kernel_on_our_runtime_is_not_passed_off_as_ours_on_another_target():
    best = listed()["cpu"].removeprefix("usable, as ")
    result = run(ACLNN_RUNNER, [case("a")], zoo("zoo_on_ours"), f"--targets=cpu,{best},cuda-sim")
    assert result.column("outcome") == ["pass", "skip", "skip"]


def test_workers_spread_over_devices():
    rows = [case(f"c{number}") for number in range(6)]
    for devices in ("0-1", "1"):
        result = run(ACLNN_RUNNER, rows, "--targets=cpu,cuda-sim", f"--devices={devices}")
        assert (result.column("outcome"), result.stderr) == (["pass"] * 12, "")


def test_devices_mean_nothing_to_the_cpu_alone():
    result = run(ACLNN_RUNNER, [case("a")], "--devices=1")
    assert result.status == 0
    assert result.stderr.startswith("warning: --devices is not acted on: ")


def test_reports_and_dumps_tell_the_targets_apart():
    rows = [case("a", known_failing_targets="cuda-sim")]
    run(ACLNN_RUNNER, [case("a")], "--targets=cpu,cuda-sim", "--json=r.json", "--dump=out")
    assert {file.parts[:3] for file in Path("dump").rglob("*.bin")} == {
        ("dump", "cpu", "a"),
        ("dump", "cuda-sim", "a"),
    }
    run(
        ACLNN_RUNNER,
        rows,
        "--targets=cuda-sim,cpu",
        "--baseline=r.json",
        "--json=s.json",
        "--junit=r.xml",
    )
    changes = json.loads(Path("s.json").read_text())["baseline"]
    assert [each["name"] for each in changes["new_failures"]] == ["a on cuda-sim"]
    assert [each.get("name") for each in ET.parse("r.xml").iter("testcase")] == [
        "a on cuda-sim",
        "a on cpu",
    ]


def test_a_rerun_goes_to_the_target_that_failed():
    rows = [case("a", known_failing_targets="cuda-sim"), case("b")]
    failed = run(ACLNN_RUNNER, rows, "--targets=cpu,cuda-sim").rows[1]
    subprocess.run(failed["rerun"], shell=True, check=False)
    assert [(row["target"], row["outcome"]) for row in read_rows("cases_rerun.csv")] == [
        ("cuda-sim", "xpass")
    ]
    Path("result.csv").rename("first.csv")
    assert verdicts(run(ACLNN_RUNNER, rows, "--rerun-failed=first.csv")) == ["a cuda-sim xpass"]
    result = run(ACLNN_RUNNER, rows, "--rerun-failed=first.csv", "--targets=cpu")
    assert "cases failed on cuda-sim, which this run leaves out" in result.stderr


def test_resuming_and_merging_keep_a_row_for_each_target():
    flag = "--targets=cpu,cuda-sim,cuda"
    whole = run(ACLNN_RUNNER, [case("a"), case("b")], flag)
    Path("part.csv").write_text("".join(Path("result.csv").read_text().splitlines(True)[:3]))
    command = [ACLNN_RUNNER, "-i", "cases.csv", flag]
    output = subprocess.check_output([*command, "-o", "part.csv", "--resume"], text=True)
    assert "rows kept from the earlier run: 2" in output
    assert [row["target"] for row in read_rows("part.csv")] == whole.column("target")

    for index in (1, 2):
        subprocess.run([*command, f"--shard={index}/2", f"--output={index}.csv"], check=True)
    assert verdicts(run_with(ACLNN_RUNNER, "--merge", "1.csv", "2.csv")) == verdicts(whole)


@needs_torch
def test_the_torch_path_has_the_same_targets():
    other = [name for name, state in listed().items() if state == "usable"][-1]
    own = read_rows(ASSETS / "smoke_e2e.csv")[0]
    stock = {
        "testcase_name": "abs",
        "api_name": "torch.abs",
        "tensor_view_shapes": "((5,),)",
        "tensor_dtypes": "('float32',)",
    }
    result = run(E2E_RUNNER, [own, stock], f"--targets=cpu,{other},cuda,cuda-sim")
    assert result.column("outcome") == [
        "pass",
        "pass",
        "skip",
        "skip",
        "pass",
        "skip",
        "skip",
        "skip",
    ]
    assert "only opgate's own kernels" in result.rows[5]["reason"]
    assert "PyTorch" in result.rows[6]["reason"]


@pytest.mark.parametrize(
    ("runner", "file"),
    [
        (ACLNN_RUNNER, "smoke_aclnn.csv"),
        pytest.param(E2E_RUNNER, "smoke_e2e.csv", marks=needs_torch),
    ],
)
def test_an_instruction_set_really_runs_its_own_code(runner, file):
    sets = [name for name, state in listed().items() if state == "usable"]
    run(runner, ASSETS / file, "--ti=0", f"--targets=cpu,{sets[0]},{sets[-1]}", "--dump=out")
    default, best, last = (
        b"".join(each.read_bytes() for each in sorted(Path("dump", name).rglob("*.bin")))
        for name in ("cpu", sets[0], sets[-1])
    )
    assert default == best != last
