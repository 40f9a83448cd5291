"""What TTK tells a hook of its case, by keyword."""

import re
from collections import namedtuple
from types import MappingProxyType
from typing import Any

from opgate.core.arguments import Argument
from opgate.core.environment import Environment
from opgate.core.literals import with_lists
from opgate.native.binding import engine


def short_soc_version(device: str) -> str:
    """Ascend910B for Ascend910B3. Empty for any other device."""
    found = re.match(r"Ascend(910_93|950|\d+[A-Z]?)", device)
    return found[0] if found else ""


def frozen(name: str, fields: dict[str, Any]) -> Any:
    """A hook that writes to it must raise, since that would change nothing."""
    return namedtuple(name, fields)(**fields)


class Context:
    def __init__(
        self, pattern: engine.CallPattern, facts: dict[str, Any], environment: Environment
    ) -> None:
        self._pattern = pattern
        self._facts = {name: with_lists(value) for name, value in facts.items()}
        self._environment = environment
        self.attributes = {name: with_lists(value) for name, value in pattern.attributes.items()}

    def _case(self) -> dict[str, Any]:
        return self._facts | {
            "api_name": self._pattern.api_name,
            "attributes": MappingProxyType(self.attributes),
        }

    def keywords(self, member: str, arguments: list[Argument]) -> dict[str, Any]:
        """Empty for a case that no plugin serves."""
        if not self._facts:
            return {}
        facts, is_aclnn = self._facts, self._pattern.is_aclnn
        found = {name: facts[name] for name in ("testcase_name", "tensor_dtypes", "tensor_formats")}
        found |= {
            "short_soc_version": short_soc_version(self._environment.hardware),
            "use_numpy": False,
            "use_torch": True,
        }
        if is_aclnn:
            found["scalar_dtypes"] = [
                each.scalar_dtypes if isinstance(each.value, list) else each.scalar_dtypes[0]
                for each in arguments
                if each.scalar_dtypes
            ]
        else:
            found["backend"] = self._environment.device_name.partition(":")[0]
            found["golden_mode"] = facts["golden_mode"]
        if member == "customize_inputs":
            found["input_ranges"] = facts["input_data_ranges"]
            found |= {"testcase": frozen("Testcase", self._case())} if is_aclnn else {}
        if member in ("golden", "third_party"):
            found["device"] = "cpu"
        return found

    def for_compare(self, arguments: list[Argument]) -> Any:
        inputs = [each for each in arguments if each.role != "output"]
        return frozen(
            "CompareContext",
            self._case()
            | {
                "inputs": MappingProxyType({each.name: each.value for each in inputs}),
                "input_tensors": [each.value for each in inputs if each.views],
                "input_scalars": [each.value for each in inputs if each.scalar_dtypes],
            },
        )
