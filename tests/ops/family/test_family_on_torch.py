"""The family's torch operators, and its goldens against formulas that share nothing with them."""

import sys
from pathlib import Path

import pytest
import torch
from support import COMPILER, E2E_RUNNER, FAMILY, IS_FULL, LIB, SOURCE, cases_of, family_rows, run

sys.path.insert(0, str(LIB / "python"))
import opgate

torch.ops.load_library(LIB / "libopgate_torch.so")
ONCE = ["--run=1", "--warmup=false"]


def test_cases_and_probes_pass_eagerly():
    rows, step = family_rows("e2e"), 1 if IS_FULL else 3
    assert set(run(E2E_RUNNER, rows, *ONCE).column("outcome")) == {"pass"}
    result = run(E2E_RUNNER, rows[::step], "--probe=standard,invalid", *ONCE)
    assert set(result.column("outcome")) == {"pass"}
    assert len(result.rows) > 7000 / step


@pytest.mark.parametrize("leg", ["-c", "-d"])
def test_a_case_of_each_passes_compiled(leg):
    firsts = {row["api_name"]: row for row in reversed(family_rows("e2e"))}
    result = run(E2E_RUNNER, list(firsts.values()), leg, "--eager=false", *COMPILER, *ONCE)
    assert result.column("outcome") == ["pass"] * len(FAMILY)


def test_a_complex_tensor_is_updated_in_place():
    """Inductor cannot compile that for any custom operator, so only the C path has it bundled."""
    row = {
        "testcase_name": "complex",
        "api_name": "torch.ops.opgate.inplace_add",
        "tensor_view_shapes": "((21,),(21,))",
        "tensor_dtypes": "('complex64','int32')",
        "attributes": "{'alpha':2}",
    }
    result = run(E2E_RUNNER, [row], "-c", "-d", "--compile-backend=aot_eager", *ONCE)
    assert result.column("outcome") == ["pass"]


def test_goldens_agree_with_plain_pytorch():
    Path("supports.json").write_text(
        str({name: {"extensions": "all"} for name in FAMILY}).replace("'", '"')
    )
    imports = [
        f"--import={SOURCE}/{file}"
        for file in ("assets/plain_pytorch.py", "tests/ops/family/references.py")
    ]
    flags = ["--provider=plain=references.FORMULAS", "--supports=supports.json", "--probe"]
    result = run(E2E_RUNNER, family_rows("e2e"), *imports, *flags, *ONCE)
    assert set(result.column("outcome")) == {"pass"}
    assert len(result.rows) > 5000


@pytest.mark.parametrize("name", FAMILY)
def test_opcheck(name):
    arguments = opgate.generate_inputs(name)
    operator = getattr(torch.ops.opgate, name).default
    positional = [
        arguments.pop(each.name) for each in operator._schema.arguments if not each.kwarg_only
    ]
    assert set(torch.library.opcheck(operator, tuple(positional), arguments).values()) == {
        "SUCCESS"
    }


@pytest.mark.parametrize("name", FAMILY)
def test_the_helpers_for_pytest_take_it(name):
    arguments = opgate.generate_inputs(name, seed=3)
    expected = opgate.golden(name, **arguments)
    returned = getattr(torch.ops.opgate, name)(**arguments)
    results = [returned] if isinstance(returned, torch.Tensor) else list(returned or ())
    results += [arguments[label] for label in list(expected)[len(results) :]]
    opgate.assert_close(name, results, expected)
    results[0].view(-1)[-1] += 1
    with pytest.raises(AssertionError, match="does not match"):
        opgate.assert_close(name, results, expected)


def test_known_answers():
    ops, tensor = torch.ops.opgate, torch.tensor
    y, rstd = ops.gemma_rms_norm(tensor([3.0, -4, 0, 0]), tensor([0.0, 1, 1, 1]), 9.75)
    assert (y.tolist(), rstd.tolist()) == ([0.75, -2, 0, 0], [0.25])

    state = tensor([[[1.0], [2], [3]]])
    y = ops.causal_conv1d_update(
        tensor([[[4.0]]]), state, tensor([[1000.0], [100], [10], [1]]), activation="none"
    )
    assert (y.item(), state.flatten().tolist()) == (1234, [2, 3, 4])

    for mode, turned in {
        "half": [-3, -4, 1, 2],
        "interleave": [-2, 1, -4, 3],
        "quarter": [-2, 1, -4, 3],
    }.items():
        query = tensor([[[1.0, 2, 3, 4, 5, 6, 7, 8]]])
        ops.apply_rotary_pos_emb(
            query, query.clone(), torch.zeros(1, 1, 4), torch.ones(1, 1, 4), "TND", mode
        )
        assert query.flatten().tolist() == [*turned, 5, 6, 7, 8]

    key, cache = torch.arange(16.0).view(1, 1, 16), torch.zeros(1, 2, 2, 8)
    ops.scatter_pa_kv_cache(key, key, cache, cache.clone(), tensor([1]))
    assert cache[0, :, 1].flatten().tolist() == list(range(16))

    total = ops.add(tensor([100], dtype=torch.int8), tensor([200], dtype=torch.uint8), alpha=2)
    assert (total.item(), total.dtype) == (500, torch.int16)
    assert ops.add(tensor([1 + 0j]), tensor([2 + 3j]), alpha=1j).item() == -2 + 2j


def test_what_is_changed_in_place_must_not_share_memory():
    ops, x = torch.ops.opgate, torch.arange(9.0).view(3, 3)
    with pytest.raises(RuntimeError, match="self shares memory with other"):
        ops.inplace_add(x, x.T)
    query, table = torch.ones(1, 1, 1, 4), torch.ones(1, 1, 1, 4)
    with pytest.raises(RuntimeError, match="query shares memory with key"):
        ops.apply_rotary_pos_emb(query, query, table, table)
    ops.inplace_add(x, x)
    assert x.flatten().tolist() == list(range(0, 18, 2))


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize(("shape", "message"), [((), "rank 0"), ((3,), "must be even")])
def test_swi_glu_refuses_what_has_no_halves(shape, message, device):
    with pytest.raises(RuntimeError, match=message):
        torch.ops.opgate.swi_glu(torch.ones(shape, device=device))


WRONG = f"""
import torch

torch.ops.load_library("{LIB}/libopgate_torch.so")

def constant(a, b, *, alpha):
    return torch.full_like(a, 60000)

def endless(a, b, *, alpha):
    return torch.full_like(a, torch.inf)

def add_in_float16(a, b, *, alpha):
    if a.dtype == b.dtype == torch.bfloat16:
        a, b = a.half().bfloat16(), b.half().bfloat16()
    return torch.ops.opgate.add(a, b, alpha=alpha)

def scatter_through_int8(key, *others, **options):
    key = key.to(torch.int8).to(key.dtype) if key.dtype == torch.int32 else key
    torch.ops.opgate.scatter_pa_kv_cache(key, *others, **options)
"""


@pytest.mark.parametrize(("kernel", "outcome"), [("constant", "fail"), ("endless", "skip")])
def test_an_overflowing_product_excuses_no_wrong_sum(kernel, outcome):
    Path("wrong.py").write_text(WRONG)
    Path("c.csv").write_text(
        "testcase_name,api_name,tensor_view_shapes,tensor_dtypes,attributes,input_data_ranges\n"
        "a,torch.ops.opgate.add,\"((64,),(64,))\",\"('float16',)\",{'alpha':2},"
        '"((-60000,-50000),(33000,40000))"\n'
    )
    result = run(E2E_RUNNER, "c.csv", f"--provider=mine=wrong.{kernel}")
    assert result.column("outcome") == [outcome]


@pytest.mark.parametrize(
    ("operator", "kernel"),
    [("add", "add_in_float16"), ("scatter_pa_kv_cache", "scatter_through_int8")],
)
def test_probes_find_a_detour_through_a_narrow_type(operator, kernel):
    Path("wrong.py").write_text(WRONG)
    flags = ["--ti=0", "--probe", "--fail-fast", f"--provider=mine=wrong.{kernel}", *ONCE]
    outcomes = run(E2E_RUNNER, cases_of(operator, "e2e"), *flags).column("outcome")
    assert (outcomes[0], "fail" in outcomes) == ("pass", True)


def test_bfloat16_rounds_as_pytorch_does_for_every_value():
    every = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(torch.bfloat16)
    for factor in (2**-8, -(2**-9), 3 * 2**-9, 1.0):
        other = (every.float() * factor).bfloat16()
        expected = (every.float() + other.float()).bfloat16()
        torch.testing.assert_close(
            torch.ops.opgate.add(every, other), expected, rtol=0, atol=0, equal_nan=True
        )
