"""An operator that only shares its name with a built-in one: a header, a plugin and a case file."""

import shutil
from pathlib import Path

from support import ACLNN_RUNNER, BUILD, SOURCE, read_rows, run
from user_operators.every_kind_case import EVERY_KIND, ROW

EXAMPLE = SOURCE / "examples/own_library"
CASES = EXAMPLE / "cases.csv"
RIGHT = f"--lib={BUILD}/examples/libexample_rms_norm.so"
FAULTY = f"--lib={BUILD}/examples/libexample_faulty_rms_norm.so"
FLAGS = [f"--headers={EXAMPLE}", f"--plugin={EXAMPLE}"]


def test_the_example_passes_with_its_probes():
    result = run(ACLNN_RUNNER, CASES, RIGHT, *FLAGS, "--probe")
    assert result.status == 0
    assert result.column("outcome").count("pass") > 40
    assert "the operator refuses this layout" in result.stdout
    assert len((EXAMPLE / "rms_norm_spec.py").read_text().splitlines()) <= 30


def test_one_element_too_many_fails_and_shrinks():
    result = run(ACLNN_RUNNER, CASES, FAULTY, *FLAGS, "-t", "prefill", "--shrink")
    assert (result.status, result.column("reason")) == (
        1,
        ["out: 4 bytes past the end were written"],
    )
    assert read_rows("result_shrunk.csv")[0]["tensor_view_shapes"] == "((1, 1), (1,), (1, 1))"


def test_ttks_command_lines_validate_prepare_and_replay():
    shutil.copytree(EXAMPLE, "plugin")
    headers = {"TTK_OP_API_HEADER_PATH": str(EXAMPLE)}
    assert run(ACLNN_RUNNER, CASES, "--plugin", "plugin", "--validate", **headers).status == 0
    result = run(
        ACLNN_RUNNER, CASES, "--plugin", "plugin", "--no-prof", "--dump", "in,golden", **headers
    )
    assert result.column("precision") == ["MANUAL_DATA_PREPARED"] * 2
    Path("plugin/manual_data").rename("moved")
    for library, status in ((RIGHT, 0), (FAULTY, 1)):
        replay = [library, "--manual-data-dirs", "moved", "--seed=5"]
        assert run(ACLNN_RUNNER, CASES, *replay, "--python=/no/python", **headers).status == status
    assert (
        run(
            ACLNN_RUNNER,
            CASES,
            RIGHT,
            "--manual-data-dirs",
            "moved",
            "--plugin",
            "plugin",
            **headers,
        ).status
        == 0
    )


def test_hooks_get_every_kind_of_argument_in_the_apis_order():
    Path("spec.py").write_text("""
import torch
class AclnnEveryKindTestSpec:
    def customize_inputs(xs, bias, counter, *rest):
        return [each.abs() for each in xs], counter * 0 + 41
    def golden(xs, bias, counter, scalar, scalars, ints, floats, flags, text, *rest):
        *numbers, seen_out, ys_out = rest
        assert bias is None and counter == 41 or counter.dtype != torch.float64
        seen = [scalar, *scalars, *ints, *floats, *flags, len(text), *numbers]
        return counter + 1, torch.tensor(seen, dtype=torch.float64), [xs[0] + 1, None]
""")
    drawn = {"attributes": ROW["attributes"].replace("'scalar': 0.5, 'scalars': [-3, 2.5], ", "")}
    [row] = run(ACLNN_RUNNER, [ROW | drawn], *EVERY_KIND, "--plugin=spec.py").rows
    assert row["outcome"] == "pass"
    assert "ysOut[1]: the golden is None" in row["warning"]
