"""The framework path: eager, and really compiled."""

import ast
import json
from pathlib import Path

import pytest
from support import ASSETS, COMPILER, E2E_RUNNER, FOREACH_E2E_RUNNER, LIB, read_rows, run, zoo

SMOKE = ASSETS / "smoke_e2e.csv"
ROWS = read_rows(SMOKE)
THEIRS = {"api_name": "torch_npu.npu_recurrent_gated_delta_rule"}


def details(row, leg):
    [call] = json.loads(row[f"{leg}_kernel_details"])
    return call


def test_the_bundled_cases_pass_eager_and_compiled():
    result = run(E2E_RUNNER, SMOKE, "-c", "--run", "3", "--warmup", "true")
    assert (result.status, result.column("outcome")) == (0, ["pass"] * len(ROWS))
    # More shapes than dynamo compiles for one function before it gives up.
    assert len(ROWS) > 8
    for row in result.rows:
        for leg in ("eager", "graph_cst"):
            assert row[f"{leg}_precision"] == "100.0%,100.0%"
            assert float(row[f"{leg}_device_perf_us"]) > 0
            assert details(row, leg)["calls"] == 3
        compiled = details(row, "graph_cst")
        assert (compiled["graphs_compiled"], compiled["symbolic_inputs"]) == (1, 0)
        assert compiled["generated_kernels"] > 0
        assert row["graph_dyn_precision"] == ""


def test_a_dynamic_graph_is_reused_and_its_results_are_judged():
    too_tight = {
        "testcase_name": "tight",
        "precision_tolerances": "(0, 0)",
        "absolute_precision": 0,
    }
    result = run(E2E_RUNNER, [ROWS[9], ROWS[9] | too_tight], "-d", "--eager=false")
    assert (result.status, result.column("outcome")) == (1, ["pass", "fail"])
    assert [details(row, "graph_dyn")["graphs_compiled"] for row in result.rows] == [1, 0]
    assert details(result.rows[0], "graph_dyn")["symbolic_inputs"] > 0
    assert result.column("eager_precision") == ["", ""]


def test_a_leg_that_did_not_compile_is_no_pass():
    result = run(E2E_RUNNER, ROWS[2:3], "-c", TORCHDYNAMO_DISABLE="1")
    [row] = result.rows
    assert (result.status, row["outcome"]) == (1, "error")
    assert row["eager_precision"] == "100.0%,100.0%"
    assert row["graph_cst_precision"] == "GRAPH_EXEC_FAILURE"


def test_the_compiled_leg_needs_its_compiler():
    result = run(E2E_RUNNER, ROWS[2:3], "-c", "--eager=false", CXX="/bin/false")
    assert (result.status, result.column("outcome")) == (1, ["error"])


def test_eager_needs_no_python_and_a_missing_one_is_named():
    assert run(E2E_RUNNER, ROWS[2:3], OPGATE_PYTHON="/no/python").status == 0
    result = run(E2E_RUNNER, ROWS[2:3], "--python", "/no/python")
    assert result.status == 2
    assert "/no/python" in result.stderr


def test_ours_stands_in_for_torch_npu_only_where_that_is_missing():
    Path("torch_npu").mkdir()  # a checkout in the working folder is not an installed package
    result = run(E2E_RUNNER, [ROWS[2] | THEIRS])
    assert result.status == 0
    assert "torch_npu cannot be imported" in result.stdout
    assert "libopgate_torch.so" in result.rows[0]["implementation"]

    Path("site").mkdir()
    Path("site/torch_npu.py").write_text(
        "def npu_recurrent_gated_delta_rule(query, key, value, *_, **__):\n    return value * 0"
    )
    result = run(E2E_RUNNER, [ROWS[2] | THEIRS], PYTHONPATH=str(Path("site").resolve()))
    assert (result.status, result.column("outcome")) == (1, ["fail"])
    assert "site/torch_npu.py" in result.rows[0]["implementation"]


def test_the_second_operator_passes_on_every_leg():
    row = {
        "testcase_name": "any_rank",
        "api_name": "torch._foreach_mul",
        "tensor_view_shapes": "(((), (7,), (2, 3, 1, 4)),)",
        "tensor_dtypes": "'float32'",
        "attributes": "{'scalar': -2.5}",
    }
    result = run(FOREACH_E2E_RUNNER, [row], "-cd", *COMPILER)
    assert (result.status, result.column("outcome")) == (0, ["pass"])
    legs = ast.literal_eval(result.rows[0]["precision_metrics"])
    assert list(legs) == ["eager", "graph_cst", "graph_dyn"]
    for outputs in legs.values():
        assert [output["elements"] for output in outputs.values()] == [1, 7, 24]


def test_probes_pass_eager():
    result = run(E2E_RUNNER, ROWS[3:4], "--probe=all", "--run=1")
    assert (result.status, set(result.column("outcome"))) == (0, {"pass"})
    assert result.column("eager_precision").count("REFUSED") > 50


def test_the_compiled_leg_follows_procedures_and_takes_refusals():
    names = ["other_addresses", "carried_state", "invalid:float32:beta", "invalid:rank:value"]
    names = ",".join(f"only_gk@{name}" for name in names)
    result = run(E2E_RUNNER, ROWS[3:4], "-c", "--eager=false", "-t", names, *COMPILER)
    assert (result.status, result.column("outcome")) == (0, ["pass"] * 4)


@pytest.mark.parametrize(
    ("kernel", "reason"),
    [
        ("K26_write_undeclared", "state: a compiled graph can lose its in-place update"),
        ("K14_past_returned_tensor", "2 bytes past the end"),
        ("K32_meta_keeps_strides_of_value", "stride"),
    ],
)
def test_the_compiled_leg_alone_catches_a_faulty_wrapper(kernel, reason):
    flags = [zoo("zoo_torch"), "-c", "--eager=false", "-t", "only_gk@transposed"]
    [row] = run(E2E_RUNNER, ROWS[3:4], *flags, ZOO_KERNEL=kernel).rows
    assert row["precision_status"] == "FAIL"
    assert reason in row["reason"]
    assert "libzoo_torch.so" in row["implementation"]


def test_another_torch_library_passes_and_ours_never_runs_in_its_place():
    assert run(E2E_RUNNER, ROWS[3:4], zoo("zoo_torch"), "--probe", "--run=1").status == 0
    result = run(E2E_RUNNER, ROWS[3:4], zoo())
    assert (result.status, result.column("outcome")) == (1, ["error"])
    assert "no file under test registers" in result.rows[0]["reason"]
    result = run(E2E_RUNNER, ROWS[3:4], zoo(), f"--lib={LIB}/libopgate_torch.so")
    assert result.status == 2
    assert "could pass in its place" in result.stderr
