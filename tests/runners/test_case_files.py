"""Case files as people save them, and rows that are wrong."""

from pathlib import Path

import pytest
from support import ACLNN_RUNNER, ASSETS, read_rows, run, write_rows

ROWS = read_rows(ASSETS / "smoke_aclnn.csv")[2:5]
ROWS[0]["testcase_name"] = "用例"


def outcomes(cases):
    result = run(ACLNN_RUNNER, cases, "--run=1")
    return [(row["testcase_name"], row["outcome"], row["precision_metrics"]) for row in result.rows]


@pytest.mark.parametrize(
    ("delimiter", "encoding", "change"),
    [
        (",", "utf-8-sig", str),
        (",", "gb18030", str),
        ("\t", "utf-16", str),
        (";", "utf-8", lambda text: text.replace("\n", "\r")),
        (",", "utf-8", lambda text: "Release cases\n\n" + text.replace("\n", "\n,,,\n\n")),
        (",", "utf-8", lambda text: text.replace("api_name", " API Name ").rstrip()),
    ],
)
def test_a_saved_form_gives_the_clean_result(delimiter, encoding, change):
    clean = outcomes(ROWS)
    assert [outcome for _, outcome, _ in clean] == ["pass"] * 3
    file = write_rows(ROWS, delimiter=delimiter)
    file.write_bytes(change(file.read_text(encoding="utf-8")).encode(encoding))
    assert outcomes(file) == clean


@pytest.mark.parametrize(
    ("cells", "word", "reason"),
    [
        ({"tensor_view_shapes": "((1,2"}, "CASE_SYNTAX_ERROR", "tensor_view_shapes: expected ','"),
        ({"api_name": "aclnnAdd"}, "OP_API_NOT_FOUND", "api_name is 'aclnnAdd'"),
        ({"testcase_name": "用例"}, "DUPLICATE_NAME", "testcase_name is '用例', as on line 2"),
    ],
)
def test_a_bad_row_is_reported_and_the_others_run(cells, word, reason):
    rows = [ROWS[0], ROWS[1] | cells, ROWS[2]]
    result = run(ACLNN_RUNNER, rows)
    assert (result.status, result.column("outcome")) == (1, ["pass", "invalid", "pass"])
    assert (result.rows[1]["precision"], result.rows[1]["precision_status"]) == (word, "FAIL")
    assert result.rows[1]["reason"].startswith(f"cases.csv:3: {reason}")

    checked = run(ACLNN_RUNNER, rows, "--validate")
    assert (checked.status, sorted(checked.column("status"))) == (1, ["INVALID", "VALID", "VALID"])


def test_a_disabled_row_is_counted_and_not_run():
    result = run(ACLNN_RUNNER, [ROWS[0], ROWS[1] | {"is_enabled": "FALSE"}])
    assert (result.status, result.column("testcase_name")) == (0, ["用例"])
    assert "disabled rows, not run: 1" in result.stdout


def test_what_is_ignored_is_named():
    extra = {"input_ranges": "(0,1)", "attributes1": "{'scael': 2}", "soc_series": "Ascend950"}
    result = run(ACLNN_RUNNER, [ROWS[0] | extra])
    assert result.column("outcome") == ["pass"]
    assert all(name in result.stderr for name in ("input_ranges", "scael", "soc_series"))


def test_text_stays_text():
    result = run(ACLNN_RUNNER, [ROWS[0] | {"testcase_name": "=1+1\x1b[2J", "remark": "@SUM(A1)"}])
    assert result.rows[0]["testcase_name"].startswith("'=1+1")
    assert result.rows[0]["remark"] == "'@SUM(A1)"
    assert "\x1b" not in result.stdout


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "api_name"),
        (b"testcase_name,api_name\n", "no case to run"),
        (b"api_name,remark,remark\n", "the column remark appears twice"),
        (b"a,(1)\napi_name,tensor_view_shapes\nb,(1)\n", ":1: this case stands above the header"),
    ],
)
def test_an_unusable_file_is_named(content, message):
    file = Path("odd.csv")
    if content is not None:
        file.write_bytes(content)
    result = run(ACLNN_RUNNER, file)
    assert result.status == 2
    assert "odd.csv" in result.stderr
    assert message in result.stderr


def test_the_release_sweep_is_valid():
    result = run(ACLNN_RUNNER, ASSETS / "rgdr_rdv_aclnn.csv", "--validate")
    assert (result.status, result.column("status")) == (0, ["VALID"] * 276)
