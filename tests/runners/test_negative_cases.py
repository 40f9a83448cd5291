"""The column expected_status."""

import pytest
from support import ACLNN_RUNNER, run
from zoo.catalogue import bundled

[LEGAL] = bundled("only_gk")
SHAPES = LEGAL["tensor_view_shapes"]
NULL_QUERY = LEGAL | {"tensor_view_shapes": SHAPES.replace("(6,2,24)", "None", 1)}
BAD_SHAPE = LEGAL | {"tensor_view_shapes": SHAPES.replace("(6,6),", "(6,5),")}
BAD_BLOCK = LEGAL | {"attributes": {"scaleValue": 1, "ssmStateIndices": [0, 1, 2, 3, 4, 8]}}


@pytest.mark.parametrize(
    ("case", "status", "outcome", "reason"),
    [
        (NULL_QUERY, "161001", "pass", ""),
        (NULL_QUERY, "161001.0", "pass", ""),
        (BAD_SHAPE, "ACLNN_ERR_PARAM_INVALID", "pass", ""),
        (BAD_SHAPE, "error", "pass", ""),
        (BAD_BLOCK, "507015", "pass", ""),
        (BAD_BLOCK, "error", "pass", ""),
        (BAD_SHAPE, "rejected", "pass", ""),
        (BAD_BLOCK, "rejected", "fail", "the call was accepted, and only its work failed"),
        (LEGAL, "ACLNN_SUCCESS", "pass", ""),
        (BAD_SHAPE, "161001", "fail", "the status must be 161001 (ACLNN_ERR_PARAM_NULLPTR)"),
        (LEGAL, "error", "fail", "the call was accepted; it must be refused"),
        (BAD_SHAPE, "", "invalid", "beta has shape (6, 5)"),
        (BAD_SHAPE | {"api_name": "aclnnNothing"}, "error", "invalid", "api_name is"),
    ],
)
def test_a_refusal_is_held_to_its_status(case, status, outcome, reason):
    after = LEGAL | {"testcase_name": "after"}
    result = run(ACLNN_RUNNER, [case | {"expected_status": status}, after])
    assert result.column("outcome") == [outcome, "pass"]
    assert reason in result.rows[0]["reason"]


def test_our_library_refuses_every_invalid_probe():
    result = run(ACLNN_RUNNER, [LEGAL], "--probe=invalid")
    assert result.status == 0
    assert result.column("precision").count("REFUSED") > 50
    [skipped] = [row for row in result.rows if row["outcome"] == "skip"]
    assert skipped["reason"] == "the operator asks for no workspace"
