"""What all contracts share: their options, their examples and the mapping to a kernel's call."""

import pickle
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from contracts.proofs import assert_agrees, contracts, failure_of, opgate
from support import E2E_RUNNER, LIB, SOURCE, run, torch_row

ALL = [getattr(contracts, name) for name in contracts.__all__ if name.islower()]


@pytest.mark.parametrize("make", ALL)
def test_each_preset_takes_its_example_and_gives_the_declared_results(make):
    for preset in [None, *make.PRESETS]:
        contract = pickle.loads(pickle.dumps(make(preset)))
        args, kwargs = contract.example()
        results = contract(*args, **kwargs)
        results = results if isinstance(results, tuple) else [results]
        declared = [each.shape_at(contract.sizes()) for each in contract.results().values()]
        assert [list(each.shape) for each in results] == declared, contract


@pytest.mark.parametrize("make", ALL)
def test_each_shape_set_names_axes(make):
    for name, sizes in make.SHAPES.items():
        assert make(shapes=name).sizes().items() >= sizes.items()


def test_an_example_depends_only_on_its_seed():
    state = torch.get_rng_state()
    first, again, other = (contracts.softmax().example(seed)[0][0] for seed in (0, 0, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(state, torch.get_rng_state())


def test_a_mapping_fits_names_orders_layouts_and_outputs():
    def kernel(key, query, *, value, sm_scale, result, sums):
        scores = query.transpose(1, 2).float() @ key.float().mT * sm_scale
        result.copy_(scores.softmax(-1) @ value.float())
        sums.copy_(scores.logsumexp(-1).mT)

    contract = contracts.attention(scale=0.2, lse=True).mapped(
        "k", "q.permute(0, 2, 1, 3)", value="v", sm_scale="scale", result="out", sums="lse.T"
    )
    report = opgate.verify(
        kernel, contract, probe="values", skip=["large", "far_above", "far_below"]
    )
    assert any("sm_scale=" in row.name for row in report.rows)
    assert "result" in failure_of(lambda *args, **kwargs: None, contract, probe=False)


def test_returns_orders_and_drops_results():
    norm = contracts.layer_norm(adds_residual=True)
    assert_agrees(lambda *args: norm(*args)[::-1], norm.mapped(returns=["sum", "out"]))
    assert_agrees(lambda *args: norm(*args)[0].T, norm.mapped(returns="out.T"))


def test_an_example_of_ones_own_may_have_other_ranks_and_options():
    x = torch.randn(2, 3, 40)
    assert_agrees(F.scaled_dot_product_attention, contracts.attention(), [x[None]] * 3)
    opgate.verify(torch.softmax, contracts.softmax(), (x,), {"dim": 1}, probe="sizes")


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda: contracts.attention(casual=True), "'casual'; .* did you mean 'causal'"),
        (
            lambda: contracts.attention(causal="br"),
            "one of True, False, 'top_left', 'bottom_right'",
        ),
        (
            lambda: contracts.attention("flash"),
            "preset of attention is 'flash'; .* flash_attention",
        ),
        (lambda: contracts.attention(window=0, window_counts_query=True), "window is 0"),
        (lambda: contracts.attention(shapes={"S_q": 1}).example(), "axis in shapes .* 'S_q'"),
        (lambda: contracts.attention(shapes="llama").example(), "llama3_8b_decode"),
        (lambda: contracts.matmul().mapped("a"), "has b 0 times"),
        (lambda: contracts.matmul().mapped("a", "b.t()"), "as in 'b', 'b.T'"),
        (lambda: contracts.matmul(zeros="added"), "b_format must then be"),
        (lambda: opgate.verify(torch.mm, contracts.matmul), r"call it, as in contracts.matmul\(\)"),
    ],
)
def test_a_wrong_option_is_named(make, text):
    with pytest.raises((ValueError, TypeError), match=text):
        make()


def test_a_call_that_the_contract_does_not_take_is_named():
    with pytest.raises(opgate.GateFailure, match=r"takes \(a, b\), and the call has 3 arguments"):
        opgate.verify(F.linear, contracts.matmul(), [torch.randn(4, 4)] * 3)


def test_a_saved_failure_repeats(tmp_path):
    with pytest.raises(opgate.GateFailure) as raised:
        opgate.verify(torch.sigmoid, contracts.softmax())
    script = raised.value.report.save(tmp_path / "saved") / "repeat.py"
    done = subprocess.run(
        [sys.executable, script],
        capture_output=True,
        text=True,
        env={"PYTHONPATH": str(LIB / "python")},
        check=False,
    )
    assert "FAIL example: result" in done.stderr


def test_a_case_file_names_one_for_a_torch_callable():
    shapes = "((1, 2, 9, 8), (1, 2, 20, 8), (1, 2, 20, 8))"
    rows = [
        torch_row(
            each,
            "torch.nn.functional.scaled_dot_product_attention",
            shapes,
            attributes="{'is_causal': True}",
            golden_api=f"opgate.contracts.attention(causal=is_causal, diagonal={each})",
        )
        for each in ("top_left", "bottom_right")
    ]
    rows.append(
        torch_row(
            "linear",
            "torch.nn.functional.linear",
            "((5, 8), (3, 8))",
            golden_api="opgate.contracts.matmul(b='weight.T')",
        )
    )
    assert run(E2E_RUNNER, rows).column("outcome") == ["pass", "fail", "pass"]


def test_the_folder_stays_short():
    files = (SOURCE / "python/opgate/contracts").glob("*.py")
    assert 0 < sum(len(file.read_text().splitlines()) for file in files) < 2000
