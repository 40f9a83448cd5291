"""Calls an operator inside a graph that torch.compile and inductor really compiled."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch._dynamo
import torch._dynamo.exc
import torch._inductor.config
import torch._inductor.metrics
from torch.utils._pytree import tree_leaves

from opgate.tensors import describe, view_of

# Dynamo checks the guards of every graph that it keeps, so the dynamic leg starts afresh here.
MAX_KEPT_GRAPHS = 64


class CompileError(Exception):
    """The call did not run as a compiled graph."""


class Inductor:
    """The inductor back end, counting what it compiles and how often that code runs."""

    def __init__(self) -> None:
        self.graphs = 0
        self.runs = 0
        self.last_run: dict[str, int] = {}

    def __call__(self, graph: torch.fx.GraphModule, inputs: list[Any]) -> Callable[..., Any]:
        kernels_before = torch._inductor.metrics.generated_kernel_count
        compiled = torch._dynamo.lookup_backend("inductor")(graph, inputs)
        self.graphs += 1
        facts = {
            "generated_kernels": torch._inductor.metrics.generated_kernel_count - kernels_before,
            "symbolic_inputs": sum(isinstance(each, torch.SymInt) for each in inputs),
        }

        def run(*arguments: Any) -> Any:
            self.runs += 1
            self.last_run = facts
            return compiled(*arguments)

        return run


@dataclass
class BoundCall:
    operator: Any
    values: list[Any]
    # Generated code makes this argument, and reads these ones after the operator.
    produced: int | None
    mutated: dict[int, str]  # with their labels
    graphs_before: int


def is_dense(tensor: torch.Tensor) -> bool:
    return tensor.is_contiguous() and int(tensor.storage_offset()) == 0


def samples(values: list[Any]) -> list[torch.Tensor]:
    """Of each tensor that is not empty, one element for each index of its first axis."""
    tensors = [each for each in tree_leaves(values) if each.numel() > 0]
    return [each[(..., *[0] * (each.dim() - 1))] for each in tensors]


def call_in_graph(
    operator: Any,
    values: list[Any],
    keywords: list[str],
    produced: int | None,
    mutated: list[int],
    keep: torch.Tensor,
) -> tuple[list[torch.Tensor], list[list[torch.Tensor]]]:
    """What gets compiled.

    A graph that held only the operator would pass its tensors straight through. Here generated
    code makes an input, consumes the outputs and reads the mutated tensors. It selects on `keep`,
    which is true, so it changes no value, and the compiler cannot know that.
    """
    values = list(values)
    if produced is not None:
        values[produced] = through(values[produced], keep)
    positional = len(values) - len(keywords)
    result = operator(*values[:positional], **dict(zip(keywords, values[positional:], strict=True)))
    outputs = [through(each, keep) for each in tree_leaves(result) if each is not None]
    return outputs, [[through(each, keep) for each in samples([values[i]])] for i in mutated]


def through(tensor: torch.Tensor, keep: torch.Tensor) -> torch.Tensor:
    return torch.where(keep, tensor, torch.zeros((), dtype=tensor.dtype))


def same_values(a: torch.Tensor, b: torch.Tensor) -> bool:
    return bool(((a == b) | (a.isnan() & b.isnan())).all())


def is_refusal(error: RuntimeError, ran: bool) -> bool:
    """Whether the operator or its meta kernel raised the error, and not the compiler."""
    from_compiler = isinstance(error, torch._dynamo.exc.TorchDynamoException)
    return isinstance(error, torch._dynamo.exc.TorchRuntimeError) or (ran and not from_compiler)


def find_operator(function: str) -> Any:
    """The overload that a dispatcher name such as "aten::add.Tensor" means."""
    namespace, _, rest = function.partition("::")
    name, _, overload = rest.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace), name), overload or "default")


def to_python(argument: dict[str, Any]) -> Any:
    [(kind, value)] = argument.items()
    if kind == "tensor":
        return view_of(value)
    if kind == "tensors":
        return [view_of(member) for member in value]
    return float(value) if kind == "float" else value


class CompiledPath:
    """The steps of one compiled leg, for one case after another."""

    def __init__(self, libraries: list[str], dynamic: bool, results_kept: int) -> None:
        self._libraries = libraries
        self._origins = dict.fromkeys(torch._C._dispatch_get_all_op_names(), "PyTorch")
        for library in libraries:
            torch.ops.load_library(library)  # type: ignore[no-untyped-call]
            for name in torch._C._dispatch_get_all_op_names():
                self._origins.setdefault(name, str(Path(library).absolute()))
        self._dynamic = dynamic
        self._inductor = Inductor()
        self._graphs_at_reset = 0
        self._compiled = torch.compile(
            call_in_graph, backend=self._inductor, fullgraph=True, dynamic=dynamic
        )
        self._call: BoundCall | None = None
        self._results: deque[list[torch.Tensor]] = deque(maxlen=results_kept + 1)
        torch._dynamo.config.recompile_limit = 2 * MAX_KEPT_GRAPHS

    def bind(self, function: str, arguments: list[dict[str, Any]]) -> dict[str, Any]:
        self.unbind()
        if function not in self._origins:
            raise LookupError(f"no file under test registers {function}: {self._libraries}")
        if not self._dynamic or self._inductor.graphs - self._graphs_at_reset >= MAX_KEPT_GRAPHS:
            torch._dynamo.reset()
            self._graphs_at_reset = self._inductor.graphs
        values = [to_python(argument) for argument in arguments]
        tensors = [each.get("tensors") or [each.get("tensor", {})] for each in arguments]
        mutated = {i: each[0]["label"] for i, each in enumerate(tensors) if each[0].get("in_place")}
        # Only a dense input, so that the operator still meets the case's own strides.
        candidates = [
            index
            for index, value in enumerate(values)
            if isinstance(value, torch.Tensor) and index not in mutated and is_dense(value)
        ]
        produced = min(candidates, key=lambda index: values[index].numel(), default=None)
        self._call = BoundCall(
            find_operator(function), values, produced, mutated, self._inductor.graphs
        )
        return {
            "implementation": f"{function} from {self._origins[function]}, under torch.compile"
            f" {torch.__version__} (inductor, {'dynamic' if self._dynamic else 'static'} shapes)"
        }

    def launch(self) -> dict[str, Any]:
        call = self._call
        assert call is not None
        keywords = [each.name for each in call.operator._schema.arguments if each.kwarg_only]
        keep = torch.tensor(True)
        runs_before = self._inductor.runs
        start = time.perf_counter()
        try:
            outputs, seen = self._compiled(
                call.operator, call.values, keywords, call.produced, list(call.mutated), keep
            )
        except RuntimeError as error:
            if not is_refusal(error, ran=self._inductor.runs > runs_before):
                raise
            return {"refusal": str(error).strip()}
        seconds = time.perf_counter() - start

        if self._inductor.runs == runs_before:
            raise CompileError("no compiled graph ran; is torch.compile switched off?")
        self._results.append(outputs)
        unseen = [
            label
            for (index, label), read in zip(call.mutated.items(), seen, strict=True)
            if not call.operator._schema.arguments[index].is_write
            or not all(map(same_values, read, samples([call.values[index]])))
        ]
        return {
            "returned": [describe(output) for output in outputs],
            "unseen_updates": unseen,
            "microseconds": seconds * 1e6,
            "evidence": {
                "graphs_compiled": self._inductor.graphs - call.graphs_before,
                **self._inductor.last_run,
            },
        }

    def unbind(self) -> None:
        self._call = None
        self._results.clear()
