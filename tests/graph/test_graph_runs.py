"""--graph on both runners, and the builder from Python."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import (
    ACLNN_RUNNER,
    COMPILER,
    E2E_RUNNER,
    HAS_TORCH,
    IS_FULL,
    LIB,
    SOURCE,
    read_rows,
    run_with,
    zoo,
)

sys.path.insert(0, str(LIB / "python"))
from opgate.graph import Builder, Graph, GraphError

MIXER = f"--graph={SOURCE}/assets/qwen3_next_mixer/graph.json"
STORED = SOURCE / "tests/stored/graph_v1.json"
STEPS = 512 if IS_FULL else 16
ZOO = [zoo("zoo_family"), zoo("zoo_on_ours")]
needs_torch = pytest.mark.skipif(not HAS_TORCH, reason="this build has no LibTorch")


def saved(builder):
    builder.build().save("g.json")
    return "--graph=g.json"


def legs():
    return json.loads(Path("r.json").read_text())["cases"][0]["graph"]


@pytest.mark.parametrize(
    ("runner", "flags", "steps", "manners"),
    [
        (ACLNN_RUNNER, [], STEPS, ["repeatable executors"]),
        (ACLNN_RUNNER, ["--targets=cuda-sim"], 3, ["a CUDA graph"]),
        pytest.param(
            E2E_RUNNER, ["-c"], STEPS, ["eager calls", "one compiled graph"], marks=needs_torch
        ),
    ],
    ids=["cpu", "cuda-sim", "torch"],
)
def test_the_mixer_passes(runner, flags, steps, manners):
    result = run_with(
        runner, MIXER, f"--steps={steps}", "--max-drift=0.01", "--json=r.json", *flags
    )
    assert (result.status, result.column("outcome")) == (0, ["pass"])
    assert [(leg["manner"], len(leg["drift"])) for leg in legs()] == [
        (each, steps) for each in manners
    ]
    assert min(legs()[0]["drift"]) > 1e-3


@pytest.mark.parametrize("mode", ["dev", "ci", "release"])
@pytest.mark.parametrize(
    "runner", [ACLNN_RUNNER, pytest.param(E2E_RUNNER, marks=needs_torch)], ids=["c", "torch"]
)
def test_a_stored_graph_with_every_kind_of_node_passes(runner, mode):
    flags = ["-c", "-d", *COMPILER] if (runner, mode) == (E2E_RUNNER, "ci") else []
    result = run_with(
        runner, f"--graph={STORED}", "--steps=6", f"--mode={mode}", "--max-drift=0.02", *flags
    )
    assert (result.status, result.column("outcome")) == (0, ["pass"])


def test_another_library_passes_and_is_named():
    result = run_with(ACLNN_RUNNER, MIXER, "--steps=2", *ZOO)
    assert (result.status, result.column("warning")) == (0, [""])
    assert "libzoo_family.so" in result.rows[0]["implementation"]
    assert "libopgate" not in result.rows[0]["implementation"]


def test_opgates_kernels_stand_in_only_where_that_is_asked_for():
    [row] = run_with(ACLNN_RUNNER, MIXER, ZOO[1]).rows
    assert (row["outcome"], "no file under test defines" in row["reason"]) == ("error", True)
    flags = [MIXER, "--under-test=recurrent_gated_delta_rule"]
    [row] = run_with(ACLNN_RUNNER, *flags, ZOO[1]).rows
    assert (row["outcome"], row["implementation"].count(".so")) == ("pass", 2)
    [row] = run_with(ACLNN_RUNNER, *flags, ZOO[1], ZOO_KERNEL="K24_g_dropped").rows
    assert row["reason"].startswith("step 1, node delta_rule")
    [row] = run_with(ACLNN_RUNNER, *flags, zoo()).rows
    assert "cannot run on the runtime of" in row["reason"]


@needs_torch
@pytest.mark.parametrize(("factor", "outcome"), [(1, "pass"), (1.02, "fail")])
def test_a_provider_for_one_operator(factor, outcome):
    Path("mine.py").write_text(
        "import torch\ndef gate(x, dim):\n    a, b = x.float().chunk(2, dim)\n"
        f"    return (torch.nn.functional.silu(a) * b * {factor}).to(x.dtype)\n"
    )
    flags = [MIXER, "--steps=2", "--provider=mine=mine.gate", "--under-test=swi_glu"]
    [row] = run_with(E2E_RUNNER, *flags).rows
    assert (row["outcome"], "node gate" in row["reason"]) == (outcome, outcome == "fail")


def delta_rule_alone(width=16):
    b = Builder("alone")
    qk = b.parameter("qk", "bfloat16", (3, 2, 2 * width), range=(-0.25, 0.25))
    results = b.call(
        "recurrent_gated_delta_rule",
        name="rule",
        query=b.slice(qk, 2, 0, width),
        key=b.slice(qk, 2, width, 2 * width),
        value=b.parameter("v", "bfloat16", (3, 2, 8)),
        state=b.parameter("s", "float32", (5, 2, 8, width), "state"),
        beta=b.constant(0.5, "bfloat16", (3, 2)),
        actual_seq_lengths=b.parameter("lengths", "int32", (2,)),
        ssm_state_indices=b.parameter("slots", "int32", (3,)),
        scale=0.3,
    )
    b.output("y", b.concatenate([b.transpose(results["out"], (0, 2, 1))] * 2, 1))
    return saved(b)


@pytest.mark.parametrize("libraries", [["zoo"], ["zoo_operator", "zoo_descriptors", "zoo_runtime"]])
def test_a_stack_with_its_own_runtime_runs_a_graph_whose_indices_are_drawn(libraries):
    result = run_with(
        ACLNN_RUNNER, delta_rule_alone(), "--steps=20", "--dl=1", *map(zoo, libraries)
    )
    assert (result.status, result.column("outcome")) == (0, ["pass"])


@pytest.mark.parametrize(
    ("kernel", "place"),
    [
        ("K10_taps_reversed", "step 1, node conv (causal_conv1d_update): y: "),
        ("K20_state_truncated", None),  # the state is float32
        ("K19_gate_in_bfloat16", "step 1, node delta_rule (recurrent_gated_delta_rule): "),
        ("K21_epsilon_added_to_the_sum", "step 1, node out_norm (rms_norm): "),
    ],
)
def test_a_fault_of_one_operator_is_put_on_its_node(kernel, place):
    result = run_with(ACLNN_RUNNER, MIXER, "--mode=dev", *ZOO, ZOO_KERNEL=kernel)
    assert result.status == (place is not None)
    assert result.rows[0]["reason"].startswith(place or "")


def counter():
    """In step 100 the gate's input reaches 89, whose exponential float32 does not hold."""
    b = Builder("counter")
    h = b.parameter("h", "float32", (2, 4), "state", steps=[-11])
    h = b.call("inplace_add", self=h, other=b.constant(1, "float32", ()))["self"]
    b.output("y", b.call("swi_glu", name="gate", x=h)["out"])
    return saved(b)


@pytest.mark.parametrize(("mode", "steps_run"), [("dev", 99), ("ci", 120)])
def test_a_fault_that_shows_from_step_100(mode, steps_run):
    flags, fault = (
        [counter(), f"--mode={mode}", ZOO[0], "--under-test=swi_glu"],
        {"ZOO_KERNEL": "K22_sigmoid_as_quotient"},
    )
    assert run_with(ACLNN_RUNNER, *flags, "--steps=99", **fault).status == 0
    [row] = run_with(ACLNN_RUNNER, *flags, "--steps=120", "--json=r.json", **fault).rows
    assert (row["outcome"], row["reason"].partition(": ")[0]) == (
        "fail",
        "step 100, node gate (swi_glu)",
    )
    assert len(legs()[0]["drift"]) == steps_run
    assert (
        subprocess.run(row["rerun"], shell=True, env=os.environ | fault, check=False).returncode
        == 1
    )


def test_a_crash_is_put_on_its_node():
    [row] = run_with(ACLNN_RUNNER, delta_rule_alone(13), zoo(), ZOO_KERNEL="segfault").rows
    assert row["outcome"] == "crash"
    assert row["reason"].startswith(
        "step 1, node rule (recurrent_gated_delta_rule): the worker was"
    )


def test_a_fault_that_only_the_optimised_run_meets():
    [row] = run_with(
        ACLNN_RUNNER, delta_rule_alone(), zoo(), ZOO_KERNEL="K04_beta_read_as_dense"
    ).rows
    assert row["outcome"] == "fail"
    assert row["reason"].startswith("step 1, in the optimised run: y, from node concatenate")
    flags = {"ZOO_KERNEL": "K04_beta_read_as_dense", "OPGATE_FLAGS": "uniform=0"}
    assert run_with(ACLNN_RUNNER, "--graph=g.json", zoo(), **flags).status == 0


def test_right_steps_can_drift_and_the_gate_names_the_first():
    """From 256 on, adding 1 to a bfloat16 changes nothing. Each such step is rounded rightly."""
    b = Builder("stuck")
    h = b.parameter("h", "bfloat16", (8,), "state", steps=[0])
    b.call("inplace_add", name="count", self=h, other=b.constant(1, "bfloat16", ()))
    assert run_with(ACLNN_RUNNER, saved(b), "--steps=300").status == 0
    result = run_with(
        ACLNN_RUNNER, "--graph=g.json", "--steps=300", "--max-drift=0.05", "--json=r.json"
    )
    assert result.rows[0]["reason"].startswith(
        "step 270, node count (inplace_add): h has drifted by 0.0519"
    )
    assert (result.status, legs()[0]["drift"][255:257]) == (1, [0, 0.00389])


def test_integers_do_not_drift():
    b = Builder("powers")
    h = b.parameter("h", "int64", (4,), "state", steps=[[1, 3, 5, 7]])
    b.alias(h, b.call("add", self=h, other=h, alpha=2**20 + 2)["out"])
    assert run_with(ACLNN_RUNNER, saved(b), "--steps=8", "--max-drift=0").status == 0


def test_what_a_contract_leaves_open_counts_for_nothing():
    b = Builder("skipping")
    y = b.call(
        "causal_conv1d_update",
        x=b.parameter("x", "bfloat16", (2, 1, 64)),
        conv_state=b.parameter("s", "bfloat16", (3, 3, 64), "state"),
        weight=b.parameter("w", "bfloat16", (4, 64), "weight"),
        conv_state_indices=b.constant([0, 2], "int32", (2,)),
        bias=None,
    )["y"]
    b.output("y", b.call("swi_glu", x=y)["out"])
    [row] = run_with(ACLNN_RUNNER, saved(b), "--steps=3", "--max-drift=0.02", "--dl=1", ZOO[0]).rows
    assert (row["outcome"], "count toward no drift" in row["warning"]) == ("pass", True)


def test_python_takes_the_values_of_numpy():
    b = Builder(immediate=True)
    x = b.parameter("x", np.float16, np.array([3, 4]))
    gamma = b.constant(np.ones(4), np.dtype("float16"), (np.int64(4),))
    assert b.shape(b.call("rms_norm", x=x, gamma=gamma, epsilon=np.float32(0.5))["y"]).shape == (
        3,
        4,
    )
    with pytest.raises(GraphError, match="stands where a real number must"):
        b.constant(1 + 2j, "complex64", ())


def test_a_bad_index_names_its_step():
    b = Builder("cache")
    tensors = {name: b.parameter(name, "float16", (1, 1, 4)) for name in ("key", "value")}
    caches = {
        f"{name}_cache": b.parameter("c", "float16", (1, 2, 1, 4), "state") for name in tensors
    }
    slots = b.parameter("slots", "int32", (1,), steps=[0, 1, 2])
    b.call(
        "scatter_pa_kv_cache",
        name="put",
        **tensors,
        **caches,
        slot_mapping=slots,
        cache_mode="Norm",
    )
    [row] = run_with(ACLNN_RUNNER, saved(b), "--steps=5").rows
    assert (row["outcome"], row["reason"].partition(": ")[0]) == (
        "invalid",
        "step 3, node put (scatter_pa_kv_cache)",
    )


def test_timings_dumps_and_the_log():
    flags = [f"--graph={STORED}", "--steps=2"]
    result = run_with(ACLNN_RUNNER, *flags, "--timings=t.csv", OPGATE_FLAGS="dce=off, dump=d log")
    figures = {row["figure"]: float(row["value"]) for row in read_rows("t.csv")}
    assert figures.keys() >= {"build_seconds", "pass_fold_seconds", "plan_seconds", "step_seconds"}
    assert 0 < figures["arena_bytes"] < figures["unshared_bytes"]
    assert sorted(file.name.split(".")[1] for file in Path("d").glob("*.dot")) == [
        "0_built",
        "1_fold",
        "2_uniform",
        "3_broadcast",
    ]
    assert "after the pass fold" in result.stderr
    run_with(ACLNN_RUNNER, *flags, "--timings", "t.json")
    assert json.loads(Path("t.json").read_text())[0]["timings"]["peak_bytes"] > 0
    assert ",cpu,aclnn,ci,peak_bytes," in run_with(ACLNN_RUNNER, *flags, "--timings").stdout


@pytest.mark.parametrize(
    ("flags", "switches", "message"),
    [
        ([MIXER], "flod=0", "OPGATE_FLAGS holds 'flod'; it must be one of"),
        ([MIXER], "fold=maybe", "its value must be 0 or 1"),
        ([MIXER, "--mode=fast"], "", "it must be dev, ci or release"),
        ([MIXER, ZOO[0], "--under-test=add"], "", "holds 'add'; the graph calls causal"),
        ([MIXER, "--under-test=swi_glu"], "", "--under-test needs a --lib"),
        ([MIXER, "--validate", "--targets=bogus"], "", "bogus"),
        ([MIXER], f"dump={STORED}/x", "graph_v1.json/x"),
        ([MIXER, "--steps=0"], "", "--steps is '0'"),
        ([MIXER, "--probe"], "", "takes no --probe"),
        ([MIXER, "--limit=0.001"], "", "over --limit"),
        (["-i", "cases.csv", "--steps=3"], "", "--steps needs --graph"),
        (["--graph=missing.json"], "", "missing.json"),
    ],
)
def test_bad_usage(flags, switches, message):
    result = run_with(ACLNN_RUNNER, *flags, OPGATE_FLAGS=switches)
    assert (result.status, message in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version":1', '"version":2', "its version is 2"),
        ('"role":"state"', '"rol":"state"', "node 2: it has the key 'rol'"),
        ('"shape":[2,4]', '"shape":[2.5,4]', "node 1: 2.5 stands where an integer must"),
        ('"name":"h"', '"name":"x"', 'node 2: its name, "x", is taken'),
        ('"name":"h"', '"name":"a.b"', "node 2: its name is 'a.b'"),
        ('"attributes":{}', '"attributes":{"alpha":[]}', "node 3: the attribute 'alpha' is []"),
        ('"other":"x"', '"other":"later"', 'node 3: the input "later" is no value'),
        (
            '"role":"state"',
            '"role":"input"',
            "node 3: inplace_add 'inplace_add': h would be written",
        ),
        ('"outputs":[]', '"outputs":' + "[" * 100_000, "nested deeper"),
        ('"outputs":[]}', "", "no graph that opgate saved"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_file_is_refused_with_its_node(old, new, message):
    b = Builder()
    x, h = b.parameter("x", "float32", (2, 4)), b.parameter("h", "float32", (2, 4), "state")
    b.call("inplace_add", self=h, other=x)
    Path("g.json").write_text(b.build().json.replace(old, new))
    result = run_with(ACLNN_RUNNER, "--graph=g.json", "--validate")
    assert (result.status, message in result.stderr) == (2, True)


def test_python_keeps_the_first_error_with_its_line():
    b = Builder()
    x = b.parameter("x", "float16", (3, 5))
    assert b.shape(b.transpose(x, (1, 0))).shape == (5, 3)
    line = sys._getframe().f_lineno + 1
    bad = b.call("swi_glu", x=x)["out"]
    assert not bad
    assert not b.reshape(x, (15,))
    with pytest.raises(GraphError, match=f"test_graph_runs.py:{line}: swi_glu: self has shape"):
        b.build()


def test_python_raises_at_once_in_immediate_mode():
    b = Builder(immediate=True)
    x = b.parameter("x", "float16", (3, 4))
    with pytest.raises(GraphError, match="no result 'y'; it has out"):
        b.call("swi_glu", x=x)["y"]
    with pytest.raises(GraphError, match="an Op of this builder"):
        b.reshape(Builder().parameter("x", "float16", (2,)), (2,))
    b.output("y", b.call("swi_glu", x=x)["out"])
    assert [[each.shape for each in part] for part in b.program_shape()] == [[(3, 4)], [(3, 2)]]


def test_the_python_example_builds_a_graph_that_passes():
    command = [sys.executable, SOURCE / "examples/residual_graph.py", "g.json"]
    text = subprocess.check_output(
        command, env=os.environ | {"PYTHONPATH": str(LIB / "python")}, text=True
    )
    assert text.strip() == str(Graph.load("g.json")).strip()
    assert run_with(ACLNN_RUNNER, "--graph=g.json", "--steps=10").status == 0
