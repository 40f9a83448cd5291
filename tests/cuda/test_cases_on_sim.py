"""The CUDA source, executed without a GPU."""

from support import ACLNN_RUNNER, ASSETS, IS_FULL, IS_SANITIZED, run

SMOKE = ASSETS / "smoke_aclnn.csv"


def test_the_bundled_cases_and_their_probes_pass():
    # A sanitized fiber is slow. sanitized_kernels.sh runs the cases themselves.
    rows = ["--ti=7", "--probe=standard,invalid"] if IS_SANITIZED else ["--probe=all"]
    launches = ["--run=1", f"--warmup={IS_FULL}"]
    result = run(ACLNN_RUNNER, SMOKE, "--targets=cuda-sim", *launches, *rows)
    assert result.status == 0
    assert result.column("outcome").count("pass") > (150 if IS_SANITIZED else 2000)
    assert set(result.column("target")) == {"cuda-sim"}
    ran = [row for row in result.rows if row["outcome"] == "pass"]
    assert all(row["implementation"].endswith("/libopgate_cuda_sim.so") for row in ran)
    # Those that this library cannot be asked.
    reasons = {row["reason"] for row in result.rows if row["outcome"] != "pass"}
    on_cpu = run(ACLNN_RUNNER, SMOKE, "--targets=cpu", "--run=1", "--warmup=false", *rows)
    assert reasons <= set(on_cpu.column("reason"))
