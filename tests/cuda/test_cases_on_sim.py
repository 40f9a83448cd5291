"""The CUDA source, executed without a GPU."""

from support import ACLNN_RUNNER, ASSETS, BUILD, run

SMOKE = ASSETS / "smoke_aclnn.csv"
IS_SANITIZED = BUILD.name == "asan"


def test_the_bundled_cases_and_their_probes_pass():
    # A sanitized fiber is slow, and two cases' probes reach every kernel.
    rows = ["--ti=0,7", "--probe=standard,invalid"] if IS_SANITIZED else ["--probe=all"]
    result = run(ACLNN_RUNNER, SMOKE, "--targets=cuda-sim", "--run=1", *rows)
    assert result.status == 0
    assert result.column("outcome").count("pass") > 300
    assert set(result.column("target")) == {"cuda-sim"}
    ran = [row for row in result.rows if row["outcome"] == "pass"]
    assert all(row["implementation"].endswith("/libopgate_cuda_sim.so") for row in ran)
    # Those that this library cannot be asked.
    reasons = {row["reason"] for row in result.rows if row["outcome"] != "pass"}
    on_cpu = run(ACLNN_RUNNER, SMOKE, "--targets=cpu", "--run=1", "--warmup=false", *rows)
    assert reasons <= set(on_cpu.column("reason"))
