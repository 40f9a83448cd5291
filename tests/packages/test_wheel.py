"""The wheel that pip builds from a git URL, in an older PyTorch, once the checkout is gone."""

import shutil
from pathlib import Path

import pytest
from packages.projects import attempt, check_cases_pass, copy_checkout, succeed
from packages.wheels import NOTHING_ACTIVATED, check_first_steps
from support import read_rows


def test_the_wheel_gates_a_custom_operator_in_an_older_pytorch(tmp_path):
    conda = next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)
    if not conda or not shutil.which("git") or not shutil.which("g++", path="/usr/bin"):
        pytest.skip("it needs git, the system's g++, and micromamba, mamba or conda")
    checkout = copy_checkout(tmp_path / "checkout")
    prefix = tmp_path / "environment"
    packages = ["python=3.10", "pytorch-cpu=2.4.1", "pytest", "pip"]
    succeed(
        conda,
        "create",
        "--yes",
        "--prefix",
        prefix,
        "--override-channels",
        "--channel",
        "conda-forge",
        *packages,
    )
    succeed(prefix / "bin/pip", "install", f"git+file://{checkout}")
    shutil.rmtree(checkout)
    check_environment(prefix)
    shutil.rmtree(prefix)


def check_environment(prefix):
    programs = prefix / "bin"
    check_first_steps(programs)
    share = prefix / "lib/python3.10/site-packages/opgate/_native/share/opgate"
    example = shutil.copytree(share / "examples/own_torch_op", Path("example").resolve())
    assert "4 passed, 2 skipped" in succeed(
        programs / "pytest", "-q", example, env=NOTHING_ACTIVATED
    )

    runner = [
        programs / "e2e_runner",
        f"--python={programs}/python",
        f"--import={example}/swiglu.py",
        "-c",
    ]
    rows = check_cases_pass(runner, example / "cases.csv", env=NOTHING_ACTIVATED)
    assert all("torch.compile 2.4.1" in row["implementation"] for row in rows)
    faulty = [
        "--provider=twin=torch.ops.example.faulty_swiglu",
        "-i",
        example / "cases.csv",
        "-o",
        "twin.csv",
    ]
    assert attempt(*runner, *faulty, env=NOTHING_ACTIVATED)[0] == 1
    [decode, odd] = read_rows("twin.csv")
    assert (decode["outcome"], odd["outcome"]) == ("pass", "fail")
    assert "100.0%" not in (odd["eager_precision"], odd["graph_cst_precision"])

    check_cases_pass(
        [programs / "e2e_runner"], share / "examples/stock_operators.csv", env=NOTHING_ACTIVATED
    )
    assets = share / "assets/recurrent_gated_delta_rule"
    convert = [
        "--op=recurrent_gated_delta_rule",
        f"--rdv-file={assets}/smoke_params.py",
        "--output-dir=converted",
    ]
    succeed(programs / "params_to_cases", *convert, env=NOTHING_ACTIVATED)
    succeed(
        programs / "python",
        "-c",
        "import torch, opgate; op = 'recurrent_gated_delta_rule'; opgate.golden(op, "
        "**opgate.generate_inputs(op))",
        env=NOTHING_ACTIVATED,
    )
