"""What a failure says."""

import json
import pickle
import re

import pytest
import torch
from verify.verdicts import failure_of, norm_args, normal, opgate, rms_norm, text_of


def squares_in_half(x, weight):
    squares = x.half().square().float()
    return (x.float() * (squares.mean(-1, keepdim=True) + 1e-6).rsqrt() * weight).to(x.dtype)


def with_an_outlier():
    x, weight = norm_args()
    x[3, 5] = 1616
    return x, weight


def test_a_failure_says_what_where_why_and_how_to_repeat_it():
    lines = [
        line.strip() for line in text_of(squares_in_half, rms_norm, with_an_outlier()).splitlines()
    ]
    assert lines[0].startswith("FAIL example: result: only row 3, always zero: 64 of 1024")
    assert re.fullmatch(
        r"worst: result\[3, \d+\] is -?0, expected \S+ \(allowed: \S+ to \S+\)", lines[1]
    )
    assert lines[3:6] == [
        f"row 0-2  |{'.' * 32}|",
        f"row 3    |{'@' * 32}|",
        f"row 4-15 |{'.' * 32}|",
    ]
    assert re.fullmatch(r"row 3 of `x` holds 1,616; the other rows stay below [34]\.\d", lines[6])
    assert lines[-1] == "rerun: only='example'"


@pytest.mark.parametrize(
    ("row", "text"),
    [
        (0.0, "is all zeros"),
        (2.0, "is 2 throughout"),
        (torch.inf, "holds inf"),
        (1e-6, "stays within 1e-06"),
    ],
)
def test_other_unusual_rows_are_named(row, text):
    def kernel(x):
        return x.tanh().index_fill(0, torch.tensor(9), 0.5)

    (x,) = normal(torch.float32, (16, 64))
    assert "`x`" not in text_of(kernel, lambda x: x.tanh(), (x,))
    x[9] = row
    assert f"row 9 of `x` {text}" in text_of(kernel, lambda x: x.tanh(), (x,))


def test_a_fault_below_any_one_elements_range_still_has_a_map():
    def kernel(q, v):
        return (
            q.float().softmax(-1) @ v.float() * torch.tensor([1, 1, 1.01, 1])[:, None, None]
        ).bfloat16()

    text = text_of(
        kernel, lambda q, v: q.softmax(-1) @ v, normal(torch.bfloat16, (4, 64, 64), (4, 64, 64))
    )
    assert "its slice [2" in text
    assert re.search(r"axis 0 2 +\|[^|]*@", text)


def test_only_repeats_one_row():
    def kernel(x, weight):
        return rms_norm(x, weight) * (1 if weight.stride() == (1,) else 2)

    text = text_of(kernel, rms_norm, norm_args())
    assert text.count("worst") == 1
    only = re.search("only='(.*)'", text)[1]
    assert [
        row.name
        for row in failure_of(kernel, rms_norm, norm_args(), only=only, probe=False).report.rows
    ] == [only]
    assert (
        len(opgate.verify(kernel, rms_norm, norm_args(), only=["example", "strided:x"]).rows) == 2
    )


def test_a_pass_prints_as_a_short_summary():
    report = opgate.verify(rms_norm, rms_norm, norm_args())
    first, second, *rest = str(report).splitlines()
    assert all(line.startswith("  not checked: guard bands") for line in rest)
    assert first.startswith("PASS example: it meets the level float32, and an error of 0.")
    assert second == f"  {len(report.rows) - 1} of {len(report.rows) - 1} probes passed"


def test_a_notebook_gets_the_heat_map_and_users_text_stays_text():
    def reference(x):
        return {"<script>": x}

    failure = failure_of(lambda x: reference(-x), reference, normal(torch.float32, (8, 8)))
    assert "<script>" not in failure.report._repr_html_()
    (case,) = json.loads(
        re.search(r'id="data"[^>]*>(.*?)</script>', failure.report.html(), re.S)[1]
    )["cases"]
    assert case["outputs"][0]["name"] == "result['<script>']"
    assert case["outputs"][0]["heat_maps"][0]["sizes"] == [8, 8]
    assert str(pickle.loads(pickle.dumps(failure)).report) == str(failure)


HUGE = torch.zeros(1, dtype=torch.bfloat16).expand(2**20, 2**20)


@pytest.mark.parametrize(
    ("kernel", "reference", "outcome", "reason"),
    [
        (
            lambda x: None,
            torch.neg,
            "fail",
            "the kernel returns None, but the reference returns a single result",
        ),
        (lambda x: (-x, x), torch.neg, "fail", "returns result[0], result[1], but the reference"),
        (lambda x: {"y": -x}, torch.neg, "fail", "returns result['y'], but the reference"),
        (lambda x: "done", torch.neg, "fail", "a result is a str; it must be a tensor"),
        (lambda x: -x.float(), torch.neg, "fail", "result is float32, but must be bfloat16"),
        (lambda x: -x.T, torch.neg, "fail", "result has the shape (3, 2), but must have (2, 3)"),
        (lambda x: -x.to("meta"), torch.neg, "fail", "result is on meta, but must be on cpu"),
        (lambda x: x[9], torch.neg, "fail", "the kernel raised IndexError"),
        (torch.neg, lambda x: x[9], "error", "the reference raised IndexError"),
        (torch.neg, lambda x: None, "error", "returns nothing and writes no argument"),
        (torch.neg, lambda x: HUGE + x.sum(), "error", "memory"),
    ],
)
def test_a_call_that_goes_wrong_gets_one_sentence(kernel, reference, outcome, reason):
    (row,) = failure_of(kernel, reference, normal(torch.bfloat16, (2, 3))).report.rows
    assert (row.outcome, reason in row.reason, "\n" in row.reason) == (outcome, True, False), (
        row.reason
    )


@pytest.mark.parametrize("function", [torch.neg, torch.sum])
def test_a_tensor_that_needs_too_much_memory_is_refused(function):
    assert re.search(
        r"needs about [\d,.]+ GiB of memory, and [\d.]+ GiB are free",
        text_of(function, function, (HUGE,)),
    )


def test_the_kernels_exception_is_the_cause():
    assert isinstance(failure_of(lambda x: x[9], torch.neg, (torch.ones(2),)).__cause__, IndexError)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"compute_dtype": "bf16"}, "compute_dtype is 'bf16'; it must be None, or one of float32"),
        ({"accumulate": torch.float32}, "accumulate is torch.float32; it must be"),
        ({"probe": "yes"}, "probe holds 'yes'; it must be a bool, 'thorough', or any of layouts"),
        ({"skip": "layout"}, "skip holds 'layout'"),
        ({"compile": "aot"}, "compile is 'aot'"),
        ({"scratch": "y"}, "scratch holds 'y'; it must name a tensor"),
        ({"only": "example@nothing"}, "only holds 'example@nothing'; it must be one of example, "),
        ({"args": torch.ones(2)}, r"args is a Tensor; it must be a tuple, such as \(x,\)"),
        ({"args": (torch.ones(2, device="meta"),)}, "is on the meta device"),
    ],
)
def test_a_bad_option_is_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        opgate.verify(torch.neg, torch.neg, **{"args": (torch.ones(2),)} | options)


def test_a_report_says_what_tritons_interpreter_cannot_do(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    report = opgate.verify(rms_norm, rms_norm, norm_args(), probe="sizes")
    assert "untested: long axes" in str(report)
    text = text_of(lambda x, weight: rms_norm(x, weight) * 0.9, rms_norm, norm_args())
    assert "stores bfloat16 wrongly" in text
