"""microsoft/onnxruntime#29034. A fused skip connection and RMSNorm squared its activations in the
tensor's dtype. Float16 cannot hold the square of 256 or more, and dividing by the infinite root
turned the whole row into zeros, with no NaN to give it away."""

import torch

_EPSILON = 1e-5


def reference(hidden, skip, gain):
    summed = hidden.float() + skip.float()
    root = torch.sqrt(summed.pow(2).mean(-1, keepdim=True) + _EPSILON)
    return (summed / root * gain.float()).to(hidden.dtype)


def _normalise(hidden, skip, gain, square_dtype):
    summed = hidden.float() + skip.float()
    width, power = summed.shape[-1], torch.zeros(summed.shape[:-1])
    for first in range(0, width, 48):
        block = summed[..., first : first + 48]
        power += (block * block).to(square_dtype).sum(-1, dtype=torch.float32)
    inverse = torch.rsqrt(power / width + _EPSILON).unsqueeze(-1)
    return (summed * inverse * gain.float()).to(hidden.dtype)


def good(hidden, skip, gain):
    return _normalise(hidden, skip, gain, torch.float32)


def bad(hidden, skip, gain):
    return _normalise(hidden, skip, gain, hidden.dtype)


def example():
    torch.manual_seed(1)
    return torch.randn(2, 5, 192).half(), torch.randn(2, 5, 192).half(), torch.randn(192).half()


def trigger():
    hidden = torch.tensor([[[1.0, -200.0, 3.0]]]).half()
    return hidden, hidden.clone(), torch.ones(3).half()
