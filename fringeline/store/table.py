"""Turn results into CSV that a spreadsheet and a program both read right."""

import math
import re
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import to_json

from fringeline.common.errors import FringelineError
from fringeline.common.messages import Result
from fringeline.common.text import csv_text

BOM = "\ufeff"  # without it Excel takes UTF-8 for the local code page
END = "\r\n"  # no cell holds a carriage return, so one always marks the end of a row
# Spreadsheets may also split at a semicolon or a tab.
_NEEDS_QUOTES = re.compile(r'[,;\t\n"]')
# A spreadsheet would make 7 of "007", and a date of "3-4".
_LIKE_A_NUMBER = re.compile(r"\s*\.?\d[\d\s.,:/%-]*([eE][+-]?\d+)?\s*")


@lru_cache(maxsize=256)
def text_cell(text: str) -> str:
    """Return a name as a cell that stays text."""
    cell = "'" * bool(_LIKE_A_NUMBER.fullmatch(text)) + csv_text(text)
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell


def flags_cell(flags: Iterable[str]) -> str:
    """Return a result's flags as one cell."""
    return text_cell(" ".join(sorted(flags)))


def number_cells(values: list[float]) -> str:
    """Return Python numbers as cells that read back exactly, each after a comma. NaN is empty."""
    text = to_json(values, inf_nan_mode="constants").decode()  # ten times as fast as repr
    return "," + text[1:-1].replace("NaN", "").replace("Infinity", "inf") if values else ""


class Row(NamedTuple):
    """Cells that are joined by commas, and how many they are."""

    text: str
    width: int


class Header:
    """Headings that all differ: some fixed ones, and then one for each number as it turns up."""

    def __init__(self, fixed: Iterable[str]) -> None:
        self.cells = dict.fromkeys(map(text_cell, fixed))
        self.names: list[str] = []  # of the numbers

    def add(self, name: str) -> None:
        """Give a number its column."""
        heading = str(name)
        while text_cell(heading) in self.cells:
            heading = f"numbers.{heading}"
        self.cells[text_cell(heading)] = None
        self.names.append(name)


class Table:
    """Makes the rows of a log. Columns are only ever added, and only at the end."""

    def __init__(self, origins: bool) -> None:
        self._origins, self._first_ns = origins, 0
        where = "stream", "sequence", *(("file", "frame") if origins else ())
        self._header = Header(("time", "elapsed_s", "unix_time_s", *where, "flags", "alarms"))
        self.headings = tuple(self._header.cells)

    def row(self, result: Result) -> Row:
        """Return a result's cells, and extend `headings` by any number that is new."""
        values, stamp, info = self._values(result.numbers), result.stamp, result.info
        cells = [*self._times(int(stamp.time_ns)), text_cell(stamp.stream), str(stamp.sequence)]
        if self._origins:
            cells += text_cell(str(info.get("file", ""))), str(info.get("file_frame", ""))
        cells += flags_cell(result.flags), text_cell(", ".join(info.get("alarms", ())))
        return Row(",".join(cells) + number_cells(values), len(self.headings))

    def _values(self, numbers: dict[str, float]) -> list[float]:
        """Return a value for each number's column. Mostly the numbers are just that already."""
        header, values = self._header, list(numbers.values())
        if not set(map(type, values)) <= {float, int}:
            values = [v if type(v) is float else _plain(n, v) for n, v in numbers.items()]
        if list(numbers) == header.names:
            return values
        rest = dict(zip(numbers, values, strict=True))
        values = [rest.pop(name, math.nan) for name in header.names]
        for name in rest:
            header.add(name)
        self.headings = tuple(header.cells)
        return [*values, *rest.values()]

    def _times(self, time_ns: int) -> tuple[str, str, str]:
        if not time_ns:
            return "", "", ""
        self._first_ns = self._first_ns or time_ns
        try:  # Excel reads no date with a T or a zone in it
            date = datetime.fromtimestamp(time_ns / 1e9).isoformat(" ", "milliseconds")
        except (OverflowError, OSError, ValueError):  # a peer's clock may say anything
            date = ""
        return date, f"{(time_ns - self._first_ns) / 1e9:.6f}", f"{time_ns / 1e9:.6f}"


def _plain(name: str, value: Any) -> float:
    if isinstance(value, (float, np.floating)):
        return float(value)
    if isinstance(value, Integral):
        return int(value)
    if np.ndim(value) or np.asarray(value).dtype.kind not in "buif":
        raise FringelineError(f"The number {name} must be one real number, not {value!r}.")
    return math.nan if np.ma.is_masked(value) else _plain(name, np.asarray(value).item())
