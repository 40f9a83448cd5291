"""The family's cases and probes through the C API. cuda-sim runs logic, and is no GPU."""

import ast
from pathlib import Path

import pytest
from support import ACLNN_RUNNER, FAMILY, IS_FULL, IS_SANITIZED, cases_of, read_rows, run

ONCE = ["--run=1", "--warmup=false"]
EXCUSED = ("the operator asks for no workspace", "the target", "cannot allocate", "the probe's")


def assert_passed(result, least):
    assert result.status == 0
    assert result.column("outcome").count("pass") >= least
    skips = {row["reason"] for row in result.rows if row["outcome"] == "skip"}
    assert not [reason for reason in skips if not reason.startswith(EXCUSED)]


@pytest.mark.parametrize("operator", FAMILY)
def test_cases_and_all_probes_pass_on_the_cpu(operator):
    assert_passed(run(ACLNN_RUNNER, cases_of(operator), "--probe=all", *ONCE), 500)


@pytest.mark.skipif(IS_SANITIZED, reason="a sanitized fiber is too slow for the large probes")
@pytest.mark.parametrize("operator", FAMILY)
def test_cases_and_probes_pass_on_the_simulator(operator):
    flags = ["--probe=standard,invalid", "--targets=cuda-sim", "--require-targets", *ONCE]
    flags += [] if IS_FULL else ["--ti=0-3"]
    assert_passed(run(ACLNN_RUNNER, cases_of(operator), *flags), 500 if IS_FULL else 100)


@pytest.mark.parametrize("operator", FAMILY)
def test_every_instruction_set_passes(operator):
    flags = ["--probe", "--ti=1,2", "--targets=cpu-avx2,cpu-sse4,cpu-sse2,cpu-neon", *ONCE]
    assert_passed(run(ACLNN_RUNNER, cases_of(operator), *flags), 100)


@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
@pytest.mark.parametrize("operator", FAMILY)
def test_neither_strides_nor_threads_change_a_bit(operator, target):
    def outputs(probe, threads):
        name = f"{read_rows(cases_of(operator))[0]['testcase_name']}@{probe}"
        flags = ["-t", name, f"--targets={target}", "--dump=out", "--dump-format=npy", *ONCE]
        result = run(
            ACLNN_RUNNER,
            cases_of(operator),
            *flags,
            NPU_DUMP_PATH=probe,
            OPGATE_NUM_THREADS=threads,
        )
        assert result.column("outcome") == ["pass"]
        files = sorted(Path(probe).rglob("*.npy"))
        return [file.read_bytes() for file in files]

    assert outputs("plain", "2") == outputs("transposed", "1") == outputs("padded", "2") != []


def test_a_layout_that_needs_the_workspace_is_refused_without_it():
    [row] = run(ACLNN_RUNNER, cases_of("rms_norm"), "-t", "hidden@transposed").rows
    assert float(row["npu_memory"]) > 0
    cells = ("api_name", "attributes", *(name for name in row if name.startswith("tensor_")))
    short = {name: row[name] for name in cells} | {
        "testcase_name": "short",
        "procedure": "short_workspace",
        "expected_status": "161002",
    }
    assert ast.literal_eval(short["tensor_view_strides"])[0][-1] > 1
    assert run(ACLNN_RUNNER, [short]).column("precision") == ["REFUSED"]


@pytest.mark.parametrize("operator", FAMILY)
def test_results_that_bypass_the_caches_are_right(operator):
    """The largest model shape of each is past the size from which kernels store that way."""
    cases = cases_of(operator).with_name("models_aclnn.csv")
    assert_passed(run(ACLNN_RUNNER, cases, "--ti=0-2", *ONCE), 3)
