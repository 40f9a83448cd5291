"""Gates an operator from Python. docs/verify.md is the manual."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opgate import contracts
    from opgate.api.gate import check
    from opgate.api.operators import Expected, assert_close, generate_inputs, golden
    from opgate.api.report import GateFailure, Report, Row
    from opgate.api.testing import Case, parametrize
    from opgate.api.verification import verify, verify_result
    from opgate.watching.watcher import watch

__all__ = [
    "Case",
    "Expected",
    "GateFailure",
    "Report",
    "Row",
    "assert_close",
    "check",
    "contracts",
    "generate_inputs",
    "golden",
    "parametrize",
    "verify",
    "verify_result",
    "watch",
]

_MODULES = {
    "check": "api.gate",
    **dict.fromkeys(("verify", "verify_result"), "api.verification"),
    **dict.fromkeys(("GateFailure", "Report", "Row"), "api.report"),
    **dict.fromkeys(("Expected", "assert_close", "generate_inputs", "golden"), "api.operators"),
    **dict.fromkeys(("Case", "parametrize"), "api.testing"),
    "watch": "watching.watcher",
}


def __getattr__(name: str) -> Any:
    """Imports on demand, since a worker must set its environment before it imports torch."""
    if name == "contracts":
        return importlib.import_module("opgate.contracts")
    if name not in _MODULES:
        raise AttributeError(f"module 'opgate' has no attribute {name!r}")
    return getattr(importlib.import_module(f"opgate.{_MODULES[name]}"), name)
