"""JSON, JUnit, baselines and --rerun-failed."""

import hashlib
import json
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import (
    ACLNN_RUNNER,
    ASSETS,
    SOURCE,
    read_rows,
    run,
    run_with,
    write_rows,
    zoo,
)

BUNDLED = {row["testcase_name"]: row for row in read_rows(ASSETS / "smoke_aclnn.csv")}
# The fault below shows in the second alone.
ROWS = [BUNDLED["only_gk"], BUNDLED["only_accepted"]]
FAULT = {"ZOO_KERNEL": "K09_accepted_ignored"}
ODD_NAME = "=<a b='&'>]]></script>\x1b\uffff"


def report(file="run.json"):
    return json.loads(Path(file).read_text(), parse_constant=pytest.fail)


def test_json_says_what_ran_and_by_which_numbers():
    result = run(
        ACLNN_RUNNER, ROWS, zoo(), "--json=out/run.json", "--seed=18446744073709551615", **FAULT
    )
    document = report("out/run.json")
    assert (document["format"], document["version"], document["exit_status"]) == (
        "opgate-results",
        1,
        1,
    )
    assert (document["seed"], document["counts"]) == (2**64 - 1, {"pass": 1, "fail": 1})
    digest = hashlib.sha256(Path(zoo().removeprefix("--lib=")).read_bytes()).hexdigest()
    assert document["libraries"] == [{"name": "libzoo.so", "sha256": digest}]
    assert all(document["environment"][key] for key in ("opgate", "system", "compiler", "cores"))
    case = document["cases"][1]
    assert (case["reason"], case["rerun"]) == (result.rows[1]["reason"], result.rows[1]["rerun"])
    output = case["outputs"][0]
    assert (output["standard"], output["rtol"], output["atol"]) == ("strict", 2**-7, 1e-4)
    assert sum(output["histogram"]) == output["error_count"] > 0


def test_a_heat_map_shows_where_the_errors_are():
    run(ACLNN_RUNNER, ROWS[:1], zoo(), "--json=run.json", ZOO_KERNEL="K15_last_element_unwritten")
    output = report()["cases"][0]["outputs"][0]
    assert (output["max_rel_error"], output["histogram"]) == ("inf", [0] * 11 + [1])
    assert [heat["axes"] for heat in output["heat_maps"]] == [[0, 1], [1, 2]]
    for heat in output["heat_maps"]:
        assert "".join(heat["rows"]).lstrip("0") == "9"


def test_junit_has_a_test_for_each_row_and_keeps_text_as_text():
    rows = [
        *ROWS,
        ROWS[0] | {"testcase_name": ODD_NAME, "tensor_dtypes": "'<&>'"},
        ROWS[0] | {"testcase_name": "other", "soc_series": "Other"},
    ]
    run(ACLNN_RUNNER, rows, zoo(), "--junit=run.xml", "--json=run.json", "--html=run.html", **FAULT)
    [suite] = ElementTree.parse("run.xml").getroot()
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == [
        "4",
        "1",
        "1",
        "1",
    ]
    tests = suite.findall("testcase")
    assert tests[2].get("name") == "=<a b='&'>]]></script>\\x1b\ufffd"
    assert "'<&>'" in tests[2].find("error").get("message")
    assert "\nrerun: " in tests[1].find("failure").text
    assert "libzoo.so" in tests[0].find("system-out").text
    assert report()["cases"][2]["name"] == ODD_NAME
    assert Path("run.html").read_text().count("</script>") == 2


def test_junit_fails_where_no_case_was_judged():
    assert (
        run(ACLNN_RUNNER, [ROWS[0] | {"soc_series": "Other"}], zoo(), "--junit=run.xml").status == 2
    )
    assert ElementTree.parse("run.xml").find(".//error").get("message") == "no case was judged"


@pytest.mark.parametrize("start", ["=", "+", "-", "@", "'="])
def test_no_cell_starts_as_a_formula(start):
    text = start + "1+1"
    cells = dict.fromkeys(
        ["testcase_name", "api_name", "remark", "attributes", "soc_series", "data_key"], text
    )
    for flags in ([], ["--validate"]):
        [row] = run(ACLNN_RUNNER, write_rows([ROWS[0] | cells], "=cases.csv"), *flags).rows
        assert row["testcase_name"] == "'" + text
        assert not [
            cell for cell in row.values() if cell.startswith(tuple("=+-@")) and cell != "----"
        ]


def test_a_resumed_run_reports_its_kept_rows_too():
    run(ACLNN_RUNNER, ROWS, zoo(), "--json=whole.json", "--ti=1", **FAULT)
    Path("result.csv").rename("kept.csv")
    command = [
        ACLNN_RUNNER,
        "-i",
        "cases.csv",
        "-o",
        "kept.csv",
        zoo(),
        "--resume",
        "--json=run.json",
    ]
    assert subprocess.run(command, check=False).returncode == 1
    assert report()["cases"][1] == report("whole.json")["cases"][0]


def test_a_report_that_cannot_be_written_fails_the_run():
    assert run(ACLNN_RUNNER, ROWS, "--json=cases.csv").status == 2
    assert read_rows("cases.csv") == ROWS
    early = run(ACLNN_RUNNER, ROWS, "--html=cases.csv/run.html")
    assert (early.status, early.rows) == (2, [])
    late = run(ACLNN_RUNNER, ROWS, "--junit=/dev/full")
    assert late.status == 2
    assert "No space left" in late.stdout


def test_a_baseline_lists_what_changed():
    def changes(rows, kernel):
        flags = ["--compare=isclose", "--json=run.json", "--baseline=run.json"]
        result = run(ACLNN_RUNNER, rows, zoo(), *flags, ZOO_KERNEL=kernel)
        lists = {
            key: [each["name"] for each in value]
            for key, value in report()["baseline"].items()
            if value
        }
        assert all(
            name in result.stdout.split("against the baseline")[1]
            for names in lists.values()
            for name in names
        )
        return result.status, lists

    run(ACLNN_RUNNER, ROWS, zoo(), "--compare=isclose", "--json=run.json", ZOO_KERNEL="float64")
    assert changes(ROWS, "float64") == (0, {})
    assert changes(ROWS, "K20_out_truncated") == (0, {"grown": ["only_gk", "only_accepted"]})
    assert changes(ROWS, FAULT["ZOO_KERNEL"]) == (1, {"new_failures": ["only_accepted"]})
    assert changes(ROWS, FAULT["ZOO_KERNEL"]) == (1, {})
    assert changes(ROWS[1:], "plain") == (0, {"fixed": ["only_accepted"], "vanished": ["only_gk"]})
    assert changes([ROWS[0], ROWS[1] | {"soc_series": "Other"}], "plain") == (
        0,
        {"vanished": ["only_accepted"]},
    )


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        '{"format": "opgate-results", "version": 2}',
        '{"format": "opgate-results", "version": 1, "cases": [1]}',
    ],
)
def test_a_bad_baseline_is_refused_before_the_run(text):
    Path("old.json").write_text(text)
    result = run(ACLNN_RUNNER, ROWS, "--baseline=old.json")
    assert (result.status, result.rows) == (2, [])
    assert "old.json: " in result.stderr


def test_files_of_the_first_formats_still_open():
    stored = SOURCE / "tests/stored/results_v1"
    result = run(
        ACLNN_RUNNER,
        stored / "cases.csv",
        zoo(),
        f"--baseline={stored}/run.json",
        f"--rerun-failed={stored}/shard.csv",
    )
    assert "0 new failures, 1 fixed, 0 vanished" in result.stdout
    merged = run_with(ACLNN_RUNNER, "--json=run.json", "--merge", stored / "shard.csv")
    cases = [each | {"provider": ""} for each in report(stored / "run.json")["cases"]]
    assert (merged.status, report()["cases"]) == (1, cases)


def test_rows_can_be_added_to_a_result_file_of_the_first_release():
    earlier = run(ACLNN_RUNNER, ROWS[:1]).rows
    del earlier[0]["accumulate"]
    write_rows(earlier, "all.csv")
    subprocess.run([ACLNN_RUNNER, "-i", "cases.csv", "-a", "all.csv"], check=True)
    rows = read_rows("all.csv")
    assert rows[: len(earlier)] == earlier
    assert {(row["outcome"], len(row)) for row in rows[len(earlier) :]} == {("pass", len(rows[0]))}


def test_failed_rows_are_run_again_on_their_seed():
    rows = [ROWS[0], ROWS[1] | {"testcase_name": "=a, b"}]
    first = run(ACLNN_RUNNER, rows, zoo(), "--seed=5", **FAULT)
    Path("result.csv").rename("first.csv")
    again = run(ACLNN_RUNNER, rows, zoo(), "--rerun-failed=first.csv", **FAULT)
    assert (again.column("reason"), again.stderr) == (first.column("reason")[1:], "")
    assert run(ACLNN_RUNNER, rows, zoo(), "--rerun-failed=first.csv").column("outcome") == ["pass"]
    assert (
        "no row has failed"
        in run(
            ACLNN_RUNNER, rows, zoo(), f"--rerun-failed={Path('result.csv').rename('second.csv')}"
        ).stderr
    )

    assert (
        "failed with other flags"
        in run(ACLNN_RUNNER, rows, zoo(), "--rerun-failed=first.csv", "--checks=none").stderr
    )
    ours = run(ACLNN_RUNNER, rows, "--rerun-failed=first.csv")
    assert ours.status == 2
    assert "would run in its place" in ours.stderr
    assert (
        "no row has that testcase_name"
        in run(ACLNN_RUNNER, ROWS, zoo(), "--rerun-failed=first.csv").stderr
    )


def test_a_result_file_of_ttk_can_be_run_again():
    statuses = {"only_gk": "PASS", "only_accepted": "INPUT_GEN_FAILURE"}
    write_rows(
        [
            {"testcase_name": name, "api_name": "", "precision_status": word}
            for name, word in statuses.items()
        ],
        "ttk.csv",
        delimiter=";",
    )
    assert run(ACLNN_RUNNER, ROWS, "--rerun-failed=ttk.csv").column("testcase_name") == [
        "only_accepted"
    ]
