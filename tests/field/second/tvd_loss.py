"""linkedin/Liger-Kernel#1373. A total variation loss chose its gradient's sign by asking only
whether the prediction was above the target. Where the two were equal it gave the gradient for a
prediction that is too low, instead of zero."""

import torch

OPTIONS = {"backward": True}


def reference(predicted, target):
    return (predicted.float() - target.detach().float()).abs().sum() / 2 / len(predicted)


class _Distance(torch.autograd.Function):
    @staticmethod
    def forward(ctx, predicted, target, three_way):
        assert predicted.shape == target.shape
        rows, classes = predicted.shape
        scale, sums, slopes = 0.5 / rows, torch.zeros(rows), torch.empty(rows, classes)
        for first in range(0, classes, 128):
            block = slice(first, first + 128)
            gap = predicted[:, block].float() - target[:, block].float()
            sums += gap.abs().sum(1)
            slopes[:, block] = scale * (gap.sign() if three_way else torch.where(gap > 0, 1, -1))
        ctx.save_for_backward(slopes)
        ctx.dtype = predicted.dtype
        return (sums * scale).sum()

    @staticmethod
    def backward(ctx, upstream):
        return (ctx.saved_tensors[0] * upstream).to(ctx.dtype), None, None


def good(predicted, target):
    return _Distance.apply(predicted, target.detach(), True)


def bad(predicted, target):
    return _Distance.apply(predicted, target.detach(), False)


def example():
    torch.manual_seed(1)
    return torch.randn(8, 320).softmax(1), torch.randn(8, 320).softmax(1)


def trigger():
    return torch.tensor([[0.5, 0.25, 0.25, 0.0]]), torch.tensor([[0.25, 0.25, 0.5, 0.0]])
