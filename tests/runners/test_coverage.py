"""Generated cases, --coverage and --list-ops."""

import re
import subprocess
from pathlib import Path

import pytest
from support import (
    ACLNN_RUNNER,
    BUILD,
    E2E_RUNNER,
    HAS_TORCH,
    OPERATORS,
    cases_of,
    read_rows,
    run,
    run_with,
    zoo,
)

CONVERTER = BUILD / "bin/params_to_cases"
ONCE = ["--run=1", "--warmup=false"]


def generate(operator, count, *flags, folder="cases"):
    subprocess.run(
        [CONVERTER, "--op", operator, f"--random={count}", "--output-dir", folder, *flags],
        check=True,
    )
    return [Path(folder, f"{operator}_random_{path}.csv") for path in ("aclnn", "e2e")]


@pytest.mark.parametrize("operator", OPERATORS)
def test_random_cases_pass_and_reach_every_feature(operator):
    on_c, on_torch = generate(operator, 40, "--seed=5")
    result = run(ACLNN_RUNNER, on_c, "--targets=cpu,cuda-sim", "--seed=9", *ONCE)
    assert result.column("outcome") == ["pass"] * 80
    assert re.fullmatch(
        rf"{operator}: 40 cases reach (\d\d+) of \1 features\n",
        run(ACLNN_RUNNER, on_c, "--coverage").stdout,
    )
    if HAS_TORCH:
        assert run(E2E_RUNNER, on_torch, *ONCE).column("outcome") == ["pass"] * 40


def test_the_seed_alone_decides_the_cases():
    def texts(folder, seed):
        return [
            [row["tensor_view_shapes"] for row in read_rows(file)]
            for file in generate("swi_glu", 8, seed, folder=folder)
        ]

    assert texts("a", "--seed=1") == texts("b", "--seed=1") != texts("c", "--seed=2")


def test_random_cases_pair_the_options():
    rows = read_rows(generate("apply_rotary_pos_emb_v2", 60)[0])
    found = [
        re.search(r"'layout': (\d).*'rotaryMode': '(\w+)'", row["attributes"]).groups()
        for row in rows
    ]
    dtypes = [row["tensor_dtypes"].split("'")[1] for row in rows]
    assert len(set(found)) == 4 * 3
    assert len({(mode, dtype) for (_, mode), dtype in zip(found, dtypes, strict=True)}) == 3 * 3


def test_cases_inside_the_contract_all_run_on_a_foreign_library():
    file = generate("recurrent_gated_delta_rule", 15, "--in-contract")[0]
    assert run(ACLNN_RUNNER, file, zoo(), *ONCE).column("outcome") == ["pass"] * 15


def test_coverage_names_what_is_never_reached():
    result = run(ACLNN_RUNNER, cases_of("causal_conv1d_update"), "-t", "decode", "--coverage")
    assert (result.status, result.rows) == (0, [])
    for line in (
        "the dtype of x is never float16; float32",
        "biasOptional is never absent",
        "numAcceptedTokensOptional is never present",
        "the form is never speculative",
        "activation is never 'none'",
        "the size K is never 2, its least",
        "the layout of convStatesRef is never at an offset; padded between rows; strided",
    ):
        assert line in result.stdout


def test_coverage_asks_only_for_what_a_library_supports():
    Path("supports.json").write_text('{"swi_glu": {"dtypes": {"x": ["bfloat16"]}}}')
    flags = ["-t", "mlp", "--coverage"]
    assert "dtype of x" in run(ACLNN_RUNNER, cases_of("swi_glu"), *flags).stdout
    assert (
        "dtype of x"
        not in run(ACLNN_RUNNER, cases_of("swi_glu"), *flags, "--supports=supports.json").stdout
    )


def test_coverage_does_not_count_an_invalid_row():
    rows = read_rows(cases_of("swi_glu"))[:2]
    result = run(ACLNN_RUNNER, [rows[0], rows[1] | {"attributes": "{'dim': 9}"}], "--coverage")
    assert result.status == 1
    assert "dtype of x is never float16" in result.stdout


def test_the_list_of_operators():
    text = run_with(ACLNN_RUNNER, "--list-ops").stdout
    assert sorted(re.findall(r"^\w+$", text, re.M)) == OPERATORS
    assert re.search(r"aclnnSwiGlu\n +x +\(M, 2\*H\), bfloat16 \| float16 \| float32\n", text)
    assert "tolerance of float16: rtol 0.000976562" in text
    assert text.count("cuda (absent), cuda-sim") == len(OPERATORS)
    assert "torch.ops.opgate.swi_glu" in subprocess.check_output(
        [CONVERTER, "--list-ops"], text=True
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--random=0"], "--random is '0'; it must be a whole number from 1 to 10000"),
        (["--random=2", "--rdv-file=a.py"], "takes no --rdv-file"),
        (["--seed=2", "--rdv-file=a.py"], "--seed needs --random"),
    ],
)
def test_bad_usage(flags, message):
    done = subprocess.run(
        [CONVERTER, "--op=add", "--output-dir=.", *flags],
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, message in done.stderr) == (2, True)
