"""What only the PyTorch legs of --graph can get wrong."""

import contextlib
import random
import sys
from pathlib import Path

import pytest
from support import E2E_RUNNER, LIB, run_with

sys.path.insert(0, str(LIB / "python"))
from opgate.graph import Builder, GraphError

TRACED = ["-c", "--compile-backend=aot_eager"]


def row_of(builder, *flags):
    builder.build().save("g.json")
    [row] = run_with(E2E_RUNNER, "--graph=g.json", *flags).rows
    return row


def test_slices_of_one_tensor_are_updated_in_place_with_dynamic_shapes():
    b = Builder()
    qk = b.parameter("qk", "float32", (3, 6, 8), "donated")
    table = b.parameter("table", "float32", (3, 1, 8), range=(-1, 1))
    heads = {"query": b.slice(qk, 1, 0, 4), "key": b.slice(qk, 1, 4, 6)}
    b.call("apply_rotary_pos_emb", **heads, cos=table, sin=table, layout="TND")
    b.output("qk", b.latest(qk))
    assert row_of(b, "--eager=false", "-d", "--steps=2")["outcome"] == "pass"


def test_a_graph_whose_calls_are_all_folded_passes_compiled():
    b = Builder()
    one = b.constant(1, "float32", (4,))
    b.output("y", b.call("add", self=one, other=one)["out"])
    assert row_of(b, *TRACED)["outcome"] == "pass"


@pytest.mark.parametrize(
    ("factor", "outcome", "words"),
    [
        ("1.006", "fail", "step 1, node gate (swi_glu): out: "),
        ("1 - (x[0, 0] > 0).float()", "fail", "step 2, in the optimised run: y, from node gate"),
        ("1 + 1e-4 * (x[0, 0] > 0)", "pass", "was judged by its distance"),
    ],
)
def test_a_provider_that_differs_only_when_it_is_compiled(factor, outcome, words):
    Path("mine.py").write_text(
        "import torch\ndef gate(x, dim):\n    a, b = x.float().chunk(2, dim)\n"
        f"    factor = {factor} if torch.compiler.is_compiling() else 1\n"
        "    return (torch.nn.functional.silu(a) * b * factor).to(x.dtype)\n"
    )
    b = Builder()
    sign = b.parameter("sign", "bfloat16", (16, 1), steps=[-1, 1])
    x = b.concatenate([sign, b.parameter("x", "bfloat16", (16, 255))], 1)
    b.output("y", b.call("swi_glu", name="gate", x=x)["out"])
    row = row_of(b, *TRACED, "--eager=false", "--steps=2", "--provider=mine=mine.gate")
    assert (row["outcome"], words in row["reason"] + row["warning"]) == (outcome, True)


def test_a_random_graph_of_each_kind_of_dtype_keeps_its_bits():
    rng, b = random.Random(1), Builder(immediate=True)
    pools = [
        [b.parameter("p", dtype, (2, 4, 4), role) for role in ("input", "state", "donated")]
        for dtype in ("bfloat16", "float32", "int16", "complex64")
    ]
    moves = [
        lambda x, y: b.call("add", self=x, other=y)["out"],
        lambda x, y: b.call("inplace_add", self=b.latest(x), other=b.concatenate([y], 0))["self"],
        lambda x, _: b.transpose(x, rng.sample(range(3), 3)),
        lambda x, _: b.slice(x, rng.randrange(3), 1, 2),
        lambda x, _: b.reshape(x, (2, -1, 2)),
        lambda x, _: b.broadcast(x, (2, 4, 4)),
        lambda x, y: b.concatenate([x, y], 0),
        lambda x, _: b.latest(x),
        b.alias,
    ]
    for pool in pools:
        for _ in range(150):
            with contextlib.suppress(GraphError):
                pool.append(rng.choice(moves)(*rng.choices(pool, k=2)))
        for op in pool[::2]:
            with contextlib.suppress(GraphError):
                b.output(op.name, op)
    assert str(b.build()).count("in place") > 8
    assert row_of(b, *TRACED, "--steps=3")["outcome"] == "pass"
