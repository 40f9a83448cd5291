"""The sweeps behind the tables of docs/verdict.md."""

import pytest
from user_kernels import opinfo, scores

# Wrong runs that pass. docs/verdict.md has the cause.
MISSES = {
    ("second", "add_rms_norm", "eps_outside_root", "torch.bfloat16", 3),
    ("second", "add_rms_norm", "eps_outside_root", "torch.bfloat16", 15),
    ("first", "paged_attention", "narrow_accumulator", "torch.float16", 6),
}


def test_the_zoo_over_20_seeds():
    wrong = {
        (each.folder, each.family, each.kernel, str(each.dtype), each.seed)
        for each in scores.scores_over(range(20))
        if not each.is_right
    }
    assert wrong - MISSES == set()
    if wrong:
        pytest.xfail(f"wrong kernels pass in {sorted(wrong)}")


def test_no_random_case_of_a_correct_kernel_fails():
    alarms = scores.false_alarms(range(scores.RANDOM_CASES))
    assert [each for each in alarms if each[-2] != "undecided"] == []
    assert len(alarms) <= scores.RANDOM_CASES // 500


def test_pytorchs_own_kernels_pass_and_fail_when_scaled():
    found = opinfo.all_outcomes()
    alarms = [each for each in found if each.outcome != "pass"]
    changed = [each.scaled for each in found if each.scaled]
    assert len(found) > 7000
    assert len(alarms) <= 0.01 * len(found)
    assert {each.entry for each in alarms} <= set(" ".join(opinfo.CAUSES).split())
    assert changed.count("fail") >= 0.95 * len(changed)
