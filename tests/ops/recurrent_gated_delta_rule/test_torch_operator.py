"""torch.ops.opgate.recurrent_gated_delta_rule, as a Python user calls it."""

import pytest
import torch
from support import LIB
from torch.fx.experimental.proxy_tensor import make_fx

torch.ops.load_library(str(LIB / "libopgate_torch.so"))
delta_rule = torch.ops.opgate.recurrent_gated_delta_rule


def make_call(state_dtype=torch.float32, optionals=True):
    torch.manual_seed(0)
    narrow = {"dtype": torch.bfloat16}
    positional = [
        torch.randn(3, 2, 9, **narrow),
        torch.randn(3, 2, 9, **narrow) / 3,
        torch.randn(3, 4, 7, **narrow),
        torch.randn(5, 4, 7, 9, dtype=state_dtype),
    ]
    keywords = {
        "beta": torch.rand(3, 4, **narrow),
        "actual_seq_lengths": torch.tensor([2, 1], dtype=torch.int32),
        "ssm_state_indices": torch.tensor([4, 0, 2], dtype=torch.int32),
    }
    if optionals:
        keywords |= {
            "scale": 0.5,
            "num_accepted_tokens": torch.tensor([2, 1], dtype=torch.int32),
            "g": -torch.rand(3, 4),
            "gk": -torch.rand(3, 4, 9),
        }
    return positional, keywords


@pytest.mark.parametrize(("dtype", "optionals"), [(torch.float32, True), (torch.bfloat16, False)])
def test_passes_opcheck(dtype, optionals):
    positional, keywords = make_call(dtype, optionals)
    results = torch.library.opcheck(delta_rule.default, tuple(positional), keywords)
    assert set(results.values()) == {"SUCCESS"}


def test_updates_a_strided_state_where_it_lies():
    (*inputs, dense), keywords = make_call()
    pool = torch.full((5, 4, 8, 10), 7.0)
    view = pool[:, :, 1:, :9].copy_(dense)
    before, version = dense.clone(), pool._version
    assert torch.equal(
        delta_rule(*inputs, view, **keywords), delta_rule(*inputs, dense, **keywords)
    )
    assert torch.equal(view, dense)
    assert (dense != before).flatten(1).any(1).tolist() == [True, False, True, False, True]
    assert (pool[:, :, 0] == 7).all()
    assert (pool[..., 9] == 7).all()
    assert pool._version > version


def test_allocates_only_its_output():
    positional, keywords = make_call()
    positional[0] = positional[0].transpose(0, 2).contiguous().transpose(0, 2)
    with torch.profiler.profile() as profile:
        delta_rule(*positional, **keywords)
    calls = [event.name for event in profile.events()]
    assert calls == ["opgate::recurrent_gated_delta_rule", "aten::empty"]


def test_no_scale_means_the_inverse_root_of_the_key_width():
    positional, keywords = make_call(optionals=False)
    default = delta_rule(*positional, **keywords)
    positional, keywords = make_call(optionals=False)
    assert torch.equal(default, delta_rule(*positional, **keywords, scale=1 / 3))


def test_the_meta_kernel_keeps_sizes_symbolic():
    trace = make_fx(lambda args, kwargs: delta_rule(*args, **kwargs), tracing_mode="symbolic")
    [call] = trace(*make_call()).graph.find_nodes(op="call_function", target=delta_rule.default)
    assert all(size.node.expr.is_symbol for size in call.meta["val"].shape)


@pytest.mark.parametrize(
    ("keyword", "value", "message"),
    [
        ("beta", None, "beta is None; it is required"),
        ("g", torch.zeros(3, 5), r"g has shape \(3, 5\); it must be \(T, Nv\) = \(3, 4\)"),
        ("gk", torch.zeros(3, 4, 9, dtype=torch.float64), "gk has dtype"),
        ("ssm_state_indices", torch.tensor([4, 0, 5], dtype=torch.int32), r"\[2\] is 5"),
    ],
)
def test_a_refusal_raises_and_leaves_the_state(keyword, value, message):
    positional, keywords = make_call()
    before = positional[3].clone()
    with pytest.raises(RuntimeError, match=message):
        delta_rule(*positional, **keywords | {keyword: value})
    assert torch.equal(positional[3], before)
