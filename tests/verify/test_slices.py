"""Large examples, which are judged in slices where an axis is independent."""

import ctypes

import pytest
import torch
import torch.nn.functional as F
from verify.verdicts import failure_of, normal, opgate, rms_norm, text_of


@pytest.fixture(autouse=True)
def _small_slices(monkeypatch):
    monkeypatch.setattr("opgate.verifying.judges.LARGE", 2**10)
    monkeypatch.setattr("opgate.verifying.slices.SLICE", 2**10)


def most_elements_seen(reference, args):
    """By a run of the ensemble."""
    sizes = []

    def noted(*args):
        if "Watch" in str(torch.utils._python_dispatch._get_current_dispatch_mode()):
            sizes.append(args[0].numel())
        return reference(*args)

    opgate.verify(reference, noted, args, probe=False)
    return max(sizes)


def grouped_attention(q, k, v):
    return F.scaled_dot_product_attention(
        q, k.repeat_interleave(2, 1), v.repeat_interleave(2, 1), is_causal=True
    )


@pytest.mark.parametrize(
    ("reference", "shapes"),
    [
        (lambda x: x.softmax(-1), [(128, 128)]),
        (lambda x: x.softmax(0), [(128, 128)]),
        (lambda x, w: F.layer_norm(x, (128,), w), [(128, 128), (128,)]),
        (lambda x, w: F.conv1d(x, w), [(64, 4, 64), (4, 4, 3)]),
        (rms_norm, [(128, 128), (128,)]),
        (lambda x, y: x.add_(y).sum(-1), [(3, 100, 32), (3, 100, 32)]),
        (lambda a, b: (a @ b).T, [(512, 32), (32, 32)]),
        (grouped_attention, [(2, 16, 16, 16), (2, 8, 16, 16), (2, 8, 16, 16)]),
    ],
)
def test_an_independent_axis_is_found(reference, shapes):
    args = normal(torch.float32, *shapes)
    assert most_elements_seen(reference, args) <= args[0].numel() * 5 / 8
    failure_of(lambda *x: reference(*x) * 1.001, reference, args)


@pytest.mark.parametrize(
    "reference",
    [
        lambda x: x / x.abs().max().clamp(min=10),
        lambda x: x * 2 if x.max() > 50 else x,
        lambda x: x.cumsum(0).cumsum(1),
        lambda x: x.softmax(1) + 1e-4 * torch.arange(len(x))[:, None],
        lambda x: x.softmax(1) / len(x),
        lambda x: x.softmax(1).roll(1, 0),
        lambda x: x.softmax(1) + 1e-3 * x.mean(0),
        lambda x: torch.cat([x[:100], -x[100:]]).softmax(1),
        lambda x: x.softmax(1).tril(100),
        lambda x: x @ x.T,
        lambda x: (x + torch.full_like(x, -1e9).tril(-32)).softmax(1),
        lambda x: x + 1e-4 * F.avg_pool2d(x[None], 3, 1, 1)[0],
        lambda x: x.softmax(1) + 1e-4 * F.pad(x, (0, 0, 1, -1)).softmax(1),
        lambda x: x.softmax(1) * (2 if len(x) > 100 else 1),
        lambda x: (x * 2 if x.numel() > 10_000 else x).softmax(1),
    ],
)
def test_a_reference_that_joins_its_rows_runs_whole(reference):
    (x,) = normal(torch.float32, (128, 128))
    x[120, 7] = 60
    assert most_elements_seen(reference, (x,)) == x.numel()


def test_a_reference_with_raw_pointers_meets_no_guessed_shapes():
    shapes = set()

    def reference(x, out):
        source, target = x.data_ptr(), out.data_ptr()
        shapes.add((x.shape, out.shape))
        ctypes.memmove(target, source, min(x.nbytes, out.nbytes))

    opgate.verify(reference, reference, normal(torch.float32, (128, 128), (128, 128)), probe=False)
    assert shapes == {((128, 128), (128, 128))}


def test_a_write_that_another_argument_sees_is_not_sliced():
    (x,) = normal(torch.float32, (129, 128))
    assert most_elements_seen(lambda a, b: a.mul_(2) + b, (x[1:], x[:-1])) == 128 * 128


def test_a_fault_in_a_late_slice_is_named_by_the_whole_tensors_indices():
    def kernel(x):
        y = x.softmax(-1)
        y[1, 77] = 0
        return y

    text = text_of(kernel, lambda x: x.softmax(-1), normal(torch.bfloat16, (2, 100, 64)))
    assert "only row 77" in text
    assert "worst: result[1, 77, " in text
