"""Where the errors of an output lie, as a few lines of text."""

from collections.abc import Mapping
from typing import Any

MOST_LINES = 8
SHADES = ".::++###@@"  # by a cell's digit


def _noun(heat_map: Mapping[str, Any], side: int, is_last: bool) -> str:
    axis = heat_map["axes"][side]
    return str(heat_map["nouns"][side] or (("row", "column")[side] if is_last else f"axis {axis}"))


def _is_even(heat_map: Mapping[str, Any]) -> bool:
    return "0" not in "".join(heat_map["rows"])


def _lines(rows: list[str], size: int, step: int) -> list[tuple[int, int, str]]:
    """Each with its first and its last index. `step` rows of cells make a line."""
    lines: list[tuple[int, int, str]] = []
    for start in range(0, len(rows), step):
        first, end = (
            -(-min(cell, len(rows)) * size // len(rows)) for cell in (start, start + step)
        )
        cells = "".join(
            SHADES[int(max(column))] for column in zip(*rows[start : start + step], strict=True)
        )
        if lines and lines[-1][2] == cells:
            first = lines.pop()[0]
        lines.append((first, end - 1, cells))
    return lines


def text_map(heat_maps: list[Mapping[str, Any]]) -> list[str]:
    """Of the first two axes if the errors crowd there, and else of the last two."""
    maps = [each for each in heat_maps if max(each["sizes"]) > 1]
    if not maps:
        return []
    heat_map = next((each for each in maps if not _is_even(each)), maps[-1])
    rows, sizes = heat_map["rows"], heat_map["sizes"]
    down, across = (_noun(heat_map, side, heat_map is heat_maps[-1]) for side in (0, 1))
    across = "element" if heat_map["axes"][0] < 0 else across
    lines = [f"where ({across} 0 to {sizes[1] - 1} across; . has no error, @ the most):"]
    # The finest that fits, once lines that are alike have become one.
    spans = next(
        each
        for step in range(1, len(rows) + 1)
        if len(each := _lines(rows, sizes[0], step)) <= MOST_LINES
    )
    names = [
        "" if heat_map["axes"][0] < 0 else f"{down} {first}" + f"-{last}" * (last > first)
        for first, last, _ in spans
    ]
    width = max(map(len, names))
    return lines + [
        f"  {name:<{width}} |{cells}|" for name, (_, _, cells) in zip(names, spans, strict=True)
    ]
