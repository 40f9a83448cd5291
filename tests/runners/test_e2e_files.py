"""Replay, dumps and reports on the framework path, and files shared with PyTorch."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from support import ACLNN_RUNNER, ASSETS, E2E_RUNNER, read_rows, run, zoo

ROWS = [read_rows(ASSETS / "smoke_e2e.csv")[index] for index in (3, 9)]
FOLDER = Path("data", ROWS[1]["testcase_name"])
REPLAY = ["--manual-data-dirs", "data"]


def prepare():
    result = run(E2E_RUNNER, ROWS, "--no-prof", "--dump=in,golden", "--dump-format=pt", *REPLAY)
    assert result.column("eager_precision") == ["MANUAL_DATA_PREPARED"] * 2


def test_moved_data_replays_on_every_leg_and_a_fault_still_fails():
    prepare()
    shutil.move("data", "moved")
    flags = ["--manual-data-dirs=moved", "--seed=1"]
    result = run(E2E_RUNNER, ROWS[1:], *flags, "-d", "--dump=out", "--json=run.json")
    assert (result.status, result.column("golden_source")) == (0, ["stored"])
    assert len(list(Path("dump").glob("*/output_eager_*"))) == 2
    assert len(list(Path("dump").glob("*/output_graph_dyn_*"))) == 2
    [case] = json.loads(Path("run.json").read_text())["cases"]
    assert [output["leg"] for output in case["outputs"]] == ["eager"] * 2 + ["graph_dyn"] * 2

    faulty = run(E2E_RUNNER, ROWS, *flags, zoo("zoo_torch"), ZOO_KERNEL="K06_contiguous_copy")
    assert faulty.column("outcome") == ["pass", "fail"]


def test_pytorch_reads_our_files_and_we_read_its():
    prepare()
    Path(f"{FOLDER}@manifest.json").unlink()
    for file in FOLDER.glob("*[0-9].pt"):
        tensor = torch.load(file, weights_only=True)
        assert str(tensor.dtype) == "torch." + file.stem.split("_")[-1]
        # A view into a larger storage, with other strides.
        torch.save(torch.stack([tensor.flip(0), tensor], dim=-1)[..., 1], file)
    assert run(E2E_RUNNER, ROWS[1:], *REPLAY).column("outcome") == ["pass"]


class MakesAFolder:
    def __reduce__(self):
        return (Path.mkdir, (Path("ran"),))


def test_a_pickle_is_never_run():
    prepare()
    Path(f"{FOLDER}@manifest.json").unlink()
    torch.save(MakesAFolder(), FOLDER / "input_0_bfloat16.pt")
    [row] = run(E2E_RUNNER, ROWS[1:], *REPLAY).rows
    assert "input_0_bfloat16.pt: cannot read the tensor" in row["reason"]
    assert not Path("ran").exists()


def test_one_path_does_not_replace_the_data_of_the_other():
    prepare()
    row = read_rows(ASSETS / "smoke_aclnn.csv")[9] | {"testcase_name": FOLDER.name}
    result = run(ACLNN_RUNNER, [row], "--no-prof", "--dump=in", *REPLAY)
    assert "it holds data for opgate::" in result.rows[0]["reason"]


def test_a_case_may_disable_its_golden():
    result = run(
        E2E_RUNNER, [ROWS[0] | {"golden_api": "disable"}, ROWS[1] | {"golden_api": "torch.add"}]
    )
    assert result.column("outcome") == ["skip", "error"]
    assert "with the hooks: the golden (torch.add) failed" in result.rows[1]["reason"]


@pytest.mark.parametrize(
    "flag", ["--aclgraph", "--super-kernel", "--binary=false", "--core-limit=4"]
)
def test_an_ascend_flag_is_refused_by_name(flag):
    assert f"{flag.split('=')[0]} is not supported" in run(E2E_RUNNER, ROWS, flag).stderr


def test_other_flags_of_ttk_are_taken():
    flags = ["--aclgraph=false", "--backend=cpu", "--cpu", "--fullgraph=0", "--sig=a.pyi"]
    result = run(E2E_RUNNER, ROWS, "--validate", *flags)
    assert (result.status, result.stderr.count("is not acted on")) == (0, 3)
