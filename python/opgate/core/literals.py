"""Plain values, on their way to the engine and back. This needs no PyTorch."""

from collections.abc import Mapping
from typing import Any


def plain(value: Any) -> Any:
    """With Python's own numbers and lists for those of NumPy and PyTorch, and names for dtypes."""
    if isinstance(value, Mapping):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(each) for each in value]
    if type(value).__name__ == "dtype":
        return str(value).removeprefix("torch.")
    if hasattr(value, "tolist") and not isinstance(value, type):
        return plain(value.tolist())
    return value if isinstance(value, str | int | float | None) else repr(value)


def with_lists(value: Any) -> Any:
    return [with_lists(each) for each in value] if isinstance(value, tuple | list) else value
