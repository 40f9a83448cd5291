import xml.etree.ElementTree as ET
from pathlib import Path

import pytest
from problems.commands import assert_row, problem, solution, verify, write

COUNTED = "open('loads', 'a').write(__file__[-4])"


@pytest.fixture
def folders():
    write("level1/7_Twice.py", problem("x * 2"))
    for name in "ab":
        write(f"solutions/7_Twice/{name}.py", solution("return x + x", before=COUNTED))
    write("solutions/level_1_problem_7_sample_0_kernel.py", solution("return 2 * x"))
    return "level1", "solutions", "--probe=off"


def test_a_solution_that_hangs_costs_its_own_row_in_each_report(folders):
    write("solutions/7_Twice/<b>&.py", solution("while True: pass"))
    run = verify(*folders, "--timeout=5", "-j2", "--junit=rows.xml", "--html=rows.html")
    assert_row(run, "7_Twice/<b>&", "timeout", "did not return within 5 s")
    assert run.status == 1
    assert run.stdout.endswith("4 of 4 rows: 3 pass, 1 timeout\n")
    tests = ET.parse("rows.xml").iter("testcase")
    assert [each.get("name") for each in tests if each.find("error") is not None] == [
        "7_Twice/<b>&"
    ]
    assert "<b>&" not in Path("rows.html").read_text()


def test_shards_merge_and_a_resumed_run_judges_only_what_has_changed(folders):
    parts = [verify(*folders, f"--shard={i}/2", report=f"{i}.json") for i in (1, 2)]
    assert [(each.status, len(each.rows)) for each in parts] == [(0, 2), (0, 1)]
    lacking = verify(*folders, "--merge", "1.json")
    assert (lacking.status, lacking.rows["7_Twice/b"]["outcome"]) == (2, "error")
    write("solutions/7_Twice/a.py", solution("return x * 2.01", before=COUNTED))
    Path("1.json").replace("rows.json")
    resumed = verify(*folders, "--resume")
    assert [each["outcome"] for each in resumed.rows.values()] == ["fail", "pass", "pass"]
    assert Path("loads").read_text() == "abab"
    assert Path("rows.json.old").exists()


def test_a_report_never_replaces_an_input(folders):
    run = verify(*folders, "--html=level1/7_Twice.py")
    assert (run.status, "it must be a file of its own" in run.stderr) == (2, True)
    assert "get_inputs" in Path("level1/7_Twice.py").read_text()


def test_a_resumed_run_sees_that_a_module_of_the_solution_has_changed():
    posed = write("twice.py", problem("x * 2"))
    write("common/helpers/scaling.py", "from .factor import FACTOR")
    imports = "import sys\nsys.path.append('common')\nfrom helpers.scaling import *"
    given = write("own/mine.py", solution("return x * FACTOR", before=imports))
    for factor, status in (("__import__('os').abort()", 1), ("2", 0), ("2.01", 1)):
        write("common/helpers/factor.py", f"FACTOR = {factor}")
        assert verify(posed, given, "--resume", "--probe=off").status == status
