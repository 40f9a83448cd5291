"""What --checks and --dl switch."""

import pytest
from support import ACLNN_RUNNER, run, zoo
from zoo.catalogue import bundled

CASES = bundled("odd_widths_f32")


@pytest.mark.parametrize(
    "kernel",
    [
        "K13_tail_read_and_zeroed",
        "K14_one_element_past_out",
        "K16_workspace_taken_as_zero",
        "K16_workspace_overrun",
        "K17_block_cleared_by_product",
        "K18_order_varies",
        "K30_tuning_runs_on_real_state",
    ],
)
def test_a_fault_that_only_the_checks_show_passes_without_them_and_the_result_says_so(kernel):
    assert run(ACLNN_RUNNER, CASES, zoo(), ZOO_KERNEL=kernel).column("outcome") == ["fail"]
    result = run(ACLNN_RUNNER, CASES, zoo(), "--checks=none", ZOO_KERNEL=kernel)
    assert result.column("outcome") == ["pass"]
    assert "--checks none" in result.rows[0]["unchecked"]
    assert "not checked: memory" in result.stdout


def test_wrong_values_fail_without_the_checks_too():
    result = run(ACLNN_RUNNER, CASES, zoo(), "--checks=none", ZOO_KERNEL="state_unchanged")
    assert result.column("outcome") == ["fail"]


def test_the_checks_hold_under_isclose():
    flags = [zoo(), "--compare=isclose"]
    assert run(ACLNN_RUNNER, CASES, *flags, ZOO_KERNEL="K14_one_element_past_out").status == 1


@pytest.mark.parametrize(("kernel", "status"), [("plain", "PASS"), ("K18_order_varies", "FAIL")])
def test_dl_asks_for_equal_bits_even_of_a_single_run(kernel, status):
    flags = [zoo(), "--run=1", "--warmup=false", "--checks=none"]
    [row] = run(ACLNN_RUNNER, CASES, *flags, ZOO_KERNEL=kernel).rows
    assert (row["precision_status"], row["deterministic_status"]) == ("PASS", "")
    [row] = run(ACLNN_RUNNER, CASES, *flags, "--dl=1", ZOO_KERNEL=kernel).rows
    assert (row["precision_status"], row["deterministic_status"]) == (status, status)


def test_a_case_that_proves_little_gets_a_warning():
    result = run(ACLNN_RUNNER, [CASES[0] | {"input_data_ranges": "(0, 0)"}])
    assert result.column("outcome") == ["pass"]
    assert "out: the golden is nearly all zero" in result.rows[0]["warning"]
    assert "warning: out: the golden is nearly all zero" in result.stdout
