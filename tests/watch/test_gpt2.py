"""Swaps in a small GPT-2 of transformers, with random weights and planted outliers."""

import pytest
import torch
from watch import swaps
from watch.layers import failure_of, opgate


@pytest.fixture(scope="module", params=[torch.float32, torch.bfloat16], ids=str)
def dtype(request):
    return request.param


@pytest.fixture
def make():
    return swaps.small_gpt2


def generating(plain, *wrong, **options):
    model = swaps.swapped(plain, swaps.RIGHT, *wrong)
    with opgate.watch(model, like=plain) as seen:
        tokens = swaps.generated(model, 32, **options)
    return seen, model, tokens


def test_right_swaps_pass_and_change_no_token(make, dtype):
    torch.manual_seed(0)
    seen, model, tokens = generating(make(dtype), do_sample=True, top_k=5)
    names = [row.name.rpartition(".")[2] for row in seen.check().rows]
    assert names == ["ln_1", "attn", "ln_2", "mlp"] * model.config.n_layer + ["ln_f"]
    torch.manual_seed(0)
    make(dtype)
    assert torch.equal(tokens, swaps.generated(model, 32, do_sample=True, top_k=5))


@pytest.mark.parametrize("kind", swaps.WRONG)
def test_a_wrong_swap_is_traced_to_its_module(make, dtype, kind):
    plain, (pattern, first) = make(dtype), swaps.WRONG[kind]
    seen, model, _ = generating(plain, {pattern: kind})
    report = failure_of(seen)
    assert report.first_failure.name == (first or first_with_outliers(plain))
    assert all(type(model.get_submodule(row.name)) is kind for row in report.rows if row.failed)
    # The prompt has six tokens, so that step makes the seventeenth key.
    step = 12 if kind is swaps.AttentionThatMisreadsItsSecondPage else 1
    # The last 16 channels of a token may hold less of its variance than bfloat16 shows.
    assert report.step == step or (kind, dtype) == (swaps.NormWithoutItsTail, torch.bfloat16)


def first_with_outliers(plain):
    found = []
    for name, module in plain.named_modules():
        if isinstance(module, torch.nn.LayerNorm):
            module.register_forward_pre_hook(
                lambda _, args, name=name: found.append(name) if args[0].abs().max() > 256 else None
            )
    plain(swaps.prompt_for(plain))
    return found[0]


def test_a_whole_model_is_verified_against_another(make, dtype):
    eager, fused = make(dtype), make(dtype, "sdpa")
    args = (swaps.prompt_for(eager),)
    opgate.verify(fused, eager, args, probe=False)
    with pytest.raises(opgate.GateFailure, match="FAIL example: result"):
        opgate.verify(
            swaps.swapped(fused, {"*.ln_?": swaps.SaturatingNorm}), eager, args, probe=False
        )
