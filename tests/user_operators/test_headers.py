"""Any aclnn function, from its header and with no Python."""

from pathlib import Path

import numpy as np
import pytest
from support import ACLNN_RUNNER, run
from user_operators.every_kind_case import ATTRIBUTES, EVERY_KIND, HERE, ROW, SEEN

NO_PYTHON = "--python=/no/python"


def with_goldens(seen):
    goldens = [[8], seen, [6, 6], [6, 6, 6]]
    for index, values in enumerate(goldens):
        np.save(f"{index}.npy", np.array(values, np.float64))
    return ROW | {
        "attributes1": "{'xs': 5, 'counterRef': 7}",
        "manual_golden_binaries": repr([f"{index}.npy" for index in range(4)]),
    }


def test_every_kind_of_argument_arrives_and_every_output_is_judged():
    [row] = run(ACLNN_RUNNER, [with_goldens(SEEN)], *EVERY_KIND, NO_PYTHON).rows
    assert (row["outcome"], row["golden_source"]) == ("pass", "stored")
    assert row["precision"] == ",".join(["100.0%"] * 4)
    [row] = run(ACLNN_RUNNER, [with_goldens([*SEEN[:-1], 26])], *EVERY_KIND).rows
    assert row["outcome"] == "fail"
    assert "seenOut: 1 of 16 elements" in row["reason"]


def test_without_a_golden_nothing_passes():
    result = run(ACLNN_RUNNER, [ROW], EVERY_KIND[0], TTK_OP_API_HEADER_PATH=f"/nowhere:{HERE}")
    assert (result.status, result.column("outcome")) == (1, ["error"])
    assert "has no golden" in result.rows[0]["reason"]


def test_memory_is_checked_without_a_golden():
    header = (HERE / "every_kind.h").read_text()
    Path("const.h").write_text(header.replace("aclTensorList* ysOut", "const aclTensorList* ysOut"))
    rows = [ROW | {"output_tensor_indexes": "(2, 3)"}]
    [row] = run(ACLNN_RUNNER, rows, EVERY_KIND[0], "--headers=const.h").rows
    assert row["outcome"] == "fail"
    assert "ysOut[0]: 2 elements changed in this read-only input" in row["reason"]


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ({"api_name": "aclnnOther"}, "be declared in a header of --headers"),
        (
            {"attributes": repr(ATTRIBUTES | {"tiny": 128})},
            "tiny is 128; its C type holds -128 to 127",
        ),
        ({"attributes": repr(ATTRIBUTES | {"wide": -1})}, "wide is -1; its C type holds 0 to"),
        ({"attributes": repr(ATTRIBUTES | {"scalars": [1]})}, "scalars has 1 values"),
        ({"attributes": repr(ATTRIBUTES | {"flags": [2]})}, "must be True or False"),
        ({"attributes": "{}"}, "attributes lacks 'ints'"),
        ({"scalar_dtypes": "('float32', 'int32')"}, "a tuple of dtypes for scalars"),
        ({"tensor_view_shapes": "((2,),)"}, "do not fit the 5 tensors"),
    ],
)
def test_a_case_that_does_not_fit_the_header_is_named(cells, reason):
    [row] = run(ACLNN_RUNNER, [ROW | cells], *EVERY_KIND).rows
    assert row["outcome"] == "invalid"
    assert reason in row["reason"]


def test_a_parameter_that_no_case_can_give_is_named():
    Path("odd.h").write_text(
        "int aclnnEveryKindGetWorkspaceSize(void *hint, uint64_t*, aclOpExecutor**);"
    )
    [row] = run(ACLNN_RUNNER, [ROW], EVERY_KIND[0], "--headers=odd.h").rows
    assert "odd.h: aclnnEveryKindGetWorkspaceSize has the parameter 'void * hint'" in row["reason"]
