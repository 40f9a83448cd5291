"""What keys and values mean, and the command line. These are JSON, and start no Python."""

import json
import resource
import signal
from pathlib import Path

import pytest
from converters.converting import ACLNN_FILE, E2E_FILE, OPERATOR, SMALL, call, convert, write
from support import ACLNN_RUNNER, BUILD, FOREACH_ACLNN_RUNNER, read_rows, run

STATE, ACCEPTED, G, GK = 3, 7, 8, 9  # slots on the framework path


def test_a_dict_stands_for_the_product_in_the_order_of_its_keys():
    result = convert([{"dv": None} | SMALL | {"dv": [8, 16], "mtp": [1, 3]}], "--python=/none")
    assert result.column("testcase_name") == [
        "rdv_0_b2_m1_nk1_nv2_dk4_dv8",
        "rdv_1_b2_m3_nk1_nv2_dk4_dv8",
        "rdv_2_b2_m1_nk1_nv2_dk4_dv16",
        "rdv_3_b2_m3_nk1_nv2_dk4_dv16",
    ]
    assert read_rows(ACLNN_FILE)[0]["testcase_name"] == "aclnn_rdv_0_b2_m1_nk1_nv2_dk4_dv8"
    assert result.stdout.startswith("4 cases (0 disabled) from the list of params.json: written")


def test_an_entry_may_be_for_the_c_path_alone():
    result = convert([SMALL, SMALL | {"aclnn_only": True}])
    assert (len(read_rows(ACLNN_FILE)), len(result.rows)) == (2, 1)


def test_none_is_the_default():
    keys = ["actual_seq_lengths", "block_num", "scale_value", "state_data_type", "key_datarange"]
    result = convert([SMALL, SMALL | {key: [None] for key in keys}])
    assert result.rows[0] | {"testcase_name": ""} == result.rows[1] | {"testcase_name": ""}
    assert result.parsed("attributes")[0] == {"scale": 0.5}
    assert result.parsed("tensor_view_shapes")[0][STATE] == (4, 2, 8, 4)


def test_a_value_may_be_spelled_in_many_ways():
    plain = {"has_gamma": [True], "has_gamma_k": [False], "data_type": ["float16"], "nk": [1]}
    other = {"has_g": "True", "has_gamma_k": ["false"], "data_type": "torch.half", "nk": ["1"]}
    plain |= {"scale_value": [0.125], "key_datarange": [[0, 1]]}
    other |= {"Scale": "1/8", "key_datarange": [0, 1.0]}
    result = convert([SMALL | plain, SMALL | other])
    assert result.rows[0] | {"testcase_name": ""} == result.rows[1] | {"testcase_name": ""}
    assert result.parsed("tensor_view_shapes")[0][G:] == ((4, 2), None)


def test_a_gamma_range_becomes_a_log_decay():
    ranges = [[-3, -1], [0.5, 2], [-1, 1], [0, 1], [-2, 0]]
    result = convert([SMALL | {"gamma_datarange": ranges, "gamma_k_datarange": [[1, 2]]}])
    assert [each[G:] for each in result.parsed("input_data_ranges")] == [
        (wanted, (-2, -1)) for wanted in [(-3, -1), (-2, -0.5), (-1, 0), (0, 0), (-2, 0)]
    ]


def test_explicit_indices_survive_on_both_paths():
    explicit = {
        "actual_seq_lengths": [[3, 1]],
        "ssm_state_indices": [[[5, 0, 2], [4]]],
        "num_accepted_tokens": [2, 1],
        "block_num": [6],
    }
    result = convert([SMALL | explicit | {"batch_size": [None]}])
    assert result.column("attributes") == [
        "{'scale':0.5,'actual_seq_lengths':[3,1],'ssm_state_indices':[5,0,2,4],"
        "'num_accepted_tokens':[2,1]}"
    ]
    assert read_rows(ACLNN_FILE)[0]["attributes"] == (
        "{'scaleValue':0.5,'actualSeqLengths':[3,1],'ssmStateIndices':[5,0,2,4],"
        "'numAcceptedTokens':[2,1]}"
    )
    ran = run(ACLNN_RUNNER, ACLNN_FILE)
    assert (ran.column("outcome"), ran.stderr) == (["pass"], "")


def test_counts_that_a_flag_turns_off_are_named():
    result = convert([SMALL | {"num_accepted_tokens": [[1, 2]], "has_num_accepted_tokens": [1, 0]}])
    assert [shapes[ACCEPTED] for shapes in result.parsed("tensor_view_shapes")] == [(2,), None]
    remark = "num_accepted_tokens is not passed, since has_num_accepted_tokens is False"
    assert result.column("remark") == ["", remark]
    assert remark in result.stderr


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"batchsize": [1]}, f"'batchsize' is no key of {OPERATOR}; did you mean 'batch_size'?"),
        ({"B": [2]}, "'batch_size' and 'B' both give batch_size"),
        ({"nk": []}, "nk is []; an empty list would leave no case"),
        ({"nk": [None]}, "nk has no value; it is required"),
        ({"nk": [1, 1.5]}, "nk is 1.5; it must be an integer"),
        ({"nk": [True]}, "nk is True; it must be an integer"),
        ({"dk": [2**64 - 1]}, "dk is 1.8446744073709552e+19; it must be an integer from 0 to"),
        ({"dk": [""]}, "dk is ''; it must be an integer"),
        ({"dk": [513]}, "dk=513, dv=8): Dk is 513 in query; it must be from 1 to 512"),
        ({"nk": [2], "nv": [3]}, "Nv must be a multiple of Nk"),
        ({"batch_size": [2**31 - 1], "mtp": [2**31 - 1]}, "it must be from 1 to 2147483647"),
        ({"block_num": [2**31 - 1]}, "the limit is 30 GiB"),
        ({"has_gamma": ["maybe"]}, "has_gamma is 'maybe'; it must be True or False"),
        ({"data_type": ["torch.qint8"]}, "data_type is 'torch.qint8'; it must be one"),
        ({"data_type": ["float32"]}, "dtype float32; it must be bfloat16 or float16"),
        ({"key_datarange": [[1, -1]]}, "key_datarange is (1, -1); its low end must not be above"),
        ({"key_datarange": [[1]]}, "key_datarange is (1,); it must be a range"),
        ({"actual_seq_lengths": [[4]]}, "has 1 values; it must have 2, by batch_size"),
        ({"actual_seq_lengths": [[1, -3]]}, "actual_seq_lengths must not be negative"),
        ({"num_tokens": [5]}, "num_tokens must be batch_size times mtp"),
        ({"ssm_state_indices": [[0, 1, 2, 4]]}, "ssm_state_indices[3] is 4; it must be a block"),
        ({"num_accepted_tokens": [[1, 3]]}, "num_accepted_tokens[1] is 3; it must be from 1 to"),
        ({"state_padding": [[1]]}, "state_padding has 1 entries; it must have one for each axis"),
        ({"torch_api_name": ["torch.add"]}, "torch_api_name is 'torch.add'; it must be one of"),
        ({"compute_dtype": ["int8"]}, "compute_dtype is 'int8'"),
        ({"testcase_name": ["first"]}, "testcase_name is 'first', as in an earlier case"),
    ],
)
def test_an_illegal_entry_is_named_and_nothing_is_written(values, message):
    result = convert({"ENABLED_PARAMS": [SMALL | {"testcase_name": "first"}, SMALL | values]})
    assert result.status == 1
    assert result.stderr.startswith("error: params.json: ENABLED_PARAMS[1]")
    assert message in result.stderr
    assert not Path("out").exists()


def test_all_causes_are_listed_and_each_once():
    result = convert([SMALL | {"x": 1}, SMALL | {"x": 2}, 7, SMALL | {"dk": [600], "dv": [1, 2]}])
    errors = result.stderr.splitlines()[:-1]
    assert [error.endswith("[and 1 more like it]") for error in errors] == [True, False, True]
    assert errors[1] == "error: params.json: entry[2]: it is 7; it must be a dict"


def test_illegal_combinations_can_stay_as_disabled_rows():
    result = convert([SMALL | {"nk": [2, 3, "x"]}], "--disable-illegal")
    assert (result.status, result.column("is_enabled")) == (0, ["True", "False", "False"])
    assert "Nv must be a multiple of Nk" in result.column("remark")[1]
    assert "3 cases (2 disabled)" in result.stdout
    ran = run(ACLNN_RUNNER, ACLNN_FILE)
    assert (ran.status, ran.column("outcome")) == (0, ["pass"])


def test_keys_can_be_renamed_dropped_and_supplied():
    entries = [{"heads": [2], "device": ["npu", "cpu"], "dk": [16]}, {"heads": [4]}]
    flags = ["--map", "heads=nv", "--map=unused=mtp", "--ignore", "device", "--default", "dk=4"]
    flags += ["--default=batch_size=1", "--default=nk=[1, 2]", "--default=dv=8"]
    result = convert(entries, *flags)
    queries = [shapes[0] for shapes in result.parsed("tensor_view_shapes")]
    assert queries == [(1, 1, 16), (1, 2, 16), (1, 1, 4), (1, 2, 4)]
    assert result.stderr == "note: params.json: no entry has 'unused', which --map names\n"


def test_the_release_list_comes_first_and_a_flag_picks_another():
    lists = {"ENABLED_PARAMS": [SMALL], "ENABLED_PARAMS_RDV": [SMALL] * 2, "MINE": [SMALL] * 3}
    result = convert(lists)
    assert (len(result.rows), "ENABLED_PARAMS is left out" in result.stderr) == (2, True)
    assert len(convert(lists, "--variable", "MINE").rows) == 3


def test_columns_pass_through_and_text_stays_text():
    columns = {"testcase_name": "=a,b 用例", "remark": "=1+1\nx", "absolute_precision": 0.5}
    negative = {"dk": 513, "expected_status": 161002}
    result = convert([SMALL | columns, SMALL | negative, SMALL | {"is_enabled": "False"}])
    assert result.rows[0].items() >= {"testcase_name": "a_b_用例", "remark": "'=1+1 x"}.items()
    assert result.column("absolute_precision") == ["0.5", "", ""]
    assert run(ACLNN_RUNNER, ACLNN_FILE).column("outcome") == ["pass", "pass"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace("0.5", "0.7"), ":2: attributes is {'scale':0.7}; the param set"),
        (lambda text: text.splitlines()[0], ": it lacks 'rdv_0_b2_m2_nk1_nv2_dk4_dv8'"),
        (lambda text: text + "extra,x\n", ":3: 'extra' is not in the param set"),
        (lambda text: "remark," + text, ":1: the columns differ"),
    ],
)
def test_check_names_what_is_stale_and_writes_nothing(change, message):
    missing = convert([SMALL], "--check")
    assert (missing.status, Path("out").exists()) == (1, False)
    convert([SMALL])
    E2E_FILE.write_text(E2E_FILE.read_text())  # other line ends, as git may check it out
    assert convert([SMALL], "--check").status == 0
    stale = change(E2E_FILE.read_text())
    E2E_FILE.write_text(stale)
    result = convert([SMALL], "--check")
    assert (result.status, E2E_FILE.read_text()) == (1, stale)
    assert result.stderr.startswith(f"stale: {E2E_FILE}{message}")


def test_a_failed_write_replaces_neither_file():
    convert([SMALL])
    before = {file: file.read_bytes() for file in Path("out").iterdir()}

    def fill_the_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    result = convert([SMALL] * 50, preexec_fn=fill_the_disk, restore_signals=False)
    assert (result.status, "cannot write" in result.stderr) == (2, True)
    assert {file: file.read_bytes() for file in Path("out").iterdir()} == before

    E2E_FILE.unlink()
    E2E_FILE.mkdir()
    assert convert([SMALL] * 2).status == 2
    assert ACLNN_FILE.read_bytes() == before[ACLNN_FILE]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({key: list(range(1, 101)) for key in SMALL}, "1000000000000 cases; the limit is 100000"),
        ({"dk": list(range(1, 501)), "dv": list(range(1, 101)), "remark": "x" * 6000}, "256 MiB"),
    ],
)
def test_a_vast_output_is_refused_before_it_is_made(values, message):
    result = convert([SMALL | values])
    assert (result.status, message in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"nk": [1],}]', "parse error at line 1, column 13"),
        ('[{"nk": [1], "nk": [2]}]', "an object has the key 'nk' twice"),
        ("[" * 1000, "nested deeper than 32"),
        ("[]", "the list is empty"),
        (
            json.dumps(SMALL),
            "it must hold a list of objects, or an object whose",
        ),
    ],
)
def test_json_that_is_no_param_set_is_refused(text, message):
    result = convert(write("bad.json", text))
    assert (result.status, result.stderr.startswith("params_to_cases: bad.json: ")) == (2, True)
    assert message in result.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--chek"], "--chek is not a flag; did you mean 'check'?"),
        (["--check=no"], "--check takes no value"),
        (["-x"], "-x is not a flag"),
        (["--map"], "--map needs a value"),
        (["stray"], "'stray' follows no flag"),
        (["--op=other"], "--op may be given only once"),
        (["--map=heads"], "it must be THEIRS=OURS"),
        (["--map=bs=batchsize"], "did you mean 'batch_size'?"),
        (["--default=nk=many"], "--default is 'nk=many'; it must be an integer"),
        (["--name=a/b"], "it must not name a folder"),
        (["--limit=-1"], "--limit is '-1'"),
        (["--test=x"], "--test needs a Python module"),
    ],
)
def test_bad_usage_exits_with_2(flags, message):
    result = convert([SMALL], *flags)
    assert (result.status, message in result.stderr) == (2, True)


def test_the_program_explains_itself():
    assert f"params_to_cases --op {OPERATOR} --rdv-file" in call("--help").stdout
    assert "has_gamma_k " in call("--op", OPERATOR, "--list-keys").stdout
    assert f"it must be one of {OPERATOR}" in call("--op", "rgdr").stderr
    assert "--rdv-file is required" in call("--op", OPERATOR).stderr
    assert "none.py: cannot read" in convert(Path("none.py")).stderr
    assert "must end in .py or .json" in convert(Path("cases.csv")).stderr


def test_an_operator_needs_only_its_spec():
    entry = {"xs_shape": [[[2, 3], [4]], [[]]], "factor": [2, 0.5], "xs_datarange": [0, 1]}
    file = write("params.json", json.dumps([entry]))
    flags = ["--op=foreach_scale", "--rdv-file", file, "--output-dir=.", "--name=each"]
    assert call(*flags, converter=BUILD / "tests/foreach_params_to_cases").status == 0
    assert [
        (row["tensor_view_shapes"], row["attributes"]) for row in read_rows("each_e2e.csv")
    ] == [
        ("(((2,3),(4,)),)", "{'scalar':2}"),
        ("(((2,3),(4,)),)", "{'scalar':0.5}"),
        ("(((),),)", "{'scalar':2}"),
        ("(((),),)", "{'scalar':0.5}"),
    ]
    assert run(FOREACH_ACLNN_RUNNER, "each_aclnn.csv").column("outcome") == ["pass"] * 4
