"""The CUDA source, executed without a GPU."""

from support import ACLNN_RUNNER, ASSETS, IS_FULL, IS_SANITIZED, run

SMOKE = ASSETS / "smoke_aclnn.csv"


def test_the_bundled_cases_and_their_probes_pass():
    # A sanitized fiber is slow. sanitized_kernels.sh runs the cases themselves.
    rows = ["--ti=7", "--probe=standard,invalid"] if IS_SANITIZED else ["--probe=all"]
    is_whole = IS_FULL and not IS_SANITIZED
    rows += [] if is_whole or IS_SANITIZED else ["--ti=5-8"]
    launches = ["--run=1", f"--warmup={IS_FULL}"]
    result = run(ACLNN_RUNNER, SMOKE, "--targets=cuda-sim", *launches, *rows)
    assert result.status == 0
    assert result.column("outcome").count("pass") > (2000 if is_whole else 150)
    assert set(result.column("target")) == {"cuda-sim"}
    ran = [row for row in result.rows if row["outcome"] == "pass"]
    assert all(row["implementation"].endswith("/libopgate_cuda_sim.so") for row in ran)
    # Those that this library cannot be asked.
    reasons = {row["reason"] for row in result.rows if row["outcome"] != "pass"}
    on_cpu = run(ACLNN_RUNNER, SMOKE, "--targets=cpu", "--run=1", "--warmup=false", *rows)
    assert reasons <= set(on_cpu.column("reason"))
