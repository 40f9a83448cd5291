"""What verify takes from a spec: its declarations, and the hooks that make inputs and judge."""

import inspect
from pathlib import Path
from typing import Any

import torch

from opgate.core.errors import blamed_on
from opgate.core.literals import plain
from opgate.core.storages import copies_of
from opgate.core.tensors import Tensors, is_inexact
from opgate.native.binding import engine
from opgate.reference.compare_hooks import as_array, verdict_of
from opgate.spec.declarations import read_declarations
from opgate.spec.input_hooks import seed_from
from opgate.spec.plugins import Spec
from opgate.verifying.templates import Template

ONLY_FOR_CHECK = ("tolerance", "third_party", "npu_preprocess", "torch_graph")


def _is_numbers(value: Any) -> bool:
    if type(value) in (tuple, list, torch.Size):
        return bool(value) and all(type(each) is int and _is_numbers(each) for each in value)
    return type(value) in (bool, int, float) and abs(value) < 2**53


class Hooks:
    def __init__(
        self,
        source: type | None,
        template: Template,
        labels: list[str],
        defaults: dict[str, Any],
        shared: dict[str, Any],
    ) -> None:
        """`shared` are the kernel's defaults too. Raises Invalid for a spec that does not fit."""
        self.spec = spec = Spec(source, Path("spec="))
        self.declarations = engine.Declarations()
        self._numbers = {
            name: each
            for name, each in (shared | template.constants()).items()
            if _is_numbers(each)
        }
        # Of the arguments that probes may change, as the engine has them.
        self.values: dict[str, Any] = {name: plain(each) for name, each in self._numbers.items()}
        self.absent: list[str] = []  # the optional tensors that the example lacks
        if source is None:
            return
        spec.check_members()
        unusable = [name for name in ONLY_FOR_CHECK if spec.member(name) is not None]
        unusable += ["pre_compare without compare"] * bool(
            spec.hook("pre_compare") and not spec.hook("compare")
        )
        if unusable:
            raise spec.refusal(f"it has {unusable[0]}, which only check and the runners act on")
        constants = defaults | template.constants()
        declared = spec.member("tensors") or {}
        self.absent = [
            name for name, each in constants.items() if each is None and name in declared
        ]
        constants = {name: each for name, each in constants.items() if name not in self.absent}
        self.declarations = read_declarations(
            spec, dict.fromkeys([*labels, *self.absent], True) | dict.fromkeys(constants, False)
        )
        if unknown := self.declarations.values.keys() - constants.keys():
            raise spec.refusal(f"values has {min(unknown)!r}, which the call must then give too")
        self.values |= {name: plain(constants[name]) for name in self.declarations.values}

    def changed_values(self, call: engine.PythonCall) -> dict[str, Any]:
        """As the spec has written them, since the engine knows a dtype only by its name."""
        changed = {}
        for argument in call.arguments:
            name, value = argument.name, argument.value
            if name not in self.values or plain(value) == self.values[name]:
                continue
            if name in self.declarations.values:
                tried = self.spec.member("values")[name]
                changed[name] = next((each for each in tried if plain(each) == plain(value)), None)
            else:
                changed[name] = type(self._numbers[name])(value)
        return changed

    def customized(self, template: Template, tensors: Tensors) -> Tensors:
        if (hook := self.spec.hook("customize_inputs")) is None:
            return tensors
        tensors = copies_of(tensors)
        seed_from(list(tensors.values()))
        args, kwargs = template.filled(tensors)
        with blamed_on(f"customize_inputs of {self.spec}", ""):
            hook(*args, **kwargs)
        return tensors

    def verdicts(self, results: Tensors, goldens: Tensors) -> dict[str, engine.Comparison] | None:
        """None unless the spec has `compare`."""
        if self.spec.member("compare") is None:
            return None
        labels = [label for label in goldens if label in results]
        wanted = [
            goldens[each].cpu()
            if is_inexact(results[each])
            else goldens[each].cpu().to(results[each].dtype)
            for each in labels
        ]
        arrays = [as_array(each) for each in (*(results[label] for label in labels), *wanted)]
        made: Any = None
        for name in ("pre_compare", "compare"):
            if hook := self.spec.hook(name):
                arrays = arrays if made is None else list(made)
                with blamed_on(f"{name} of {self.spec}", ""):
                    made = (hook() if inspect.isclass(hook) else hook)(*arrays)
        answers = [made] if isinstance(made, dict) or made is None else list(made)
        if len(answers) != len(labels):
            raise self.spec.refusal(
                f"compare gave {len(answers)} verdicts for {len(labels)} outputs"
            )
        return {
            label: engine.Comparison(
                label=label,
                verdict="pass" if verdict.passed else "fail",
                reason=verdict.reason,
                warning="the spec's compare has judged it",
            )
            for label, answer in zip(labels, answers, strict=True)
            for verdict in [verdict_of(self.spec, answer)]
        }
