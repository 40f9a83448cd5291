"""pytorch/pytorch#73205. A cross-entropy with label smoothing adds a term for the true class to a
term spread over all classes. Rows labelled as ignored were left out of the first term but still
counted in the second."""

import math

import torch


def reference(logits, labels, smoothing):
    return torch.nn.functional.cross_entropy(logits.float(), labels, label_smoothing=smoothing)


def _loss(logits, labels, smoothing, *, mask_both):
    rows, classes = logits.shape
    assert labels.shape == (rows,)
    assert 0 <= smoothing <= 1
    labels = labels.long()
    counted = labels != -100
    assert ((labels >= 0) & (labels < classes))[counted].all()
    blocks, peak = logits.split(64, 1), torch.full((rows,), -math.inf)
    for block in blocks:
        peak = peak.maximum(block.float().amax(1))
    mass, gap = torch.zeros(rows), torch.zeros(rows)
    for block in blocks:
        shifted = block.float() - peak[:, None]
        mass, gap = mass + shifted.exp().sum(1), gap - (shifted / classes).sum(1)
    chosen = logits.gather(1, labels.clamp_min(0)[:, None])[:, 0].float()
    loss = (peak - chosen + mass.log())[counted].mean()
    if smoothing == 0:
        return loss
    spread = gap + mass.log()
    return (1 - smoothing) * loss + smoothing * (spread[counted] if mask_both else spread).mean()


def good(logits, labels, smoothing):
    return _loss(logits, labels, smoothing, mask_both=True)


def bad(logits, labels, smoothing):
    return _loss(logits, labels, smoothing, mask_both=False)


def example():
    torch.manual_seed(1)
    return torch.randn(24, 200).bfloat16(), torch.randint(200, (24,)), 0.1


def trigger():
    logits = torch.tensor([[1.0, 0.0, 0.5], [9.0, -7.0, -4.0], [0.0, 1.0, 0.5]]).bfloat16()
    return logits, torch.tensor([0, -100, 1]), 0.2
