"""Python modules: lists, pytest's parameters and marks, and modules that misbehave."""

import os
import select
import subprocess
from pathlib import Path

import pytest
from converters.converting import ACLNN_FILE, CONVERTER, E2E_FILE, OPERATOR, SMALL, convert, write
from support import ACLNN_RUNNER, E2E_RUNNER, HAS_TORCH, run

WIDTHS = ["--default=nk=1", "--default=nv=2", "--default=dk=4", "--default=dv=8"]

AS_SUITES_HAVE_IT = """
import numpy as np
import torch
import torch_npu
from torch_npu.testing.testcase import TestCase

torch.npu.set_device(0)
COMMON = {
    "nk": [2], "nv": [4], "dk": [16], "dv": np.array([8]),
    "actual_seq_lengths": [None], "ssm_state_indices": [None], "num_accepted_tokens": [None],
    "block_num": [None], "scale_value": [None],
    "has_gamma": ["True"], "has_gamma_k": ["False"], "has_num_accepted_tokens": [True],
    "data_type": [torch.bfloat16], "state_data_type": [torch.bfloat16],
    "state_non_contiguous": [False],
    "query_datarange": [[-1, 1]], "key_datarange": [[-1, 1]], "value_datarange": [[-10, 10]],
    "gamma_datarange": [[0, 1]], "gamma_k_datarange": [[0.5, 1]], "beta_datarange": [[0, 1]],
    "state_datarange": [[-10, 10]],
}
ENABLED_PARAMS_RDV = [
    {**COMMON, "batch_size": range(1, 3), "mtp": [1, np.int64(8)], "has_gamma_k": [True, "False"]},
    {
        **COMMON, "batch_size": [3], "mtp": [2], "block_num": [9], "scale_value": [np.float32(0.5)],
        "actual_seq_lengths": [torch.tensor([1, 3, 2], dtype=torch.int32)],
        "ssm_state_indices": [torch.randperm(9)[:6], range(6)],
        "num_accepted_tokens": [np.array([1, 2, 2])],
        "state_data_type": [torch.float32, np.dtype("float32")], "state_non_contiguous": ["True"],
    },
]
assert torch.initial_seed() == 0 and np.random.rand() == np.random.RandomState(0).rand()
"""


def test_a_suites_param_set_passes_on_the_runners():
    result = convert(AS_SUITES_HAVE_IT)
    assert (result.status, len(result.rows)) == (0, 12)
    assert result.stderr == "note: torch_npu is not installed, so a stand-in was imported\n"
    assert result.parsed("attributes")[-1] == {
        "scale": 0.5,
        "actual_seq_lengths": [1, 3, 2],
        "ssm_state_indices": [0, 1, 2, 3, 4, 5],
        "num_accepted_tokens": [1, 2, 2],
    }
    assert result.parsed("tensor_storage_shapes")[-1][3] == (9, 4, 9, 16)
    assert run(ACLNN_RUNNER, ACLNN_FILE).column("outcome") == ["pass"] * 12
    if not HAS_TORCH:
        pytest.skip("the C path passed; this build has no LibTorch")
    assert run(E2E_RUNNER, E2E_FILE).column("outcome") == ["pass"] * 12


def test_a_module_may_print_and_import_its_relatives():
    write("suite/__init__.py", "")
    write("suite/common.py", f"BASE = {SMALL}")
    write("suite/sibling.py", "WIDTHS = {16, 4, 8}")
    write("site/torch_npu.py", "MTP = 3")
    module = """
        import argparse, os, threading, time
        import torch_npu
        from sibling import WIDTHS
        from .common import BASE

        argparse.ArgumentParser().parse_args()
        threading.Thread(target=time.sleep, args=[1000]).start()
        print("chatter")
        os.write(1, b"more")
        MINE = (BASE | {"dk": WIDTHS, "mtp": torch_npu.MTP} for _ in range(1))
        if __name__ == "__main__":
            raise SystemExit(1)
    """
    file = write("suite/my-params.py", module)
    result = convert(file, "--variable=MINE", env=os.environ | {"PYTHONPATH": "site"})
    assert [shapes[0] for shapes in result.parsed("tensor_view_shapes")] == [
        (6, 1, width) for width in (4, 8, 16)
    ]
    assert ("chatter" in result.stderr, "chatter" in result.stdout) == (True, False)
    assert not list(Path().rglob("__pycache__"))


def test_chance_and_the_order_of_sets_do_not_change_the_output():
    module = f"""
        import random
        ENABLED_PARAMS = [
            {SMALL} | {{"dk": random.randint(1, 512), "remark": word}} for word in set("abcdefgh")
        ]
    """
    assert convert(module).status == 0
    assert convert(module, "--check").status == 0


@pytest.mark.parametrize(
    ("module", "message"),
    [
        ("import helper", "line 1: ZeroDivisionError: division by zero (at helper.py:2)"),
        ("import pytest\nimport absent", "line 2: ModuleNotFoundError: No module named 'absent'"),
        ("import pytest\nx = (", "line 2: SyntaxError: '(' was never closed"),
        ("import pytest\npytest.importorskip('absent')", "line 2: the module skips itself"),
        ("import sys; sys.exit(0)", "line 1: SystemExit: 0"),
        ("import os; os._exit(0)", "exited with status 0 before it gave a param set"),
        ("CASES = [{}]", "and no parametrized test; --variable can pick CASES"),
        ("ENABLED_PARAMS = 3", "ENABLED_PARAMS is of type int; it must be a list of dicts"),
        ("ENABLED_PARAMS = []", "ENABLED_PARAMS is empty"),
        ("ENABLED_PARAMS = iter(dict, 0)", "has over 100000 entries"),
        ("ENABLED_PARAMS = [{'dk': range(10**30)}]", "[0]: dk: the param set has over 10000000"),
        ("ENABLED_PARAMS = x = []; x.append(x)", "nested deeper than 16"),
    ],
)
def test_a_module_that_gives_no_param_set_is_explained(module, message):
    write("helper.py", "x = 0\n1 / x")
    result = convert(module)
    assert (result.status, result.stderr.startswith("params_to_cases: params.py: ")) == (2, True)
    assert message in result.stderr


def test_a_missing_python_is_named():
    result = convert("ENABLED_PARAMS = []", "--python=/no/python")
    assert (result.status, "cannot start /no/python" in result.stderr) == (2, True)


def test_a_module_that_hangs_ends_with_the_converter():
    file = write("params.py", "import time; print('started', flush=True); time.sleep(100)")
    command = [CONVERTER, "--op", OPERATOR, "--rdv-file", file, "--output-dir=out"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as converter:
        assert converter.stderr.readline() == b"started\n"
        converter.terminate()
        assert select.select([converter.stderr], [], [], 30)[0]
        assert converter.stderr.read() == b""


SUITE = """
import dataclasses
import unittest
import pytest
from from_conftest import BATCH

pytestmark = pytest.mark.parametrize("device", [object()], ids=["npu"])

@dataclasses.dataclass
class Shape:
    batch_size: int
    mtp: int

@pytest.fixture(params=["bf16", "fp32"])
def state_dtype(request):
    raise AssertionError("no fixture runs")

@pytest.mark.parametrize("mtp", [1, 2])
@pytest.mark.parametrize("bs, has_gamma", [(BATCH, True), pytest.param(1, False, id="one")])
def test_stacked(device, bs, has_gamma, mtp): ...

@pytest.mark.parametrize("lengths", [[2, 1], (1, 1, 3)], ids=["a b", "a,b"])
class TestVaried:
    def test_lengths(self, device, lengths, state_dtype): ...

@pytest.mark.parametrize("case", [Shape(2, 3), {"batch_size": [1, 2], "dk": 32}])
def test_dicts(device, case): ...

class Legacy(unittest.TestCase):
    def test_old(self): ...
"""


@pytest.fixture
def suite():
    write("helpers/from_conftest.py", "BATCH = 3")
    write("suite/conftest.py", "import sys; sys.path.append('helpers')")
    write("suite/pytest.ini", "[pytest]\naddopts = -n 4 -k stacked")
    return write("suite/test_op.py", SUITE)


def test_parametrized_tests_give_a_case_for_each_call(suite):
    flags = ["--map=bs=batch_size", "--map=lengths=actual_seq_lengths", "--ignore=device"]
    result = convert(suite, *WIDTHS, *flags)
    queries = [shapes[0] for shapes in result.parsed("tensor_view_shapes")]
    assert dict(zip(result.column("testcase_name"), queries, strict=True)) == {
        "test_stacked_3-True-1-npu": (3, 1, 4),
        "test_stacked_3-True-2-npu": (6, 1, 4),
        "test_stacked_one-1-npu": (1, 1, 4),
        "test_stacked_one-2-npu": (2, 1, 4),
        "TestVaried_test_lengths_bf16-a_b-npu": (3, 1, 4),
        "TestVaried_test_lengths_bf16-a_b-npu_2": (5, 1, 4),
        "TestVaried_test_lengths_fp32-a_b-npu": (3, 1, 4),
        "TestVaried_test_lengths_fp32-a_b-npu_2": (5, 1, 4),
        "test_dicts_case0-npu": (6, 1, 4),
        "test_dicts_case1-npu_0": (1, 1, 32),
        "test_dicts_case1-npu_1": (2, 1, 32),
    }
    assert run(ACLNN_RUNNER, ACLNN_FILE).column("outcome") == ["pass"] * 11


def test_a_flag_picks_tests(suite):
    result = convert(suite, *WIDTHS, "--test=TestVaried", "--ignore=device")
    assert result.status == 1
    assert "TestVaried::test_lengths[bf16-a b-npu]: 'lengths' is no key" in result.stderr
    assert "'bs'" not in result.stderr
    assert "Legacy" not in result.stderr
    unknown = convert(suite, "--test=test_stack")
    assert unknown.status == 2
    assert "its tests are test_stacked, test_dicts, TestVaried::test_lengths" in unknown.stderr


def test_marks_stay_visible_and_never_pass_silently():
    module = """
        import pytest
        from pytest import mark, param

        NEW = False

        @mark.parametrize("mtp, nk", [
            (1, 1),
            param(2, 1, marks=mark.skip("slow")),
            param(3, 1, marks=mark.skipif("not NEW")),
            param(4, 1, marks=mark.skipif(NEW, reason="old")),
            param(5, 1, marks=mark.xfail(reason="tail bug")),
            param(6, 3, marks=mark.xfail(raises=RuntimeError)),
            param(7, "x", marks=mark.skip),
        ])
        def test_a(mtp, nk): ...

        def test_plain(): ...
    """
    result = convert(module, *WIDTHS, "--default=batch_size=1")
    remarks = [remark.partition(": the sizes")[0] for remark in result.column("remark")]
    assert list(zip(result.column("is_enabled"), remarks, strict=True)) == [
        ("True", ""),
        ("False", "skip: slow"),
        ("False", "skipif: not NEW"),
        ("True", "skipif (condition not met): old"),
        ("False", "xfail: tail bug"),
        ("True", "xfail; must be refused"),
        ("False", "skip; illegal: nk is 'x'; it must be an integer from 0 to 2147483647"),
    ]
    assert result.column("expected_status")[5] == "error"
    assert "test_a[5-1]: disabled by xfail: tail bug" in result.stderr
    assert "test_plain has no parameters" in result.stderr
    ran = run(ACLNN_RUNNER, ACLNN_FILE)
    assert ran.column("outcome") == ["pass"] * 3
    assert "disabled rows, not run: 4" in ran.stdout


def test_a_list_comes_before_tests_and_keeps_its_marks():
    module = f"""
        import pytest
        ENABLED_PARAMS = [{SMALL}, pytest.param({SMALL}, id="later", marks=pytest.mark.skip)]

        @pytest.mark.parametrize("other", [1])
        def test_a(other): ...
    """
    result = convert(module)
    assert result.column("testcase_name") == ["rdv_0_b2_m2_nk1_nv2_dk4_dv8", "later"]
    assert result.column("is_enabled") == ["True", "False"]


def test_a_vast_stack_of_parameters_is_refused_before_pytest_builds_it():
    marks = "".join(f"@pytest.mark.parametrize('{key}', range(1000))\n" for key in "abc")
    result = convert(f"import pytest\n{marks}def test_a(a, b, c): ...")
    assert (result.status, "test_a: this makes 1000000000 cases" in result.stderr) == (2, True)
