import subprocess
import sys

from support import ASSETS, E2E_RUNNER, SOURCE, run


def test_the_delta_rule_of_transformers_passes_as_a_provider():
    subprocess.run([sys.executable, "-m", "venv", "--system-site-packages", "venv"], check=True)
    subprocess.run(["venv/bin/pip", "install", "--quiet", "transformers==5.27.1"], check=True)
    flags = [
        f"--import={SOURCE}/examples/transformers_provider.py",
        "--provider=hf=transformers_provider.step",
    ]
    result = run(
        E2E_RUNNER,
        ASSETS / "smoke_e2e.csv",
        "--python=venv/bin/python",
        *flags,
        "--probe",
        "--run=1",
        HF_HUB_OFFLINE="1",
    )
    assert (result.status, set(result.column("outcome"))) == (0, {"pass", "skip"})
    assert result.column("outcome").count("pass") > 300
