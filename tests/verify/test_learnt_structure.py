"""Structures that an example shows only in part: masks, lengths, block scales and paddings."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from verify.verdicts import normal, opgate, text_of


def attend(q, k, v, hidden):
    return (q @ k.mT / 4).masked_fill(hidden, -torch.inf).softmax(-1) @ v


@pytest.mark.parametrize("is_causal", [False, True])
def test_a_causal_mask_is_tried_with_fewer_queries_than_keys(is_causal):
    def aligned(shift):
        def attention(q, k, v, causal):
            rows, columns = q.shape[-2], k.shape[-2]
            later = torch.ones(rows, columns).triu(1 + shift * (columns - rows)).bool()
            return attend(q, k, v, later & causal)

        return attention

    args = *normal(torch.float32, *[(2, 24, 16)] * 3), is_causal
    assert "`q.shape[1]`" in text_of(aligned(0), aligned(1), args, probe="sizes,values")


def test_a_mask_is_cut_to_other_lengths():
    def drops_the_tail(q, k, v, hidden):
        whole = max(k.shape[1] // 16 * 16, 1)
        return attend(q, k[:, :whole], v[:, :whole], hidden[..., :whole])

    padding = torch.arange(32) >= torch.tensor([32, 21])[:, None, None]
    args = *normal(torch.float32, *[(2, 32, 8)] * 3), torch.ones(32, 32).triu(1).bool() | padding
    assert "it fails when `k.shape[1]`" in text_of(drops_the_tail, attend, args, probe="sizes")


def test_two_tensors_of_equal_offsets_are_made_to_differ():
    def sums(x, offsets):
        return torch.stack([x[a:b].sum(0) for a, b in itertools.pairwise(offsets.tolist())])

    def reference(x, y, of_x, of_y):
        return sums(x, of_x) * sums(y, of_y)

    offsets = torch.tensor([0, 4, 19, 30])
    args = *normal(torch.float32, (30, 8), (30, 8)), offsets, offsets.clone()
    text = text_of(lambda x, y, a, b: reference(x, y, a, a), reference, args, probe="values")
    assert "reversed:of_y" in text


def test_a_number_may_change_the_size_of_the_result():
    def reference(x, weight, padding=1):
        return F.conv1d(x, weight, padding=padding)

    args = normal(torch.float32, (2, 4, 9), (6, 4, 3))
    text = text_of(lambda x, weight, padding=1: reference(x, weight), reference, args)
    assert "it fails when `padding` is" in text


def test_lengths_that_also_divide_stay_within_their_axis():
    def reference(x, lengths):
        mask = torch.arange(x.shape[1]) < lengths[:, None]
        return (x * mask[..., None]).sum(1) / lengths[:, None]

    def kernel(x, lengths):
        return torch.stack([row[:n].mean(0) for row, n in zip(x, lengths.tolist(), strict=True)])

    args = *normal(torch.float32, (3, 20, 8)), torch.tensor([5, 17, 9])
    assert "'lengths': 'B'" in opgate.verify(kernel, reference, args).spec


def test_block_scales_follow_their_axis_though_the_reference_takes_more():
    def reference(x, scales):
        return x * scales.repeat_interleave(32, 1)[:, : x.shape[1]]

    def kernel(x, scales):
        blocks = scales.flatten()[: len(x) * -(-x.shape[1] // 32)]
        return reference(x, blocks.view(len(x), -(-x.shape[1] // 32)))

    report = opgate.verify(kernel, reference, normal(torch.float32, (10, 128), (10, 4)))
    assert "'scales': 'A (B+31)/32'" in report.spec


def test_a_pass_names_the_sizes_and_values_that_were_kept():
    x, symmetric = normal(torch.float32, (5, 12), (12, 12))
    report = opgate.verify(torch.matmul, lambda x, w: x @ w, (x, symmetric + symmetric.T))
    assert "never varied: `x.shape[1]`, the values of `w`" in report.notes


def test_a_running_maximum_that_starts_at_zero_fails_in_the_examples_own_dtype():
    def kernel(x):
        powers = (x.float() - x.float().amax(-1, keepdim=True).clamp_min(0)).exp()
        return (powers / powers.sum(-1, keepdim=True)).to(x.dtype)

    args = normal(torch.bfloat16, (16, 64))
    assert "far_below:x" in text_of(kernel, lambda x: x.softmax(-1), args, skip="dtypes")
