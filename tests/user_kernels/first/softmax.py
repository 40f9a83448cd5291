"""Softmax, and the cross-entropy of each row with some targets ignored."""

import math

import torch
import torch.nn.functional as F
from user_kernels.family import Family
from user_kernels.first import common
from user_kernels.first.common import normal, rounded, store, variants

OUTPUTS = {}


def softmax_reference(logits):
    return torch.softmax(logits, dim=-1)


def loss_reference(logits, target):
    return F.cross_entropy(logits.float(), target, ignore_index=-100, reduction="none")


def online(logits, tile, fault):
    """Each row's largest value and its sum of exponentials, in one pass."""
    peak, total = torch.tensor(0.0 if fault == "start" else -math.inf), 0
    for x in (logits[:, :-1] if fault == "term" else logits).float().split(tile, -1):
        old, peak = peak, torch.maximum(peak, x.amax(-1, keepdim=True))
        total = total if fault == "rescale" else total * torch.exp(old - peak)
        total = total + torch.exp(x - peak).sum(-1, keepdim=True)
        total = rounded(total, logits.dtype) if fault == "narrow" else total
    return peak, total * (1.01 if fault == "sum" else 1)


def softmax(logits, tile=128, by_log=False, fault=None):
    peak, total = online(logits, tile, fault)
    x = logits.float() - peak
    p = torch.exp2(x * math.log2(math.e) - total.log2()) if by_log else x.exp() * (1 / total)
    if fault == "reuse":
        key = logits.shape, logits.dtype, logits.device
        return OUTPUTS.setdefault(key, logits.new_empty(logits.shape)).copy_(p)
    return store(p, logits.dtype, fault == "truncate")


def loss(logits, target, tile=128, by_log=False, fault=None):
    peak, total = online(logits, tile, fault)
    target = common.as_dense(target) if fault == "strides" else target
    picked = logits.gather(1, target.clamp_min(0)[:, None]).float()
    y = total.log() - (picked - peak) if by_log else (peak + total.log()) - picked
    y = rounded(y, logits.dtype) if fault == "store" else y
    if fault == "product":
        return y[:, 0] * (target != -100)
    return y[:, 0] if fault == "ignore" else y[:, 0].masked_fill(target == -100, 0)


def with_targets(logits):
    target = torch.randint(logits.shape[1], logits.shape[:1])
    target[3::7] = -100
    return logits, target


def softmax_example(dtype):
    return (normal(dtype, 64, 500, scale=1.5),)


def softmax_sized(dtype, elements, rng):
    n, rows = common.split(elements, rng, (2, rng.choice([100, 5000])))
    return (normal(dtype, rows, n, scale=common.any_scale(rng, 2), mean=rng.uniform(-8, 8)),)


def loss_example(dtype):
    return with_targets(*softmax_example(dtype))


def loss_sized(dtype, elements, rng):
    classes = 1 + common.affordable(rng, 2e6, elements, 3000)
    return with_targets(normal(dtype, elements, classes, scale=common.any_scale(rng, 2)))


def family(name, reference, example, sized, kernel, subtle, gross, hidden):
    correct = variants(kernel, online={}, log_domain={"by_log": True, "tile": 1024})
    subtle = variants(
        kernel,
        sum_1_percent_large={"fault": "sum"},
        last_term_lost={"fault": "term"},
        narrow_accumulator={"fault": "narrow", "tile": 2},
        **subtle,
    )
    gross = variants(kernel, sum_not_rescaled={"fault": "rescale"}, **gross)
    return Family(
        name, reference, example, sized, correct, subtle, gross, variants(kernel, **hidden)
    )


FAMILIES = [
    family(
        "softmax",
        softmax_reference,
        softmax_example,
        softmax_sized,
        softmax,
        subtle={"truncating_store": {"fault": "truncate"}},
        gross={},
        hidden={"peak_starts_at_zero": {"fault": "start"}, "output_reused": {"fault": "reuse"}},
    ),
    family(
        "cross_entropy",
        loss_reference,
        loss_example,
        loss_sized,
        loss,
        subtle={"float32_loss_through_16_bits": {"fault": "store"}},
        gross={"ignored_targets_counted": {"fault": "ignore"}},
        hidden={
            "ignored_rows_times_zero": {"fault": "product"},
            "target_stride_ignored": {"fault": "strides"},
        },
    ),
]
