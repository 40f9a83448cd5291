"""Case files as people save them. Each form must give the clean file's result."""

import re
import zipfile
from pathlib import Path

import openpyxl
import pytest
from support import ACLNN_RUNNER, ASSETS, read_rows, run, write_rows

BUNDLED = read_rows(ASSETS / "smoke_aclnn.csv")
# Tolerances and a disabled row, so that a cell which is misread or dropped shows in the result.
ROWS = [
    row | {"absolute_precision": "0.002", "is_enabled": str(index != 1)}
    for index, row in enumerate([*BUNDLED[2:5], BUNDLED[9]])
]
ROWS[0]["testcase_name"] = "用例"
SHOWN = ["testcase_name", "outcome", "precision_metrics", "tensor_dtypes", "tensor_view_strides"]


def outcomes(cases, *flags):
    return [[row[key] for key in SHOWN] for row in run(ACLNN_RUNNER, cases, "--run=1", *flags).rows]


@pytest.fixture
def clean():
    rows = outcomes(ROWS)
    assert [row[1] for row in rows] == ["pass"] * 3
    return rows


def header_changed(change):
    return lambda text: change(text.split("\n")[0]) + "\n" + text.split("\n", 1)[1]


def replacing(*pairs):
    def change(text):
        for pattern, replacement in pairs:
            text, count = re.subn(pattern, replacement, text)
            assert count > 0
        return text

    return change


FORMS = {
    "bom": (",", "utf-8-sig", str),
    "gb18030": (",", "gb18030", str),
    "utf-16 and tabs": ("\t", "utf-16", str),
    "big-endian utf-16": (",", "utf-16-be", lambda text: "\ufeff" + text),
    "cr": (",", "utf-8", replacing(("\n", "\r"))),
    "crlf": (",", "utf-8", replacing(("\n", "\r\n"))),
    "doubled cr": (",", "utf-8", replacing(("\n", "\r\r\n"))),
    "no last line end": (",", "utf-8", str.rstrip),
    "semicolons": (";", "utf-8", lambda text: "sep=;\n" + text),
    "header in capitals": (",", "utf-8", header_changed(str.upper)),
    "header in words": (",", "utf-8", header_changed(lambda line: line.title().replace("_", " "))),
    "header with spaces": (",", "utf-8", header_changed(lambda line: line.replace(",", " , "))),
    "blank rows": (",", "utf-8", replacing(("\n", "\n,,,\n\n"))),
    "title rows": (",", "utf-8", lambda text: "Release cases\nweek 7,,\n\n" + text),
    "joined files": (",", "utf-8", lambda text: text + "\ufeff" + text.split("\n")[0]),
    "curly single quotes": (",", "utf-8", replacing((r"'(\w+)'", "\u2018\\1\u2019"))),
    "curly double quotes": (",", "utf-8", replacing((r"'(\w+)'", "\u201c\\1\u201d"))),
    "curly cell quotes": (",", "utf-8", replacing((r'"([^"]*)"', "\u201c\\1\u201d"))),
    "chinese commas": ("\t", "gb18030", replacing((",", "\uff0c"))),
    "TRUE": (",", "utf-8", replacing(("True", "TRUE"), ("False", "FALSE"), ("None", "NONE"))),
    "numbers for booleans": (",", "utf-8", replacing(("True", "1.0"), ("False", "0"))),
    "dtype aliases": (",", "utf-8", replacing(("bfloat16", "bf16"), ("int32", "s32"))),
    "torch dtypes": (",", "utf-8", replacing(("bfloat16", "torch.bfloat16"), ("float32", "FP32"))),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_gives_the_clean_result(form, clean):
    delimiter, encoding, change = FORMS[form]
    file = write_rows(ROWS, delimiter=delimiter)
    file.write_bytes(change(file.read_text(encoding="utf-8")).encode(encoding))
    assert outcomes(file) == clean


def workbook():
    book = openpyxl.Workbook()
    book.active.title = "Notes"
    sheet = book.create_sheet("用例 1", 0)
    sheet.append(["Release cases"])
    sheet.append([])
    sheet.append(list(ROWS[0]))
    for row in ROWS:
        typed = {"absolute_precision": 0.002, "is_enabled": row["is_enabled"] == "True"}
        sheet.append([None if cell == "" else cell for cell in (row | typed).values()])
    return book, sheet


def test_a_workbook_gives_the_clean_result(clean):
    book, sheet = workbook()
    column = list(ROWS[0]).index("absolute_precision") + 1
    sheet.merge_cells(start_row=4, end_row=7, start_column=column, end_column=column)
    book.save("cases.xlsx")
    assert outcomes("cases.xlsx") == clean
    assert "only the sheet 用例 1 was read" in run(ACLNN_RUNNER, "cases.xlsx", "--validate").stderr

    book.move_sheet(sheet, 1)
    book.save("cases.xlsm")
    assert "--sheet picks another" in run(ACLNN_RUNNER, "cases.xlsm").stderr
    assert "are Notes, 用例 1" in run(ACLNN_RUNNER, "cases.xlsm", "--sheet=1").stderr
    assert outcomes("cases.xlsm", "--sheet=用例 1") == clean


def test_a_formula_counts_only_by_its_stored_value():
    book, sheet = workbook()
    sheet["A5"] = '="a"&"b"'
    book.save("cases.xlsx")
    result = run(ACLNN_RUNNER, "cases.xlsx")
    assert result.status == 2
    assert "cases.xlsx[用例 1]:5: the formula in cell A5 has no stored value" in result.stderr

    with zipfile.ZipFile("cases.xlsx") as source, zipfile.ZipFile("saved.xlsx", "w") as saved:
        for name in source.namelist():
            stored = b'<c r="A4" t="str"><f>B1</f><v>stored</v></c>'
            text = re.sub(rb'<c r="A4".*?</c>', stored, source.read(name))
            saved.writestr(name, re.sub(rb'<c r="A5".*?</c>', b'<c r="A5"><v>5</v></c>', text))
    assert "stored" in run(ACLNN_RUNNER, "saved.xlsx", "--validate").column("testcase_name")


def test_an_archive_gives_the_rows_of_its_files_in_order(clean):
    with zipfile.ZipFile("cases.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(write_rows(ROWS[2:], delimiter=";"), "more/二.CSV")
        archive.write(write_rows(ROWS[:2]), "a.csv")
        archive.writestr("__MACOSX/._a.csv", b"\0\5\26\7")
        archive.writestr("notes.txt", "")
    assert outcomes("cases.zip") == clean

    with zipfile.ZipFile("cases.zip", "a") as archive:
        archive.write("cases.csv", "z.csv")
    result = run(ACLNN_RUNNER, "cases.zip", "--validate")
    assert "notes.txt is no .csv file" in result.stderr
    assert (
        "cases.zip/z.csv:2: testcase_name is '用例', as on line 2 of cases.zip/a.csv"
        in result.stdout
    )


def test_an_altered_archive_is_refused():
    with zipfile.ZipFile("cases.zip", "w") as archive:
        archive.write(write_rows(ROWS))
    Path("cases.zip").write_bytes(Path("cases.zip").read_bytes().replace(b"0.002", b"0.009"))
    result = run(ACLNN_RUNNER, "cases.zip")
    assert result.status == 2
    assert "cases.zip: cannot unpack cases.csv: CRC error" in result.stderr
