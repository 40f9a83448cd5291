"""No file of the user's is lost, and none is misread."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import ACLNN_RUNNER, BUILD, SOURCE, read_rows, run, write_rows
from user_operators.unruly_case import UNRULY, with_files


def swi_glu(name, **cells):
    return {
        "testcase_name": name,
        "api_name": "aclnnSwiGlu",
        "tensor_view_shapes": "((2, 16), (2, 8))",
        "tensor_dtypes": "'float32'",
        "attributes": "{'dim': -1}",
    } | cells


def runner(*flags):
    return subprocess.run([ACLNN_RUNNER, *flags], capture_output=True, text=True, check=False)


def hanging(*flags):
    """A run that has written its first row, and hangs in its second."""
    write_rows([with_files("quick", 8), with_files("slow")], "slow.csv")
    command = [ACLNN_RUNNER, "-i", "slow.csv", *UNRULY, "--po=progress", *flags]
    process = subprocess.Popen(command, env=os.environ | {"UNRULY": "hang"})
    file, deadline = Path("shared.csv"), time.monotonic() + 30
    while not (file.exists() and "quick," in file.read_text()) and time.monotonic() < deadline:
        assert process.poll() is None
        time.sleep(0.02)
    return process


@pytest.mark.parametrize(
    "flag", ["-o", "--json", "--html", "--junit", "--po", "--bench-csv", "--validate -o"]
)
@pytest.mark.parametrize(
    "text",
    [
        "testcase_name,api_name,tensor_view_shapes\r\n",
        "testcase_name,api_name,precision,precision_status\r\nof TTK\r\n",
        '<?xml version="1.0"?><testsuites><testsuite name="pytest"/></testsuites>',
        '{"format": "mine"}',
    ],
)
def test_only_a_file_of_the_same_kind_is_replaced(flag, text):
    file = Path("mine.csv")
    file.write_bytes(text.encode())
    bench = ["--bench"] * (flag == "--bench-csv")
    done = runner("-i", write_rows([swi_glu("a")]), *bench, *flag.split(), file)
    assert (done.returncode, file.read_bytes()) == (2, text.encode())
    assert "so it is not replaced" in done.stderr


def test_each_kind_replaces_itself_and_leaves_nothing_behind():
    flags = ["--json=a", "--html=b", "--junit=c", "--po=d", "--bench-csv=e", "--bench"]
    Path("link").symlink_to("a")
    for json_file in ("--json=a", "--json=link"):
        flags[0] = json_file
        assert runner("-i", write_rows([swi_glu("a")]), *flags, "--bench-time=0.01").returncode == 0
    assert Path("link").is_symlink()
    assert [each.name for each in Path().glob(".*")] == [".cases_result.csv.loaded"]


@pytest.mark.parametrize(
    "flags",
    [["--lib=absent.so"], ["--no-such-flag"], ["--seed=1", "--seed=2"], ["--seed"], ["--validate"]],
)
def test_a_refused_run_leaves_nothing_green_and_loses_nothing(flags):
    command = ["-i", write_rows([swi_glu("a")]), "-o", "a.csv", "--json=a.json", "--junit=a.xml"]
    assert runner(*command).returncode == 0
    earlier = {each.name: each.read_bytes() for each in Path().glob("a.*")}
    assert runner(*command, *flags).returncode == 2
    assert list(Path().glob("a.*")) == []
    assert {name: Path(f".{name}.previous").read_bytes() for name in earlier} == earlier
    assert "rows kept from the earlier run: 1" in runner(*command, "--resume").stdout


def test_runs_that_do_not_end_lose_no_version_of_a_file():
    command = ["-i", write_rows([swi_glu("a")]), "--json=a.json"]
    versions = [json.dumps({"format": "opgate-results", "version": each}) for each in (1, 2, 3)]
    for text in versions:
        Path("a.json").write_text(text)
        assert runner(*command, "--lib=absent.so").returncode == 2
    assert sorted(each.read_text() for each in Path().glob(".a.json*")) == versions
    assert ".a.json.3.previous; move that back" in runner(*command, "--baseline=a.json").stderr
    assert (runner(*command).returncode, list(Path().glob(".a.json*"))) == (0, [])


def test_only_a_whole_run_replaces_its_baseline():
    assert run(ACLNN_RUNNER, [swi_glu("a")], "--json=base.json").status == 0
    baseline = Path("base.json").read_text()
    with hanging("-o", "shared.csv", "--json=base.json", "--baseline=base.json") as process:
        process.send_signal(signal.SIGINT)
    assert run(ACLNN_RUNNER, [swi_glu("a")], "--json=base.json", "--basline=base.json").status == 2
    assert Path("base.json").read_text() == baseline
    run(ACLNN_RUNNER, [swi_glu("b")], "--json=base.json", "--baseline=base.json")
    assert json.loads(Path("base.json").read_text())["cases"][0]["name"] == "b"


@pytest.mark.parametrize(
    ("first", "second", "names"),
    [
        ("-o", "-o", ["quick"]),
        ("-o", "-a", ["quick"]),
        ("-a", "-o", ["quick"]),
        ("-a", "-a", ["quick", "other", "slow"]),
    ],
)
def test_two_runs_on_one_result_file_lose_no_row(first, second, names):
    with hanging(first, "shared.csv", "--proc-timeout=2") as process:
        done = runner("-i", write_rows([swi_glu("other")]), second, "shared.csv")
        if len(names) == 1:
            process.send_signal(signal.SIGINT)
            assert "another run is writing" in done.stderr
    assert [row["testcase_name"] for row in read_rows("shared.csv")] == names


def test_each_row_has_a_dump_of_its_own():
    prefixes = {"a": "shared", "b": "shared", "c": "d", "d": "", "e": "own"}
    rows = [swi_glu(name, dump_file_prefix=prefix) for name, prefix in prefixes.items()]
    assert run(ACLNN_RUNNER, rows, "--dump=in").status == 0
    assert sorted(each.name for each in Path("dump").iterdir()) == ["a", "b", "c", "d", "own"]


def test_a_dump_spares_prepared_data():
    run(ACLNN_RUNNER, [swi_glu("a")], "--no-prof", "--dump=in,golden", "--manual-data-dirs=dump")
    assert "holds prepared data" in run(ACLNN_RUNNER, [swi_glu("a")], "--dump=in").rows[0]["reason"]
    assert run(ACLNN_RUNNER, [swi_glu("a")], "--manual-data-dirs=dump").status == 0


def test_the_converter_replaces_only_what_it_wrote_and_keeps_a_copy():
    def convert():
        params = SOURCE / "assets/swi_glu/smoke_params.py"
        flags = ["--op=swi_glu", f"--rdv-file={params}", "--output-dir=.", "--name=a"]
        return subprocess.run([BUILD / "bin/params_to_cases", *flags], check=False).returncode

    by_hand = write_rows([swi_glu("mine")], "a_aclnn.csv").read_text()
    assert (convert(), Path("a_aclnn.csv").read_text()) == (2, by_hand)
    Path("a_aclnn.csv").unlink()
    assert convert() == 0
    edited = write_rows(read_rows("a_aclnn.csv")[1:], "a_aclnn.csv").read_text()
    assert (convert(), Path(".a_aclnn.csv.previous").read_text()) == (0, edited)


def test_decimal_commas_and_repeated_keys_are_named():
    ambiguous = [
        "-0,5, 0,5",
        "0,5, 1",
        "0, 0,5",
        "-1,5,1,5",
        "0,25,0,75",
        "0,0,5",
        "-1,5, 2,5, nan",
    ]
    ambiguous += ["-0，5， 0，5", "-0,5, +0,5", "0,5, 1.5"]  # noqa: RUF001
    clear = [
        "0,1,0",
        "-1,1,1",
        "0,5",
        "-1,1,0",
        "-1, 1, 0, 1",
        "-2,2,0,1",
        "-0.5, 0.5,0",
        "1,2, 0",
        "-1,1, nan",
    ]
    rows = [swi_glu(each, input_data_ranges=f"(({each}), None)") for each in ambiguous + clear]
    rows.append(swi_glu("twice", attributes="{'dim': 0, 'dim': -1}"))
    result = run(ACLNN_RUNNER, rows)
    reasons = result.column("reason")
    assert [each for each in reasons[: len(ambiguous)] if "decimal commas" not in each] == []
    assert result.column("outcome")[len(ambiguous) : -1] == ["pass"] * len(clear)
    assert "attributes has the key 'dim' twice" in reasons[-1]
    Path("twice.json").write_text('{"swi_glu": {"sizes": {}, "sizes": {}}}')
    assert "appears twice" in run(ACLNN_RUNNER, [swi_glu("a")], "--supports=twice.json").stderr


@pytest.mark.parametrize(
    ("remarks", "status"),
    [
        (['"', '"'], 2),
        (['"as above', 'likewise"'], 2),
        (['"see:\naclnnSwiGlu; (2,16); odd"', "a"], 0),
    ],
)
def test_quotes_in_two_remarks_swallow_no_case(remarks, status):
    rows = [swi_glu(name, remark=remark) for name, remark in zip("ab", remarks, strict=True)]
    lines = [";".join(each) for each in (rows[0], *(row.values() for row in rows))]
    Path("typed.csv").write_text("\n".join(lines) + "\n")
    result = run(ACLNN_RUNNER, Path("typed.csv"))
    assert (result.status, len(result.rows)) == (status, 0 if status else 2)
    assert ("typed.csv:2: a double quote here is closed only on line 3" in result.stderr) == bool(
        status
    )


def test_a_row_without_a_name_costs_only_itself():
    result = run(ACLNN_RUNNER, [swi_glu(""), swi_glu("a")])
    assert result.column("outcome") == ["invalid", "pass"]


def test_a_result_file_that_is_read_as_cases_keeps_their_names():
    names = ["-x", "=y", "'@z"]
    run(ACLNN_RUNNER, [swi_glu(name) for name in names])
    assert runner("-i", "result.csv", "--list").stdout.split() == names
