"""Which probes a case has, and how they are named and chosen."""

import ast
import subprocess

import pytest
from support import ACLNN_RUNNER, read_rows, run, write_rows, zoo
from zoo.catalogue import bundled

[CASE] = bundled("only_gk")
CALL = ["tensor_view_shapes", "tensor_dtypes", "tensor_view_strides", "tensor_view_offsets"]
CALL += ["input_data_ranges", "attributes", "procedure"]


@pytest.fixture(scope="module")
def probes(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("probes"))
        return run(ACLNN_RUNNER, [CASE], "--probe", "--run=1").rows


def test_our_library_passes_them_all(probes):
    assert {row["outcome"] for row in probes} == {"pass"}


def test_they_cover_what_exposes_the_known_kinds(probes):
    labels = {row["testcase_name"].removeprefix("only_gk@") for row in probes}
    tensors = ["query", "key", "value", "beta", "state", "g", "gk", "out"]
    tensors += ["actual_seq_lengths", "ssm_state_indices", "num_accepted_tokens"]
    assert {f"{kind}:{name}" for kind in ("strided", "offset") for name in tensors} <= labels
    assert {
        *("with:nothing", "with:g", "with:g+gk+num_accepted_tokens", "float32:state", "scale=3.0"),
        *("Dk=1:Dv=20", "Dk=20:Dv=129", "Dk=512:Dv=20", "Dk=128:Dv=128", "heads=2x6"),
        *("uneven_lengths", "every_accepted", "spare_blocks", "weak_decay:g", "total_decay:gk"),
        *("tiny", "vast", "late_data", "reused_executor", "carried_state"),
    } <= labels
    assert not [label for label in labels if label.startswith(("huge", "invalid"))]


def test_no_two_are_the_same_call(probes):
    assert len({tuple(row[column] for column in CALL) for row in probes}) == len(probes)


def test_they_are_small_and_shared_by_cases_that_differ_only_in_size(probes):
    shapes = CASE["tensor_view_shapes"].replace("(8,6,", "(5000,6,")
    larger = CASE | {"testcase_name": "larger", "tensor_view_shapes": shapes}
    result = run(ACLNN_RUNNER, [larger, CASE], "--probe", "--validate")
    assert len(result.rows) == len(probes) + 1
    assert not [name for name in result.column("testcase_name") if name.startswith("only_gk@")]


def test_a_probe_past_the_limit_is_a_counted_skip():
    result = run(ACLNN_RUNNER, [CASE], "--probe=huge", "--limit=1")
    assert result.column("outcome") == ["pass", "skip", "skip"]


def test_names_do_not_depend_on_the_seed(probes):
    result = run(ACLNN_RUNNER, [CASE], "--probe", "--validate", "--seed=5")
    assert result.column("testcase_name") == sorted(row["testcase_name"] for row in probes)


def test_a_result_row_is_a_case_that_gives_the_same_result(probes):
    chosen = [row for row in probes if row["testcase_name"].endswith(("@tiny", "@other_strides"))]
    again = run(ACLNN_RUNNER, chosen)
    assert again.column("precision_metrics") == [row["precision_metrics"] for row in chosen]


@pytest.mark.parametrize("name", ["a, b", "-x", "me@home"])
def test_a_probe_of_an_oddly_named_case_can_be_rerun(name):
    cases = write_rows([CASE | {"testcase_name": name}])
    [row] = run(ACLNN_RUNNER, cases, zoo(), f"--testcase={name}@strided:key").rows
    subprocess.run(row["rerun"], shell=True, check=True)
    [again] = read_rows("cases_rerun.csv")
    assert ast.literal_eval(again["precision_metrics"]) == ast.literal_eval(
        row["precision_metrics"]
    )
    assert again["testcase_name"].endswith(f"{name}@strided:key")


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--probe=deep", "--probe holds 'deep'"), ("-tonly_gk@nope", "only_gk has no such probe")],
)
def test_an_unknown_probe_is_named(flag, message):
    result = run(ACLNN_RUNNER, [CASE], flag)
    assert result.status == 2
    assert message in result.stderr
