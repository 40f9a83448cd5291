"""Ties, thresholds and boundaries: each right answer passes, and what follows must fit it."""

import pytest
import torch
from user_kernels.first.common import top_k
from user_kernels.zoo import normal, row_of


def outcome(kernel, reference, *args):
    return row_of(kernel, reference, args).outcome


def tied(*shape):
    torch.manual_seed(0)
    return torch.randint(-8, 8, shape).bfloat16() / 4


def last_wins(x, k):
    return top_k(x, k, last_wins=True)


def test_any_of_the_tied_indices_is_right_but_only_once():
    def reference(x):
        return x.topk(5)

    def repeats(x):
        values, indices = last_wins(x, 5)
        return values, indices.where(values != values[:, :1], indices[:, :1])

    def one_too_low(x):
        values, indices = last_wins(x, 5)
        indices[3, 4] = x[3].argmin()
        return values, indices

    x = tied(16, 200)
    assert row_of(lambda x: last_wins(x, 5), reference, (x,)).level == "float32"
    assert outcome(lambda x: top_k(x, 5), reference, x) == "pass"
    assert outcome(repeats, reference, x) == "fail"
    assert outcome(one_too_low, reference, x) == "fail"


@pytest.mark.parametrize("dim", [0, 1, None])
def test_argmax_may_name_any_of_the_largest(dim):
    def kernel(x, below=0):
        rows = x.flatten()[None] if dim is None else x.movedim(dim, -1)
        return last_wins(rows.where(rows < rows.max() + 1 - below, -9), 1)[1].squeeze()

    x = tied(40, 50)
    assert outcome(kernel, lambda x: x.argmax(dim), x) == "pass"
    assert outcome(lambda x: kernel(x, 1), lambda x: x.argmax(dim), x) == "fail"


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.int64])
def test_a_sort_is_stable_only_where_the_reference_asks_for_that(dtype):
    x = (tied(4, 300) * 4).to(dtype)

    def unstable(x):
        return last_wins(x, 300)[1]

    assert outcome(unstable, lambda x: x.argsort(descending=True), x) == "pass"
    assert outcome(lambda x: unstable(x)[:, :7], lambda x: (-x).argsort()[:, :7], x) == "pass"
    assert outcome(unstable, lambda x: x.argsort(descending=True, stable=True), x) == "fail"


def test_an_unsorted_top_k_may_come_in_any_order():
    def backwards(x):
        return tuple(each.flip(-1) for each in x.topk(6))

    (x,) = normal(torch.float32, (8, 64))
    assert outcome(backwards, lambda x: x.topk(6, sorted=False), x) == "pass"
    assert outcome(backwards, lambda x: x.topk(6), x) == "fail"


def test_what_follows_a_tie_must_fit_the_choice():
    def gather(x, table, choose=lambda x, k: x.topk(k), named=None):
        ids = choose(x, 2)[1]
        return table[ids].sum(1), ids if named is None else named(x, 2)[1]

    args = tied(32, 40), *normal(torch.bfloat16, (40, 24))
    assert outcome(lambda *a: gather(*a, last_wins), gather, *args) == "pass"
    assert outcome(lambda *a: gather(*a, last_wins, top_k), gather, *args) == "fail"


def test_a_hidden_choice_is_found_row_by_row():
    def mix(x, table, choose=lambda x, k: x.topk(k)):
        return table[choose(x, 2)[1]].float().sum(1).to(x.dtype)

    def by_parity(x, k):
        odd = torch.arange(len(x))[:, None] % 2 == 1
        return None, last_wins(x, k)[1].where(odd, top_k(x, k)[1])

    def blends(x, table):
        return ((mix(x, table, last_wins).float() + mix(x, table, top_k).float()) / 2).to(x.dtype)

    args = tied(64, 8), *normal(torch.bfloat16, (8, 24))
    assert outcome(lambda *a: mix(*a, by_parity), mix, *args) == "pass"
    assert outcome(blends, mix, *args) == "fail"


def test_a_filter_may_keep_any_tied_tokens_but_no_more_than_k():
    def keep(x, choose=lambda x, k: x.topk(k)):
        return torch.full_like(x, -torch.inf).scatter(1, choose(x, 20)[1], choose(x, 20)[0])

    def shuffled(x, k):
        ids = (x.float() + torch.rand(x.shape) / 100).topk(k)[1]
        return x.gather(1, ids), ids

    def all_tied(x):
        return x.masked_fill(x < x.topk(20)[0][:, -1:], -torch.inf)

    x = tied(8, 1000)
    assert outcome(lambda x: keep(x, shuffled), keep, x) == "pass"
    assert outcome(all_tied, keep, x) == "fail"


def test_a_near_tie_may_go_either_way_only_within_rounding():
    def reference(x, w):
        return (x @ w).argmax(-1)

    args = normal(torch.bfloat16, (2000, 64), (64, 64))
    assert not torch.equal(reference(*args), reference(*(each.float() for each in args)))
    assert outcome(reference, reference, *args) == "pass"
    assert outcome(lambda x, w: reference(x.float(), w.float()), reference, *args) == "pass"
    assert outcome(lambda x, w: reference(x[:, 1:], w[1:]), reference, *args) == "fail"


def test_a_threshold_may_go_either_way_and_the_shape_with_it():
    def select(a, b, limit=1.0):
        product = a * b + a
        return product[product > limit], (product > limit).nonzero()

    def wide(a, b):
        values, places = select(a.float(), b.float())
        return values.to(a.dtype), places

    args = normal(torch.bfloat16, (50, 100), (50, 100))
    assert select(*args)[0].shape != wide(*args)[0].shape
    assert outcome(select, select, *args) == "pass"
    assert outcome(wide, select, *args) == "pass"
    assert outcome(lambda a, b: select(a, b, 1.1), select, *args) == "fail"
    assert outcome(lambda a, b: [each[:-1] for each in wide(a, b)], select, *args) == "fail"


def test_a_threshold_on_given_values_is_exact():
    x = tied(16, 16)
    assert outcome(lambda x: x * (x > 0.5), lambda x: x * (x > 0.5), x) == "pass"
    assert outcome(lambda x: x * (x >= 0.5), lambda x: x * (x > 0.5), x) == "fail"
    assert outcome(lambda x: (x + 0.5).floor(), torch.round, x) == "fail"


@pytest.mark.parametrize("bend", [torch.relu, torch.relu_, lambda x: x.clamp(-4, 4)])
def test_a_value_just_behind_a_bend_may_cross_it(bend):
    def reference(x, w, bias):
        return bend(x @ w + bias)

    def split(x, w, bias):
        return bend(sum(a @ b for a, b in zip(x.chunk(4, 1), w.chunk(4), strict=True)) + bias)

    args = normal(torch.bfloat16, (700, 64), (64, 700), (700,))
    assert outcome(split, reference, *args) == "pass"
    assert outcome(lambda *a: reference(*a) + 0.01, reference, *args) == "fail"


def test_thresholds_whose_effects_mix_count_as_noise():
    def reference(x, w, bias, grad):
        return (grad * (x @ w + bias > 0)) @ w.T

    args = normal(torch.bfloat16, (128, 64), (64, 256), (256,), (128, 256))
    assert outcome(reference, reference, *args) == "pass"
    assert outcome(lambda *a: reference(*a) * 1.03, reference, *args) == "fail"
    assert outcome(lambda x, w, b, g: reference(x, w, b * 0, g), reference, *args) == "fail"


def quantise(x, by_reciprocal=False, to_whole=torch.round, residual_of=None):
    scale = x.float().abs().amax(-1, keepdim=True) / 7
    codes = to_whole(x.float() * (1 / scale) if by_reciprocal else x.float() / scale).clamp(-7, 7)
    if residual_of:
        return codes.to(torch.int8), x.float() - residual_of(x.float() / scale) * scale
    return codes.to(torch.int8), x.float() - codes * scale


def away_from_zero(x):
    return (x.abs() + 0.5).floor() * x.sign()


def test_a_quantiser_may_land_on_either_side_and_what_follows_must_fit():
    (x,) = normal(torch.bfloat16, (256, 256))
    assert not torch.equal(quantise(x)[0], quantise(x, True, away_from_zero)[0])
    assert outcome(lambda x: quantise(x, True, away_from_zero), quantise, x) == "pass"
    assert outcome(lambda x: quantise(x, to_whole=torch.trunc), quantise, x) == "fail"
    misfit = {"to_whole": away_from_zero, "residual_of": torch.round}
    assert outcome(lambda x: quantise(x, **misfit), quantise, x) == "fail"


def test_packed_codes_are_judged_field_by_field():
    def packed(x, shifts=(0, 4), **options):
        codes = (quantise(x, **options)[0] + 8).to(torch.uint8)
        return codes[:, ::2] << shifts[0] | codes[:, 1::2] << shifts[1]

    (x,) = normal(torch.bfloat16, (256, 256))
    assert outcome(lambda x: packed(x, to_whole=away_from_zero), packed, x) == "pass"
    assert outcome(lambda x: packed(x, (4, 0)), packed, x) == "fail"
    assert outcome(lambda x: packed(x, to_whole=torch.floor), packed, x) == "fail"


def test_integers_are_exact_to_their_last_bit():
    x = torch.arange(8) + 2**60
    assert outcome(lambda x: x * 3, lambda x: x * 3, x) == "pass"
    assert outcome(lambda x: x * 3 + 1, lambda x: x * 3, x) == "fail"
    assert (
        outcome(lambda x: (x / 3).long() - (x == 6).long(), lambda x: (x / 3).long(), x % 8)
        == "fail"
    )


def test_a_random_result_is_judged_by_its_support_and_distribution():
    def sample(logits, k=8, temperature=1.0):
        values, ids = logits.float().topk(k)
        return ids.gather(1, torch.multinomial((values / temperature).softmax(-1), 1))

    def by_gumbel(logits, rows=None):
        values, ids = logits.float().topk(8)
        noise = torch.empty(rows or len(logits), 8).exponential_().log()
        return ids.gather(1, (values - noise).argmax(-1, keepdim=True))

    (logits,) = normal(torch.float32, (16, 100))
    assert outcome(by_gumbel, sample, logits) == "pass"
    assert outcome(lambda x: sample(x, k=9), sample, logits) == "fail"
    assert outcome(lambda x: sample(x, temperature=0.5), sample, logits) == "fail"
    assert outcome(lambda x: x.argmax(-1, keepdim=True), sample, logits) == "fail"
    same = logits[:1].expand(16, -1)
    assert outcome(lambda x: by_gumbel(x, rows=1), sample, same) == "fail"
    row = row_of(torch.clone, lambda x: torch.dropout(x, 0.1, True), (logits,))
    assert (row.outcome, "as an argument" in row.reason) == ("undecided", True)
