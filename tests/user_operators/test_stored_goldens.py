"""Replay without the golden's code gives the verdict of a direct run."""

import json
from pathlib import Path

import pytest
from support import ACLNN_RUNNER, E2E_RUNNER, SOURCE, run
from user_operators.unruly_case import HEADERS, UNRULY, negate

PREPARE = ["--no-prof", "--dump=in,golden", "--manual-data-dirs=data"]
SPEC = """
__spec__ = {"aclnnNegate": "Negate", "aclnnNegateAndDouble": "Negate"}
class Negate:
    def golden(x, *outputs):
        return -x
"""


def prepare(rows, more=""):
    Path("spec.py").write_text(SPEC + more)
    assert run(ACLNN_RUNNER, rows, HEADERS, "--plugin=spec.py", *PREPARE).status == 0


def replayed(rows, how="", *flags):
    flags = ("--manual-data-dirs=data", "--python=/no/python", *flags)
    [row] = run(ACLNN_RUNNER, rows, *UNRULY, *flags, UNRULY=how).rows
    return row


def test_prepare_keeps_the_strict_bound_where_ttk_does_not_look():
    rows = [negate("a")]
    prepare(rows)
    assert sorted(each.name[:8] for each in Path("data/a").iterdir()) == ["golden_0", "input_0_"]
    assert (replayed(rows)["outcome"], replayed(rows)["warning"]) == ("pass", "")
    assert "4 of 4096 elements are outside the strict" in replayed(rows, "slight_tail")["reason"]

    bounds = Path("data/a@bounds.cbor")
    bounds.write_bytes(bounds.read_bytes()[:-1] + b"!")
    assert "a@bounds.cbor: it was altered" in replayed(rows)["reason"]

    # As an earlier opgate wrote it.
    bounds.unlink()
    file = Path("data/a@manifest.json")
    manifest = json.loads(file.read_text())
    del manifest["bounds"]
    file.write_text(json.dumps(manifest))
    assert [replayed(rows, how)["outcome"] for how in ("", "gross_tail")] == ["pass", "fail"]


def test_a_plugins_tolerance_is_kept_and_its_compare_is_asked_for():
    rows = [negate("a")]
    prepare(rows, "    tolerance = {'float32': {'standard': 'isclose', 'rtol': 0.01}}")
    assert "strict fails it" in replayed(rows, "slight_tail")["warning"]
    prepare(rows, "    compare = lambda result, golden: {'pass': False}")
    assert "name it with --plugin" in replayed(rows)["reason"]
    assert replayed(rows, "", "--compare=strict")["outcome"] == "pass"


def test_an_output_that_the_golden_leaves_open_is_marked():
    rows = [negate("a", api_name="aclnnNegateAndDouble", tensor_view_shapes="((8,), (8,), (8,))")]
    prepare(rows)
    assert Path("data/a/golden_1_none.bin").exists()
    row = replayed(rows)
    assert (row["outcome"], row["warning"][:8]) == ("pass", "doubled:")


def test_a_torch_callable_is_held_to_the_stored_golden_and_not_to_itself():
    Path("mine.py").write_text("""
import os
def negate(x):
    out = -x
    out[-4:] *= float(os.environ.get("FACTOR", 1))
    return out.to(getattr(__import__("torch"), os.environ.get("DTYPE", "float32")))
""")
    rows = [negate("a", api_name="mine.negate", tensor_view_shapes="((4096,),)")]
    assert run(E2E_RUNNER, [rows[0] | {"golden_api": "torch.neg"}], *PREPARE).status == 0
    outcomes = [
        run(E2E_RUNNER, rows, "--manual-data-dirs=data", **environment).rows[0]["outcome"]
        for environment in ({}, {"FACTOR": "1.0001"}, {"DTYPE": "float64"})
    ]
    assert outcomes == ["pass", "fail", "fail"]


@pytest.mark.parametrize(
    ("name", "standard"), [("replay_v1_own", "strict"), ("replay_v1_bounds", "close")]
)
def test_data_that_an_earlier_opgate_wrote_still_opens(name, standard):
    """Both are of an operator with an output that only its header shows."""
    folder = SOURCE / "tests/stored" / name
    [row] = run(
        ACLNN_RUNNER, folder / "cases.csv", *UNRULY, f"--manual-data-dirs={folder}/data"
    ).rows
    assert (row["outcome"], row["golden_source"]) == ("pass", "stored")
    assert f"'standard': '{standard}'" in row["precision_metrics"]
