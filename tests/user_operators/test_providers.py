"""A built-in operator's cases on other implementations."""

import json
import shlex
import subprocess
from pathlib import Path

from support import ASSETS, E2E_RUNNER, read_rows, run, run_with

ROWS = read_rows(ASSETS / "smoke_e2e.csv")[2:4]
IMPORT = f"--import={Path(__file__).parent}/delta_rule.py"
PROVIDERS = [
    "--provider=plain=delta_rule.step",
    "--provider=wrong=delta_rule.ignores_slots",
    "--provider=ours=torch.ops.opgate.recurrent_gated_delta_rule",
]


def test_each_provider_has_a_row_and_a_rerun_command_of_its_own():
    result = run(E2E_RUNNER, ROWS, IMPORT, *PROVIDERS, "--json=report.json", "--run=1")
    assert result.column("provider") == ["plain", "wrong", "ours"] * 2
    assert (result.status, result.column("outcome")) == (1, ["pass", "fail", "pass"] * 2)
    assert "delta_rule.py" in result.rows[0]["implementation"]
    assert "libopgate_torch.so" in result.rows[2]["implementation"]
    names = [each["name"] for each in json.loads(Path("report.json").read_text())["cases"]]
    assert len(set(names)) == 6

    assert subprocess.run(shlex.split(result.rows[4]["rerun"]), check=False).returncode == 1
    [again] = read_rows("cases_rerun.csv")
    assert (again["provider"], again["reason"]) == ("wrong", result.rows[4]["reason"])

    Path("result.csv").rename("earlier.csv")
    result = run_with(E2E_RUNNER, "-i", "cases.csv", "--rerun-failed=earlier.csv")
    assert result.status == 2
    assert "name it with --provider" in result.stderr


def test_a_provider_gets_the_probes_of_the_documented_contract():
    result = run(E2E_RUNNER, ROWS[1:], IMPORT, PROVIDERS[0], "--probe", "--run=1", "--warmup=false")
    assert (result.status, set(result.column("outcome"))) == (0, {"pass", "skip"})
    assert result.column("outcome").count("pass") > 100


def test_a_provider_that_is_not_there_stops_the_run():
    result = run(E2E_RUNNER, ROWS, "--provider=a=torch.nothing")
    assert (result.status, result.rows) == (2, [])
    assert "torch has no nothing" in result.stderr
