"""Runs a whole graph on PyTorch, for graph/torch_engine.cpp."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from opgate.core.environment import Environment
from opgate.core.errors import Problem, explain
from opgate.core.literals import with_lists
from opgate.core.tensors import is_same_view, leaves_of, view_of
from opgate.native.binding import engine
from opgate.paths.generated_code import subnormals_restored_after_compiling
from opgate.paths.staging import Stage

Values = dict[int, torch.Tensor]
# Takes the values so far, and gives a node's results.
Action = Callable[[Values], list[torch.Tensor]]


def layout_action(node: engine.GraphNode) -> Action:
    kind, inputs, numbers, shape = node.kind, node.inputs, node.numbers, node.shape
    is_compact = node.is_compact

    def act(values: Values) -> list[torch.Tensor]:
        x = values[inputs[0]]
        if kind == "latest":
            return [x]
        if kind == "reshape":
            return [x.reshape(shape)]
        if kind == "slice":
            return [x[(slice(None),) * numbers[0] + (slice(*numbers[1:]),)]]
        if kind == "transpose":
            return [x.permute(numbers)]
        if kind == "broadcast":
            return [x.expand(shape) if is_compact else x.expand(shape).contiguous()]
        if kind == "concatenate":
            return [torch.cat([values[each] for each in inputs], numbers[0]).contiguous()]
        return [x.copy_(values[inputs[1]])]

    return act


def call_action(
    node: engine.GraphNode, call: engine.PythonCall, function: Callable[..., Any]
) -> Action:
    # In Python's own types, which torch.compile can follow.
    arguments = [
        (
            each.name if each.by_keyword else None,
            with_lists(each.value),
            [node.values[view.label] for view in each.tensors],
            each.is_list,
        )
        for each in call.arguments
    ]
    updated = node.updated
    returned = len(node.results) - len(updated)

    def act(values: Values) -> list[torch.Tensor]:
        positional, keywords = [], {}
        for keyword, value, members, is_list in arguments:
            if members or is_list:
                value = [values[each] for each in members] if is_list else values[members[0]]
            if keyword is not None:
                keywords[keyword] = value
            else:
                positional.append(value)
        written = [values[each] for each in updated]
        # A provider may return what it has written, too.
        leaves = [each for each in leaves_of(function(*positional, **keywords)) if each is not None]
        if len(leaves) > returned:
            leaves = [
                each for each in leaves if not any(is_same_view(each, own) for own in written)
            ]
        # Later views count on a dense result.
        return [each.contiguous() for each in leaves] + written

    return act


class GraphRun(engine.GraphLauncher):
    def __init__(
        self,
        nodes: Sequence[engine.GraphNode],
        outputs: Sequence[int],
        environment: Environment,
        device: torch.device,
    ) -> None:
        super().__init__()
        self._device = device
        self._stage = Stage(device, [])
        self._shapes = {node.results[0]: node.shape for node in nodes if not node.inputs}
        self._held: Values = {}
        self._results: Values = {}
        self._outputs = outputs
        self._has_calls = any(node.kind == "call" for node in nodes)

        def action_of(node: engine.GraphNode) -> Action:
            if (call := node.call) is None:
                return layout_action(node)
            callee = environment.callee(call.function, call.api_name, call.provider)
            return call_action(node, call, callee.function)

        actions = [(node.results, action_of(node)) for node in nodes if node.inputs]

        def forward(held: Values) -> list[torch.Tensor]:
            values = dict(held)
            for results, act in actions:
                for result, tensor in zip(results, act(values), strict=True):
                    values[result] = tensor
            return [values[each] for each in outputs]

        self._forward: Callable[[Values], list[torch.Tensor]] = forward
        self._compiled_runs: Callable[[], int] | None = None

    def compile(self, settings: engine.PythonSettings, environment: Environment) -> None:
        from opgate.paths.compiled_path import CountingBackend, find_backend

        user = settings.user
        backend = CountingBackend(find_backend(user.compile_backend, environment))
        torch._dynamo.reset()
        compiled = torch.compile(
            self._forward,
            backend=backend,
            fullgraph=user.fullgraph,
            dynamic=settings.has_dynamic_shapes,
        )
        # With symbolic bounds, inductor loses the offsets of slices that a call updates in place.
        self._forward = torch._dynamo.config.patch(specialize_int=True)(compiled)
        if self._has_calls:
            self._compiled_runs = lambda: backend.runs

    def write(self, value: int, tensor: engine.TensorView) -> None:
        self._held[value] = view_of(tensor).to(self._device, copy=True).expand(self._shapes[value])

    @subnormals_restored_after_compiling()
    def step(self) -> None:
        before = self._compiled_runs() if self._compiled_runs else None
        try:
            self._results = dict(zip(self._outputs, self._forward(self._held), strict=True))
        except Exception as error:
            raise Problem(explain(error, frames_kept=4)) from error
        self._stage.synchronize()
        if self._compiled_runs and self._compiled_runs() == before:
            raise Problem("no compiled graph ran; is torch.compile switched off?")

    def read(self, value: int, tensor: engine.TensorView) -> None:
        view_of(tensor).copy_((self._held | self._results)[value])
