"""pytorch/pytorch#38985. The backward pass of a nearest-neighbour resize gave each input pixel a
window of output gradients to sum, and rounded the window's ends down where it should have rounded
up. Enlarging by a whole number hides this; shrinking sends gradients to pixels never read."""

import torch

OPTIONS = {"backward": True}


def reference(images, factor):
    return torch.nn.functional.interpolate(
        images, scale_factor=factor, mode="nearest", recompute_scale_factor=True
    )


def _sources(before, after):
    return (torch.arange(after).float() * (before / after)).long().clamp_max(before - 1)


def _sum_windows(gradient, axis, before, round_up):
    after, pixels = gradient.shape[axis], torch.arange(before + 1)
    if round_up:
        edges = torch.searchsorted(_sources(before, after), pixels).tolist()
    else:
        edges = (pixels * after // before).tolist()
    windows = (gradient.narrow(axis, edges[i], edges[i + 1] - edges[i]) for i in range(before))
    return torch.stack([window.sum(axis) for window in windows], axis)


class _Resize(torch.autograd.Function):
    @staticmethod
    def forward(ctx, images, factor, round_up):
        assert images.dtype in (torch.float16, torch.bfloat16, torch.float32)
        _, _, height, width = images.shape
        assert min(height, width) * factor >= 1
        ctx.plan = height, width, round_up
        rows, columns = (_sources(size, int(size * factor)) for size in (height, width))
        return images[:, :, rows[:, None], columns]

    @staticmethod
    def backward(ctx, upstream):
        height, width, round_up = ctx.plan
        rows = _sum_windows(upstream.float(), 2, height, round_up)
        return _sum_windows(rows, 3, width, round_up).to(upstream.dtype), None, None


def good(images, factor):
    return _Resize.apply(images, factor, True)


def bad(images, factor):
    return _Resize.apply(images, factor, False)


def example():
    torch.manual_seed(1)
    return torch.randn(2, 3, 12, 16).half(), 2.0


def trigger():
    torch.manual_seed(1)
    return torch.randn(1, 1, 8, 8).half(), 0.25
