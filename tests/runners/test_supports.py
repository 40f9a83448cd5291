"""The documented contract, and --supports."""

import ast
from pathlib import Path

import pytest
from support import ACLNN_RUNNER, run, zoo
from zoo.catalogue import bundled, supports

[USUAL, OTHER] = bundled("decode_f32_state", "only_gk")
PADDED = OTHER | {"attributes": {"scaleValue": 1, "ssmStateIndices": [-1, -1, -1, 0, 1, 2]}}
ONLY_128 = {
    "sizes": {"Dk": 128, "Dv": [128], "Nv": {"max": 8}, "B": {"max": 8}, "Blocks": {"max": 50}},
    "dtypes": {"stateRef": ["fp32"]},
    "options": {"gk": "absent"},
}


def test_a_foreign_library_is_not_held_to_our_extensions_unless_it_claims_them():
    result = run(ACLNN_RUNNER, [USUAL, PADDED], zoo())
    assert (result.status, result.column("outcome")) == (0, ["pass", "skip"])
    assert "outside the documented contract: a negative block (extension padding)" in result.stdout
    assert "1 passed, 0 failed, 1 skipped" in result.stdout
    assert run(ACLNN_RUNNER, [PADDED], zoo()).status == 2
    assert run(ACLNN_RUNNER, [PADDED], zoo(), supports(extensions="padding")).status == 0
    assert run(ACLNN_RUNNER, [PADDED]).status == 0


def test_a_specialised_kernel_passes_and_its_probes_are_drawn_inside():
    flags = [zoo(), "--run=1", "--warmup=false"]
    assert run(ACLNN_RUNNER, [USUAL, OTHER], *flags, ZOO_KERNEL="only_128").status == 1
    flags += [supports(**ONLY_128), "--probe"]
    result = run(ACLNN_RUNNER, [USUAL, OTHER], *flags, ZOO_KERNEL="only_128")
    rows = {row["testcase_name"]: row for row in result.rows}
    assert result.status == 0
    assert rows["only_gk"]["reason"] == "outside --supports: Dk = 24"
    assert rows["decode_f32_state@strided:gk"]["reason"] == "outside --supports: gk present"
    for label in ("heads=2x6", "every_accepted", "strided:value", "weak_decay:g"):
        row = rows[f"decode_f32_state@{label}"]
        assert row["outcome"] == "pass"
        assert ast.literal_eval(row["tensor_view_shapes"])[4][2:] == (128, 128)


@pytest.mark.parametrize(
    ("kernel", "content"),
    [
        ("K04_beta_read_as_dense", {"strides": {"beta": "contiguous"}}),
        ("K04_gk_without_offset", {"strides": {"*": "dense", "state": "padded"}}),
        ("K11_lengths_taken_as_even", {"sizes": {"length": 1}}),
        ("K12_tail_of_columns_dropped", {"sizes": {"Dk": {"multiple_of": 8}}}),
        ("K24_gk_needs_g", {"options": {"g": "present"}}),
        ("K28_stream_bypassed", {"skip_procedures": ["queued_data"]}),
    ],
)
def test_what_is_a_fault_for_one_library_may_be_a_stated_limit_of_another(kernel, content):
    flags = [zoo(), supports(**content), "--probe", "--run=1", "--warmup=false"]
    result = run(ACLNN_RUNNER, [OTHER], *flags, ZOO_KERNEL=kernel)
    assert result.status == 0
    assert result.column("outcome").count("pass") > 30


@pytest.mark.parametrize(
    "content",
    [
        {"sizes": {"length": 4}},
        {"sizes": {"Nk": 4}},
        {"dtypes": {"state": "float32"}},
        {"options": {"g": "present", "scale": 2}},
    ],
)
def test_most_probes_of_a_case_outside_are_drawn_inside(content):
    outcomes = run(ACLNN_RUNNER, [OTHER], supports(**content), "--probe", "--run=1").column(
        "outcome"
    )
    assert set(outcomes) == {"pass", "skip"}
    assert outcomes.count("pass") > 2 * outcomes.count("skip")


def test_attribute_values_may_be_limited():
    flag = supports(options={"scaleValue": [0.204124, 1.0]})
    result = run(ACLNN_RUNNER, [OTHER], flag, "-t", "only_gk,only_gk@scale=1.0,only_gk@scale=3.0")
    assert result.column("outcome") == ["pass", "pass", "skip"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"size": {}}, "recurrent_gated_delta_rule has the key 'size'; a key must be one of sizes"),
        ({"sizes": {"D": 4}}, "sizes has the key 'D'"),
        ({"sizes": {"Dk": [64, "big"]}}, 'sizes.Dk[1] is "big"; it must be a whole number'),
        ({"sizes": {"Dk": {"min": 3, "max": 5, "multiple_of": 8}}}, "a rule that some size meets"),
        ({"dtypes": {"state": "half"}}, 'dtypes.state is "half"'),
        ({"options": {"gk": False}}, "options.gk is false; it must be one of absent, present"),
        ({"extensions": ["fp8"]}, 'extensions[0] is "fp8"'),
    ],
)
def test_a_mistake_in_the_file_is_named(content, message):
    result = run(ACLNN_RUNNER, [OTHER], supports(**content))
    assert result.status == 2
    assert "supports.json" in result.stderr
    assert message in result.stderr


@pytest.mark.parametrize("text", ["{", "[" * 100_000, '{"mul": {}}'], ids=["cut", "deep", "other"])
def test_a_file_that_is_no_such_json_is_refused(text):
    Path("bad.json").write_text(text)
    result = run(ACLNN_RUNNER, [OTHER], "--supports=bad.json")
    assert result.status == 2
    assert "bad.json" in result.stderr
