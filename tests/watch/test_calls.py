"""Which calls are judged, on what inputs, and what is kept of them."""

import gc
import threading
from dataclasses import dataclass, field

import pytest
import torch
from torch import nn
from watch.layers import (
    REFERENCES,
    WIDTH,
    Norm,
    failure_of,
    opgate,
    outcomes,
    rms,
    rows,
    saturating_rms,
    stack,
    watched,
)


class Memory(nn.Module):
    """It keeps rows in a buffer, in a growing attribute, and in its caller's tensor."""

    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(WIDTH))
        self.past, self.count = None, 0

    def forward(self, x, cache):
        self.total += x[0]
        self.past = x if self.past is None else torch.cat([self.past, x])
        cache[self.count] = x[0]
        self.count += 1
        return self.total + self.past.mean(0) + cache[: self.count].sum(0)


class FusedMemory(Memory):
    def __init__(self, fault=""):
        super().__init__()
        self.fault = fault

    def forward(self, x, cache):
        result = super().forward(x, cache)
        if self.count == 5:
            exec(self.fault)
        return result


def remembering(fault, **options):
    model, cache = nn.ModuleList([FusedMemory(fault)]), torch.zeros(12, WIDTH)
    with opgate.watch(model, every=1, **options) as seen:
        results = [model[0](rows(1, seed), cache) for seed in range(8)]
    return seen, results


WAYS = [{"references": {FusedMemory: Memory.forward}}, {"like": nn.ModuleList([Memory()])}]


@pytest.mark.parametrize("way", WAYS)
def test_state_is_as_the_call_found_it_and_the_model_keeps_its_own(way):
    seen, results = remembering("", **way)
    assert seen.check().rows[0].details["site"]["judged"] == 8
    plain, cache = Memory(), torch.zeros(12, WIDTH)
    assert all(torch.equal(each, plain(rows(1, seed), cache)) for seed, each in enumerate(results))
    assert way.get("like", [Memory()])[0].past is None


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("fault", "text"),
    [
        ("self.total[3] += 0.01", "total"),
        ("self.past = self.past.flip(0)", "past"),
        ("self.count += 1", "count"),
        ("cache[11, 0] = 1", "cache"),
        ("x.numpy()[0, 0] = 1", "the kernel changes x"),
    ],
)
def test_wrong_state_fails_in_the_step_that_wrote_it(way, fault, text):
    report = failure_of(remembering(fault, **way)[0])
    assert report.step == 5
    assert text in report.first_failure.reason


def test_a_kernel_may_destroy_its_scratch():
    def in_place(x, weight):
        return x.copy_(rms(x, weight))

    model = stack(Norm(in_place))
    assert "pass scratch='x'" in str(failure_of(watched(model, [rows()])))
    watched(model, [rows()], scratch=["x", "of_another_kernel"]).check()


def test_an_object_that_holds_no_tensor_yet_is_copied_too():
    @dataclass
    class Cache:
        keys: list = field(default_factory=list)

    class Layer(nn.Module):
        def forward(self, x, cache):
            cache.keys.append(2 * x)
            return torch.stack(cache.keys).sum(0)

    layer, cache = Layer(), Cache()
    with opgate.watch(layer, {Layer: Layer.forward}, every=1) as seen, torch.inference_mode():
        for seed in range(3):
            layer(rows(2, seed), cache)
    assert outcomes(seen.check()) == {"the model": "pass"}
    assert len(cache.keys) == 3


def test_nan_is_blamed_on_the_layer_that_made_it():
    model = stack(Norm(lambda x, weight: rms(x, weight).log()), Norm())
    assert outcomes(failure_of(watched(model, [rows()]))) == {"0": "fail", "2": "skip"}


def test_the_first_failure_in_time_leads():
    def late(x, weight):
        return rms(x, weight) * (1 + 0.1 * (len(x) > 4))

    model = stack(Norm(late), Norm(lambda x, weight: rms(x, weight) + 0.1))
    report = failure_of(watched(model, [rows(4), rows(5)]))
    assert (report.first_failure.name, report.step) == ("2", 1)
    assert [row.details["site"]["step"] for row in report.rows] == [2, 1]


def test_a_random_reference_is_no_pass():
    model = nn.Sequential(nn.Dropout())
    report = failure_of(watched(model, [rows()], {nn.Dropout: nn.Dropout.forward}))
    assert "the reference is random" in str(report)


def judged(inputs, **options):
    return watched(stack(Norm()), inputs, **options).check().rows[0].details["site"]["judged"]


def test_the_sample_thins_unless_every_is_given():
    assert judged([rows()] * 100) == 7
    assert judged([rows()] * 20, every=1) == 20
    assert judged([rows()] * 20, every=5) == 4


@pytest.mark.parametrize("start", [3, 17, 33, 50])
def test_a_fault_that_stays_is_found_by_twice_its_first_call(start):
    calls = []

    def kernel(x, weight):
        calls.append(1)
        return rms(x, weight) * (1.01 if len(calls) >= start else 1)

    assert start <= failure_of(watched(stack(Norm(kernel)), [rows()] * 100)).step < 2 * start


def with_value(value):
    x = rows()
    x[1, 2] = value
    return x


@pytest.mark.parametrize(
    ("unusual", "kernel"),
    [
        (with_value(300), saturating_rms),
        (with_value(-300), saturating_rms),
        (rows() / 1000, lambda x, weight: nn.functional.rms_norm(x, [WIDTH], weight, 1.001e-6)),
        (with_value(torch.nan), lambda x, weight: rms(x, weight).nan_to_num()),
        (rows(9), lambda x, weight: torch.cat([rms(x[:8], weight), x[8:]])),
        (rows().T.contiguous().T, lambda x, weight: rms(x.as_strided(x.shape, (WIDTH, 1)), weight)),
    ],
)
def test_one_unusual_call_among_many_is_judged(unusual, kernel):
    inputs = [rows()] * 40 + [unusual] + [rows()] * 5
    assert failure_of(watched(stack(Norm(kernel)), inputs)).step == 41


def test_a_long_run_keeps_no_more_tensors_than_a_short_one():
    def tensors_after(calls):
        seen = watched(stack(Norm()), [rows()] * calls, every=1)
        gc.collect()
        return seen, sum(type(each) is torch.Tensor for each in gc.get_objects())

    assert tensors_after(5)[1] == tensors_after(50)[1]


def test_a_growing_length_keeps_no_more_calls():
    def tensors_after(steps):
        model = torch.nn.Sequential(torch.nn.Softmax(-1))
        with opgate.watch(model, {torch.nn.Softmax: lambda _, x: x.softmax(-1)}) as seen:
            for length in range(2, 2 + steps):
                model(torch.randn(4, length))
        gc.collect()
        return seen.check(), seen, sum(type(each) is torch.Tensor for each in gc.get_objects())

    assert tensors_after(5)[-1] == tensors_after(50)[-1]


def test_threads_that_share_a_model_get_their_own_results():
    model, found = stack(Norm()), {}
    wanted = {seed: model(rows(4, seed)) for seed in range(4)}

    def run(seed):
        found[seed] = [model(rows(4, seed)) for _ in range(5)]

    with opgate.watch(model, REFERENCES, every=1) as seen:
        threads = [threading.Thread(target=run, args=[seed]) for seed in wanted]
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, threads))
    assert all(torch.equal(each, wanted[seed]) for seed in wanted for each in found[seed])
    assert seen.check().rows[0].details["site"]["judged"] == 20


def test_under_autocast():
    model = stack(Norm(), Norm())
    references = {nn.Linear: lambda layer, x: x @ layer.weight.T + layer.bias.bfloat16()}
    with torch.autocast("cpu", torch.bfloat16):
        seen = watched(model, [rows()], references)
    assert outcomes(seen.check()) == {"1": "pass", "3": "pass"}


@pytest.mark.parametrize("option", ["other", 0.1, True])
def test_a_call_with_a_new_option_is_judged(option):
    class Layer(nn.Module):
        def forward(self, x, option):
            return x + (option not in ("usual", 1.5, False))

    layer, usual = Layer(), {str: "usual", float: 1.5, bool: False}[type(option)]
    with opgate.watch(layer, {Layer: lambda _, x, option: x + 0}) as seen:
        for each in [usual] * 20 + [option]:
            layer(rows(), each)
    assert failure_of(seen).step == 21
