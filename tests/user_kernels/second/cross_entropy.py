"""Cross-entropy with label smoothing and a z-loss, and its gradient in the same pass."""

import torch
import torch.nn.functional as F
from user_kernels.family import Family
from user_kernels.second.common import dims, magnitude, randn, store, through, variants


def reference(logits, target, smoothing, z_weight):
    with torch.enable_grad():
        leaf = logits.detach().requires_grad_()
        z = leaf.float()
        loss = F.cross_entropy(z, target, reduction="none", label_smoothing=smoothing)
        loss = loss + z_weight * z.logsumexp(-1) ** 2 * (target != -100)
        return loss.detach(), torch.autograd.grad(loss.sum(), leaf)[0]


def kernel(logits, target, smoothing, z_weight, tile=128, normalise=False, bug=None):
    dtype, z, n = logits.dtype, logits.float(), logits.shape[1]
    top, total = torch.full((len(z), 1), -torch.inf), 0
    narrow = bug == "sum_16_bit"
    for part in (z[:, :-1] if bug == "last_logit_lost" else z).split(8 if narrow else tile, 1):
        new = torch.maximum(top, part.amax(1, keepdim=True))
        total = total if bug == "sum_not_rescaled" else total * (top - new).exp()
        total, top = through(total + (part - new).exp().sum(1, keepdim=True), dtype, narrow), new
    lse = through(top + total.log(), dtype, bug == "lse_kept_in_16_bits")
    p = (z - top).exp() / total if normalise else (z - lse).exp()
    label = target.clamp(min=0)[:, None]
    live = (target != -100)[:, None] | (bug == "ignored_rows_counted")
    if bug == "trailing_padding_not_cleared":  # The clearing stops at the last live row.
        live |= live.flip(0).cumsum(0).flip(0) == 0
    smoothing = 0.1 if bug == "smoothing_hard_coded" else smoothing
    share = smoothing / (n - (bug == "smoothing_over_one_class_fewer"))
    loss = lse - (1 - smoothing) * z.gather(1, label) - share * z.sum(1, keepdim=True)
    grad = p * (1 if bug == "z_loss_gradient_lost" else 1 + 2 * z_weight * lse) - share
    grad.scatter_add_(1, label, torch.full_like(lse, smoothing - 1))
    return ((loss + z_weight * lse * lse) * live)[:, 0], store(grad * live, dtype, bug)


def make(dtype, m, n, scale=2.0, smoothing=0.1):
    target = torch.randint(n, (m,))
    target[3::7] = -100
    return randn(dtype, m, n, scale=scale, mean=1), target, smoothing, 1e-3


def sized(dtype, elements, rng):
    n, m = dims(elements, rng, rng.choice([40, 1000, 12_000]))
    return make(dtype, m, n, magnitude(rng, -2, 3), rng.choice([0.0, 0.1]))


FAMILIES = [
    Family(
        "cross_entropy",
        reference,
        lambda dtype: make(dtype, 40, 601),
        sized,
        correct=variants(kernel, online={}, whole_row={"tile": 1 << 20, "normalise": True}),
        subtle=variants(
            kernel,
            "last_logit_lost",
            "sum_16_bit",
            "lse_kept_in_16_bits",
            "z_loss_gradient_lost",
            "smoothing_over_one_class_fewer",
            "truncating_store",
        ),
        gross=variants(kernel, "sum_not_rescaled", "ignored_rows_counted"),
        hidden=variants(kernel, "trailing_padding_not_cleared", "smoothing_hard_coded"),
    )
]
