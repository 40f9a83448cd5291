"""What is lost when results are flattened, and must agree between a kernel and its golden."""

from dataclasses import dataclass
from typing import Any

from opgate.core.tensors import leaves_of
from opgate.native.binding import engine


def key_of(call: engine.PythonCall) -> tuple[int, str]:
    """Calls with one key get results that are arranged alike."""
    return call.pattern, str(
        [view.layout.shape for each in call.arguments for view in each.tensors]
    )


@dataclass(frozen=True)
class Outline:
    keys: list[Any] | None
    nones: list[int]
    size: int

    @staticmethod
    def of(result: Any) -> "Outline":
        leaves = leaves_of(result)
        nones = [place for place, each in enumerate(leaves) if each is None]
        return Outline(sorted(result) if isinstance(result, dict) else None, nones, len(leaves))

    def difference(self, golden: "Outline") -> str:
        """Or nothing. A golden may use a tuple for a dict, and return what it writes."""
        if self.size != golden.size or len(self.nones) != len(golden.nones):
            return ""
        if None not in (self.keys, golden.keys) and self.keys != golden.keys:
            return f"it returns the keys {self.keys}, but the golden returns {golden.keys}"
        if self.nones != golden.nones:
            return f"it returns None at {self.nones}, but the golden does so at {golden.nones}"
        return ""
