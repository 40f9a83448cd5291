"""What the engine asks of a worker's Python. paths/python/interface.h describes each method."""

from collections.abc import Mapping, Sequence
from typing import Any

from opgate.core.environment import Environment
from opgate.native.binding import engine
from opgate.paths.graph_run import GraphRun
from opgate.paths.staging import hardware_of, open_device
from opgate.paths.torch_path import EagerPath, TorchPath
from opgate.reference.compare_hooks import Review, review_results
from opgate.reference.outputs import answer_of, make_reference
from opgate.spec.input_hooks import complete_case, customize_inputs
from opgate.spec.pattern import Patterns
from opgate.spec.plugins import Plugins
from opgate.worker.files_read import FilesRead


class Service(engine.Python):
    def __init__(self, settings: engine.PythonSettings) -> None:
        super().__init__()
        self._settings = settings
        self._files_read = FilesRead()
        self._environment = Environment(settings)
        self._plugins = Plugins(settings.user.plugins, "aclnn" if settings.is_aclnn else "e2e")
        self._patterns = Patterns(self._environment, self._plugins)

    def describe(self, pattern: engine.CallPattern) -> engine.Description:
        return self._patterns.describe(pattern)

    def complete(self, api_name: str, columns: Mapping[str, Any]) -> dict[str, Any]:
        return complete_case(self._plugins.find(api_name), dict(columns))

    def remarks(self, api_names: Sequence[str]) -> list[str]:
        return self._plugins.remarks_on(list(api_names))

    def holds(self, api_name: str, rule: str, sizes: Mapping[str, int]) -> bool:
        return self._plugins.find(api_name).holds(rule, dict(sizes))

    def customize(self, call: engine.PythonCall) -> dict[str, list[float]]:
        with self._patterns.in_hooks_of(call) as pattern:
            return customize_inputs(pattern, self._patterns.arguments_of(call))

    def golden(self, call: engine.PythonCall) -> engine.GoldenResults:
        return make_reference(self._patterns, call)

    def answer(self, call: engine.PythonCall, question: str) -> engine.PythonAnswer | None:
        return answer_of(self._patterns, call, question)

    def review(
        self, call: engine.PythonCall, outputs: Sequence[engine.ReviewedOutput]
    ) -> list[Review]:
        with self._patterns.in_hooks_of(call) as pattern:
            return review_results(pattern, self._patterns.arguments_of(call), call, outputs)

    def files_read(self) -> list[str]:
        return self._files_read.news()

    def note_device(self, name: str) -> None:
        self._environment.hardware = name

    def launcher(self, compiles: bool) -> engine.Launcher:
        self._environment.require_providers()
        kind: type[TorchPath] = EagerPath
        if compiles:
            from opgate.paths.compiled_path import CompiledPath

            kind = CompiledPath
        path = kind(self._patterns, self._settings)
        self.note_device(hardware_of(path.device))
        return path

    def load_graph(
        self, nodes: Sequence[engine.GraphNode], outputs: Sequence[int], compiles: bool
    ) -> engine.GraphLauncher:
        graph = GraphRun(
            nodes, outputs, self._environment, open_device(self._environment.device_name)
        )
        if compiles:
            graph.compile(self._settings, self._environment)
        return graph
