"""A pattern of call: all of a case but its shapes, dtypes and data."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from opgate import contracts
from opgate.core.arguments import Argument, as_passed
from opgate.core.environment import AUTOTUNERS, BACKWARD, Environment, overloads_of
from opgate.core.gradients import with_gradients
from opgate.core.outlines import Outline
from opgate.native.binding import engine
from opgate.spec import signatures
from opgate.spec.context import Context
from opgate.spec.declarations import read_declarations, read_tolerance
from opgate.spec.hook_calls import Keywords, call_hook, may_take
from opgate.spec.named_contracts import NamedContract, names_a_contract
from opgate.spec.plugins import Plugins, Spec

ITSELF = "the same call, on the CPU in float64"


@dataclass
class Golden:
    source: str
    function: Any
    run: Callable[[list[Argument]], Any]
    is_plugin: bool = False


class Pattern:
    def __init__(
        self,
        pattern: engine.CallPattern,
        environment: Environment,
        spec: Spec,
        facts: dict[str, Any],
    ) -> None:
        self.api_name = pattern.api_name
        self.is_aclnn = pattern.is_aclnn
        self.spec = spec
        self._pattern = pattern
        self._environment = environment
        self._is_torch_callable = not self.is_aclnn and not pattern.has_spec
        self.context = Context(pattern, facts, environment)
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

    def contract_for(self, arguments: list[Argument]) -> NamedContract:
        inputs = [each.name for each in arguments if each.views and each.role != "output"]
        values = {
            each.name: each.value for each in arguments if not each.views and each.value is not None
        }
        return NamedContract.of(self._pattern, inputs, values)

    def warnings(self, arguments: list[Argument]) -> list[str]:
        is_contract = names_a_contract(self._pattern.golden_api)
        return self.contract_for(arguments).warnings if is_contract else []

    def _run_contract(self, arguments: list[Argument]) -> Any:
        inputs = {
            each.name: each.value for each in arguments if each.views and each.role != "output"
        }
        return self.contract_for(arguments).contract(**inputs)

    def _contracts_spec(self, parameters: list[engine.PatternParameter]) -> Spec:
        slots = iter(self._pattern.slots)
        given = [each for each in parameters if each.kind != "value" and next(slots, None)]
        values = {
            each.name: self._attributes[each.name]
            for each in parameters
            if each.kind == "value" and self._attributes.get(each.name) is not None
        }
        # A scalar that the case does not state is drawn.
        drawn = {each.name for each in parameters if each.kind == "value"} - self._attributes.keys()
        named = NamedContract.of(
            self._pattern,
            [each.name for each in given if each.role != "output"],
            values | dict.fromkeys(drawn, 1.0),
        )
        outputs = [each.name for each in given if each.role == "output"]
        return Spec(named.declaration(self._pattern, outputs), Path("golden_api"))

    def golden(self) -> Golden | None:
        """From golden_api, else from the plugin, else the call itself."""
        if names_a_contract(name := self._pattern.golden_api):
            return Golden(name, contracts.Contract, self._with_backward(self._run_contract))
        if name:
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

    def tells_case_name(self, golden: Golden) -> bool:
        through_kwargs = golden.is_plugin and self.spec.takes_context("golden")
        return golden.function is not contracts.Contract and may_take(
            golden.function, "testcase_name", through_kwargs
        )

    def is_under_test(self, golden: Golden, provider: str) -> bool:
        if self.is_aclnn or (self._pattern.has_spec and not provider):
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

    def describe(self, number: int) -> tuple[engine.Description, signatures.Binding]:
        """What the engine makes a spec of, and how a torch callable takes the case."""
        pattern, spec = self._pattern, self.spec
        spec.check_members()
        if self.is_aclnn and spec.member("npu_preprocess") is not None:
            raise spec.refusal(
                "npu_preprocess is not supported on the C path, where Python cannot reach the "
                "device's tensors"
            )
        binding = signatures.Binding()
        parameters = {each.name: each.kind != "value" for each in pattern.parameters}
        if self._is_torch_callable:
            binding = signatures.bind(
                self._function(),
                self.api_name.removesuffix(BACKWARD),
                pattern.slots,
                self._attributes,
                pattern.outputs,
                pattern.in_place,
            )
            parameters = {each.name: each.kind != "value" for each in binding.parameters}
        declaring = spec
        if names_a_contract(source := pattern.golden_api):
            own = self._contracts_spec(binding.parameters or pattern.parameters)
            declaring = spec if spec.member("tensors") else own
        elif source:
            self._environment.resolve(source, "golden_api")
        elif spec.member("golden") is not None:
            source = self._plugins_golden()
        hooks = engine.HookFacts(
            pattern=number,
            has_plugin=bool(spec),
            golden_source=source or (ITSELF if self._is_torch_callable else ""),
            has_customize=spec.member("customize_inputs") is not None,
            has_compare=spec.member("compare") is not None,
            has_pre_compare=spec.member("pre_compare") is not None,
            may_autotune=self._is_torch_callable and AUTOTUNERS in sys.modules,
            may_capture=self._is_torch_callable
            and self._environment.device_name.startswith("cuda"),
            rules={dtype: rule for dtype, (rule, _) in read_tolerance(spec).items()},
        )
        description = engine.Description(parameters=binding.parameters, hooks=hooks)
        if not pattern.has_spec:
            description.declarations = read_declarations(declaring, parameters)
        return description, binding


class Patterns:
    """Those that a worker has described. The engine knows each by a number, from 1."""

    def __init__(self, environment: Environment, plugins: Plugins) -> None:
        self.environment = environment
        self.plugins = plugins
        self._described: dict[int, tuple[engine.CallPattern, signatures.Binding]] = {}
        # How each golden arranges its results, for the kernel's to be held against.
        self.outlines: dict[tuple[int, str], Outline] = {}

    def _open(self, pattern: engine.CallPattern, facts: dict[str, Any]) -> Pattern:
        return Pattern(pattern, self.environment, self.plugins.find(pattern.api_name), facts)

    def describe(self, pattern: engine.CallPattern) -> engine.Description:
        number = len(self._described) + 1
        description, binding = self._open(pattern, {}).describe(number)
        self._described[number] = pattern, binding
        return description

    def of(self, call: engine.PythonCall) -> Pattern:
        return self._open(self._described[call.pattern][0], call.context)

    @contextmanager
    def in_hooks_of(self, call: engine.PythonCall) -> Iterator[Pattern]:
        pattern = self.of(call)
        with self.environment.for_hooks():
            yield pattern

    def binding_of(self, call: engine.PythonCall) -> signatures.Binding:
        return self._described[call.pattern][1] if call.pattern else signatures.Binding()

    def arguments_of(self, call: engine.PythonCall) -> list[Argument]:
        # A learnt probe may have another number than its pattern has.
        usual = self._described[call.pattern][0].attributes if call.is_learnt else {}
        moved = {
            each.name for each in call.arguments if each.value != usual.get(each.name, each.value)
        }
        values = {
            name: each for name, each in self.binding_of(call).values.items() if name not in moved
        }
        made = map(Argument.of, call.arguments)
        return [replace(each, value=values.get(each.name, each.value)) for each in made]
