"""Faults that only the edge of a contract's domain shows, and right kernels at such an edge."""

import math

import pytest
import torch
import torch.nn.functional as F
from contracts.proofs import contracts, failure_of, opgate

SMALL = {"M": 8, "N": 16, "K": 64}
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0, -0.5, -1, -1.5, -2, -3, -4, -6])


def scaled(read):
    return lambda a, b, s, t: (read(a.float()) @ read(b.float()) * s * t).bfloat16()


@pytest.mark.parametrize(
    ("form", "read"),
    [
        ("fp8", lambda x: x.clamp(-240, 240)),
        ("fp8", lambda x: x * (x.abs() >= 2**-6)),
        ("int8", lambda x: x * (x > -128)),
    ],
)
def test_codes_reach_the_ends_of_their_dtype(form, read):
    contract = contracts.matmul(a_format=form, b_format=form, shapes=SMALL)
    failure_of(scaled(read), contract, probe="values")
    opgate.verify(scaled(lambda x: x), contract, probe="values")


@pytest.mark.parametrize(
    "read", [lambda s: 2.0 ** (s.view(torch.int8) - 127.0), lambda s: s.float().half().float()]
)
def test_block_scales_reach_far(read):
    def kernel(a, b, scales):
        b = b.view(torch.uint8)
        codes = E2M1[torch.stack([b & 15, b >> 4], 1).flatten(0, 1).long()]
        return (a.float() @ (codes * read(scales).repeat_interleave(32, 0))).to(a.dtype)

    contract = contracts.matmul(b_format="mxfp4", shapes=SMALL)
    assert "FAIL example@" in failure_of(kernel, contract, probe="values")


@pytest.mark.parametrize("index", [0, 100])
def test_an_ignored_label_that_is_not_negative_is_drawn(index):
    contract = contracts.cross_entropy(ignore_index=index)
    failure_of(lambda x, y: F.cross_entropy(x.float(), y), contract, probe=False)
    right = lambda x, y: F.cross_entropy(x.float(), y, ignore_index=index)  # noqa: E731
    opgate.verify(right, contract.with_options(shapes={"V": 21}), probe="values")


@pytest.mark.parametrize("sign", [1, -1])
def test_either_of_two_extremes_of_one_size_may_set_a_signed_scale(sign):
    def kernel(x):
        low, high = x.float().aminmax(dim=-1, keepdim=True)
        scale = torch.where(high + sign * 1e-3 > -low, high, low) / -8
        return ((x / scale + 8.5).floor().clamp(0, 15).to(torch.int8), scale)

    x = torch.randn(6, 32, generator=torch.Generator().manual_seed(0)).bfloat16()
    x[::2, 3], x[::2, 7] = 5, -5
    contract = contracts.quantize(format="uint4", block=32, signed_scale=True, word_bits=4)
    opgate.verify(kernel, contract, (x,), probe=False)


def test_a_threshold_may_fall_between_two_tokens_that_tie():
    def kernel(logits):
        x = logits / 0.7
        x = x.masked_fill(x < x.topk(20).values[..., -1:], -math.inf)
        values, tokens = x.sort()
        is_dropped = values.softmax(-1).cumsum(-1) <= 1 - 0.9
        return x.masked_fill(is_dropped.scatter(-1, tokens, is_dropped), -math.inf)

    contract = contracts.sampling(top_k=20, top_p=0.9, temperature=0.7)
    report = opgate.verify(kernel, contract, only="example@B=1025+V=128+remote:logits")
    assert [row.outcome for row in report.rows] == ["pass"]


def test_the_nearer_of_two_conventions_that_pass_is_named():
    contract = contracts.moe(shapes={"T": 16})
    text = failure_of(contract.with_options(activation="gelu_tanh"), contract, probe=False)
    assert "it matches if GELU is computed with tanh" in text


@pytest.mark.parametrize(
    "contract",
    [
        contracts.sampling(top_k=1000),
        contracts.moe("deepseek_v3", part="routing", shapes={"T": 8}),
        contracts.attention(pages="PSHD", shapes={"B": 4, "Q": 1}),
    ],
    ids=repr,
)
def test_the_example_grows_with_the_options(contract):
    assert opgate.verify(contract, contract, probe=False).rows[0].outcome == "pass"


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("matmul", {"b_format": "int4", "b_block": 0}),
        ("matmul", {"b_format": "int4", "word_bits": 4, "nibbles": "high_first"}),
        ("matmul", {"preset": "gptq", "word_bits": 4}),
        ("matmul", {"preset": "gptq", "b_block": "tensor"}),
        ("matmul", {"preset": "deepgemm", "swizzled": True}),
        ("quantize", {"block": 0}),
        ("quantize", {"limit": -1}),
        ("layer_norm", {"eps": -1}),
        ("cross_entropy", {"mean_over": 0}),
        ("cross_entropy", {"label_smoothing": 2}),
    ],
)
def test_options_that_make_no_sense_are_refused(name, options):
    with pytest.raises(ValueError, match=r" is .*; .*(must|need)"):
        getattr(contracts, name)(**options)
