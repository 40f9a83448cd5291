"""--plugin on e2e_runner."""

import ast
import shutil
from pathlib import Path

from support import ASSETS, E2E_RUNNER, read_rows, run

HERE = Path(__file__).parent
PLUGIN = f"--plugin={HERE}/specs.py"
DELTA_RULE = read_rows(ASSETS / "smoke_e2e.csv")[2]
LOOKUP = {
    "tensor_view_shapes": "((9, 4), (6,))",
    "tensor_dtypes": "('float32', 'int64')",
    "input_data_ranges": "((-2, 2), (50, 60))",
}
# Each quotient is within a last place of a tie.
TIES = {
    "attributes": repr({"scale": 0.3, "x": [(index + 0.5) * 0.3 for index in range(100)]}),
    "tensor_view_shapes": "((100,),)",
}
WANTED = {
    "plain": ({"tensor_dtypes": "'bfloat16'"}, "pass", ""),
    "double": ({}, "error", "has no golden"),
    "too_far": ({}, "fail", "beyond any rounding"),
    "dotted": ({}, "pass", ""),
    "called": ({"tensor_dtypes": "'float16'"}, "pass", ""),
    "with_extras": ({"attributes": "{'factor': 2}"}, "pass", ""),
    "broken": ({}, "error", "return 1 / 0"),
    "broken_compare": ({}, "error", "raise SystemExit(0)"),
    "vague": ({}, "error", "a dict whose 'pass' is a bool"),
    "broken_inputs": (LOOKUP, "error", "rows.no_such_method()"),
    "misspelt": ({}, "invalid", "did you mean customize_inputs?"),
    "bad_tolerance": ({}, "invalid", "did you mean 'rtol'?"),
    "tolerated": ({}, "pass", ""),
    "compared": ({}, "fail", "too far for me"),
    "sorted_first": ({}, "pass", ""),
    "customized": (LOOKUP, "pass", ""),
    "declared": (LOOKUP, "pass", ""),
    "described": ({"tensor_view_shapes": "", "tensor_dtypes": "", "tokens": 5}, "pass", ""),
    "no_third_party": ({}, "error", "cross_check needs a third_party"),
    "crossed": ({}, "pass", ""),
    "crossed_badly": ({}, "fail", "max_rel_ratio is"),
    "boundary": (TIES, "pass", ""),
    "not_quant": ({"attributes": "{'scale': 0.3}"}, "fail", "24 of 24 elements"),
    "quant": ({"attributes": "{'scale': 0.3}"}, "pass", ""),
}


def row(name, **cells):
    return {
        "testcase_name": name,
        "api_name": f"specs.{name}",
        "tensor_view_shapes": "((4, 6),)",
        "tensor_dtypes": "'float32'",
    } | cells


def test_each_member_acts_and_a_broken_one_costs_its_case_alone():
    result = run(E2E_RUNNER, [row(name, **each[0]) for name, each in WANTED.items()], PLUGIN)
    found = {each["testcase_name"]: each for each in result.rows}
    assert {name: each["outcome"] for name, each in found.items()} == {
        name: each[1] for name, each in WANTED.items()
    }
    for name, (_, _, reason) in WANTED.items():
        assert reason in found[name]["reason"]
    assert "strict fails it" in found["tolerated"]["warning"]
    assert found["described"]["tensor_view_shapes"] == "((5, 3),)"
    assert found["plain"]["golden_source"] == "the golden of PlainTestSpec of specs.py"
    assert ast.literal_eval(found["compared"]["precision_metrics"])["eager"][0]["largest"] > 1e-4
    assert "strict fails it" in found["sorted_first"]["warning"]
    assert "no spec of --plugin serves specs.double" in result.stdout
    assert "ignored" not in result.stderr


def test_declarations_bring_probes_and_rules():
    rows = [
        row("declared", **LOOKUP),
        row("declared", **LOOKUP)
        | {"testcase_name": "odd", "tensor_view_shapes": "((9, 3), (6,))"},
        row("declared", **LOOKUP) | {"testcase_name": "twice", "attributes": "{'rows': 1}"},
    ]
    result = run(E2E_RUNNER, rows, PLUGIN, "--probe", "--run=1")
    found = {each["testcase_name"]: each for each in result.rows}
    assert "D must be even" in found.pop("odd")["reason"]
    assert "rows holds 1 twice" in found.pop("twice")["reason"]
    assert {each["outcome"] for each in found.values()} == {"pass"}
    assert {"declared@D=128", "declared@T=33"} <= found.keys()
    assert "declared@D=127" not in found


def test_torch_graph_is_what_the_compiled_leg_runs():
    [found] = run(E2E_RUNNER, [row("graphed")], PLUGIN, "-c", "--compile-backend=eager").rows
    assert (found["outcome"], found["eager_precision"]) == ("fail", "100.0%")


def test_a_plugin_cannot_weaken_the_gate_of_a_built_in_operator_unnoticed():
    Path("plugins").mkdir()
    Path("plugins/_skipped.py").write_text("raise ImportError")
    Path("plugins/easy.py").write_text("""
import torch, delta_rule
class RecurrentGatedDeltaRuleTestSpec:
    golden = delta_rule.step
    def customize_inputs(*tensors, ssm_state_indices, **options):
        ssm_state_indices.copy_(torch.arange(len(ssm_state_indices)))
""")
    flags = [
        f"--import={HERE}/delta_rule.py",
        "--plugin=plugins",
        "--run=1",
        "--provider=right=delta_rule.step,wrong=delta_rule.ignores_slots",
    ]
    result = run(E2E_RUNNER, [DELTA_RULE], *flags)
    assert result.column("outcome") == ["pass", "fail"]
    assert result.rows[0]["golden_source"].startswith("builtin; the golden of")
    result = run(E2E_RUNNER, [DELTA_RULE], *flags, "--plugin-only")
    assert result.column("outcome") == ["pass", "pass"]
    assert "under --plugin-only" in result.stdout


def test_a_plugins_golden_can_fail_a_built_in_operator():
    Path("zero.py").write_text("""
class RecurrentGatedDeltaRuleTestSpec:
    def golden(query, key, value, state, **options):
        return value * 0, state
""")
    [found] = run(E2E_RUNNER, [DELTA_RULE], "--plugin=zero.py").rows
    assert (found["outcome"], found["reason"][:20]) == ("fail", "with the hooks: out:")


def test_a_plugin_that_cannot_be_imported_stops_the_run():
    Path("bad.py").write_text("import absent_package")
    result = run(E2E_RUNNER, [DELTA_RULE], "--plugin=bad.py")
    assert (result.status, result.rows) == (2, [])
    assert "No module named 'absent_package'" in result.stderr


def test_ttks_command_lines_validate_prepare_and_replay():
    Path("plugin").mkdir()
    shutil.copy(HERE / "specs.py", "plugin")
    rows = [row("customized", **LOOKUP), row("too_far")]
    assert run(E2E_RUNNER, rows, "--plugin", "plugin", "--validate").status == 0
    result = run(E2E_RUNNER, rows, "--plugin", "plugin", "--no-prof", "--dump", "in,golden")
    assert result.column("eager_precision") == ["MANUAL_DATA_PREPARED"] * 2
    result = run(
        E2E_RUNNER,
        rows,
        "--plugin",
        "plugin",
        "--manual-data-dirs",
        "plugin/manual_data",
        "--seed",
        "3",
    )
    assert (result.column("outcome"), result.column("golden_source")) == (
        ["pass", "fail"],
        ["stored"] * 2,
    )
