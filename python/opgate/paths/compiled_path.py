"""Calls an operator inside a graph that torch.compile really compiled."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch
import torch._dynamo
import torch._dynamo.exc
import torch._inductor.metrics

from opgate.core.arguments import Argument, as_passed
from opgate.core.environment import Environment
from opgate.core.errors import Problem, Refusal, blamed_on, explain
from opgate.core.tensors import ORDINARY, are_same, is_same_view, leaves_of
from opgate.native.binding import engine
from opgate.paths.refusals import is_broken, is_refusal
from opgate.paths.torch_path import TorchPath
from opgate.spec.pattern import Patterns

# Dynamo checks the guards of every graph that it keeps, so the dynamic leg starts afresh here.
MAX_KEPT_GRAPHS = 64


def find_backend(name: str, environment: Environment) -> Callable[..., Any]:
    """By its name, or by the dotted path of a back end or of a function that makes one."""
    if "." not in name:
        known = torch._dynamo.list_backends(exclude_tags=())
        if name not in known:
            raise Problem(
                f"--compile-backend is {name!r}; it must be a dotted path, or one of "
                f"{', '.join(known)}"
            )
        backend: Callable[..., Any] = torch._dynamo.lookup_backend(name)
        return backend
    backend = environment.resolve(name, "--compile-backend", Problem)
    with blamed_on(f"--compile-backend {name}", "", Problem):
        parameters = inspect.signature(backend).parameters.values()
        is_factory = all(
            each.default is not each.empty or each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
            for each in parameters
        )
        return backend() if is_factory else backend


class CountingBackend:
    """Counts what a back end compiles, and how often that code runs."""

    def __init__(self, backend: Callable[..., Any]) -> None:
        self.backend = backend
        self.graphs = 0
        self.runs = 0
        self.last_run: dict[str, int] = {}

    def __call__(self, graph: torch.fx.GraphModule, inputs: list[Any]) -> Callable[..., Any]:
        kernels_before = torch._inductor.metrics.generated_kernel_count
        compiled = self.backend(graph, inputs)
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


def is_dense(argument: Argument) -> bool:
    """By the case's own offset, since on a device a guard band comes before the tensor."""
    return (
        isinstance(argument.value, torch.Tensor)
        and argument.value.is_contiguous()
        and argument.views[0].layout.offset == 0
    )


def samples(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    """Of each tensor that is not empty, one element for each index of its first axis."""
    return [
        each[(slice(None),) * min(each.dim(), 1) + (0,) * (each.dim() - 1)]
        for each in tensors
        if each.numel() > 0 and each.dtype in ORDINARY
    ]


def through(value: Any, keep: torch.Tensor) -> Any:
    if not isinstance(value, torch.Tensor) or value.dtype not in ORDINARY:
        return value
    return torch.where(keep, value, torch.zeros((), dtype=value.dtype, device=value.device))


def call_in_graph(
    function: Any,
    positional: list[Any],
    keywords: dict[str, Any],
    produced: int | None,
    written: list[list[torch.Tensor]],
    keep: torch.Tensor,
) -> tuple[list[Any], list[Any], list[list[torch.Tensor]]]:
    """What gets compiled.

    A graph that held only the operator would pass its tensors straight through. Here generated
    code makes an input, consumes the outputs and reads the mutated tensors. It selects on `keep`,
    which is true, so it changes no value, and the compiler cannot know that.
    """
    positional = list(positional)
    if produced is not None:
        positional[produced] = through(positional[produced], keep)
    results = leaves_of(function(*positional, **keywords))
    return (
        results,
        [through(each, keep) for each in results],
        [[through(each, keep) for each in samples(tensors)] for tensors in written],
    )


def is_refused(error: Exception, ran: bool) -> bool:
    """Whether the operator or its meta kernel refused the call, and not the compiler."""
    if isinstance(error, torch._dynamo.exc.TorchDynamoException):
        return isinstance(error, torch._dynamo.exc.TorchRuntimeError) and not is_broken(error)
    return ran and is_refusal(error)


def same_values(a: torch.Tensor, b: torch.Tensor) -> bool:
    return bool(are_same(a, b).all())


class CompiledPath(TorchPath):
    def __init__(self, patterns: Patterns, settings: engine.PythonSettings) -> None:
        super().__init__(patterns, settings)
        user = settings.user
        self._dynamic = settings.has_dynamic_shapes
        self._backend = CountingBackend(find_backend(user.compile_backend, patterns.environment))
        self._setting = f"{user.compile_backend}, {'dynamic' if self._dynamic else 'static'} shapes"
        self._graphs_at_reset = self._graphs_at_bind = 0
        self._function: Any = None
        self._compile = functools.partial(
            torch.compile, fullgraph=user.fullgraph, dynamic=self._dynamic
        )
        self._compiled = self._compile(call_in_graph, backend=self._backend)
        torch._dynamo.config.cache_size_limit = 2 * MAX_KEPT_GRAPHS
        torch._dynamo.config.capture_dynamic_output_shape_ops = True
        torch._dynamo.config.capture_scalar_outputs = True

    def bind(self, call: engine.PythonCall) -> str:
        label = super().bind(call)
        callee, spec = self._callee, self._patterns.plugins.find(call.api_name)
        function = callee.function
        # It calls the operator by its own name, so it cannot stand for a provider.
        if spec.member("torch_graph") is not None and not callee.is_provider:
            with blamed_on(f"torch_graph of {spec}", "GRAPH_EXEC_FAILURE"):
                function = spec.member("torch_graph")()
            label = f"{label}, through torch_graph of {spec}"
        if (
            not self._dynamic
            or function is not self._function
            or self._backend.graphs - self._graphs_at_reset >= MAX_KEPT_GRAPHS
        ):
            torch._dynamo.reset()
            self._graphs_at_reset = self._backend.graphs
        self._function = function
        self._graphs_at_bind = self._backend.graphs
        return f"{label}, under torch.compile {torch.__version__} ({self._setting})"

    def _timed_function(self) -> Callable[..., Any]:
        """The function alone, without the code that call_in_graph puts around it."""
        function = self._function

        def call(*positional: Any, **keywords: Any) -> Any:
            return function(*positional, **keywords)

        compiled: Callable[..., Any] = self._compile(call, backend=self._backend.backend)
        return compiled

    def _forward(self, arguments: list[Argument]) -> Any:
        positional, keywords = as_passed(arguments)
        written = [each for each in arguments if each.role != "input"]
        # Only a dense input, so that the operator still meets the case's own strides; and not the
        # only input, or an undeclared write to it would go unseen.
        passed = [each for each in arguments if not each.by_keyword]
        candidates = [
            index for index, each in enumerate(passed) if each.role == "input" and is_dense(each)
        ]
        produced = min(candidates, key=lambda index: positional[index].numel(), default=None)
        if sum(len(each.tensors) for each in arguments) < 2:
            produced = None
        keep = torch.tensor(True, device=self.device)
        runs_before = self._backend.runs
        try:
            results, consumed, seen = self._compiled(
                self._function,
                positional,
                keywords,
                produced,
                [each.tensors for each in written],
                keep,
            )
        except Exception as error:
            ran = self._backend.runs > runs_before
            if is_refused(error, ran):
                raise Refusal(str(error).strip()) from error
            cause = getattr(error, "inner_exception", error)
            stage = "" if ran else "it was not compiled: "
            raise Problem(stage + explain(cause, frames_kept=4)) from error
        if self._backend.runs == runs_before:
            raise Problem("no compiled graph ran; is torch.compile switched off?")

        undeclared = self._undeclared_writes()
        for each, read in zip(written, seen, strict=True):
            if each.name in undeclared or not all(map(same_values, read, samples(each.tensors))):
                self._findings.append(
                    engine.Finding(
                        each.name,
                        "declared",
                        "a compiled graph can lose its in-place update; the schema must "
                        "declare it, as Tensor(a!)",
                    )
                )
        self._evidence = {
            "graphs_compiled": self._backend.graphs - self._graphs_at_bind,
            **self._backend.last_run,
        }
        tensors = [tensor for each in written for tensor in each.tensors]
        return [
            new
            for old, new in zip(results, consumed, strict=True)
            if not any(is_same_view(old, each) for each in tensors)
        ]
