"""A form of call: all of a case but its shapes, dtypes and data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from opgate import signatures
from opgate.arguments import Argument, as_passed
from opgate.context import Context
from opgate.declarations import read_declarations, read_tolerance
from opgate.environment import BACKWARD, Environment, overloads_of
from opgate.gradients import with_gradients
from opgate.hook_calls import Keywords, call_hook
from opgate.plugins import Spec

Json = dict[str, Any]
ITSELF = "the same call, on the CPU in float64"


@dataclass
class Golden:
    source: str
    function: Any
    run: Callable[[list[Argument]], Any]
    is_plugin: bool = False


class Form:
    def __init__(
        self, form: Json, environment: Environment, spec: Spec, cells: dict[str, str]
    ) -> None:
        self.api_name: str = form["api_name"]
        self.is_aclnn: bool = form["is_aclnn"]
        self.spec = spec
        self._form = form
        self._environment = environment
        self._is_torch_callable = not self.is_aclnn and not form["is_built_in"]
        self.context = Context(form, cells, environment)
        self._attributes = self.context.attributes

    def _function(self) -> Any:
        return self._environment.resolve(self.api_name.removesuffix(BACKWARD), "api_name")

    def call(self, member: str, hook: Callable[..., Any], arguments: list[Argument]) -> Any:
        """The context, and attributes that are no parameters, go to a hook that takes them."""
        names = {each.name for each in arguments}
        extras, context = (
            {name: value for name, value in each.items() if name not in names}
            for each in (self._attributes, self.context.keywords(member, arguments))
        )
        takes_context = member != "golden_api" and self.spec.takes_context(member)
        keywords = Keywords(context | extras if takes_context else extras, context)
        return call_hook(hook, arguments, keywords, self.is_aclnn)

    def runner(self, member: str, hook: Callable[..., Any]) -> Callable[[list[Argument]], Any]:
        return self._with_backward(lambda arguments: self.call(member, hook, arguments))

    def _with_backward(
        self, forward: Callable[[list[Argument]], Any]
    ) -> Callable[[list[Argument]], Any]:
        if not self.api_name.endswith(BACKWARD):
            return forward
        return lambda arguments: with_gradients(forward, arguments)

    def _plugins_golden(self) -> str:
        return f"the golden of {self.spec.owner_of('golden')}"

    def golden(self) -> Golden | None:
        """From golden_api, else from the plugin, else the call itself."""
        if name := self._form["golden_api"]:
            other = self._environment.resolve(name, "golden_api")
            return Golden(name, other, self.runner("golden_api", other))
        if hook := self.spec.hook("golden"):
            return Golden(self._plugins_golden(), hook, self.runner("golden", hook), is_plugin=True)
        if not self._is_torch_callable:
            return None
        function = self._function()

        def itself(arguments: list[Argument]) -> Any:
            positional, keywords = as_passed(arguments)
            return function(*positional, **keywords)

        return Golden(ITSELF, function, self._with_backward(itself))

    def is_under_test(self, golden: Golden, provider: str) -> bool:
        if self.is_aclnn or (self._form["is_built_in"] and not provider):
            return False
        tested = self._environment.callee(self.api_name, self.api_name, provider).function
        # Each look at a bound method makes a new one, and one at a property may make anything.
        return (
            (not provider and golden.source == ITSELF)
            or golden.function == tested
            or bool(set(overloads_of(golden.function)) & set(overloads_of(tested)))
        )

    def is_unfit(self, golden: Golden, provider: str) -> bool:
        """Only PyTorch's own operators may be their own golden unasked."""
        return (
            golden.source == ITSELF
            and self.is_under_test(golden, provider)
            and not self._environment.is_pytorchs_own(golden.function, self.api_name)
        )

    def describe(self) -> tuple[Json, signatures.Binding]:
        """What the harness makes a spec of, and how a torch callable takes the case."""
        form, spec = self._form, self.spec
        spec.check_members()
        if self.is_aclnn and spec.member("npu_preprocess") is not None:
            raise spec.refusal(
                "npu_preprocess is not supported on the C path, where Python cannot reach the "
                "device's tensors"
            )
        binding = signatures.Binding()
        parameters = {name: form["parameters"][name] for name in form.get("order", [])}
        if self._is_torch_callable:
            binding = signatures.bind(
                self._function(),
                self.api_name.removesuffix(BACKWARD),
                form["slots"],
                self._attributes,
                form["outputs"],
                form["in_place"],
            )
            parameters = {each["name"]: each["kind"] != "value" for each in binding.parameters}
        if source := form["golden_api"]:
            self._environment.resolve(source, "golden_api")
        elif spec.member("golden") is not None:
            source = self._plugins_golden()
        reply = {
            "parameters": binding.parameters,
            "has_plugin": bool(spec),
            "golden_source": source or (ITSELF if self._is_torch_callable else ""),
            "has_customize": spec.member("customize_inputs") is not None,
            "has_compare": spec.member("compare") is not None,
            "has_pre_compare": spec.member("pre_compare") is not None,
            "tolerance": read_tolerance(spec),
            "declarations": {} if form["is_built_in"] else read_declarations(spec, parameters),
        }
        return reply, binding
