"""CSV and text tables. One table is one frame."""

import csv
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fringeline.acquire.files.cells import (
    Rows,
    is_number,
    is_text,
    parse_numbers,
    separator_of,
    split,
)
from fringeline.acquire.files.layout import Images
from fringeline.acquire.options import ReadOptions
from fringeline.common.errors import FringelineError
from fringeline.common.messages import MAX_SIDE, check_layout

log = logging.getLogger(__name__)
_LONGEST_LINE = 64 * MAX_SIDE  # characters: no number needs 64
_MOST_LINES = MAX_SIDE + 1000  # leaves room for an instrument's header
_LINES_SAMPLED = 9  # from the last half of the file, to find a typical row
_SHORTEST_AXIS = 4  # cells: fewer may count up by chance
_UNEVEN = 0.05  # of a step: how far rounding moves printed coordinates


def table(path: Path, options: ReadOptions) -> Images:
    """Return a table's one frame. A single column is a spectrum, as a 1-D array is."""

    def read(indexes: Sequence[int]) -> Iterator[np.ndarray]:
        rows, separator = _body(_lines(path))
        values = _without_axes(parse_numbers(rows, separator, options.decimal), path)
        if is_text(corner := split(next(iter(rows.values())), separator)[0]) and np.isnan(
            values[0, 0]
        ):
            raise FringelineError(f"Line {min(rows)}, column 1: {corner!r} is not a number.")
        _check_no_point_list(values)
        check_layout(values.shape, values.dtype)
        yield np.ascontiguousarray(values.T if values.shape[1] == 1 else values)

    return Images(1, read)


def _lines(path: Path) -> Rows:
    """Return the lines that are neither blank nor comments, by their number."""
    rows: Rows = {}
    # Only the numbers are used, so a title in another encoding does no harm.
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), ""), 1):
            if "\0" in line:
                raise FringelineError(
                    "It is not UTF-8 text. Save it as CSV UTF-8, or if it is binary, give --shape"
                    " ROWS COLUMNS and --dtype."
                )
            if len(line) == _LONGEST_LINE or len(rows) > _MOST_LINES:
                raise FringelineError(f"The table is over the limit of {MAX_SIDE} a side. Crop it.")
            if line.strip(" \n\x1a") and not re.match(r"\s*(%|#(?!N/A|[A-Z/0]+[!?]))", line):
                rows[number] = line.rstrip("\n")
    return rows


def _typical(rows: Rows) -> str:
    lines = [line for line in rows.values() if re.search(r"\d", line)]
    if not lines:
        raise FringelineError("It holds no table of numbers.")
    later = lines[len(lines) // 2 :]
    sampled = later[:: max(len(later) // _LINES_SAMPLED, 1)]
    return max(sampled, key=lambda line: len(re.findall(r"\d+", line)))


def _body(rows: Rows) -> tuple[Rows, str | None]:
    """Return the rows of numbers without titles, notes and row names, and their separator."""
    separator = separator_of(_typical(rows))
    if any('"' in line for line in rows.values()):
        # A quoted cell may hold a decimal comma, so cells are parted by tabs from here on.
        rows = {
            number: "\t".join(
                next(csv.reader([line], delimiter=separator or " ", skipinitialspace=True))
            )
            for number, line in rows.items()
        }
        separator = "\t"
    width = len(split(_typical(rows), separator))
    if width > MAX_SIDE + 2:  # row names and a closing separator may come on top
        check_layout((len(rows), width), np.dtype(float))

    def is_title(number: int) -> bool:
        cells = split(rows[number], separator)
        numbers = sum(map(is_number, cells))
        return any(map(is_text, cells)) and (len(cells) != width or numbers <= width / 2)

    def is_filled(number: int) -> bool:
        return any(cell.strip() for cell in split(rows[number], separator))

    body = list(rows)
    for _ in ("above", "below"):
        start = 0
        for at, number in enumerate(body):
            if is_title(number):
                start = at + 1
            elif is_filled(number):
                break
        body = body[start:][::-1]
    if not any(map(is_filled, body)):
        raise FringelineError("It holds no table of numbers.")
    _check_one_table(body)
    if width > 1 and all(is_text(split(rows[n], separator, 1)[0]) for n in body[1:] or body):
        return {n: split(rows[n], separator, 1)[-1] for n in body}, separator
    return {number: rows[number] for number in body}, separator


def _check_one_table(numbers: list[int]) -> None:
    starts = [0, *(np.flatnonzero(np.diff(numbers) > 1) + 1), len(numbers)]
    heights = np.diff(starts)
    if len(heights) > 1 and heights.min() == heights.max() >= _SHORTEST_AXIS:
        raise FringelineError(
            f"It seems to hold {len(heights)} tables of {heights[0]} rows; the second starts at"
            f" line {numbers[starts[1]]}. Save one in each file, or delete the lines between them."
        )


def _without_axes(values: np.ndarray, path: Path) -> np.ndarray:
    """Drop a first row or column that numbers the pixels, as pandas and profilometers write."""
    if min(values.shape) > 2 and np.isnan(values[0, 0]):
        axes = values[0, 1:], values[1:, 0]  # wavelengths, say, are not evenly spaced
        top = left = any(map(_is_even, axes)) and all(map(_is_monotonic, axes))
    elif values.shape[1] == 2 and len(values) > _SHORTEST_AXIS:  # a spectrum beside its axis
        left = _is_monotonic(values[int(np.isnan(values[0, 0])) :, 0])
        top = left and bool(np.isnan(values[0, 0]))
    else:
        top, left = _counts(values), _counts(values.T)
    if top or left:
        dropped = " and ".join(["row"] * top + ["column"] * left)
        log.info("%s: took the first %s for labels, not pixels.", path, dropped)
    return values[int(top) :, int(left) :]


def _is_even(line: np.ndarray) -> bool:
    steps = np.diff(line)
    return bool(np.isfinite(line).all() and np.ptp(steps) < 2 * _UNEVEN * abs(steps.mean()))


def _is_monotonic(line: np.ndarray) -> bool:
    return bool((line[1:] > line[:-1]).all() or (line[1:] < line[:-1]).all())


def _check_no_point_list(values: np.ndarray) -> None:
    """Refuse rows of x, y and value, which do not say whether x or y runs down the frame."""
    if values.shape[1] != 3:
        return
    sides = [len(np.unique(column)) for column in values.T[:2]]
    if min(sides) >= _SHORTEST_AXIS and sides[0] * sides[1] == len(values):
        raise FringelineError(
            f"It lists {sides[0]} x {sides[1]} points with their coordinates. Save it as a matrix,"
            " with one cell for each pixel."
        )


def _counts(values: np.ndarray) -> bool:
    """Return whether the first row counts up from 0 or 1, and is no part of a ramp."""
    if len(values) < 2 or values.shape[1] < _SHORTEST_AXIS or values[0, 0] not in (0, 1):
        return False
    with np.errstate(invalid="ignore"):
        first, second = np.diff(values[:2])
    return bool((first == 1).all() and not (second == 1).all())
