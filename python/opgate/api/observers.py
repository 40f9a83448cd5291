"""What the pytest plugin sets, and is told. This needs neither PyTorch nor pytest."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opgate.api.report import Report

# In place of each call's own `probe`.
probe: bool | str | None = None
listeners: list[Callable[["Report"], None]] = []


def tell(report: "Report") -> None:
    for listener in listeners:
        listener(report)
