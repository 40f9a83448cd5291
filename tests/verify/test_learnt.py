"""Sizes, values and dtypes that nobody has declared."""

import re

import pytest
import torch
from verify.verdicts import failed_names, norm_args, normal, opgate, rms_norm

LEARNT = "sizes,values,dtypes"


def product(a, b):
    return (a.float() @ b.float()).to(a.dtype)


def lookup(table, ids):
    return table[ids]


def mean_within(x, lengths):
    return torch.stack([row[:n].mean(0) for row, n in zip(x, lengths.tolist(), strict=True)])


def segment_sums(x, offsets):
    return torch.stack([part.sum(0) for part in x.split(offsets.diff().tolist())])


def gated(x, weight):
    gate, up = x.chunk(2, -1)
    return gate * up * weight


def floats(*shapes):
    return normal(torch.float32, *shapes)


def ragged():
    return *floats((3, 20, 8)), torch.tensor([5, 17, 9])


@pytest.mark.parametrize(
    ("reference", "args", "learnt"),
    [
        (product, lambda: floats((16, 16), (16, 16)), r"a \((\w), (?!\1)(\w)\), b \(\2, (?!\1|\2)"),
        (
            lookup,
            lambda: (*floats((40, 8)), torch.tensor([7, 3, 31, 3, 12])),
            r"table \((\w),.* \1$",
        ),
        (mean_within, ragged, r"x \((\w), (\w), \w\), lengths \(\1\) of lengths up to \2"),
        (segment_sums, lambda: (*floats((30, 8)), torch.tensor([0, 4, 19, 30])), r"of offsets"),
        (gated, lambda: floats((5, 32), (16,)), r"x \(\w, 2\*(\w)\), weight \(\1\)"),
    ],
)
def test_axes_and_roles_are_learnt_and_the_reference_passes(reference, args, learnt):
    report = opgate.verify(reference, reference, args(), probe=LEARNT)
    assert re.search(learnt, report.notes[0])
    assert sum(row.outcome == "pass" for row in report.rows) > 20


def test_a_dropped_tail_fails_at_other_sizes_and_is_found_again():
    def kernel(a, b):
        whole = a.shape[1] // 16 * 16
        return product(a[:, :whole], b[:whole])

    args = normal(torch.bfloat16, (8, 64), (64, 24))
    opgate.verify(kernel, product, args)
    name = failed_names(kernel, product, args, probe="sizes")[0]
    assert failed_names(kernel, product, args, only=[name]) == [name]
    opgate.verify(kernel, product, args, probe="sizes", assume=lambda a, b: len(b) % 16 == 0)


def test_a_softmax_without_its_maximum_fails_on_large_values():
    def kernel(x):
        return x.exp() / x.exp().sum(-1, keepdim=True)

    names = failed_names(kernel, lambda x: x.softmax(-1), floats((8, 32)), probe="values")
    assert "example@large:x" in names


def test_a_product_with_a_mask_fails_on_nan_beyond_the_lengths():
    def kernel(x, lengths):
        mask = torch.arange(x.shape[1]) < lengths[:, None]
        return (x * mask[..., None]).sum(1) / lengths[:, None]

    names = failed_names(kernel, mean_within, ragged(), probe="values")
    assert names == ["example@unread_nan:lengths"]


def test_a_widening_that_aliases_its_input_fails_in_float32():
    def kernel(x):
        return x.float().mul_(3).to(x.dtype)

    args = normal(torch.bfloat16, (8, 32))
    assert failed_names(kernel, lambda x: x * 3, args, probe="dtypes") == ["example@float32"]


def test_a_correct_norm_passes():
    def kernel(x, weight):
        wide = x.float()
        root = ((wide * wide).sum(-1, keepdim=True) / x.shape[-1] + 1e-6).sqrt()
        return (wide / root * weight).to(x.dtype)

    assert len(opgate.verify(kernel, rms_norm, norm_args(), probe=LEARNT).rows) > 30


def test_nothing_is_learnt_where_the_reference_ignores_an_argument():
    report = opgate.verify(
        lambda x, saved: -x, lambda x, saved: -x, floats((4, 8), (4,)), probe=LEARNT
    )
    assert "`saved`" in report.notes[0]
    assert [row.name for row in report.rows] == ["example"]
