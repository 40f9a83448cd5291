"""nn.Modules on either side."""

import copy
import functools
import types

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from verify.verdicts import failure_of, normal, opgate, text_of

(X,) = normal(torch.float32, (32, 8))


class FusedBatchNorm(nn.BatchNorm1d):
    correction = 1

    def forward(self, x):
        assert len(x)
        self.running_mean = self.running_mean.lerp(x.detach().mean(0), 0.1)
        self.running_var.lerp_(x.detach().var(0, correction=self.correction), 0.1)
        self.num_batches_tracked += 1
        self.calls = getattr(self, "calls", 0) + 1
        return F.batch_norm(x, None, None, self.weight, self.bias, training=True)


def snapshot(module):
    return {
        name: (id(each), each.data_ptr(), each.tolist(), each.grad)
        for name, each in module.state_dict(keep_vars=True).items()
    }, list(vars(module))


@pytest.mark.parametrize("backward", [False, True])
def test_a_buffer_that_changes_is_judged_and_the_modules_stay_as_they_were(backward):
    kernel, reference = FusedBatchNorm(8), nn.BatchNorm1d(8)
    before = snapshot(kernel), snapshot(reference)
    report = opgate.verify(kernel, reference, (X,), backward=backward)
    assert ("example@carried_state", "pass") in [(row.name, row.outcome) for row in report.rows]
    kernel.correction = 0
    assert text_of(kernel, reference, (X,), backward=backward).startswith(
        "FAIL example: running_var: "
    )
    del kernel.correction
    assert (snapshot(kernel), snapshot(reference)) == before


def test_one_module_may_stand_on_both_sides_or_behind_a_function():
    norm = nn.BatchNorm1d(8)
    before, mean, variance = snapshot(norm), norm.running_mean, norm.running_var
    opgate.verify(norm, norm, (X,))
    opgate.verify(lambda x: norm(x), norm.forward, (X,))
    opgate.verify(functools.partial(nn.Module.__call__, norm), lambda x: norm(x), (X,))
    opgate.verify(lambda module, x: module(x), lambda module, x: module(x), (norm, X))
    report = opgate.verify(lambda x: F.batch_norm(x, mean, variance, training=True), norm, (X,))
    assert "num_batches_tracked, of which the kernel has no counterpart" in report.unchecked
    assert "running_mean: " in text_of(
        lambda x: F.batch_norm(x, None, None, norm.weight, training=True), norm, (X,)
    )
    assert snapshot(norm) == before


class Scale(nn.Module):
    def __init__(self, name):
        super().__init__()
        self.name = name
        self.register_parameter(name, nn.Parameter(torch.randn(8)))

    def forward(self, x):
        return x * getattr(self, self.name)


@pytest.mark.parametrize("name", ["weight", "gamma"])
def test_modules_with_different_weights_get_a_sentence(name):
    kernel, reference = Scale(name), Scale("weight")
    failure = failure_of(kernel, reference, (X,))
    assert "the two modules have different weights, in weight; make them equal" in str(failure)
    assert "worst" not in str(failure)
    getattr(kernel, name).data.copy_(reference.weight)
    outputs = opgate.verify(kernel, reference, (X,), backward=True).rows[0].details["outputs"]
    assert "the gradient of `weight`" in [each["name"] for each in outputs]


def test_a_kernel_must_leave_its_parameters_alone_but_may_have_buffers_of_its_own():
    def forward(self, x):
        self.workspace.copy_(x)
        result = self.workspace * self.weight
        self.weight.data.mul_(self.decay)
        return result

    reference = Scale("weight")
    kernel = copy.deepcopy(reference)
    kernel.register_buffer("workspace", torch.zeros(32, 8))
    kernel.forward, kernel.decay = types.MethodType(forward, kernel), 1
    opgate.verify(kernel, reference, (X,))
    kernel.decay = 0.5
    assert "the kernel changes weight" in text_of(kernel, reference, (X,))
    assert torch.equal(kernel.weight, reference.weight)
    assert not kernel.workspace.any()


class Appends(nn.Module):
    def __init__(self, slot=0, step=1, factor=1):
        super().__init__()
        self.cache, self.position, self.last = [torch.zeros(4, 8)], 0, None
        self.faults = slot, step, factor

    def forward(self, x):
        slot, step, factor = self.faults
        self.cache[0][self.position + slot] = x[0]
        self.position += step
        self.last = x * factor
        return -x


@pytest.mark.parametrize(
    ("fault", "label"),
    [({"slot": 1}, "cache[0]"), ({"step": 2}, "position"), ({"factor": 2}, "last")],
)
def test_state_in_plain_attributes_is_judged(fault, label):
    kernel = Appends(**fault)
    opgate.verify(Appends(), Appends(), (X,))
    assert text_of(kernel, Appends(), (X,)).startswith(f"FAIL example: {label}: ")
    assert (kernel.position, kernel.last, kernel.cache[0].any()) == (0, None, False)


def test_tensors_and_modules_that_both_functions_refer_to_count_as_inputs():
    def write(x, cache, row):
        cache[row] = x[0]
        return -x

    cache, weight = torch.zeros(4, 8), torch.randn(8, requires_grad=True)
    writers = [functools.partial(write, cache=cache, row=row) for row in (0, 1)]
    assert "FAIL example: cache: " in text_of(*writers, (X,))
    assert not cache.any()
    text = text_of(lambda x: x * weight.detach(), lambda x: x * weight, (X,), backward=True)
    assert "the gradient of `weight`: the kernel gives none" in text
    holder = types.SimpleNamespace(norm=nn.BatchNorm1d(8))
    opgate.verify(lambda x: holder.norm(x), lambda x: holder.norm(x), (X,))
    assert holder.norm.num_batches_tracked == 0


def test_the_reference_may_hold_the_weights_in_another_dtype_or_form():
    class Turned(nn.Linear):
        def forward(self, x):
            return x @ self.weight

    kernel = nn.Linear(8, 8, bias=False).bfloat16()
    wide, turned = copy.deepcopy(kernel).float(), Turned(8, 8, bias=False).bfloat16()
    turned.weight.data.copy_(kernel.weight.T)
    opgate.verify(kernel, lambda x: wide(x.float()), (X.bfloat16(),), backward=True)
    assert "gradient of `weight`" in str(
        opgate.verify(turned, kernel, (X.bfloat16(),), backward=True).unchecked
    )


def test_the_callers_backward_pass_still_runs_and_a_lazy_module_is_refused():
    table, index = nn.Embedding(9, 8, max_norm=1.0), torch.arange(4)
    loss = table.weight.square().sum()
    opgate.verify(table, table, (index,))
    loss.backward()
    with pytest.raises(ValueError, match="call the module once first"):
        opgate.verify(torch.neg, nn.LazyLinear(3), (X,))


def test_a_kernels_own_tensors_carry_over_from_launch_to_launch():
    class Sums(nn.Module):
        def __init__(self, clears, copies):
            super().__init__()
            self.total, self.clears, self.copies = torch.zeros(8), clears, copies

        def forward(self, x):
            total = (self.total.zero_() if self.clears else self.total).add_(x.sum(0))
            return total.clone() if self.copies else total

    def reference(x):
        return x.sum(0)

    opgate.verify(Sums(clears=True, copies=True), reference, (X,))
    assert "in a second launch" in text_of(Sums(clears=False, copies=True), reference, (X,))
    assert "an earlier call" in text_of(Sums(clears=True, copies=False), reference, (X,))


class TestOfAClass:
    def slow_twin(self, x):
        return self.slow(x)

    def fast_twin(self, x):
        return self.fast(x)

    def test_each_side_has_the_attributes_that_it_names(self):
        self.slow, self.fast = nn.BatchNorm1d(8), FusedBatchNorm(8)
        for sides in (
            (lambda x: self.fast(x), lambda x: self.slow(x)),
            (self.fast_twin, self.slow_twin),
        ):
            self.fast.correction = 1
            opgate.verify(*sides, (X,), backward=True)
            self.fast.correction = 0
            assert "running_var: " in text_of(*sides, (X,))


def test_an_optimizer_is_judged_and_put_back():
    def stepper(momentum):
        parameter = nn.Parameter(X.clone())
        optimizer = torch.optim.SGD([parameter], 0.1, momentum)

        def step(gradient):
            for _ in range(2):
                optimizer.param_groups[0]["params"][0].grad = gradient
                optimizer.step()

        return step, optimizer

    (kernel, optimizer), (reference, _) = stepper(0.9), stepper(0.9)
    opgate.verify(kernel, reference, (X.flip(0),))
    assert "params[0]: " in text_of(stepper(0.8)[0], reference, (X.flip(0),))
    assert not optimizer.state


def test_what_a_module_caches_must_stay_right():
    class Caches(nn.Module):
        first = None

        def forward(self, x):
            self.first = x[0].clone() if self.first is None else self.first
            return x - self.first

    kernel = Caches()
    assert "after a call with other data" in text_of(
        kernel, lambda x: x - x[0], (X,), probe="procedures"
    )
    assert "first" not in vars(kernel)


@pytest.mark.parametrize(
    "mode", [torch.no_grad, torch.inference_mode, functools.partial(torch.autocast, "cpu")]
)
def test_modules_run_in_the_callers_mode(mode):
    def modes():
        return (
            torch.is_grad_enabled(),
            torch.is_inference_mode_enabled(),
            torch.is_autocast_enabled("cpu"),
        )

    seen = set()
    with mode():
        reference = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8))
        kernel, x = copy.deepcopy(reference), X * 1
        kernel.register_forward_hook(lambda *_: seen.add(modes()))
        expected = reference(x)
        opgate.verify(kernel, reference, (x,))
        assert seen == {modes()}
        assert torch.equal(reference(x), expected)
