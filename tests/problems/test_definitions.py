import json

import pytest
import torch
from contracts.proofs import published
from problems.commands import assert_row, verify, write

GATHER = """
import torch
def run(x, table, row_indptr, row_indices, scale):
    rows = table.float()[row_indices.long()]
    ends = row_indptr.tolist()
    sums = torch.stack([rows[a:b].sum(0) for a, b in zip(ends, ends[1:])])
    return (x.float() + sums * scale).to(x.dtype), sums.amax(-1)
"""


def tensor(shape, dtype="bfloat16"):
    return {"shape": shape and shape.split(), "dtype": dtype}


def axes(variables, **constants):
    return {name: {"type": "var"} for name in variables.split()} | {
        name: {"type": "const", "value": each} for name, each in constants.items()
    }


BAGS = {
    "name": "bags",
    "axes": axes("batch slots ends count", width=48),
    "constraints": ["ends == batch + 1", "count == row_indptr[-1].item()"],
    "inputs": {
        "x": tensor("batch width"),
        "table": tensor("slots width"),
        "row_indptr": tensor("ends", "int32"),
        "row_indices": tensor("count", "int32"),
        "scale": tensor(None, "float32"),
    },
    "outputs": {"out": tensor("batch width"), "top": tensor("batch", "float32")},
    "reference": GATHER,
}
GATE = {
    "name": "gate",
    "axes": axes("rows", width=16) | {"both": {"type": "expr", "expression": "2 * width"}},
    "inputs": {"x": tensor("rows both", "float32"), "norm_weight": tensor("width", "float32")},
    "outputs": {"out": tensor("rows width", "float32")},
    "reference": "def run(x, w):\n    return {'out': x[:, :16] * x[:, 16:] * w}",
}
SCATTER = {
    "name": "scatter",
    "axes": axes("count slots", width=8),
    "inputs": {
        "table": tensor("slots width", "float32"),
        "ids": tensor("count", "int64"),
        "rows": tensor("count width", "float32"),
    },
    "outputs": {"out": tensor("slots width", "float32")},
    "reference": "def run(table, ids, rows):\n    return table.index_add(0, ids, rows)",
}
CUSTOM = GATE | {
    "name": "custom",
    "custom_inputs_entrypoint": "make",
    "reference": "import torch\n"
    "def make(axes, device):\n"
    "    return {'x': torch.rand(axes['rows'], axes['both']) + 1, 'norm_weight': torch.rand(16)}\n"
    "def run(x, w):\n    return x[:, :16].log() * x[:, 16:] * w",
}


def solution(definition, source, passes=None, **spec):
    spec = spec or {"language": "python"}
    spec |= {} if passes is None else {"destination_passing_style": passes}
    return {
        "definition": definition,
        "spec": spec | {"entry_point": "main.py::go"},
        "sources": [{"path": "main.py", "content": source}, {"path": "own.py", "content": GATHER}],
    }


INTO = """
from .own import run
def go(*args):
    assert args[0].shape[1] == 48 or 1 / 0
    for into, result in zip(args[5:], run(*args[:5])):
        into{}.copy_(result{})
"""
SOL = {"languages": ["pytorch"]}
SOLUTIONS = {
    "returns": (solution("bags", "from own import run as go", False), "pass", "4 calls"),
    "fills": (solution("bags", INTO.format("", "")), "pass", "probes passed"),
    "leaves_a_row": (solution("bags", INTO.format("[:-1]", "[:-1]")), "fail", "the last"),
    "adds_to_zeros": (
        solution("gate", "def go(x, w, out): out += x[:, :16] * x[:, 16:] * w", **SOL),
        *("pass", ""),
    ),
    "no_weight": (
        solution("gate", "def go(x, w): return x[:, :16] * x[:, 16:]", False, **SOL),
        *("fail", "other data"),
    ),
    "custom": (solution("custom", CUSTOM["reference"] + "\ngo = run", False, **SOL), "pass", ""),
    "cuda": (solution("gate", "", language="cuda"), "error", "its language is cuda"),
    "escapes": (
        solution("gate", "") | {"sources": [{"path": "../x.py", "content": ""}]},
        *("error", "lies outside its folder"),
    ),
    "orphan": (solution("other", ""), "error", "names no problem"),
}


def lines(*objects):
    return "\n".join(map(json.dumps, objects))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("definitions")
    write(folder / "set/definitions/op/bags.json", BAGS)
    stored = {"row_indptr": torch.tensor([0, 3, 5]).int(), "row_indices": torch.arange(5).int()}
    published("safetensors.torch").save_file(stored, folder / "set/blob.safetensors")

    def workload(file, **sizes):
        inputs = {
            name: {"type": "safetensors", "path": file, "tensor_key": name} for name in stored
        }
        inputs["scale"] = {"type": "scalar", "value": 0.3}
        return {"workload": {"axes": {"batch": 2, "ends": 3, "count": 5} | sizes, "inputs": inputs}}

    write(
        folder / "set/workloads/op/bags.jsonl",
        lines(
            workload("./blob.safetensors", slots=9),
            workload("./lost.safetensors", slots=20, count=11),
            workload("./blob.safetensors", slots=10**9),
            workload("./lost.safetensors", slots=0),
        ),
    )
    for each, kind in ((GATE, "random"), (CUSTOM, "custom")):
        write(folder / f"set/{each['name']}/definition.json", each)
        inputs = {name: {"type": kind} for name in each["inputs"]}
        write(
            folder / f"set/{each['name']}/workload.jsonl",
            lines({"axes": {"rows": 7}, "inputs": inputs}),
        )
    write(folder / "set/scatter/definition.json", SCATTER)
    loses = (
        "def run(table, ids, rows):\n    out = table.clone()\n    out[ids] += rows\n    return out"
    )
    write(folder / "solutions/scatter/loses.py", loses)
    for name, (text, *_) in SOLUTIONS.items():
        write(folder / f"solutions/{name}.json", text)
    return verify("set", "solutions", "--memory=4M", "--probe=sizes", folder=folder)


@pytest.mark.parametrize("name", SOLUTIONS)
def test_each_solution_gets_its_verdict(run, name):
    assert_row(run, name, *SOLUTIONS[name][1:])


def test_a_sum_that_loses_a_repeated_index_fails(run):
    assert_row(run, "scatter/loses", "fail", "beyond any rounding")


def test_a_workload_with_nothing_to_index_is_named(run):
    assert_row(run, "returns", "pass", "line 4 of bags.jsonl was left out")


def test_nothing_is_decided_where_every_workload_is_left_out():
    sizes = {"batch": 2, "ends": 3, "count": 5, "slots": 0}
    workloads = write("empty.jsonl", lines({"workload": {"axes": sizes, "inputs": {}}}))
    files = write("bags.json", BAGS), write("returns.json", SOLUTIONS["returns"][0])
    [row] = verify(*files, f"--workloads={workloads}").rows.values()
    assert row["outcome"] == "undecided"
    assert "no call could be judged; line 1 of empty.jsonl was left out" in row["reason"]


def test_a_row_says_what_was_not_as_given(run):
    assert_row(run, "returns", "pass", "row_indptr, row_indices were drawn")
    assert_row(run, "returns", "pass", "smaller sizes")
    assert run.rows["no_weight"]["set_rule"] == "pass"


def test_a_python_file_is_a_solution_and_workloads_are_not_needed():
    write("bags.json", BAGS)
    write("mine.py", GATHER)
    assert_row(verify("bags.json", "mine.py", "--probe=off"), "mine", "pass", "no workloads")


def test_a_workload_that_breaks_a_constraint_is_named():
    write("bags.json", BAGS)
    write("mine.py", GATHER)
    write("w.jsonl", "\n" + lines({"axes": {"batch": 2, "ends": 9, "count": 5, "slots": 9}}))
    run = verify("bags.json", "mine.py", "--workloads=w.jsonl")
    assert_row(run, "mine", "error", "w.jsonl:2: its axes break the constraint ends == batch + 1")
    assert run.status == 2


@pytest.mark.parametrize(
    ("axis", "text"),
    [({"type": "Var"}, "has the type 'Var'"), ({"type": "const", "value": "16"}, "is '16'")],
)
def test_a_bad_axis_is_named(axis, text):
    posed = write("gate.json", GATE | {"axes": GATE["axes"] | {"width": axis}})
    assert_row(verify(posed, write("mine.py", "")), "mine", "error", f"the axis width {text}")
