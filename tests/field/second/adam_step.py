"""FlagOpen/FlagGems#4988. A fused Adam step shrank the parameters directly, as AdamW does, where it
should have folded the decay into the gradient. With any weight decay, the parameters and both
running moments came out wrong."""

import torch


def reference(param, grad, mean, square, step, lr, beta1, beta2, eps, weight_decay):
    wide = torch.promote_types(param.dtype, torch.float32)
    grad = grad.to(wide) + weight_decay * param.to(wide)
    new_mean = beta1 * mean.to(wide) + (1 - beta1) * grad
    new_square = beta2 * square.to(wide) + (1 - beta2) * grad * grad
    update = new_mean / (1 - beta1**step) / ((new_square / (1 - beta2**step)).sqrt() + eps)
    param.copy_(param.to(wide) - lr * update)
    mean.copy_(new_mean)
    square.copy_(new_square)


def _step(param, grad, mean, square, step, lr, beta1, beta2, eps, weight_decay, *, decoupled):
    assert param.shape == grad.shape == mean.shape == square.shape
    assert step >= 1
    assert 0 <= beta1 < 1
    assert 0 <= beta2 < 1
    wide = torch.promote_types(param.dtype, torch.float32)
    tensors = torch.atleast_1d(param, grad, mean, square)
    for tiles in zip(*(tensor.split(256, -1) for tensor in tensors), strict=True):
        p, g, m, v = (tile.to(wide) for tile in tiles)
        if not decoupled:
            g = g + weight_decay * p
        m = beta1 * m + (1 - beta1) * g
        v = beta2 * v + (1 - beta2) * g * g
        update = m / (1 - beta1**step) / ((v / (1 - beta2**step)).sqrt() + eps)
        if decoupled:
            update = update + weight_decay * p
        tiles[0].copy_(p - lr * update)
        tiles[2].copy_(m)
        tiles[3].copy_(v)


def good(param, grad, mean, square, step, lr, beta1, beta2, eps, weight_decay):
    _step(param, grad, mean, square, step, lr, beta1, beta2, eps, weight_decay, decoupled=False)


def bad(param, grad, mean, square, step, lr, beta1, beta2, eps, weight_decay):
    _step(param, grad, mean, square, step, lr, beta1, beta2, eps, weight_decay, decoupled=True)


def example():
    torch.manual_seed(1)
    param, grad, mean = (torch.randn(1024) for _ in range(3))
    return param, grad, mean, torch.rand(1024), 5, 1e-3, 0.9, 0.999, 1e-8, 0.0


def trigger():
    param, grad = torch.tensor([4.0, -6.0, 9.0]), torch.tensor([-0.1, 0.2, 0.3])
    return param, grad, torch.zeros(3), torch.zeros(3), 1, 0.1, 0.9, 0.999, 1e-8, 0.1
