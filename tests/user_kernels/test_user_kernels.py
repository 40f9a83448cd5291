"""Both sets of the zoo at one seed, slices of the sweeps for false alarms, and float32 kernels."""

from functools import partial

import pytest
import torch
from user_kernels import opinfo, probing, scores
from user_kernels.zoo import DTYPES, row_of
from user_operators.margins import KINDS

torch.set_num_threads(1)


@pytest.mark.parametrize(("number", "key"), list(enumerate(scores.all_families())), ids=str)
def test_correct_kernels_pass_and_wrong_ones_fail(number, key):
    found = scores.scores_of((key, DTYPES[number % 2], 0))
    assert [score for score in found if not score.is_right] == []
    # No fault of arithmetic is blamed on a mix-up.
    assert {score.kernel for score in found if "it matches" in score.remark} <= {
        "gate_and_up_swapped"
    }


def test_random_sizes_raise_no_false_alarm():
    cases = [scores.random_case(seed) for seed in range(1, 150) if seed % 50]
    assert [case for case in cases if case[-2] != "pass"] == []


@pytest.mark.parametrize("family", ["llama_rms_norm", "linear_epilogue", "rotary", "router"])
def test_probes_raise_no_false_alarm(family):
    [job] = [each for each in probing.jobs_of("correct", 1) if each[0][1] == family]
    found = probing.probed(job)
    assert (found.has_failed, found.rows > 50) == (False, True), found.text


def test_a_sixteenth_of_pytorchs_own_kernels_pass_and_fail_when_scaled():
    found = opinfo.outcomes_of_shard(0)
    changed = [each.scaled for each in found if each.scaled]
    excused = " ".join(opinfo.CAUSES).split()
    assert len(found) > 300
    assert [each for each in found if each.outcome != "pass" and each.entry not in excused] == []
    assert changed.count("fail") >= 0.95 * len(changed)


@pytest.mark.parametrize("name", KINDS)
def test_float32_kernels_may_sum_in_any_order_but_not_take_16_bit_inputs(name):
    golden, kernel, shapes, limits = KINDS[name]
    torch.manual_seed(0)
    args = [torch.empty(shape).uniform_(*limits) for shape in shapes]
    for stride in (1, 8):
        assert row_of(partial(kernel, stride=stride), golden, args).level == "float32"
    narrow = row_of(lambda *x: golden(*(each.half().float() for each in x)), golden, args)
    # In a long sum of one sign the inputs' errors cancel, which leaves the result as good as any.
    assert narrow.outcome == "fail" or name == "sum of 4,096, one sign"
