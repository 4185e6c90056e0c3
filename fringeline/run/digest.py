"""The numbers of a run in a few lines, for the terminal."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from fringeline.common.text import printable


@dataclass
class _Seen:
    count: int = 0
    total: float = 0.0
    lowest: float = math.inf
    highest: float = -math.inf


class Digest:
    """Holds each number's mean and range, over the results in which it has a value."""

    def __init__(self) -> None:
        self._seen: dict[str, _Seen] = {}
        self._results = 0

    def add(self, numbers: Mapping[str, float]) -> None:
        self._results += bool(numbers)
        for name, value in numbers.items():
            seen = self._seen.setdefault(name, _Seen())
            if not math.isnan(value):
                seen.count, seen.total = seen.count + 1, seen.total + value
                seen.lowest, seen.highest = min(seen.lowest, value), max(seen.highest, value)

    def lines(self) -> list[str]:
        """Return a table, which is empty if there were no numbers."""
        headings = ("Mean", "Lowest", "Highest") if self._results > 1 else ("Value",)
        rows = [("Number", "".join(f"{heading:>12}" for heading in headings))]
        for name, seen in self._seen.items():
            values = (seen.total / seen.count, seen.lowest, seen.highest) if seen.count else ()
            cells = "".join(f"{value:12.5g}" for value in values[: len(headings)])
            if missing := self._results - seen.count:
                cells += f"    no value in {missing} of {self._results}"
            rows.append((printable(name), cells))
        width = max(len(name) for name, _ in rows)
        return [name.ljust(width) + cells for name, cells in rows] if self._seen else []
