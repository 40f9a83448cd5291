"""Rows and files that are wrong, and the limits."""

import zipfile
from pathlib import Path

import pytest
from support import ACLNN_RUNNER, ASSETS, read_rows, run

ROWS = read_rows(ASSETS / "smoke_aclnn.csv")[2:5]
ROWS[0]["testcase_name"] = "用例"


@pytest.mark.parametrize(
    ("cells", "word", "reason"),
    [
        ({"tensor_view_shapes": "((1,2"}, "CASE_SYNTAX_ERROR", "tensor_view_shapes: expected ','"),
        ({"api_name": "aclnnMul"}, "OP_API_NOT_FOUND", "api_name is 'aclnnMul'"),
        ({"testcase_name": "用例"}, "DUPLICATE_NAME", "testcase_name is '用例', as on line 2"),
        ({"api_name": "aclnnRecurrentGatedDeltaRul"}, "OP_API_NOT_FOUND", "api_name is"),
        ({"absolute_precision": "0,5"}, "CASE_FIELD_AMBIGUOUS", "absolute_precision is 0,5; write"),
        (
            {"precision_tolerances": "(0,001)"},
            "CASE_SYNTAX_ERROR",
            "precision_tolerances: an integer",
        ),
        ({"priority": "high"}, "CASE_SYNTAX_ERROR", "priority is 'high'"),
        ({"device_ids": "0,1"}, "UNSUPPORTED", "device_ids is 0,1; multi-card cases are not"),
        ({"device_ids": "all"}, "UNSUPPORTED", "device_ids is all; multi-card"),
        ({"my_rank": "0"}, "UNSUPPORTED", "my_rank is 0; multi-card"),
        ({"tensor_view_shapes": "((-1,2),)"}, "DYN_SHAPE_UNSUPPORTED", "tensor_view_shapes holds"),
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


def reason_for(**cells):
    [row] = run(ACLNN_RUNNER, [ROWS[0] | cells], "--validate").rows
    assert row["status"] == "INVALID"
    return row["fail_reason"]


def test_what_is_ignored_is_named():
    extra = {
        "network_name": "qwen",
        "remarks": "near remark, which decides nothing",
        "inplace_input_indexes": "(3,)",
        "attributes1": "{'colour': 2}",
        "batch_seed": "(1,)",
        "device_ids": "3",
    }
    result = run(ACLNN_RUNNER, [ROWS[0] | extra])
    assert result.column("outcome") == ["pass"]
    lines = result.stderr.splitlines()
    assert len(lines) == len(extra)
    for name in [*extra.keys() - {"attributes1"}, "colour"]:
        assert sum(name in line for line in lines) == 1


def test_a_misspelt_header_stops_the_run():
    result = run(ACLNN_RUNNER, [ROWS[0] | {"tensor_view_stride": "(1,)"}])
    assert (result.status, result.rows) == (2, [])
    assert "cases.csv:1: column" in result.stderr
    assert "'tensor_view_stride', is unknown; did you mean 'tensor_view_strides'?" in result.stderr


@pytest.mark.parametrize(
    ("cells", "advice"),
    [
        ({"attributes": "{'scale_value': 1}"}, "did you mean 'scaleValue'?"),
        ({"attributes1": "{'ssmStateIndexes': 0}"}, "did you mean 'ssmStateIndices'?"),
        (
            {"api_name": "aclnnrecurrentgateddeltarule"},
            "did you mean 'aclnnRecurrentGatedDeltaRule'?",
        ),
        ({"tensor_dtypes": "'bflaot16'"}, "did you mean 'bfloat16'?"),
        ({"tensor_dtypes": "'int'"}, "not the same in PyTorch and NumPy"),
        *[
            ({"tensor_dtypes": repr(name)}, f"'{name}'; 1-bit, e1m2 and hifloat dtypes are not")
            for name in ("u1", "hifloat8", "float4_e1m2")
        ],
    ],
)
def test_a_wrong_name_gets_advice(cells, advice):
    assert advice in reason_for(**cells)


def test_a_cell_is_never_executed():
    assert "'__import__' is unknown" in reason_for(attributes="__import__('os').mkdir('ran')")
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("cells", "limit"),
    [
        ({"attributes": "(" * 100_000}, "nesting is deeper than 32"),
        ({"attributes": "{'a': (1,) * 2**40}"}, "more than 1000000 values"),
        ({"attributes": "{'a': 9**9**9}"}, "beyond 64 bits"),
        ({"tensor_view_shapes": f"(({'1,' * 17}),)"}, "rank must not exceed 16"),
        ({"tensor_storage_shapes": ((2**40, 2**40), *[None] * 10)}, "the limit is 30 GiB"),
        ({"tensor_view_offsets": (2**63 - 1, *[0] * 10)}, "must fit its tensor_storage_shapes"),
    ],
)
def test_a_cell_past_a_limit_is_refused(cells, limit):
    assert limit in reason_for(**cells)


def test_a_file_past_a_limit_is_refused():
    with Path("large.csv").open("wb") as stream:
        stream.truncate(2**40)
    with zipfile.ZipFile("large.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("a.csv", bytes(257 << 20))
    Path("wide.csv").write_text("api_name\n" + "," * 20_000)
    for file, limit in {
        "large.csv": "256 MiB",
        "large.zip": "256 MiB",
        "wide.csv": "16384",
    }.items():
        result = run(ACLNN_RUNNER, file)
        assert result.status == 2
        assert file in result.stderr
        assert f"over {limit}" in result.stderr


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
        (b"testcase_name,api_nmae\n", "line 1 has 'api_nmae'; did you mean 'api_name'?"),
        ("api_name\n".encode("utf-16-le"), "UTF-16 with a byte-order mark"),
        (b"PK\x03\x04 cut", "cut short or damaged"),
        (b"\xd0\xcf\x11\xe0", ".xls workbook"),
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


@pytest.mark.parametrize("column", ["precision_tolerances", "absolute_precision"])
@pytest.mark.parametrize("cell", ["0,1", "0, 1", "0\uff0c1"])
def test_a_decimal_comma_is_no_pair_of_tolerances(column, cell):
    [row] = run(ACLNN_RUNNER, [ROWS[0] | {column: cell}]).rows
    assert "decimal comma" in row["reason"]
