"""For each operator of examples/stock_operators.csv, a fault of the kind that its kernels have."""

import torch
import torch.nn.functional as F


def last_left_out(x):
    return x.clone().index_fill_(-1, torch.tensor([x.shape[-1] - 1]), 0)


def narrowed(x, dtype=torch.bfloat16):
    return x.to(dtype).to(x.dtype)


def mul_but_the_tail(a, b, out):
    out[:, :32] = (a * b)[:, :32]
    return out


def swapped_ties(x, **options):
    values, indices = torch.sort(x, **options)
    return values, indices.roll(1, 0)


class SiluWithoutItsSecondTerm(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return F.silu(x)

    @staticmethod
    def backward(context, gradient):
        return gradient * context.saved_tensors[0].sigmoid()


N = "torch.nn.functional."
WRONG = {
    "torch.add": lambda a, b, alpha: a + b,
    "torch.mul": mul_but_the_tail,
    "torch.div": lambda a, b, rounding_mode: torch.div(a, b, rounding_mode="trunc"),
    "torch.Tensor.relu_": lambda x: x.relu(),
    "torch.Tensor.add_": lambda x, other: x.add_(other).add_(other),
    "torch.exp": lambda x: torch.exp2(x * 1.4427),
    "torch.log": lambda x: x.float().log().double(),
    "torch.round": lambda x: (x + 0.5).floor(),
    "torch.clamp": lambda x, low, high: x.clamp(min=low),
    "torch.where": lambda mask, a, b: torch.where(mask, b, a),
    "torch.ge": torch.gt,
    "torch.bitwise_xor": lambda a, b: (a ^ b).double().long(),
    "torch.remainder": torch.fmod,
    "torch.sum": lambda x, dim: last_left_out(x).sum(dim),
    "torch.mean": lambda x, dim, keepdim: x.mean(dim),
    "torch.var": lambda x, dim, correction: x.var(dim),
    "torch.max": lambda x, dim: (x.amax(dim), x.abs().argmax(dim)),
    "torch.argmin": lambda x, dim: x.argmin(dim).int(),
    "torch.any": lambda x, dim: x[:, 0].clone(),
    "torch.cumsum": lambda x, dim: x.cumsum(dim) - x,
    "torch.logsumexp": lambda x, dim: narrowed(x.exp()).sum(dim).log(),
    "torch.sort": swapped_ties,
    "torch.topk": lambda x, k: x.topk(k, largest=False),
    "torch.matmul": lambda a, b: narrowed(a, torch.float16) @ b,
    "torch.addmm": lambda c, a, b, beta: a @ b + beta * c,
    "torch.einsum": lambda equation, pair: pair[0] @ pair[1],
    "torch.linalg.vector_norm": lambda x, order, dim: x.norm(2, dim),
    "torch.linalg.solve": lambda a, b: torch.linalg.solve(a.mT, b),
    "torch.fft.fft": lambda x: torch.fft.fft(x).conj(),
    "torch.abs": lambda x: x.real.abs(),
    N + "linear": lambda x, weight, bias: F.linear(x, last_left_out(weight)),
    N + "conv2d": lambda x, w, bias, stride, padding: F.conv2d(
        F.pad(x, [1] * 4, "replicate"), w, bias, stride
    ),
    N + "max_pool2d": lambda x, size, stride: F.max_pool2d(x.relu(), size, stride, 0).roll(1, -1),
    N + "interpolate": lambda x, **options: F.interpolate(x, **options, align_corners=True),
    N + "layer_norm": lambda x, shape, weight, bias: F.layer_norm(x, shape, weight, bias, 1e-3),
    N + "softmax": lambda x, dim: x.exp() / x.exp().sum(dim, keepdim=True),
    N + "gelu": lambda x, approximate: F.gelu(x),
    N + "scaled_dot_product_attention": lambda q, k, v, is_causal: F.scaled_dot_product_attention(
        q, k, v
    ),
    N + "cross_entropy": lambda x, target: (
        F.cross_entropy(x, target, reduction="sum") / (len(x) - 1)
    ),
    N + "embedding": lambda index, weight: weight[index.clamp(max=8)],
    N + "pad": lambda x, pad, value: F.pad(x, pad),
    "torch.gather": lambda x, dim, index: x[0][index],
    "torch.Tensor.index_add_": lambda x, dim, index, source: x.index_copy_(
        dim, index, x[index] + source
    ),
    "torch.nonzero": lambda x: x.nonzero()[:-1],
    "torch.cat": lambda tensors: torch.cat(tensors[::-1]),
    "torch.split": lambda x, size: x.split(size)[:2],
    "torch.transpose": lambda x, a, b: x.reshape(x.shape[::-1]),
    "torch.tril": lambda x, diagonal: x.tril(),
    "torch.Tensor.to": lambda x, dtype: (x.view(torch.int32) >> 20 << 20).view(x.dtype).to(dtype),
    "torch.arange": lambda start, end, step: torch.arange(start, end + 1, step),
    "torch._foreach_add_": lambda xs, ys: torch._foreach_add_(xs[:1], ys[:1]),
    "torch.ops.aten.native_layer_norm.default": lambda x, shape, w, b, eps: (
        F.layer_norm(x, shape),
        x.mean(1, True),
        x.std(1, keepdim=True),
    ),
    N + "silu.backward": SiluWithoutItsSecondTerm.apply,
    "torch.bmm.backward": lambda a, b: a @ (b.detach() + (b - b.detach()) / 2),
}
