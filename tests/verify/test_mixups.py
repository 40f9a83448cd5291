"""A failure names the mix-up that explains all of it, and no other."""

import pytest
import torch
from verify.verdicts import normal, text_of


def attention(q, k, v, bias=None, scale=0.125, causal=False):
    scores = q @ k.mT * scale + (0 if bias is None else bias)
    if causal:
        scores = scores.masked_fill(torch.ones_like(scores).triu(1).bool(), -torch.inf)
    return scores.softmax(-1) @ v


def failure(kernel, dtype):
    q, k, v, bias = normal(dtype, *[(3, 3, 24, 16)] * 3, (24, 24))
    options = {"bias": bias, "scale": 0.25, "causal": True}
    return text_of(kernel, attention, (q, k, v), options, probe=False)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize(
    ("kernel", "text"),
    [
        (lambda *a, causal, **o: attention(*a, **o), "`causal` is ignored"),
        (lambda *a, bias, **o: attention(*a, **o), "`bias` is ignored"),
        (lambda *a, scale, **o: attention(*a, **o), "`scale` is ignored"),
        (lambda q, *a, **o: attention(q * o["scale"], *a, **o), "`scale` is applied twice"),
        (lambda *a, scale, **o: attention(*a, scale=1 / scale, **o), "`scale` is inverted"),
        (lambda q, k, v, **o: attention(q, v, k, **o), "`k` and `v` are swapped"),
        (
            lambda *a, bias, **o: attention(*a, bias=bias.T, **o),
            "the axes 0 and 1 of `bias` are swapped",
        ),
        (
            lambda *a, **o: attention(*a, **o).transpose(0, 1),
            "the axes 0 and 1 of `result` are swapped",
        ),
    ],
)
def test_a_mix_up_is_named_and_stays_a_failure(kernel, text, dtype):
    found = failure(kernel, dtype)
    assert found.startswith("FAIL example")
    assert f"it matches if {text}" in found


@pytest.mark.parametrize(
    "kernel",
    [
        lambda *a, **o: 1.02 * attention(*a, **o),
        lambda *a, causal, **o: 1.02 * attention(*a, **o),
        lambda *a, scale, **o: attention(*a, scale=0.13, **o),
        lambda *a, **o: 0 * attention(*a, **o),
    ],
)
def test_one_that_leaves_an_error_is_not_named(kernel):
    assert "it matches" not in failure(kernel, torch.bfloat16)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_a_tensor_of_scales_that_is_applied_twice(dtype):
    args = normal(dtype, (16, 32), (32,))
    found = text_of(lambda x, scale: x * scale * scale, lambda x, scale: x * scale, args)
    assert "it matches if `scale` is applied twice" in found
