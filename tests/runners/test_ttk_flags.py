"""TTK's flags, columns and standards."""

import ast
import subprocess
from pathlib import Path

import pytest
from support import ACLNN_RUNNER, ASSETS, FOREACH_ACLNN_RUNNER, read_rows, run, write_rows, zoo

BUNDLED = read_rows(ASSETS / "smoke_aclnn.csv")
SMALL = BUNDLED[3]


def cases(column, *cells):
    return [SMALL | {"testcase_name": f"c{i}", column: cell} for i, cell in enumerate(cells)]


def chosen(rows, *flags):
    return run(ACLNN_RUNNER, rows, "--validate", *flags).column("testcase_name")


def metrics(result):
    return ast.literal_eval(result.rows[0]["precision_metrics"])


def test_priorities_choose_rows():
    rows = cases("priority", "", "1", "2", "3", "9")
    assert chosen(rows, "--priority=0,2-3") == ["c0", "c2", "c3"]
    assert chosen(rows, "--priority", "3-") == ["c3", "c4"]
    assert run(ACLNN_RUNNER, rows, "--priority=5").status == 2


def test_an_operator_can_be_left_out():
    assert chosen(cases("api_name", SMALL["api_name"], "aclnnMul"), "--no-op=aclnnMul") == ["c0"]


def test_a_sample_follows_the_seed_and_has_no_disabled_row():
    rows = cases("is_enabled", *["True", "False"] * 10)
    sample = chosen(rows, "--tc=4")
    assert len(sample) == 4
    assert chosen(rows, "--tc=4") == sample != chosen(rows, "--tc=4", "--seed=1")
    assert len(chosen(rows, "--tc=99")) == 10


def test_soc_series_makes_counted_skips_and_can_be_bypassed():
    rows = cases(
        "soc_series", "", "ZooChip", "('Ascend950',)", "('Ascend950', 'Zoo')", "-Zoo", "-Other"
    )
    result = run(ACLNN_RUNNER, rows, zoo())
    assert result.column("outcome") == ["pass", "pass", "skip", "pass", "skip", "pass"]
    assert "the device is ZooChip; see --ignore-soc-series" in result.rows[2]["reason"]
    assert run(ACLNN_RUNNER, rows, zoo(), "--ignore-soc-series").column("outcome") == ["pass"] * 6

    on_cpu = run(ACLNN_RUNNER, rows)
    assert on_cpu.column("outcome") == ["pass"] * 6
    assert "soc_series is not acted on" in on_cpu.stdout


def test_appending_keeps_earlier_rows_and_refuses_a_foreign_file():
    def append(file, *flags):
        return subprocess.run([ACLNN_RUNNER, "-i", "cases.csv", "-a", file, *flags], check=False)

    write_rows([SMALL])
    assert [append("all", f"--seed={seed}").returncode for seed in (1, 2)] == [0, 0]
    assert [row["seed"] for row in read_rows("all.csv")] == ["1", "2"]

    Path("theirs.csv").write_text("testcase_name,precision_status\nold,PASS\n")
    assert append("theirs.csv").returncode == 2
    assert read_rows("theirs.csv") == [{"testcase_name": "old", "precision_status": "PASS"}]


def test_progress_goes_to_a_file_and_can_be_silent():
    result = run(ACLNN_RUNNER, cases("remark", "a", "b"), "--po=progress", "--print=false")
    progress = dict(line.split(":", 1) for line in Path("progress").read_text().splitlines())
    assert list(progress) == ["StartAt", "ElapsedTime", "TotalCases", "CompletedCases"]
    assert (progress["TotalCases"], progress["CompletedCases"]) == ("2", "2")
    assert result.stdout.startswith("2 passed")


@pytest.mark.parametrize(("flags", "workers"), [([], 1), (["--proc-no-reuse"], 3)])
def test_a_worker_can_be_new_for_each_case(flags, workers):
    assert run(ACLNN_RUNNER, cases("remark", *"abc"), zoo(), *flags, ZOO_LOG="log").status == 0
    assert len({line.split()[-1] for line in Path("log").read_text().splitlines()}) == workers


def test_the_chosen_device_is_the_one_used():
    # The zoo has device 0 alone.
    assert run(ACLNN_RUNNER, [SMALL], zoo(), "--devices=0-2,^1", "--device-blacklist=2").status == 0
    for flags in (["--devices=3"], ["--dev=1", "--devices=3-7"], ["--device-blacklist=0-2"]):
        assert "aclrtSetDevice(3) returned" in run(ACLNN_RUNNER, [SMALL], zoo(), *flags).stderr


def test_a_case_may_be_started_though_it_does_not_fit():
    assert run(ACLNN_RUNNER, [SMALL], "--memory=1e-6").column("outcome") == ["error"]
    assert run(ACLNN_RUNNER, [SMALL], "--no-memory-check").column("outcome") == ["pass"]


def test_a_disabled_golden_is_a_skip_that_still_checks_memory():
    result = run(ACLNN_RUNNER, [SMALL], "--golden-mode=DISABLE")
    assert (result.status, result.column("precision_status")) == (0, ["SKIP"])
    assert result.rows[0]["precision"] == "SUPPRESSED"
    stray = {"ZOO_KERNEL": "K25_gate_replaced_by_decay"}
    assert run(ACLNN_RUNNER, [BUNDLED[0]], "--golden-mode=Disable", zoo(), **stray).status == 1


def test_a_case_may_ask_for_repeatable_launches():
    row = {
        "api_name": "aclnnForeachScale",
        "tensor_view_shapes": "(((2,),), ((2,),))",
        "tensor_dtypes": "'float32'",
        "scalar_dtypes": "'float32'",
    }
    rows = [row, row | {"attributes": "{'batch_deterministic_level': 1}"}]
    assert run(FOREACH_ACLNN_RUNNER, rows).column("deterministic_status") == ["", "PASS"]


@pytest.mark.parametrize(
    "flag",
    [
        "--config=ttk.yaml",
        "--backend=npu",
        "--task-prof",
        "--titles=a",
        "--csv-preserve",
        "--single-log",
    ],
)
def test_a_flag_that_is_not_acted_on_says_so_in_one_line(flag):
    result = run(ACLNN_RUNNER, [SMALL], flag, "--validate")
    assert result.status == 0
    [line] = result.stderr.splitlines()
    assert line.startswith(
        f"warning: {flag.split('=')[0].replace('titles', 'title')} is not acted on: "
    )


@pytest.mark.parametrize(
    "flag",
    [
        "--plat=Ascend950",
        "--clear-ub=1",
        "--simt-stack-dcu=8",
        "--sim-report",
        "--provider=torch",
        "--xpu-perf",
        "--rerun",
        "--backend=npusim",
        "--golden-mode=XPU",
        "--golden-mode=NPU",
        "--dump=xpu",
        "--compare=quant",
    ],
)
def test_a_flag_that_is_left_out_is_refused_by_name(flag):
    result = run(ACLNN_RUNNER, [SMALL], flag)
    assert result.status == 2
    assert flag.split("=")[0] in result.stderr
    assert "is not supported: " in result.stderr


def test_a_misspelt_flag_gets_advice():
    assert "did you mean '--dump-on-fail'?" in run(ACLNN_RUNNER, [SMALL], "--dump-on-fial").stderr


@pytest.mark.parametrize(
    ("standard", "keys", "cell"),
    [
        ("mixed", {"matched_ratio", "required_matched_ratio", "max_abs_error_limit"}, "100.0%"),
        ("stat_rel_err", {"mere", "mare", "threshold"}, "PASS"),
        ("close", {"precision"}, "100.0%"),
        ("cosine", {"precision"}, "100.0%"),
        ("requant", {"precision"}, "100.0%"),
        ("binary", {"precision"}, "100%"),
    ],
)
def test_a_standard_passes_a_right_kernel_and_fails_a_wrong_one(standard, keys, cell):
    flags = [zoo(), f"--compare={standard}"]
    right = run(ACLNN_RUNNER, [SMALL], *flags, ZOO_KERNEL="float64")
    assert (right.status, right.rows[0]["precision"].split(",")[0]) == (0, cell)
    assert metrics(right)[0]["standard"] == standard
    assert keys <= metrics(right)[0].keys()
    for fault in ("K02_state_transposed", "K15_last_element_unwritten"):
        assert run(ACLNN_RUNNER, [SMALL], *flags, ZOO_KERNEL=fault).column("outcome") == ["fail"]


def test_strict_speaks_up_where_a_standard_differs_from_it():
    loose = run(ACLNN_RUNNER, [SMALL], zoo(), "--compare=mixed", ZOO_KERNEL="K20_out_truncated")
    assert loose.rows[0]["warning"] == "out: mixed passes it, but strict fails it"
    assert "but strict fails it" in loose.stdout
    tight = run(ACLNN_RUNNER, [SMALL], "--compare=close", "--golden-mode=Promote")
    assert tight.status == 1
    assert "though strict passes it" in tight.rows[0]["reason"]


def test_tolerances_reach_every_output_or_are_said_not_to():
    row = SMALL | {"precision_tolerances": "(0.25, 0.125)", "output_tensor_indexes": ""}
    outputs = metrics(run(ACLNN_RUNNER, [row], "--compare=close")).values()
    assert [(each["rtol"], each["ptol"]) for each in outputs] == [(0.25, 0.125)] * 2
    result = run(ACLNN_RUNNER, [row], "--compare=mixed")
    assert "precision_tolerances is not acted on by the standard mixed" in result.stderr
