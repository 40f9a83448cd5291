from functools import partial

import pytest
import torch
import torch.nn.functional as F
from contracts.proofs import (
    assert_agrees,
    assert_each_convention_is_named,
    assert_right,
    assert_wrong,
    contracts,
    opgate,
    published,
)

moe = contracts.moe
TILE = 8
FAULTS = ["tail", "last_expert", "overwrites", "first_weight", "narrow_router", "scale"]


def routing(logits, fault=""):
    values, ids = (logits.bfloat16() if fault == "narrow_router" else logits).float().topk(2)
    return (values * (1.1 if fault == "narrow_router" else 1)).softmax(-1), ids.int()


def experts(x, gate_up, down, weights, ids, fault=""):
    """Tokens are sorted by their expert, and go through it a tile at a time."""
    out = torch.zeros(x.shape)
    order = ids.flatten().argsort(stable=True)
    for expert in range(len(down) - (fault == "last_expert")):
        tiles = order[ids.flatten()[order] == expert].split(TILE)
        for places in tiles[: -1 if fault == "tail" and len(tiles) > 1 else None]:
            tokens = places // ids.shape[1]
            gate, up = (x[tokens].float() @ gate_up[expert].float().T).chunk(2, -1)
            rows = (F.silu(gate) * up).to(x.dtype).float() @ down[expert].float().T
            rows *= (weights[tokens, 0] if fault == "first_weight" else weights.flatten()[places])[
                :, None
            ]
            out[tokens] = rows + (0 if fault == "overwrites" else out[tokens])
    return (out * (1.01 if fault == "scale" else 1)).to(x.dtype)


def fused(x, gate_up, down, logits, fault=""):
    return experts(x, gate_up, down, *routing(logits, fault), fault)


@pytest.mark.parametrize(
    ("kernel", "part"), [(routing, "routing"), (experts, "experts"), (fused, "all")]
)
def test_a_tiled_kernel_passes(kernel, part):
    assert_right(kernel, moe(part=part), is_probed=part == "routing")


def test_hidden_values_that_float16_does_not_hold_are_no_fault():
    report = opgate.verify(
        experts, moe(part="experts", dtype=torch.float16), only=["example", "example@large:x"]
    )
    assert [row.outcome for row in report.rows] == ["pass", "skip"]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_kernel_fails(fault):
    assert_wrong(partial(fused, fault=fault), moe())


def test_an_id_of_minus_one_adds_nothing():
    contract = moe(part="experts", padded=True)
    assert_agrees(experts, contract)
    assert_wrong(lambda *args: experts(*args[:4], args[4] % 8), contract, probe=False)


def their_class(model, name):
    return getattr(published(f"transformers.models.{model}.modeling_{model}"), name)


def their_module(model, name, config, **parameters):
    settings = getattr(published("transformers"), config.pop("name"))(**config)
    settings._experts_implementation = "eager"
    module = their_class(model, name)(settings)
    for key, value in parameters.items():
        getattr(module, key).data = value
    return module


def test_it_agrees_with_mixtral():
    def theirs(x, gate_up, down, logits):
        config = {"name": "MixtralConfig", "hidden_size": 8, "intermediate_size": 8}
        router = their_module("mixtral", "MixtralTopKRouter", dict(config), weight=torch.eye(8))
        _, weights, ids = router(logits)
        return their_module(
            "mixtral", "MixtralExperts", config, gate_up_proj=gate_up, down_proj=down
        )(x, ids, weights)

    assert_agrees(theirs, moe("mixtral"))


def test_it_agrees_with_gpt_oss():
    def theirs(x, gate_up, down, logits):
        config = {
            "name": "GptOssConfig",
            "hidden_size": 64,
            "intermediate_size": 48,
            "num_local_experts": 8,
        }
        zeros = {"gate_up_proj_bias": torch.zeros(8, 96), "down_proj_bias": torch.zeros(8, 64)}
        module = their_module(
            "gpt_oss", "GptOssExperts", config, gate_up_proj=gate_up.mT, down_proj=down.mT, **zeros
        )
        values, ids = logits.topk(4)
        return module(x, ids, values.softmax(-1))

    assert_agrees(theirs, moe("gpt_oss", dtype=torch.float32))


def test_it_agrees_with_deepseeks_router():
    def theirs(logits, bias):
        config = {"name": "DeepseekV3Config", "hidden_size": 32, "n_routed_experts": 32}
        router = their_module(
            "deepseek_v3",
            "DeepseekV3TopkRouter",
            config,
            weight=torch.eye(32),
            e_score_correction_bias=bias,
        )
        return router(logits)[1:]

    assert_agrees(theirs, moe("deepseek_v3", part="routing"))


def test_each_convention_is_named():
    small = partial(moe, shapes={"T": 16, "H": 16, "I": 16}, dtype=torch.float32)
    router = partial(moe, "deepseek_v3", part="routing")
    logits, bias = router().example()[0]
    assert_each_convention_is_named(
        small(),
        small("gpt_oss"),
        small("llama4"),
        router(),
        router(weighs_with_bias=True, group_rank="best"),
        *((router(losers_get_zero=each), (logits, bias - 0.7)) for each in (False, True)),
    )
