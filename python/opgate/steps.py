"""The steps that the harness asks of a worker. Each method takes the fields of its request."""

import json
from dataclasses import replace
from typing import Any

from opgate.arguments import Argument
from opgate.environment import Environment
from opgate.forms import Form
from opgate.graph_run import GraphRun
from opgate.hooks import complete_row, customize_inputs, review_results
from opgate.plugins import Plugins
from opgate.reference import make_reference
from opgate.signatures import Binding
from opgate.staging import device_count
from opgate.torch_path import EagerPath, TorchPath

Json = dict[str, Any]


class Steps:
    def __init__(self, settings: Json) -> None:
        self._settings = settings
        self._environment = Environment(settings)
        self._plugins = Plugins(settings["user"]["plugins"])
        self._path: TorchPath
        self._paths: dict[bool, TorchPath] = {}  # by whether it compiles
        self._results_kept = 0
        self._graph: GraphRun
        self._bindings: dict[str, Binding] = {}  # by the text of the form
        # What the latest reply gave addresses of.
        self._lent: list[Any] = []

    def _form(self, form: str) -> Form:
        fields = json.loads(form)
        return Form(fields, self._environment, self._plugins.find(fields["api_name"]))

    def _arguments(self, form: str, arguments: list[Json]) -> list[Argument]:
        values = self._bindings.get(form, Binding()).values
        made = [Argument.described(each) for each in arguments]
        return [replace(each, value=values.get(each.name, each.value)) for each in made]

    def describe(self, form: str) -> Json:
        reply, self._bindings[form] = self._form(form).describe()
        return reply

    def complete(self, api_name: str, columns: dict[str, str]) -> Json:
        return complete_row(self._plugins.find(api_name), columns)

    def remarks(self, api_names: list[str]) -> Json:
        return {"remarks": self._plugins.remarks_on(api_names)}

    def constraint(self, api_name: str, rule: str, sizes: dict[str, int]) -> Json:
        return {"holds": self._plugins.find(api_name).holds(rule, sizes)}

    def customize(self, form: str, arguments: list[Json], **_: Any) -> Json:
        customize_inputs(self._form(form), self._arguments(form, arguments))
        return {}

    def golden(
        self,
        form: str,
        arguments: list[Json],
        provider: str,
        written: list[str],
        returned: int | None,
    ) -> Json:
        self._lent = []
        return make_reference(
            self._form(form),
            self._arguments(form, arguments),
            provider,
            written,
            returned,
            self._lent,
        )

    def review(
        self,
        form: str,
        arguments: list[Json],
        written: list[str],
        returned: int,
        results: list[Json],
        **_: Any,
    ) -> Json:
        self._lent = []
        made = self._arguments(form, arguments)
        return {
            "answers": review_results(
                self._form(form), made, written, returned, results, self._lent
            )
        }

    def open(self, results_kept: int, our_torch: str) -> Json:
        self._environment.open(our_torch)
        self._results_kept = results_kept
        # A graph's calls are checked one by one, and mostly only the whole is compiled.
        self.compile_calls(self._settings["leg"] != "eager" and not self._settings["graph"]["file"])
        return {
            "device": str(self._path.device),
            "devices": device_count(self._path.device),
            "can_guard": self._path.can_guard,
        }

    def compile_calls(self, is_on: bool) -> Json:
        if is_on not in self._paths:
            path: type[TorchPath] = EagerPath
            if is_on:
                from opgate.compiled_path import CompiledPath

                path = CompiledPath
            self._paths[is_on] = path(self._environment, self._settings, self._results_kept)
        self._path = self._paths[is_on]
        return {}

    def bind(
        self, function: str, api_name: str, provider: str, form: str, arguments: list[Json]
    ) -> Json:
        self._path.claimed = self._bindings.get(form, Binding()).claimed
        callee = self._environment.callee(function, api_name, provider)
        return {
            "implementation": self._path.bind(
                callee, self._plugins.find(api_name), self._arguments(form, arguments)
            )
        }

    def launch(self) -> Json:
        return self._path.launch()

    def start_timing(self, replays: bool) -> Json:
        return self._path.start_timing(replays)

    def upload(self) -> Json:
        self._path.upload()
        return {}

    def timed_launch(self) -> Json:
        return {"microseconds": self._path.timer.launch()}

    def timed_results(self) -> Json:
        return {"returned": self._path.timed_results()}

    def time_copy(self, size: int) -> Json:
        return {"microseconds": self._path.timer.copy(size)}

    def load_graph(
        self, nodes: list[Json], outputs: list[int], provider: str, compiles: bool
    ) -> Json:
        self._graph = GraphRun(nodes, outputs, self._environment, self._path.device, provider)
        if compiles:
            self._graph.compile(self._settings, self._environment)
        return {}

    def write_graph(self, value: int, tensor: Json) -> Json:
        self._graph.write(value, tensor)
        return {}

    def step_graph(self) -> Json:
        self._graph.step()
        return {}

    def read_graph(self, value: int, tensor: Json) -> Json:
        self._graph.read(value, tensor)
        return {}

    def unbind(self) -> Json:
        self._path.unbind()
        return {}
