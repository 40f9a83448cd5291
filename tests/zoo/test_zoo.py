"""Every seeded fault fails the run with a fitting reason, and no correct kernel does.

ZOO_SEEDS is the number of seeds, and ZOO_CASES that of random cases for each correct kernel.
"""

import os
import re
import subprocess
from pathlib import Path

import pytest
from support import ACLNN_RUNNER, ASSETS, BUILD, IS_FULL, LIB, family_rows, read_rows, run, zoo
from zoo.catalogue import (
    CORRECT,
    FAMILY_OPERATORS,
    FAULTS,
    KINDS,
    Fault,
    bundled,
    first_failure,
    run_bundled,
)

SEEDS = range(int(os.environ.get("ZOO_SEEDS", "1")))
CASES = os.environ.get("ZOO_CASES", "200")
SMOKE = ASSETS / "smoke_aclnn.csv"
NARROW = ["tf32", "float16", "bfloat16"]
VARIANTS = ["fused", "exp2", "flush_to_zero"]
ONCE = ["--run=1", "--warmup=false"]


def margins(library, *arguments, **environment):
    command = [BUILD / "tests/zoo_margins", library, CASES, *arguments]
    return subprocess.check_output(command, env=os.environ | environment, text=True).split()


def test_the_catalogue_has_every_kind_and_every_fault_in_the_source():
    sources = "".join(file.read_text() for file in ASSETS.parents[1].glob("tests/zoo/*.[ch]*"))
    assert set(re.findall(r'ZOO_IS\("(K\w+)"\)', sources)) == {fault.name for fault in FAULTS}
    assert {fault.name[:3] for fault in FAULTS} == set(KINDS) == {f"K{n:02}" for n in range(1, 33)}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_a_fault_is_caught_and_its_rerun_command_repeats_it(fault, seed):
    result = run_bundled(fault, f"--probe={fault.probe}", f"--seed={seed}")
    row = first_failure(result)
    assert result.status == 1
    assert re.search(fault.reason, row["reason"])
    if seed > 0 or (FAULTS.index(fault) % 3 and not IS_FULL):
        return

    environment = os.environ | {"ZOO_KERNEL": fault.name}
    assert subprocess.run(row["rerun"], shell=True, env=environment, check=False).returncode == 1
    [rerun] = Path().glob("*_rerun.csv")
    again = {each["testcase_name"]: each for each in read_rows(rerun)}
    assert again[row["testcase_name"]]["outcome"] == row["outcome"]
    assert again[row["testcase_name"]]["reason"] == row["reason"]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kernel", CORRECT if IS_FULL else CORRECT[::3])
def test_a_correct_kernel_passes(kernel, seed):
    # The kernels differ only in arithmetic, which one launch shows.
    flags = ["--probe=all"] if (kernel, seed) == ("plain", 0) else ["--probe", *ONCE]
    result = run(ACLNN_RUNNER, SMOKE, zoo(), f"--seed={seed}", *flags, ZOO_KERNEL=kernel)
    assert result.status == 0
    assert result.column("outcome").count("pass") > 500
    skips = {row["reason"] for row in result.rows if row["outcome"] == "skip"}
    assert all(reason.startswith("outside the documented contract") for reason in skips)


def family_cases():
    return [
        row
        for row in family_rows("aclnn")
        if row["testcase_name"].split(".")[0] in FAMILY_OPERATORS
    ]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "kernel", ["plain", "rounds_where_allowed", *(VARIANTS if IS_FULL else [])]
)
def test_a_correct_kernel_of_the_family_passes(kernel, seed):
    flags = [zoo("zoo_family"), f"--seed={seed}", "--probe", *ONCE]
    result = run(ACLNN_RUNNER, family_cases(), *flags, ZOO_KERNEL=kernel)
    assert result.status == 0
    assert result.column("outcome").count("pass") > 3000
    assert not [reason for reason in result.column("reason") if "undecidable" in reason]


def test_a_narrow_kernel_of_the_family_passes_only_when_it_says_so():
    flags = [family_cases(), zoo("zoo_family"), *ONCE]
    assert run(ACLNN_RUNNER, *flags, "--compute-dtype=bfloat16", ZOO_COMPUTE="bfloat16").status == 0
    assert run(ACLNN_RUNNER, *flags, ZOO_COMPUTE="bfloat16").column("outcome").count("fail") > 30


@pytest.mark.parametrize("kernel", [*CORRECT, "ours"])
def test_random_legal_cases_raise_no_false_alarm(kernel):
    library = LIB / "libopgate_aclnn.so" if kernel == "ours" else BUILD / "tests/zoo/libzoo.so"
    passed, _, failed, worst, _ = margins(library, ZOO_KERNEL=kernel)
    assert int(failed) == 0
    assert int(passed) > 0.95 * int(CASES)
    assert 0 < float(worst) <= 256


@pytest.mark.parametrize("dtype", NARROW)
def test_a_kernel_that_is_narrow_on_purpose_passes_only_when_it_says_so(dtype):
    cases = bundled("decode_f32_state", "tokens_1_to_8", "odd_widths_bf16")
    declared = [zoo(), "--probe", f"--compute-dtype={dtype}", *ONCE]
    assert run(ACLNN_RUNNER, cases, *declared, ZOO_COMPUTE=dtype).status == 0
    assert run(ACLNN_RUNNER, cases, zoo(), ZOO_COMPUTE=dtype).column("outcome") == ["fail"] * 3
    assert margins(BUILD / "tests/zoo/libzoo.so", dtype, ZOO_COMPUTE=dtype)[2] == "0"


@pytest.mark.parametrize("dtype", ["float32", *NARROW])
@pytest.mark.parametrize("kernel", ["zeros", "state_unchanged", "K24_g_dropped", "K24_gk_dropped"])
def test_a_compute_dtype_excuses_no_gross_fault(kernel, dtype):
    result = run_bundled(Fault(kernel, ""), f"--compute-dtype={dtype}")
    assert first_failure(result)["outcome"] == "fail"
