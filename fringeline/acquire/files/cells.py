"""Turn the rows of a text table into numbers, whatever its separator and decimal mark."""

import re
from contextlib import suppress

import numpy as np

from fringeline.common.errors import FringelineError

Rows = dict[int, str]  # by line number
_NUMBER = re.compile(r"[-+\u2212]?([.,]?\d[\d.,'\xa0\u202f]*(e[-+]?\d+)?|nan|inf|infinity)", re.I)
_MISSING = {"", "na", "n/a", "#n/a", "null", "none"}
_PLAIN = str.maketrans({"\u2212": "-", "'": None, "\xa0": None, "\u202f": None})
_MARKS = {"point": ".", "comma": ","}


def separator_of(line: str) -> str | None:
    """Return what parts the cells of a row of numbers. None stands for spaces."""
    bare = re.sub(r'"[^"]*"', "0", line)
    for separator in ";|\t":
        if separator in bare and not (separator == "\t" and ",\t" in bare):
            return separator
    return "," if "," in bare and not re.search(r"\d +[-+]?\d", bare) else None


def split(line: str, separator: str | None, most: int = -1) -> list[str]:
    """Return a row's cells."""
    return line.split(separator, most) or [""]


def is_number(cell: str) -> bool:
    """Return whether a cell is a number, with either decimal mark."""
    return bool(_NUMBER.fullmatch(cell.strip()))


def is_text(cell: str) -> bool:
    """Return whether a cell is neither a number nor a missing value."""
    return not is_number(cell) and cell.strip().lower() not in _MISSING


def parse_numbers(rows: Rows, separator: str | None, decimal: str | None) -> np.ndarray:
    """Return a table's values as a 2-D array, with NaN for missing ones.

    Parameters
    ----------
    rows
        The table's lines, without titles. The very first cell may be text, and then gives NaN.
    separator
        What parts the cells; None for spaces.
    decimal
        "point" or "comma", if the user has said which.

    Raises
    ------
    FringelineError
        If a cell is no number, a row is short, or the decimal mark is in doubt.
    """
    lines = list(rows.values())
    if separator == "," and all(re.fullmatch(r"\s*[-+]?\d+(,\d+)?\s*", line) for line in lines):
        if decimal is None and all(line.count(",") <= 1 for line in lines):
            raise FringelineError(
                f"Is {lines[0]!r} in line {min(rows)} one number or two? Give --decimal comma"
                " for one, or --decimal point for two."
            )
        separator = None if decimal == "comma" else separator
    if separator != ",":
        mark = _MARKS[decimal] if decimal else _decimal_mark(rows, separator)
        lines = _with_points(rows, mark)
    if separator and all(line.endswith(separator) for line in lines):
        lines = [line[:-1] for line in lines]
    if all(lines):
        with suppress(ValueError):
            return np.loadtxt(lines, delimiter=separator, comments=None, ndmin=2)
    return _cell_by_cell(dict(zip(rows, lines, strict=True)), separator)


def _decimal_mark(rows: Rows, separator: str | None) -> str:
    """Return the mark of the first number that cannot be a whole one with grouped thousands."""
    doubtful = None
    for number, line in rows.items():
        if "," not in line and "." not in line:
            continue
        for cell in filter(is_number, split(line, separator)):
            if not (marks := re.findall("[.,]", cell)):
                continue
            if not re.fullmatch(r"\s*[-+]?[1-9]\d{0,2}([.,]\d{3})+\s*", cell) or (
                marks[0] != marks[-1]
            ):
                return marks[-1]
            if len(marks) > 1:
                return "," if marks[0] == "." else "."
            # Points group thousands only where spreadsheets also write semicolons.
            if marks[0] == "." and separator != ";" and "," not in line:
                return "."
            doubtful = doubtful or (number, cell.strip())
    if doubtful:
        raise FringelineError(
            f"In line {doubtful[0]}, {doubtful[1]!r} may have decimals or thousands. Say which"
            " mark is the decimal one with --decimal point or --decimal comma."
        )
    return "."


def _with_points(rows: Rows, mark: str) -> list[str]:
    """Return the lines with decimal points, and with no marks between thousands."""
    other = "," if mark == "." else "."
    misplaced = re.compile(rf"(?<!\d)0?[{other}]\d|[{other}](?!\d{{3}}(?!\d))\d")
    for number, line in rows.items():
        if other in line and misplaced.search(line):
            raise FringelineError(
                f"Line {number} has {other!r} as a decimal mark, but the table's is {mark!r}."
                " Use one throughout."
            )
    return [line.replace(other, "").replace(mark, ".") for line in rows.values()]


def _cell_by_cell(rows: Rows, separator: str | None) -> np.ndarray:
    """Read a table that has gaps, or name the cell that is at fault."""
    first = min(rows)
    cells = {number: split(line, separator) for number, line in rows.items()}
    filled = {number: row for number, row in cells.items() if any(map(str.strip, row))}
    model = min(filled)
    values = np.full((len(rows), len(filled[model])), np.nan)
    empty = np.ones(values.shape, bool)
    for at, (number, row) in enumerate(cells.items()):
        if number not in filled:
            continue
        if len(row) != values.shape[1]:
            raise FringelineError(
                f"Line {number} has {len(row)} cells, but line {model} has {values.shape[1]}."
                " Every row of a frame needs the same number."
            )
        empty[at] = [not cell.strip() for cell in row]
        try:
            values[at] = [float(cell or "nan") for cell in row]
        except ValueError:
            values[at] = [_value(cell, number, n, first) for n, cell in enumerate(row, 1)]
    # Empty rows and columns are a spreadsheet's padding, unless other cells are missing too.
    kept = np.ix_(~empty.all(1), ~empty.all(0))
    return values if empty[kept].ravel()[1:].any() else values[kept]


def _value(cell: str, line: int, column: int, first_line: int) -> float:
    with suppress(ValueError):
        return float(cell.translate(_PLAIN))
    if cell.strip().lower() in _MISSING or (line, column) == (first_line, 1):
        return np.nan
    raise FringelineError(
        f"Line {line}, column {column}: {cell.strip()[:40]!r} is not a number."
        " A missing value is an empty cell or NaN."
    )
