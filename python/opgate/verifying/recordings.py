"""A result that was made elsewhere, in the place of a kernel and its launcher."""

from dataclasses import dataclass
from typing import Any

from opgate.core.errors import Problem
from opgate.core.nests import labelled
from opgate.core.tensors import as_tensor
from opgate.verifying.launcher import Launched, Order


@dataclass
class Recording:
    result: Any
    written: dict[str, Any]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.result

    def launch(self, order: Order) -> Launched:
        written = {
            label: each
            for name, value in self.written.items()
            for label, each in labelled(value, name)
        }
        if missing := [label for label in order.written if label not in written]:
            raise Problem(
                f"the reference writes {missing[0]}; give what the call left there, "
                f"as written={{{missing[0]!r}: ...}}"
            )
        if others := [label for label in written if label not in order.written]:
            raise Problem(
                f"written holds {others[0]!r}, which is no argument that the reference writes"
            )
        results = dict(labelled(self.result, "result")) | written
        try:
            tensors = {label: as_tensor(each) for label, each in results.items()}
        except TypeError as error:
            raise Problem(str(error)) from None
        return Launched(
            tensors,
            unchecked=["memory and probes, since the result was made elsewhere"],
            is_recorded=True,
        )
