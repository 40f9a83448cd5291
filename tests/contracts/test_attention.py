from functools import partial

import pytest
import torch
import torch.nn.functional as F
from contracts.flash import FAULTS, flash, packed, paged
from contracts.proofs import (
    assert_agrees,
    assert_each_convention_is_named,
    assert_right,
    assert_wrong,
    contracts,
    failure_of,
    opgate,
    published,
)
from torch.nn.attention.bias import causal_lower_right
from torch.nn.attention.flex_attention import AuxRequest, flex_attention

attention = contracts.attention
UNEVEN = {"B": 1, "H": 2, "G": 2, "Q": 24, "K": 40, "D": 16, "E": 16}
RIGHT = {
    "causal": (partial(flash, causal="bottom_right"), attention(causal="bottom_right")),
    "all options": (
        partial(flash, causal="bottom_right", left=20, softcap=5.0, lse=True),
        attention(causal="bottom_right", window=20, softcap=5.0, alibi=True, sinks=True, lse=True),
    ),
    "packed": (
        partial(packed, causal="bottom_right", lse=True),
        attention("flash_attention_3", layout="THD", causal=True, lse=True),
    ),
    "paged": (paged, attention(pages="PSHD", shapes={"Q": 1, "G": 2})),
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_tiled_kernel_passes(name):
    assert_right(*RIGHT[name], is_probed=name == "causal")


def test_gradients_are_judged():
    kernel, contract = RIGHT["causal"]
    assert_right(kernel, contract, backward=True)
    # One query has keys, and its gradient is a difference of two rounded products.
    opgate.verify(kernel, contract, backward=True, only="example@B=1+D=3+E=2+K=2+Q=1024")
    wide = contract.with_options(dtype=torch.float32, shapes={"B": 1031, "D": 2, "K": 2, "Q": 2})
    opgate.verify(kernel, wide, backward=True, probe=False)
    forgetful = lambda q, k, v: kernel(q, k.detach() + 0.9 * (k - k.detach()), v)  # noqa: E731
    assert "the gradient of `k`" in failure_of(forgetful, contract, backward=True)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_kernel_fails(fault):
    assert_wrong(
        partial(flash, causal="bottom_right", fault=fault), attention(causal="bottom_right")
    )


def test_pytorchs_function_needs_no_mapping_and_may_refuse_grouped_heads():
    report = opgate.verify(F.scaled_dot_product_attention, attention(), probe="sizes")
    assert any("G=" in row.name and row.outcome == "skip" for row in report.rows)


def test_it_agrees_with_pytorchs_attention():
    sdpa = partial(F.scaled_dot_product_attention, enable_gqa=True)
    shapes = UNEVEN | {"E": 24}
    assert_agrees(
        partial(sdpa, is_causal=True), attention("sdpa", causal=True, shapes=shapes), backward=True
    )
    assert_agrees(
        partial(sdpa, attn_mask=causal_lower_right(24, 40)),
        attention(causal="bottom_right", shapes=shapes),
    )
    assert_agrees(
        sdpa, attention("sdpa", scale=0.3, shapes=shapes).mapped("q", "k", "v", scale="scale")
    )


@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_it_agrees_with_flex_attention():
    def theirs(q, k, v, slopes):
        def changed(score, batch, head, i, j):
            score = 5 * (score / 5).tanh() - slopes[head] * (i - j).abs()
            return torch.where((j <= i) & (j >= i - 7), score, -torch.inf)

        out, more = flex_attention(
            q, k, v, changed, enable_gqa=True, return_aux=AuxRequest(lse=True)
        )
        return out, more.lse

    options = {"causal": True, "window": 7, "softcap": 5.0, "alibi": True, "lse": True}
    # The last queries have no key in their window.
    contract = attention("flex", **options, dtype=torch.float32, shapes=UNEVEN | {"Q": 56})
    args = contract.example()[0]
    opgate.verify_result(theirs(*args), contract, args)


def test_its_sinks_agree_with_transformers():
    eager = published("transformers.models.gpt_oss.modeling_gpt_oss").eager_attention_forward

    def theirs(q, k, v, sinks):
        module = torch.nn.Module()
        module.sinks, module.num_key_value_groups = sinks, 2
        return eager(module, q, k, v, None, 0.25)[0].transpose(1, 2)

    assert_agrees(theirs, attention(sinks=True, dtype=torch.float32, shapes=UNEVEN))


def test_an_alignment_that_only_a_probe_shows_is_named():
    text = failure_of(
        partial(flash, causal="top_left"), attention(causal="bottom_right"), probe="sizes"
    )
    assert "FAIL example@" in text
    assert "it matches if the causal mask is aligned top-left" in text


def test_two_conventions_of_one_library_are_named_by_its_preset():
    contract = attention(layout="THD", lse=True, diagonal="bottom_right")
    text = failure_of(attention("flashinfer", lse=True), contract, probe=False)
    assert "it has the conventions of the preset 'flashinfer'" in text


def test_each_convention_is_named():
    small = partial(attention, shapes=UNEVEN, dtype=torch.float32)
    biased = partial(small, alibi=True, lse=True, softcap=3.0, causal="bottom_right")
    empty = partial(small, causal="bottom_right", lse=True, shapes=UNEVEN | {"Q": 48})
    square = UNEVEN | {"G": 1, "H": 8, "Q": 8, "K": 8, "S": 8, "N": 3}
    assert_each_convention_is_named(
        small(causal="bottom_right"),
        small(causal="top_left", scale=0.4, head_order="interleaved"),
        small(window=(5, 5), diagonal="bottom_right"),
        small(window=(5, 5), window_counts_query=True),
        biased(),
        biased(alibi_bias="key", alibi_before_cap=True, lse_base=2, lse_layout="SH"),
        empty(),
        empty(empty_row="mean", empty_lse=torch.inf),
        *(small(layout=each, shapes=square) for each in ("BHSD", "BSHD")),
        *(small(pages=each, shapes=square) for each in ("PSHD", "PHSD")),
    )
