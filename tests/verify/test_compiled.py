"""Kernels that their user has compiled, and compile=."""

import os
import sys
from pathlib import Path

import pytest
import torch
from verify.verdicts import failed_names, normal, opgate, text_of, write_beside

os.environ.setdefault(
    "CXX", str(next(Path(sys.executable).parent.glob("*-conda-linux-gnu-g++"), "g++"))
)
ARGS = normal(torch.float32, (5, 7))


@pytest.fixture(autouse=True, scope="module")
def _own_cache(tmp_path_factory):
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(tmp_path_factory.mktemp("inductor"))


@torch.library.custom_op("test_compiled::negate_into", mutates_args=["out"])
def negate_into(x: torch.Tensor, out: torch.Tensor, element: int) -> None:
    write_beside(out, element).copy_(-x)


@torch.library.custom_op("test_compiled::negate", mutates_args=())
def negate(x: torch.Tensor, element: int) -> torch.Tensor:
    return write_beside(x.new_empty(x.shape), element).copy_(-x)


negate.register_fake(lambda x, element: x.new_empty(x.shape))
negate_into.register_fake(lambda x, out, element: None)


def into_its_own(x, element):
    out = torch.empty_like(x)
    negate_into(x, out, element)
    return out


def wrong_when_compiled(x):
    return x if torch.compiler.is_compiling() else -x


def test_a_compiled_kernel_runs_compiled_in_every_launch():
    graphs = []

    def backend(graph, _):
        return lambda *inputs: graphs.append(1) or graph(*inputs)

    launches = []
    kernel = torch.compile(lambda x: -x, backend=backend, dynamic=False, fullgraph=True)
    opgate.verify(lambda x: launches.append(1) or kernel(x), torch.neg, ARGS, probe="thorough")
    assert len(graphs) == len(launches) > 30
    assert failed_names(torch.compile(wrong_when_compiled, backend="eager"), torch.neg, ARGS) == [
        "example"
    ]


@pytest.mark.parametrize("function", [into_its_own, lambda x, element: negate(x, element)])
def test_what_compiled_code_allocates_is_guarded(function):
    kernel = torch.compile(function, fullgraph=True, dynamic=False)
    kernel(*ARGS, 0)
    for _ in range(2):
        assert "past the end were written" in text_of(kernel, lambda x, _: -x, (*ARGS, 35))
    assert opgate.verify(kernel, lambda x, _: -x, (*ARGS, 0), probe=False).unchecked == []


def test_a_higher_order_operator_runs_under_the_guards():
    def kernel(x):
        return torch.cond(x.sum() < 1e9, lambda x: -x, torch.clone, (x,))

    assert opgate.verify(kernel, torch.neg, ARGS, probe=False).rows[0].outcome == "pass"


def test_layouts_are_not_probed_where_each_would_compile():
    report = opgate.verify(torch.compile(lambda x: x * 3), lambda x: x * 3, ARGS)
    assert "untested: layouts, sizes, since each would compile" in str(report)


@pytest.mark.parametrize("how", [True, "dynamic"])
def test_compile_judges_the_kernel_inside_a_graph(how):
    opgate.verify(negate, lambda x, _: -x, (*ARGS, 0), compile=how)
    name = "example@compiled:" + ("static" if how is True else how)
    assert failed_names(wrong_when_compiled, torch.neg, ARGS, compile=how) == [name]


def test_compile_takes_modules_and_gradients():
    module = torch.nn.Linear(7, 3)
    report = opgate.verify(module, module, ARGS, compile=True, backward=True, probe=False)
    assert (report.rows[-1].name, report.rows[-1].outcome) == ("example@compiled:static", "pass")


def test_a_kernel_that_does_not_compile_fails():
    def breaks(x):
        torch._dynamo.graph_break()
        return -x

    assert "it was not compiled" in text_of(breaks, torch.neg, ARGS, compile=True)
    with torch._dynamo.config.patch(disable=True):
        assert "compiled" in text_of(torch.neg, torch.neg, ARGS, compile=True)


def test_the_guarded_allocator_is_not_compiled_with_a_kernel_that_runs_in_part_eagerly(recwarn):
    @torch.compiler.disable(recursive=False)
    def allocated(x):
        return torch.empty(x.shape, dtype=x.dtype)

    kernel = torch.compile(lambda x: allocated(x).copy_(x * 2), backend="eager")
    assert not opgate.verify(kernel, lambda x: x * 2, ARGS, probe=False).unchecked
    assert [each for each in recwarn if "allocations.py" in str(each.message)] == []
