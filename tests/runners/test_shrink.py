"""--shrink."""

import ast
from pathlib import Path

import pytest
from support import ACLNN_RUNNER, read_rows, run, zoo
from zoo.catalogue import bundled, supports


def shrink(kernel, case, *flags):
    """The shapes of the shrunk case, which must fail alike, and pass on a correct kernel."""
    result = run(ACLNN_RUNNER, bundled(case), zoo(), "--shrink", *flags, ZOO_KERNEL=kernel)
    assert result.status == 1
    assert "result_shrunk.csv" in result.stdout
    [row] = read_rows("result_shrunk.csv")
    again = run(ACLNN_RUNNER, Path("result_shrunk.csv"), zoo(), ZOO_KERNEL=kernel)
    assert again.column("outcome") == result.column("outcome")
    assert run(ACLNN_RUNNER, Path("result_shrunk.csv"), zoo()).status == 0
    return row, ast.literal_eval(row["tensor_view_shapes"])


@pytest.mark.parametrize(
    ("kernel", "case", "query", "state"),
    [
        ("K12_tail_of_columns_dropped", "odd_widths_f32", (1, 1, 9), (1, 1, 1, 9)),
        ("K12_rows_past_256_dropped", "widest", (1, 1, 1), (1, 1, 257, 1)),
        ("K03_heads_grouped_by_remainder", "tokens_1_to_8", (1, 2, 1), (1, 4, 1, 1)),
        ("segfault", "odd_widths_bf16", (1, 1, 13), (1, 1, 1, 13)),
    ],
)
def test_a_case_shrinks_to_what_the_fault_needs(kernel, case, query, state):
    _, shapes = shrink(kernel, case)
    assert (shapes[0], shapes[4]) == (query, state)
    assert shapes[7:10] == (None, None, None)


def test_the_layout_and_the_optional_that_matter_stay():
    row, shapes = shrink("K04_gk_without_offset", "only_gk", "-t", "only_gk@offset:gk")
    assert shapes[8] == (1, 1, 1)
    assert ast.literal_eval(row["tensor_view_offsets"])[8] == 3


def test_shrinking_stays_inside_what_is_supported():
    _, shapes = shrink("zeros", "only_gk", supports(sizes={"Dk": {"multiple_of": 8}}))
    assert shapes[0] == (1, 1, 8)


def test_a_passing_run_writes_nothing():
    assert run(ACLNN_RUNNER, bundled("only_gk"), "--shrink").status == 0
    assert not Path("result_shrunk.csv").exists()
