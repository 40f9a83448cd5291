"""--bench. No test here asks how long anything took; a baseline's times are written by the test."""

import json
from pathlib import Path

import pytest
from support import (
    ACLNN_RUNNER,
    ASSETS,
    E2E_RUNNER,
    HAS_TORCH,
    SOURCE,
    cases_of,
    read_rows,
    run,
    run_with,
    zoo,
)

QUICK = ["--bench", "--bench-time=0.01", "--json=r.json"]
DELTA = ASSETS / "smoke_aclnn.csv"
needs_torch = pytest.mark.skipif(not HAS_TORCH, reason="this build has no LibTorch")


def timings(file="r.json"):
    return json.loads(Path(file).read_text())["timings"]


@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
@pytest.mark.parametrize("mode", ["eager", "replay"])
def test_a_measurement_has_its_figures_and_its_setting(mode, target):
    flags = [
        *QUICK,
        "-t",
        "same",
        f"--bench-mode={mode}",
        f"--targets={target}",
        "--bench-csv=t.csv",
    ]
    # Without its first contents, an addition in place would fail the check after the last launch.
    result = run(ACLNN_RUNNER, cases_of("inplace_add"), *flags, OPGATE_NUM_THREADS="2")
    [entry] = timings()
    assert result.status == 0
    assert (entry["bytes"], entry["mode"], entry["cache"], entry["threads"]) == (
        3 * 5 * 256 * 2,
        mode,
        "warm",
        2,
    )
    assert 0 < entry["lower_quartile_us"] <= entry["median_us"] <= entry["upper_quartile_us"]
    assert (entry["planning_us"] > 0) == (mode == "eager")
    assert entry["share_of_ceiling"] == pytest.approx(entry["ceiling_us"] / entry["median_us"])
    assert entry["samples"] >= 5
    assert ("simulated" in entry["platform"]) == (target == "cuda-sim")
    assert read_rows("t.csv")[0].keys() >= {"commit", "created", "cpu", "opgate", "ratio"}
    assert f"inplace_add same on {target}, warm cache" in result.stdout


@pytest.mark.parametrize(
    ("operator", "case", "elements"),
    [
        ("scatter_pa_kv_cache", "plain", 2 * 2 * 5 * 2 * 128 + 2 * 5),
        ("apply_rotary_pos_emb", "tnd_partial", 2 * 5 * 6 * 64 + 2 * 5 * 64),
        ("causal_conv1d_update", "decode", (3 + 3 + 4 + 1 + 3 * 6) * 256 + 2 * 3),
    ],
)
def test_only_what_a_call_touches_counts_as_moved(operator, case, elements):
    run(ACLNN_RUNNER, cases_of(operator), *QUICK, "-t", case, "--bench-cache=cold")
    assert [(entry["bytes"], entry["cache"]) for entry in timings()] == [(2 * elements, "cold")]


def test_neither_a_failure_nor_a_probe_is_timed():
    result = run(ACLNN_RUNNER, DELTA, *QUICK, "--ti=0", zoo(), ZOO_KERNEL="K24_g_dropped")
    assert (result.status, timings()) == (1, [])
    result = run(ACLNN_RUNNER, DELTA, *QUICK, "--ti=3", "--probe=invalid", zoo())
    assert (result.status, len(timings())) == (0, 1)


def test_a_library_that_cannot_replay_is_timed_eagerly_and_says_so():
    result = run(ACLNN_RUNNER, DELTA, *QUICK, "--ti=3", "--bench-mode=replay", zoo("zoo_on_ours"))
    assert [entry["mode"] for entry in timings()] == ["eager"]
    assert timings()[0]["label"] == "libzoo_on_ours.so"
    assert "cannot replay" in result.rows[0]["warning"]


FASTER = dict.fromkeys(["median_us", "upper_quartile_us", "planning_us"], 1e-6)


def scaled_baseline(**factors):
    report = json.loads(Path("r.json").read_text())
    for name, factor in factors.items():
        report["timings"][0][name] *= factor
    Path("base.json").write_text(json.dumps(report))
    return ["--baseline=base.json", "--max-slowdown=10%"]


@pytest.mark.parametrize(
    ("factors", "status"),
    [
        (FASTER, 1),
        (FASTER | {"upper_quartile_us": 1e6}, 0),  # a noisy baseline
        (FASTER | {"ceiling_us": 1e-12}, 1),  # a slower machine excuses only so much
    ],
)
def test_only_a_slowdown_beyond_the_noise_fails(factors, status):
    flags = [cases_of("add"), *QUICK, "--ti=0"]
    run(ACLNN_RUNNER, *flags)
    result = run(ACLNN_RUNNER, *flags, *scaled_baseline(**factors))
    assert (result.status, "slowed from" in result.stdout) == (status, status == 1)
    assert json.loads(Path("r.json").read_text())["exit_status"] == status


def test_a_case_that_can_no_longer_be_compared_fails():
    flags = [cases_of("add"), *QUICK, "--ti=0-1"]
    run(ACLNN_RUNNER, *flags)
    result = run(ACLNN_RUNNER, *flags, scaled_baseline(bytes=2)[0], "--max-slowdown=9999x")
    assert (result.status, "compared 1 of 2 timings" in result.stdout) == (1, True)
    assert "same on cpu by C API cannot be held to --max-slowdown" in result.stdout


def test_a_gate_that_compares_nothing_fails():
    run(ACLNN_RUNNER, cases_of("add"), *QUICK, "--ti=0")
    result = run(ACLNN_RUNNER, cases_of("add"), *QUICK, "--ti=1", *scaled_baseline())
    assert (result.status, "compared nothing" in result.stdout) == (1, True)


def test_merged_shards_keep_their_timings():
    for index in (1, 2):
        run(ACLNN_RUNNER, cases_of("add"), *QUICK, "--ti=0-2", f"--shard={index}/2")
        Path("result.csv").rename(f"{index}.csv")
    created = json.loads(read_rows("1.csv")[0]["bench"])[0]["created"]
    Path("1.csv").write_text(Path("1.csv").read_text().replace(created, "long ago"))
    assert run_with(ACLNN_RUNNER, "--merge", "1.csv", "2.csv", "--json=m.json").status == 0
    assert [entry["case"] for entry in timings("m.json")] == ["same", "row_f16", "column_f32"]
    assert "long ago" in [entry["created"] for entry in timings("m.json")]


@needs_torch
def test_providers_stand_side_by_side():
    flags = [*QUICK, "-t", "bsnd"]
    run(ACLNN_RUNNER, cases_of("apply_rotary_pos_emb"), *flags)
    flags += ["--beside=r.json", "--html=r.html"]
    run(E2E_RUNNER, cases_of("apply_rotary_pos_emb", "e2e"), *flags)
    plain = [
        f"--import={SOURCE}/assets/plain_pytorch.py",
        "--provider=plain=plain_pytorch.FORMULAS",
    ]
    result = run(
        E2E_RUNNER,
        cases_of("apply_rotary_pos_emb", "e2e"),
        *flags,
        *plain,
        "-c",
        "--compile-backend=aot_eager",
    )
    entries = timings()
    assert result.status == 0
    assert [each["provider"] for each in entries] == [
        "C API",
        "torch eager",
        "plain eager",
        "plain compiled",
    ]
    assert [each["ratio"] for each in entries] == pytest.approx(
        [each["median_us"] / entries[0]["median_us"] for each in entries]
    )
    assert "plain compiled" in Path("r.html").read_text()


@needs_torch
@pytest.mark.parametrize("calls", [2, 4])
def test_a_kernel_that_goes_wrong_while_it_is_timed_fails(calls):
    Path("tiring.py").write_text(
        "import itertools\ncalls = itertools.count(1)\n"
        f"def add(a, b, *, alpha):\n    return a + b + (next(calls) >= {calls})\n"
    )
    flags = [*QUICK, "--ti=0", "--run=1", "--warmup=false", "--provider=mine=tiring.add"]
    result = run(E2E_RUNNER, cases_of("add", "e2e"), *flags)
    assert (result.column("outcome"), timings()) == (["fail"], [])
    assert result.rows[0]["reason"].startswith("as it is timed: ")


@needs_torch
def test_a_kernel_that_stops_writing_while_it_is_timed_fails():
    Path("lazy.py").write_text(
        "import itertools, torch\ncalls = itertools.count(1)\n"
        "def add(a, b, *, out):\n    return torch.add(a, b, out=out) if next(calls) < 9 else out\n"
    )
    Path("c.csv").write_text(
        "testcase_name,api_name,tensor_view_shapes,tensor_dtypes,output_tensor_indexes\n"
        'a,torch.add,"((8,),(8,),(8,))","(\'float32\',)","(2,)"\n'
    )
    flags = [*QUICK, "--run=1", "--warmup=false", "--provider=mine=lazy.add"]
    result = run(E2E_RUNNER, "c.csv", *flags)
    assert (result.column("outcome"), timings()) == (["fail"], [])
    assert result.rows[0]["reason"].startswith("as it is timed: ")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--bench-mode=replay"], "--bench-mode needs --bench"),
        (["--bench", "--pc=2"], "--pc must be 1"),
        (["--bench", "--max-slowdown=5%"], "needs --baseline"),
        (["--bench", "--baseline=plain.json", "--max-slowdown=3"], "or an x, is '3'"),
        (["--bench", "--beside=plain.json", "--html=plain.json"], "which is a file of --beside"),
        (["--bench", "--baseline=plain.json", "--max-slowdown=1.1"], "written with --bench"),
        (["--bench", "--beside=plain.json"], "written with --bench"),
        (["--bench", "--beside=broken.json"], "--beside needs a file that --json wrote"),
    ],
)
def test_bad_usage(flags, message):
    run(ACLNN_RUNNER, cases_of("add"), "--ti=0", "--json=plain.json")
    report = json.loads(Path("plain.json").read_text())
    Path("broken.json").write_text(json.dumps(report | {"timings": [{"case": 1}]}))
    result = run(ACLNN_RUNNER, cases_of("add"), *flags)
    assert (result.status, message in result.stderr) == (2, True)
