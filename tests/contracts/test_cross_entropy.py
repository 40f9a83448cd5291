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
    published,
)

cross_entropy = contracts.cross_entropy
FAULTS = ["tail", "no_maximum", "counts_ignored", "next_label", "narrow_sum", "base_2"]


def online(logits, target, fault="", is_mean=False):
    lse = torch.full((len(logits),), -torch.inf)
    for tile in logits.float().split(1 if fault == "narrow_sum" else 50, -1):
        if fault == "tail" and tile.shape[1] < 50 < logits.shape[1]:
            break
        lse = lse.logaddexp(
            tile.exp().sum(-1).log() if fault == "no_maximum" else tile.logsumexp(-1)
        )
        lse = lse.bfloat16().float() if fault == "narrow_sum" else lse
    labels = (target + (fault == "next_label")).clamp(0, logits.shape[1] - 1)
    loss = (lse - logits.float().gather(1, labels[:, None])[:, 0]) * (
        1.4427 if fault == "base_2" else 1
    )
    loss = torch.where((target != -100) | (fault == "counts_ignored"), loss, 0)
    return loss.sum() / (target != -100).sum() if is_mean else loss


def test_a_tiled_kernel_passes():
    assert_right(partial(online, is_mean=True), cross_entropy(), is_probed=True)
    assert_right(online, cross_entropy(reduction="none"), backward=True)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_kernel_fails(fault):
    assert_wrong(partial(online, fault=fault), cross_entropy(reduction="none"))


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_it_agrees_with_pytorch(reduction):
    options = {"reduction": reduction, "label_smoothing": 0.1}
    contract = cross_entropy("torch", **options, weighted=True, dtype=torch.float32)
    assert_agrees(partial(F.cross_entropy, **options), contract)


def test_it_agrees_with_transformers():
    loss = published("transformers.loss.loss_utils").ForCausalLMLoss
    theirs = partial(loss, vocab_size=250, num_items_in_batch=17)
    assert_agrees(theirs, cross_entropy("transformers", mean_over=17), backward=True)


def test_each_convention_is_named():
    logits, target = cross_entropy().example()[0]
    ignored = logits, torch.full_like(target, -100)
    assert_each_convention_is_named(
        cross_entropy(label_smoothing=0.2, z_loss=1e-3, softcap=4.0),
        cross_entropy(
            reduction="none", shifts_labels=True, label_smoothing=0.2, smooths_label=False
        ),
        cross_entropy(mean_over="all"),
        (cross_entropy(), ignored),
        (cross_entropy("liger"), ignored),
    )
