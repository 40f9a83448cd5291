"""ohdearquant/lattice#312. A sampler walked the tokens generated so far and penalised the logit of
each one it met. A token that had come up several times was penalised that many times over, where
once was meant."""

import torch


def reference(logits, history, penalty):
    seen = logits.gather(1, history)
    seen = torch.where(seen > 0, seen / penalty, seen * penalty)
    return logits.scatter(1, history, seen)


def _penalise(logits, history, penalty, *, once):
    batch, vocabulary = logits.shape
    assert history.ndim == 2
    assert len(history) == batch
    assert ((history >= 0) & (history < vocabulary)).all()
    out, rows = logits.to(torch.promote_types(logits.dtype, torch.float32)), torch.arange(batch)
    out, done = out.clone(), torch.zeros(batch, vocabulary, dtype=torch.bool)
    for tokens in history.unbind(1):
        old = out[rows, tokens]
        new = torch.where(old > 0, old / penalty, old * penalty)
        out[rows, tokens] = torch.where(done[rows, tokens], old, new) if once else new
        done[rows, tokens] = True
    return out.to(logits.dtype)


def good(logits, history, penalty):
    return _penalise(logits, history, penalty, once=True)


def bad(logits, history, penalty):
    return _penalise(logits, history, penalty, once=False)


def example():
    torch.manual_seed(1)
    return (torch.randn(4, 1000) * 3).half(), torch.randperm(1000)[:40].view(4, 10).clone(), 1.1


def trigger():
    return torch.tensor([[6.0, -2.0, 1.0, 3.0]]).half(), torch.tensor([[0, 1, 0, 0, 1, 0]]), 1.5
