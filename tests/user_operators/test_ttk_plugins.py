"""Plugin folders in the forms that TTK's users have."""

import struct
import textwrap
from pathlib import Path

import pytest
from support import ACLNN_RUNNER, E2E_RUNNER, run, torch_row
from user_operators.unruly_case import UNRULY, negate

PREPARE = ["--no-prof", "--dump=in,golden", "--manual-data-dirs=data"]
HEADER = """
aclnnStatus aclnnShiftGetWorkspaceSize(const aclTensor* self, const aclTensor* biasOptional,
    const aclScalar* alpha, float std, aclTensor* out, uint64_t* size, aclOpExecutor** executor);
"""
SHIFT = {
    "testcase_name": "shift",
    "api_name": "aclnnShift",
    "tensor_view_shapes": "((2,), None, (2,))",
    "tensor_dtypes": "'float32'",
    "tensor_formats": "'NCW'",
    "scalar_dtypes": "'int32'",
    "input_data_ranges": "((1, 1),)",
    "attributes": "{'alpha': 3, 'std': 0.5}",
}


def write(**files):
    for name, text in files.items():
        file = Path("plugins", *name.split("__")).with_suffix(".py")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text))


def shifted():
    """The run, and the golden that it has stored."""
    Path("shift.h").write_text(HEADER)
    result = run(ACLNN_RUNNER, [SHIFT], "--headers=shift.h", "--plugin=plugins", *PREPARE)
    goldens = [struct.unpack("2d", each.read_bytes()) for each in Path("data").glob("*/golden_0*")]
    return result, goldens


def test_tables_in_several_files_get_scalars_and_the_context():
    write(
        a_golden="""
        __golden__ = {"aclnn": {"aclnnShift": "overruled"}}
        import tensorflow_that_is_absent
        """,
        golden="""
        import torch
        __golden__ = {"kernel": {"shift": "on_arrays"}, "aclnn": {"aclnnShift": "shift"}}
        def shift(self, bias, alpha, std, out, **kwargs):
            assert (alpha.dim(), alpha.dtype, bias) == (0, torch.int32, None)
            assert (kwargs["testcase_name"], kwargs["device"]) == ("shift", "cpu")
            assert kwargs["tensor_dtypes"][0] == "float32" and kwargs["scalar_dtypes"] == ["int32"]
            assert (kwargs["use_numpy"], kwargs["short_soc_version"]) == (False, "")
            return [self + alpha * std, "beyond the outputs"]
        """,
        input="""
        __input__ = {"aclnn": {"aclnnShift": "inputs"}}
        def inputs(self, bias, alpha, std, out, *, testcase, input_ranges, **kwargs):
            assert testcase.attributes["std"] == 0.5 and list(input_ranges[0]) == [1, 1]
            alpha += 1
            return [self * 10, None]
        """,
        other="""
        import tensorflow_that_is_absent
        __spec__ = {"shift": "ShiftTestSpec", "aclnnOther": "Other"}
        class ShiftTestSpec: pass
        """,
        unreadable="print 'of another Python, for shift'",
        computed="import absent\nNAME = 'shift'\n__golden__ = {'kernel': {NAME: 'f'}}",
        flat="__golden__ = {'other': 'f'}",
    )
    result, goldens = shifted()
    assert (result.status, goldens) == (0, [(12, 12)])
    assert "golden.py serves aclnnShift, in place of" in result.stdout


def test_a_specs_member_comes_before_a_table_and_a_class_takes_arguments_by_name():
    write(
        spec="""
        __spec__ = {name: "Shift" for name in ["aclnnShift"]}
        __golden__ = {"aclnn": {"aclnnShift": "overruled"}}
        class Shift:
            tolerance = dict.fromkeys(("hifloat8", "int4", "fp32"), {"standard": "binary_equal"})
            class golden:
                def __init__(self, std, **kwargs):
                    self.std = std
                def __call__(self, x, alpha, **kwargs):
                    return x + alpha * self.std
        """
    )
    assert shifted()[1] == [(2.5, 2.5)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('__inputs__ = {"aclnn": {"aclnnShift": "f"}}', "has __inputs__; did you mean __input__?"),
        ('__input__ = {"ACLNN": {"aclnnShift": "f"}}', "did you mean aclnn?"),
        ('__input__ = {"aclnnShift": "f"}', "must be a dict by level"),
        ('__input__ = {"aclnn": {"aclnnShift": "absent"}}', "has no attribute 'absent'"),
        ('__input__ = {"aclnn": {"aclnnShift": "f"}', "SyntaxError"),
        ("class AclnnShiftTestSpec: npu_preprocess = print", "npu_preprocess is not supported"),
    ],
)
def test_what_cannot_act_is_never_ignored(text, message):
    write(golden='__golden__ = {"aclnn": {"aclnnShift": lambda x, *rest: x}}', bad=text)
    result, goldens = shifted()
    assert (result.status != 0, goldens) == (True, [])
    assert message in result.stdout + result.stderr


@pytest.mark.parametrize("indexes", ["", "(1,)"])
def test_a_tensor_that_the_header_lets_be_written_is_an_output(indexes):
    write(
        golden="""
        __golden__ = {"aclnn": {"aclnnNegateAndDouble": "golden"}}
        def golden(x, out, doubled, testcase_name):
            return -x if testcase_name == "left_out" else (-x, 2 * x)
        """
    )
    rows = [
        negate(name, api_name="aclnnNegateAndDouble", output_tensor_indexes=indexes)
        | {"tensor_view_shapes": f"(({size},), ({size},), ({size},))"}
        for name, size in (("right", 8), ("left_out", 8), ("wrong", 4096))
    ]
    result = run(ACLNN_RUNNER, rows, *UNRULY, "--plugin=plugins", UNRULY="triple")
    assert result.column("outcome") == ["pass", "pass", "fail"]
    assert "doubled: the header lets it be written" in result.rows[1]["warning"]
    assert "beyond any rounding" in result.rows[2]["reason"]


def test_the_members_of_the_framework_path():
    Path("mine.py").write_text("""
def clipped(x): return -x.clamp(max=100)
def with_metadata(x, size): return x * size
def named(x, backend): return x + (backend == "mine")
""")
    write(
        clip__golden="""
        from helper import golden
        __golden__ = {"e2e": {"mine.clipped": golden}}
        """,
        clip__helper="def golden(x, **kwargs): return -x",
        clip__input="""
        __input__ = {"e2e": {"mine.clipped": "large"}, "aclnn": {"mine.clipped": "absent"}}
        def large(x, backend, golden_mode, tensor_formats):
            assert (backend, golden_mode, list(tensor_formats)) == ("cpu", "Enable", ["NCW"])
            x[0, 0] = 1000
            return "e2e ignores this"
        """,
        rest__helper="def golden(x, backend, **kwargs): return x + 1",
        rest__specs="""
        import helper
        __spec__ = {"torch.softmax": "Softmax", "mine.with_metadata": "Sized", "torch.abs": "Abs"}
        __golden__ = {"e2e": {"mine.named": helper.golden}}
        class Composed:
            def __init__(self, dim, **kwargs): self.dim = dim
            def __call__(self, input, **kwargs): return [input.softmax(self.dim)]
        class Softmax:
            third_party = {"tf": "tensorflow.nn.softmax", "torch": Composed}
            tolerance = {"float32": {"standard": "cross_check"}}
        class Sized:
            def golden(x, size): return x * x.numel()
            def npu_preprocess(x, size): size.fill_(x.numel())
        class Abs:
            def describe(columns):
                assert columns["kind"] == "bare word"
                return {"shapes": [columns["shape"]], "dtypes": ["float32"]}
            def compare(result, golden, *, compare_context):
                return {"pass": (abs(compare_context.inputs["input"].numpy()) == result).all()}
        """,
    )
    rows = [
        torch_row("clipped", "mine.clipped", tensor_formats="'NCW'"),
        torch_row("named", "mine.named", attributes="{'backend': 'mine'}"),
        torch_row("crossed", "torch.softmax", attributes="{'dim': 1}"),
        torch_row("preprocessed", "mine.with_metadata", "((4, 6), (1,))"),
        torch_row("described", "torch.abs", "", shape="(2, 3)", kind="bare word"),
        torch_row("nz", "torch.neg", tensor_formats="'FRACTAL_NZ'"),
    ]
    result = run(E2E_RUNNER, rows, "--plugin=plugins")
    assert result.column("outcome") == ["fail", "pass", "pass", "pass", "pass", "invalid"]
    assert result.rows[0]["reason"].startswith("result: 1 of 24 elements are beyond")
    assert "NZ format" in result.rows[5]["reason"]


def test_helpers_of_one_name_stay_apart_wherever_plugins_look_for_them():
    plugin = """
    import os, sys
    sys.path.{}(os.path.join(os.path.dirname(__file__), "lib"))
    from shared_name import {} as golden
    __golden__ = {{"e2e": {{"torch.{}": golden}}}}
    def lazily(x):
        import shared_name
        x.fill_(shared_name.VALUE)
    __input__ = {{"e2e": {{"torch.{}": lazily}}}}
    """
    files = {}
    for name, function, value in (("neg", "f", -1), ("abs", "f", -2), ("sqrt", "other", 4)):
        files[f"{name}__golden"] = plugin.format("append", function, name, name)
        files[f"{name}__lib__shared_name"] = (
            f"VALUE = {value}\n{function} = lambda x: x * 0 + {abs(value) if value < 0 else 2}"
        )
    write(**files)
    rows = [
        torch_row(f"{name}{turn}", f"torch.{name}")
        for turn in (1, 2)
        for name in ("neg", "abs", "sqrt")
    ]
    assert run(E2E_RUNNER, rows, "--plugin=plugins").column("outcome") == ["pass"] * 6
