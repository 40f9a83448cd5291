"""backward=True."""

import pytest
import torch
import torch.nn.functional as F
from support import IS_FULL
from verify.verdicts import failed_names, norm_args, normal, opgate, rms_norm, text_of


class Norm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight, fault):
        ctx.save_for_backward(x, weight)
        ctx.fault = fault
        return rms_norm(x, weight)

    @staticmethod
    def backward(ctx, incoming):
        (x, weight), fault = (each.float() for each in ctx.saved_tensors), ctx.fault
        if fault == "expanded" and 0 in incoming.stride():
            incoming = incoming * 2
        if fault == "strided" and 0 not in incoming.stride():
            incoming = incoming.as_strided(x.shape, x.stride())
        if fault == "contiguous":
            assert incoming.is_contiguous()
        scale = (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt()
        unit, scaled = x * scale, incoming * weight
        dx = scale * (scaled - unit * (scaled * unit).mean(-1, keepdim=True))
        dweight = (incoming * unit)[: -1 if fault == "last row" else None].sum(0)
        if fault == "in place":
            dx = incoming.contiguous().copy_(dx)
        return dx.bfloat16(), None if fault == "none" else dweight.bfloat16(), None


def kernel(fault=""):
    return lambda x, weight: Norm.apply(x, weight, fault)


def test_a_right_backward_pass_passes_and_leaves_no_gradient_behind():
    x, weight = (each.requires_grad_() for each in norm_args())
    with torch.no_grad():
        report = opgate.verify(kernel(), rms_norm, (x, weight), backward=True)
    assert {row.outcome for row in report.rows[:15]} == {"pass"}
    assert (x.grad, weight.grad) == (None, None)


@pytest.mark.parametrize(
    ("fault", "text"),
    [
        ("last row", "FAIL example: the gradient of `weight`: "),
        ("none", "the gradient of `weight`: the kernel gives none; to judge only some"),
        ("expanded", "FAIL example@expanded_gradients: the gradient of `x`"),
        ("strided", "FAIL example@strided_gradients: the gradient of `x`"),
        ("contiguous", "FAIL example@expanded_gradients: the kernel raised AssertionError"),
        ("in place", "the kernel changes grad_output"),
    ],
)
def test_a_wrong_backward_pass_fails_without_probes(fault, text):
    opgate.verify(kernel(fault), rms_norm, norm_args())
    assert text in text_of(kernel(fault), rms_norm, norm_args(), backward=True, probe=False)


def test_the_caller_may_choose_the_gradients_and_give_up_the_incoming_one():
    x, weight = norm_args()
    opgate.verify(kernel("in place"), rms_norm, (x, weight), backward=True, scratch="grad_output")
    opgate.verify(kernel("none"), rms_norm, (x.requires_grad_(), weight), backward=True)


def test_a_result_without_a_gradient_gets_a_sentence():
    def detached(x, weight):
        return rms_norm(x, weight).detach()

    assert "result has no gradient" in text_of(detached, rms_norm, norm_args(), backward=True)
    assert "nothing to judge" in text_of(detached, detached, norm_args(), backward=True)


def test_an_update_in_place_has_a_gradient_too():
    def update(x, y):
        x.mul_(y)

    def forgets_y(x, y):
        x.mul_(y.detach() + 0 * y)

    args = normal(torch.float32, (4, 8), (4, 8))
    opgate.verify(update, update, args, backward=True)
    assert failed_names(forgets_y, update, args, backward=True) == ["example"]


@pytest.fixture
def two_threads():
    """PyTorch's layer norm sums each thread's rows in 16 bits, and fails with all in one."""
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.mark.usefixtures("two_threads")
@pytest.mark.parametrize("dtype", [torch.bfloat16] + [torch.float16, torch.float32] * IS_FULL)
def test_pytorchs_fused_kernels_pass_with_their_gradients(dtype):
    def attention(q, k, v):
        return (q @ k.mT / q.shape[-1] ** 0.5).softmax(-1) @ v

    def layer_norm(x, weight):
        centred = x - x.mean(-1, keepdim=True)
        return centred * (centred.square().mean(-1, keepdim=True) + 1e-5).rsqrt() * weight

    def loss(logits, target):
        return -logits.log_softmax(-1).gather(1, target[:, None]).mean()

    q, k, v, x, weight = normal(dtype, *[(2, 2, 48, 32)] * 3, (24, 64), (64,))
    opgate.verify(F.scaled_dot_product_attention, attention, (q, k, v), backward=True)
    # On a CPU it sums the weight's gradient in the inputs' dtype, which many rows would show.
    # Its input's gradient has twice the plain formula's error on 16-bit data far from zero.
    opgate.verify(
        lambda x, weight: F.layer_norm(x, weight.shape, weight),
        layer_norm,
        (x, weight),
        backward=True,
        assume=lambda x, weight: len(x) < 64 or x.dtype == torch.float32,
        skip=["far_above", "far_below"] * (dtype != torch.float32),
    )
    # bfloat16 cannot hold a larger count of rows, and its gradient is then biased.
    opgate.verify(
        F.cross_entropy,
        loss,
        (x, torch.arange(24)),
        backward=True,
        assume=lambda logits, target: len(logits) <= 256 or logits.dtype != torch.bfloat16,
    )


@pytest.mark.parametrize("rows", [2, 4, 64])
def test_a_factor_of_powers_of_two_raises_no_false_alarm(rows):
    for seed in range(4):
        torch.manual_seed(seed)
        opgate.verify(
            F.linear,
            F.linear,
            (torch.randn(rows, 64), torch.randn(32, 64)),
            backward=True,
            probe=False,
        )


def test_a_kernel_may_be_as_rough_as_pytorchs_own_backward_pass():
    norm = torch.nn.LayerNorm(256).bfloat16()
    opgate.verify(norm, norm, normal(torch.bfloat16, (64, 256)), backward=True, probe=False)
    linear = torch.nn.Linear(32, 32)
    with torch.autocast("cpu"):
        opgate.verify(linear, linear, normal(torch.float32, (8, 32)), backward=True, probe=False)
