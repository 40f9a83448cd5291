"""The second operator on the C API path: right, wrong, and taking its worker down."""

import ast
import signal
import subprocess
from pathlib import Path

import pytest
from support import FOREACH_ACLNN_RUNNER, read_rows, run, write_rows

# See second_operator/library.cpp.
SPOIL_ONE_ELEMENT, ABORT, HANG, REFUSE, EXIT = range(101, 106)


def case(name, factor=None, shapes=((2, 3), (4, 1, 5))):
    return {
        "testcase_name": name,
        "api_name": "aclnnForeachScale",
        "tensor_view_shapes": (shapes, shapes),
        "tensor_dtypes": "'float32'",
        "scalar_dtypes": "'float32'",
        "attributes": {} if factor is None else {"factor": factor},
    }


def test_a_scalar_tensor_lists_and_any_rank_pass():
    shapes = ((), (7,), (2, 0, 3), (2, 1, 3, 1, 4), (300, 300))
    result = run(FOREACH_ACLNN_RUNNER, [case("drawn", shapes=shapes), case("given", -2.5, ((3,),))])
    assert (result.status, result.column("outcome")) == (0, ["pass", "pass"])
    outputs = ast.literal_eval(result.rows[0]["precision_metrics"]).values()
    assert [output["elements"] for output in outputs] == [1, 7, 0, 24, 90000]
    assert result.rows[0]["implementation"].endswith("libforeach_aclnn.so")


def test_one_element_of_the_last_member_fails_strict_but_not_isclose():
    cases = [case("spoilt", SPOIL_ONE_ELEMENT)]
    result = run(FOREACH_ACLNN_RUNNER, cases)
    assert (result.status, result.column("precision")) == (1, ["100.0%,95.0%"])
    assert "worst: outs[1][3, 0, 4] is" in result.stdout
    assert run(FOREACH_ACLNN_RUNNER, cases, "--compare=isclose").status == 0


def test_lists_that_disagree_are_invalid():
    row = case("short") | {"tensor_view_shapes": "(((2,), (3,)), ((2,),))"}
    [result] = run(FOREACH_ACLNN_RUNNER, [row]).rows
    assert "outs has 1 tensors; it must have 2, as xs does" in result["reason"]


@pytest.mark.parametrize(
    ("factor", "outcome", "reason"),
    [
        (ABORT, "crash", "killed by signal 6"),
        (EXIT, "crash", "exited with status 0"),
        (HANG, "timeout", "no answer in 3 s"),
        (REFUSE, "error", "aclnnForeachScaleGetWorkspaceSize returned 161002"),
    ],
)
def test_a_fault_costs_one_case(factor, outcome, reason):
    limit = ["--proc-timeout=3"] if factor == HANG else []
    result = run(FOREACH_ACLNN_RUNNER, [case("a"), case("b", factor), case("c")], *limit)
    assert (result.status, result.column("outcome")) == (1, ["pass", outcome, "pass"])
    assert reason in result.rows[1]["reason"]


def test_a_signal_leaves_a_whole_result_file_and_no_worker():
    command = [FOREACH_ACLNN_RUNNER, "-i", write_rows([case("a"), case("b", HANG)])]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as runner:
        assert runner.stdout.readline() == "[1/2] PASS a\n"
        [worker] = Path(f"/proc/{runner.pid}/task/{runner.pid}/children").read_text().split()
        runner.send_signal(signal.SIGINT)
        assert "1 of 2 cases done" in runner.stdout.read()
    assert runner.returncode == 128 + signal.SIGINT
    assert [row["outcome"] for row in read_rows("cases_result.csv")] == ["pass"]
    assert not Path(f"/proc/{worker}").exists()


def test_probes_and_shrinking_follow_from_its_spec():
    result = run(FOREACH_ACLNN_RUNNER, [case("a", 2)], "--probe")
    outcomes = dict(zip(result.column("testcase_name"), result.column("outcome"), strict=True))
    # The library takes only dense tensors.
    assert [outcomes[name] for name in ("a", "a@late_data", "a@queued_data")] == ["pass"] * 3
    assert [outcomes[name] for name in ("a@offset:xs", "a@strided:outs")] == ["fail"] * 2

    run(FOREACH_ACLNN_RUNNER, [case("b", SPOIL_ONE_ELEMENT)], "--shrink")
    [row] = read_rows("result_shrunk.csv")
    assert ast.literal_eval(row["tensor_view_shapes"])[0] == ((1, 1), (1, 1, 1))
