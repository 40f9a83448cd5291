"""linkedin/Liger-Kernel#1298. A fused projection and cross-entropy treated the gradient it was
handed as one number, even when it returned a loss per token: all tokens got the first one's factor.
It shows only if the losses are weighted unequally, not under a sum or a mean."""

import torch

OPTIONS = {"backward": True}


def reference(hidden, head, labels):
    logits = torch.nn.functional.linear(hidden.float(), head.float())
    return torch.nn.functional.nll_loss(logits.log_softmax(1), labels, reduction="none")


def _chunks(hidden, head):
    for first in range(0, len(hidden), 6):
        tokens = slice(first, first + 6)
        logits = hidden[tokens].float() @ head.float().T
        logits -= logits.amax(1, keepdim=True)
        yield tokens, logits - logits.exp().sum(1, keepdim=True).log()


class _Loss(torch.autograd.Function):
    @staticmethod
    def forward(ctx, hidden, head, labels, per_token):
        ctx.save_for_backward(hidden, head, labels)
        ctx.per_token = per_token
        losses = torch.empty(len(hidden))
        for tokens, log_probs in _chunks(hidden, head):
            losses[tokens] = torch.nn.functional.nll_loss(
                log_probs, labels[tokens], reduction="none"
            )
        return losses

    @staticmethod
    def backward(ctx, upstream):
        hidden, head, labels = ctx.saved_tensors
        factors = upstream if ctx.per_token else upstream[:1].expand_as(upstream)
        factors = factors.masked_fill(labels == -100, 0.0)
        d_hidden, d_head = hidden.new_empty(hidden.shape), torch.zeros(head.shape)
        for tokens, log_probs in _chunks(hidden, head):
            d_logits = log_probs.exp()
            d_logits[torch.arange(len(d_logits)), labels[tokens].clamp_min(0)] -= 1
            d_logits *= factors[tokens, None]
            d_hidden[tokens] = d_logits @ head.float()
            d_head.addmm_(d_logits.T, hidden[tokens].float())
        return d_hidden, d_head.to(head.dtype), None, None


def good(hidden, head, labels):
    return _Loss.apply(hidden, head, labels, True)


def bad(hidden, head, labels):
    return _Loss.apply(hidden, head, labels, False)


def _inputs(tokens, width, vocabulary):
    torch.manual_seed(1)
    hidden, head = torch.randn(tokens, width), torch.randn(vocabulary, width) * width**-0.5
    return hidden, head, torch.randint(vocabulary, (tokens,))


def example():
    return _inputs(20, 48, 160)


def trigger():
    return _inputs(3, 2, 4)
