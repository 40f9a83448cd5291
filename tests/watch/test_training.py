"""backward=True: the gradients that the real backward pass gives."""

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from watch.layers import (
    REFERENCES,
    Norm,
    PlainNorm,
    failure_of,
    opgate,
    outcomes,
    rms,
    rows,
    stack,
)

WORKSPACE = {}


def with_backward(change=lambda *gradients: gradients, shares=False):
    class Rms(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, weight):
            ctx.save_for_backward(x, weight)
            WORKSPACE["x"] = x
            return rms(x, weight)

        @staticmethod
        def backward(ctx, incoming):
            x, weight = ctx.saved_tensors
            gradients = torch.autograd.functional.vjp(
                rms, (WORKSPACE["x"] if shares else x, weight), incoming
            )[1]
            incoming.zero_()  # as kernels do that work in place
            return change(*gradients)

    return Rms.apply


def train(model, steps=3, run=None, scale=1):
    optimizer = torch.optim.SGD(model.parameters(), 0.1 / scale)
    for seed in range(steps):
        optimizer.zero_grad()
        x = rows(8, seed).requires_grad_()
        (scale * (run(x) if run else model(x)).square().mean()).backward()
        optimizer.step()


def trained(model, references=REFERENCES, like=None, **options):
    with opgate.watch(model, references, like=like, backward=True, every=1) as seen:
        train(model, **options)
    return seen


@pytest.mark.parametrize("like", [None, stack(PlainNorm(), PlainNorm())])
def test_right_gradients_pass_and_training_goes_as_unwatched(like):
    model, unwatched = (stack(Norm(with_backward()), Norm()) for _ in range(2))
    report = trained(model, None if like else REFERENCES, like).check()
    assert all("3 with their gradients" in row.reason for row in report.rows)
    train(unwatched)
    assert all(map(torch.equal, model.parameters(), unwatched.parameters()))


@pytest.mark.parametrize(
    ("kernel", "text"),
    [
        (with_backward(lambda x, weight: (1.01 * x, weight)), "the gradient of `x`"),
        (with_backward(lambda x, weight: (x, weight.roll(1))), "the gradient of `weight`"),
        (with_backward(lambda x, weight: (x, None)), "the kernel gives none"),
        (lambda x, weight: rms(x, weight).detach(), "result has no gradient"),
    ],
)
def test_a_wrong_gradient_stays_with_its_layer(kernel, text):
    report = failure_of(trained(stack(Norm(), Norm(kernel), Norm())))
    assert outcomes(report) == {"0": "pass", "2": "fail", "4": "pass"}
    assert text in report.first_failure.reason


def test_a_workspace_that_a_later_layer_overwrites():
    kernel = with_backward(shares=True)
    report = failure_of(trained(stack(Norm(kernel), Norm(kernel))))
    assert outcomes(report) == {"0": "fail", "2": "pass"}


def test_the_incoming_gradients_are_the_real_ones():
    kernel = with_backward(lambda x, weight: (x.clamp(-65504, 65504), weight))
    trained(stack(Norm(kernel))).check()
    failure_of(trained(stack(Norm(kernel)), scale=2**30))


def test_a_shared_layer_and_a_residual_do_not_mix_their_gradients():
    class AddNorm(PlainNorm):
        def forward(self, x, residual):
            total = x + residual
            return rms(total, self.weight), total, residual

    model = nn.ModuleList([AddNorm()])

    def run(x):
        y, total, _ = model[0](x.sin(), x)
        return sum(model[0](y.cos(), total))

    trained(model, {AddNorm: AddNorm.forward}, run=run).check()


@pytest.mark.parametrize("is_reentrant", [False, True])
@pytest.mark.parametrize("factor", [1, 1.01])
def test_under_a_checkpoint(is_reentrant, factor):
    model = stack(Norm(), Norm(with_backward(lambda x, weight: (factor * x, weight))))
    seen = trained(model, run=lambda x: checkpoint(model, x, use_reentrant=is_reentrant))
    assert outcomes(seen.report) == {"0": "pass", "2": "pass" if factor == 1 else "fail"}
    assert not seen.report.problems


def test_a_pass_that_wants_only_some_gradients():
    model, x = stack(Norm()), rows().requires_grad_()
    with opgate.watch(model, REFERENCES, backward=True) as seen:
        torch.autograd.grad(model(x).sum(), x)
    assert "not checked: the gradient of `weight`" in str(seen.check())


def test_a_function_and_no_backward_pass():
    model = stack(Norm())
    assert (
        "with their gradients"
        in trained(model, {"watch.layers.fused_rms": rms}).check().rows[0].reason
    )
    with opgate.watch(model, REFERENCES, backward=True) as seen:
        loss = model(rows()).sum()
    loss.backward()
    assert "no gradient was judged" in str(failure_of(seen))


def test_each_pass_through_a_call_is_judged():
    model = stack(Norm(with_backward(lambda x, weight: (x, 1.1 * weight))))
    with opgate.watch(model, REFERENCES, backward=True) as seen:
        loss = model(x := rows().requires_grad_()).square().sum()
        torch.autograd.grad(loss, x, retain_graph=True)
        loss.backward()
    assert "the gradient of `weight`" in failure_of(seen).first_failure.reason


def test_a_parameters_hook_and_a_later_thaw_are_not_the_kernels():
    model = stack(Norm(), Norm())
    model[0].weight.register_hook(lambda gradient: gradient / 2)
    model[2].weight.requires_grad_(False)
    with opgate.watch(model, REFERENCES, backward=True) as seen:
        model(rows()).sum().backward()
        model[2].weight.requires_grad_()
    assert outcomes(seen.check()) == {"0": "pass", "2": "pass"}
    assert model[2].weight.requires_grad


def test_a_gradient_that_comes_in_by_another_way_is_not_checked():
    class Router(PlainNorm):
        def forward(self, x):
            self.loss = (y := rms(x, self.weight)).square().mean()
            return y.softmax(-1)

    model = stack(Router(), Norm())
    references = REFERENCES | {Router: Router.forward}
    report = trained(model, references, run=lambda x: model(x) + model[0].loss).check()
    assert "a gradient came in otherwise than through a result (0)" in str(report)


def test_like_follows_a_weight_of_another_name():
    class Renamed(nn.Module):
        def __init__(self):
            super().__init__()
            self.gamma = PlainNorm().weight

        def forward(self, x):
            return rms(x, self.gamma)

    trained(stack(Renamed()), None, like=stack(PlainNorm())).check()
