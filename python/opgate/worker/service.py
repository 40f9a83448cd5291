"""The steps that the harness asks of a worker. Each method takes the fields of its request."""

import json
from dataclasses import replace
from typing import Any

from opgate.arguments import Argument
from opgate.compare_hooks import review_results
from opgate.environment import Environment, on_the_cpu_by_default
from opgate.files_read import FilesRead
from opgate.forms import Form
from opgate.graph_run import GraphRun
from opgate.input_hooks import complete_row, customize_inputs
from opgate.plugins import Plugins
from opgate.preprocessing import Preprocessing
from opgate.reference import make_reference
from opgate.signatures import Binding
from opgate.staging import device_count, hardware_of
from opgate.torch_path import EagerPath, TorchPath

Json = dict[str, Any]


class Steps:
    def __init__(self, settings: Json) -> None:
        self._settings = settings
        self._files_read = FilesRead()
        self._environment = Environment(settings)
        level = "e2e" if settings["cases"]["api"] == 1 else "aclnn"
        self._plugins = Plugins(settings["user"]["plugins"], level)
        self._path: TorchPath
        self._paths: dict[bool, TorchPath] = {}  # by whether it compiles
        self._results_kept = 0
        self._graph: GraphRun
        self._bindings: dict[str, Binding] = {}  # by the text of the form
        # What the latest reply gave addresses of.
        self._lent: list[Any] = []

    def _form(self, form: str, context: dict[str, str]) -> Form:
        fields = json.loads(form)
        return Form(fields, self._environment, self._plugins.find(fields["api_name"]), context)

    def _arguments(self, form: str, arguments: list[Json]) -> list[Argument]:
        values = self._bindings.get(form, Binding()).values
        made = [Argument.described(each) for each in arguments]
        return [replace(each, value=values.get(each.name, each.value)) for each in made]

    def describe(self, form: str) -> Json:
        reply, self._bindings[form] = self._form(form, {}).describe()
        return reply

    def complete(self, api_name: str, columns: dict[str, str]) -> Json:
        return complete_row(self._plugins.find(api_name), columns)

    def remarks(self, api_names: list[str]) -> Json:
        return {"remarks": self._plugins.remarks_on(api_names)}

    def constraint(self, api_name: str, rule: str, sizes: dict[str, int]) -> Json:
        return {"holds": self._plugins.find(api_name).holds(rule, sizes)}

    def customize(
        self, form: str, context: dict[str, str], arguments: list[Json], **_: Any
    ) -> Json:
        made = self._form(form, context)
        with on_the_cpu_by_default():
            return {"scalars": customize_inputs(made, self._arguments(form, arguments))}

    def golden(
        self, form: str, context: dict[str, str], arguments: list[Json], **call: Any
    ) -> Json:
        self._lent, made = [], self._form(form, context)
        with on_the_cpu_by_default():
            return make_reference(made, self._arguments(form, arguments), **call, lent=self._lent)

    def review(
        self,
        form: str,
        context: dict[str, str],
        arguments: list[Json],
        written: list[str],
        returned: int,
        results: list[Json],
        **_: Any,
    ) -> Json:
        self._lent, made = [], self._form(form, context)
        with on_the_cpu_by_default():
            given = self._arguments(form, arguments)
            return {"answers": review_results(made, given, written, returned, results, self._lent)}

    def files_read(self) -> Json:
        return {"files": self._files_read.news()}

    def note_device(self, name: str) -> Json:
        self._environment.hardware = hardware_of(self._path.device) if self._paths else name
        return {}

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
        self,
        function: str,
        api_name: str,
        provider: str,
        form: str,
        context: dict[str, str],
        arguments: list[Json],
    ) -> Json:
        self._path.claimed = self._bindings.get(form, Binding()).claimed
        callee = self._environment.callee(function, api_name, provider)
        label = self._path.bind(
            callee, self._plugins.find(api_name), self._arguments(form, arguments)
        )
        self._path.preprocessing = Preprocessing(self._form(form, context) if form else None)
        return {"implementation": label}

    def ready_further_launch(self) -> Json:
        return {"manner": self._path.ready_further_launch()}

    def poison_results(self) -> Json:
        self._path.poison_results()
        return {}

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
        return self._path.timed_results()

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
