from functools import partial

import pytest
import torch
from contracts.proofs import (
    assert_agrees,
    assert_each_convention_is_named,
    assert_right,
    assert_wrong,
    contracts,
    published,
)

sampling = contracts.sampling
FILTERS = {"top_k": 20, "top_p": 0.8, "min_p": 0.05, "temperature": 0.8}
FAULTS = ["tail", "k_less_one", "drops_crossing", "absolute_min_p", "late_temperature", "first_row"]


def filtered(logits, fault=""):
    """Each tile gives its best 20, of which the last of all is the threshold."""
    x = logits.float()
    tiles = x.split(64, -1)
    tiles = tiles[:-1] if fault == "tail" and len(tiles) > 1 and x.shape[1] % 64 else tiles
    best = torch.cat([tile.topk(min(20, tile.shape[1])).values for tile in tiles], -1)
    least = best.topk(19 if fault == "k_less_one" else 20).values[:, -1:]
    x = x.masked_fill(x < (least[:1] if fault == "first_row" else least), -torch.inf)
    values, tokens = x.sort(descending=True)
    probs = (values / (1 if fault == "late_temperature" else 0.8)).softmax(-1)
    is_dropped = probs.cumsum(-1) - probs * (fault != "drops_crossing") >= 0.8
    is_dropped |= probs < 0.05 * (1 if fault == "absolute_min_p" else probs[:, :1])
    is_dropped[:, 0] = False
    return (x / 0.8).masked_fill(is_dropped.scatter(-1, tokens, is_dropped), -torch.inf)


def test_a_tiled_kernel_passes():
    assert_right(
        filtered,
        sampling(**FILTERS),
        dtypes=[torch.float32, torch.bfloat16, torch.float16],
        is_probed=True,
    )


@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_kernel_fails(fault):
    assert_wrong(partial(filtered, fault=fault), sampling(**FILTERS))


@pytest.mark.parametrize("gives", ["logits", "probs", "mask"])
def test_it_agrees_with_transformers(gives):
    theirs = published("transformers")
    steps = theirs.LogitsProcessorList(
        [
            theirs.TemperatureLogitsWarper(0.8),
            theirs.TopKLogitsWarper(20),
            theirs.TopPLogitsWarper(0.8),
            theirs.MinPLogitsWarper(0.05),
        ]
    )
    last = {"logits": torch.clone, "probs": partial(torch.softmax, dim=-1), "mask": torch.isfinite}
    assert_agrees(
        lambda x: last[gives](steps(None, x)), sampling("transformers", **FILTERS, gives=gives)
    )


def test_each_convention_is_named():
    tied = ((sampling().example()[0][0] * 2).round() / 2,)
    assert_each_convention_is_named(
        sampling(**FILTERS),
        sampling(**FILTERS, order="joint", gives="probs"),
        *((sampling(top_k=20, keeps_ties_at_k=each), tied) for each in (True, False)),
        *((sampling(top_p=0.8, keeps_ties_at_p=each), tied) for each in (True, False)),
        # Rounding may put a mass of exactly p on either side.
        unseen=[text for text in sampling.CONVENTIONS if "equals p" in text],
    )
