"""Sizes, values and dtypes that nobody has declared."""

import re

import pytest
import torch
from verify.verdicts import failed_names, failure_of, norm_args, normal, opgate, rms_norm, text_of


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


def evaluated(text, name):
    names = {}
    exec(text, names)
    return names[name]


def names_in(report):
    return [row.name.partition("@")[2] for row in report.rows if row.outcome == "pass"]


@pytest.mark.parametrize(
    ("reference", "args", "learnt"),
    [
        (product, lambda: floats((16, 16), (16, 16)), {"a": "A B", "b": "B C"}),
        (
            lookup,
            lambda: (*floats((40, 8)), torch.tensor([7, 3, 31, 3, 12])),
            {"table": "A B", "ids": {"shape": "C", "indexes": "A"}},
        ),
        (mean_within, ragged, {"x": "A B C", "lengths": {"shape": "A", "lengths": "B"}}),
        (
            segment_sums,
            lambda: (*floats((30, 8)), torch.tensor([0, 4, 19, 30])),
            {"x": "A B", "offsets": {"shape": "C", "offsets": "A"}},
        ),
        (gated, lambda: floats((5, 32), (16,)), {"x": "A 2*B", "weight": "B"}),
    ],
)
def test_the_spec_is_learnt_and_can_be_given_back(reference, args, learnt):
    report = opgate.verify(reference, reference, args())
    spec = evaluated(report.spec, "Spec")
    assert spec.tensors == learnt
    assert 50 < len(names_in(report)) < 180
    assert len({row.details["tensor_view_shapes"] for row in report.rows}) < 40
    assert len(names_in(opgate.verify(reference, reference, args(), spec=spec))) > 50


def drops_the_tail(a, b):
    whole = a.shape[1] // 16 * 16
    return product(a[:, :whole], b[:whole])


def product_args():
    return normal(torch.bfloat16, (8, 64), (64, 24))


def test_a_failure_is_shrunk_and_says_how_to_repeat_it_or_leave_it_out():
    call = drops_the_tail, product, product_args()
    opgate.verify(*call, probe=False)
    text = text_of(*call)
    assert text.count("FAIL ") == 1
    assert "it fails when `a.shape[1]` is no multiple of 16; passes at 16" in text
    assert "`a` has the shape (1, 1), not (8, 64)" in text
    name = re.search("only='(.*)'", text)[1]
    assert failed_names(*call, only=name) == [name]
    assume = evaluated(re.search("assume=.*", text)[0], "assume")
    assert len(names_in(opgate.verify(*call, assume=assume))) > 50


def test_a_length_at_a_pages_edge_is_named():
    def kernel(x, lengths):
        return mean_within(x, lengths - (lengths % 16 == 0).long() * (lengths > 0))

    args = *floats((3, 70, 8)), torch.tensor([5, 67, 9])
    text = text_of(kernel, mean_within, args)
    assert "fails when `lengths[0]` is a multiple of 16; passes at 15 and 17" in text


def test_only_a_deliberate_refusal_is_a_skip():
    def checked(a, b):
        assert len(b) % 16 == 0, "K must be a multiple of 16"
        return product(a, b)

    def slips(a, b):
        [0][len(b) % 16]
        return product(a, b)

    assert "the kernel refuses it (Assert" in str(opgate.verify(checked, product, product_args()))
    assert "IndexError" in text_of(slips, product, product_args())

    class Spec:
        tensors = {"a": "M K", "b": "K N"}

    assert "K must be a multiple" in text_of(checked, product, product_args(), spec=Spec)


@pytest.mark.parametrize(
    "rule",
    [{"constraints": {"whole tiles": lambda K: K % 16 == 0}}, {"axes": {"K": {"multiple": 16}}}],
)
def test_a_partial_declaration_steers_its_axis_and_leaves_the_rest_to_be_learnt(rule):
    seen = set()

    def kernel(a, b):
        seen.add(b.shape)
        return drops_the_tail(a, b)

    spec = type("Spec", (), {"tensors": {"a": "M K"}} | rule)
    opgate.verify(kernel, product, product_args(), spec=spec)
    assert min(len(set(sizes)) for sizes in zip(*seen, strict=True)) > 5


def test_a_pass_names_what_went_untested():
    report = opgate.verify(rms_norm, rms_norm, norm_args(), skip=["sizes", "large"])
    assert "untested: sizes, since skip= holds 'sizes'" in report.notes
    assert not any(re.search(r"[AB]=|large", name) for name in names_in(report))


def test_a_softmax_without_its_maximum_fails_on_large_values():
    def kernel(x):
        return x.exp() / x.exp().sum(-1, keepdim=True)

    text = text_of(kernel, lambda x: x.softmax(-1), floats((8, 32)))
    assert "it fails when `x` is many times larger" in text
    assert 'skip="large:x"' in text


@pytest.mark.parametrize("least", [-8, -12])
def test_a_float32_softmax_may_not_drop_its_small_terms(least):
    def kernel(x):
        gaps = x - x.amax(-1, keepdim=True)
        return gaps.masked_fill(gaps < least, -torch.inf).softmax(-1)

    names = failed_names(kernel, lambda x: x.softmax(-1), floats((8, 128)))
    assert all("large:x" in name or "vast:x" in name for name in names)


def test_a_float32_softmax_may_cancel_digits_on_large_values():
    def kernel(x):
        return (x - x.logsumexp(-1, keepdim=True)).exp()

    report = opgate.verify(kernel, lambda x: x.softmax(-1), floats((8, 128)))
    assert any("rougher" in row.reason for row in report.rows)


def test_a_references_underflow_excuses_no_error_elsewhere():
    def silu(x):
        return torch.nn.functional.silu(x)

    args = floats((8, 128))
    names = failed_names(lambda x: torch.where(x > 6, x, silu(x)), silu, args)
    assert any("large:x" in name for name in names)
    report = opgate.verify(silu, silu, args)
    assert any("as written" in row.reason for row in report.rows)


def test_a_kernel_may_get_its_numbers_in_float32():
    def average(mean, x, beta):
        return beta * mean + (1 - beta) * x * x

    def given(dtype):
        return lambda mean, x, beta: average(mean, x, torch.tensor(beta).to(dtype).item())

    args = (torch.zeros(8, 128), *floats((8, 128)), 0.999)
    opgate.verify(given(torch.float32), average, args)
    opgate.verify(average, average, args)
    assert "example" in failed_names(given(torch.float16), average, args)


def test_a_product_with_a_mask_fails_on_nan_beyond_the_lengths():
    def kernel(x, lengths):
        mask = torch.arange(x.shape[1]) < lengths[:, None]
        return (x * mask[..., None]).sum(1) / lengths[:, None]

    assert all("unread_nan" in name for name in failed_names(kernel, mean_within, ragged()))


def test_a_state_that_is_overwritten_may_hold_nan():
    def reference(state, x):
        state[1:] = state[:1] + x

    def kernel(state, x):
        state[1:] = state[1:] * 0 + (state[:1] + x)

    args = normal(torch.bfloat16, (40, 512), (512,))
    assert "unread_nan" in failed_names(kernel, reference, args)[0]


def test_a_widening_that_aliases_its_input_fails_in_float32():
    def kernel(x):
        return x.float().mul_(3).to(x.dtype)

    args = normal(torch.bfloat16, (8, 32))
    assert failed_names(kernel, lambda x: x * 3, args, probe="dtypes")[0].endswith("float32")


def test_a_default_that_both_sides_have_is_flipped():
    def reference(x, flip=False):
        return -x if flip else x + 0

    assert "`flip` is True, not False" in text_of(
        lambda x, flip=False: x + 0, reference, floats((9, 8))
    )


def test_a_fast_path_is_tried_with_strides():
    def kernel(x):
        return -(x.as_strided(x.shape, (128, 1)) if x.stride(1) == 1 and x.shape[1] == 128 else x)

    names = failed_names(kernel, lambda x: -x, floats((8, 48)))
    assert all("B=128+padded_rows" in name for name in names)


def test_offsets_beyond_31_bits_are_thorough():
    def kernel(table, ids):
        starts = ids * table.stride(0) % 2**31 // max(table.stride(0), 1)
        return table[starts if len(table) > 2**20 else ids]

    args = *floats((40, 64)), torch.tensor([7, 3, 31, 3, 12])
    opgate.verify(kernel, lookup, args)
    report = failure_of(kernel, lookup, args, probe="thorough").report
    assert all("huge" in row.name for row in report.rows if row.failed)


def test_an_argument_may_be_named_grad_output():
    def backward(grad_output, x):
        return grad_output * x

    args = floats((8, 32), (8, 32))
    assert "large:grad_output" in names_in(opgate.verify(backward, backward, args))
    with pytest.raises(ValueError, match="grad_output names an incoming gradient"):
        opgate.verify(backward, backward, args, backward=True)


def test_nothing_is_learnt_where_the_reference_ignores_an_argument():
    report = opgate.verify(lambda x, saved: -x, lambda x, saved: -x, floats((4, 8), (4,)))
    assert re.search("untested: sizes, .*`saved`", str(report))
    assert report.spec == ""
