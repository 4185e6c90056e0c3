"""A region's mean over time, and the results' numbers."""

from array import array
from functools import lru_cache
from itertools import chain, pairwise
from pathlib import Path

import numpy as np

from fringeline.common.arrays import Pitch, Shape
from fringeline.common.atomic import saving
from fringeline.common.layout import CONFIDENCE, TRUSTED
from fringeline.common.messages import Result, Stamp
from fringeline.measure.shapes import Cover, box_corners, polygon_cover
from fringeline.store.table import BOM, END, Header, flags_cell, number_cells, text_cell
from fringeline.viewer.geometry import Box, measured, pitch
from fringeline.viewer.state import Unit

_WIDTH = 8


class Trace:
    """Keeps every point, at 72 bytes each; each has its region, so moving that loses nothing."""

    def __init__(self) -> None:
        self._values = array("d")
        self._numbers: dict[str, array[float]] = {}  # NaN pads each up to its latest point
        self._texts: list[tuple[str, str]] = []  # each point's stream and flags, as cells
        self._units: list[tuple[int, Unit]] = []  # each with the first point that has it
        self._flags: set[str] = set()
        self.marks: list[tuple[int, str]] = []  # the points at which flags were raised, and which

    def add(self, result: Result, region: Box) -> None:
        mean, count = _mean_in(result, region) if result else (np.nan, 0)
        unit = Unit.of(result, result.info.get("wavelength_nm"))
        if not self._units or self._units[-1][1] != unit:
            self._units.append((len(self), unit))
        if raised := result.flags - self._flags:
            self.marks.append((len(self), " ".join(sorted(raised))))
        self._flags = result.flags
        for name, value in result.numbers.items():
            column = self._numbers.setdefault(name, array("d"))
            column.extend([*[np.nan] * (len(self._texts) - len(column)), value])
        time_s = result.stamp.time_ns / 1e9 or (np.nan if self.timed() else 0)
        self._values.extend((result.stamp.sequence, time_s, mean, count, *region))
        texts = text_cell(result.stamp.stream), flags_cell(result.flags)
        # Most points repeat the last one's texts, and share them to save memory.
        self._texts.append(self._texts[-1] if self._texts[-1:] == [texts] else texts)

    def __len__(self) -> int:
        return len(self._texts)

    @property
    def names(self) -> list[str]:
        return list(self._numbers)

    def times(self, first: int) -> np.ndarray:
        """Return the seconds since the very first point, or frame numbers if there are no times."""
        own = np.array(self._values[first * _WIDTH + self.timed() :: _WIDTH])
        return own - self._values[1] if self.timed() else own

    def time_of(self, stamp: Stamp) -> float:
        return stamp.time_ns / 1e9 - self._values[1] if self.timed() else stamp.sequence

    def means(self, unit: Unit, first: int = 0) -> np.ndarray:
        """Return the box's means from this point on, each by the settings of its own time."""
        means = np.array(self._values[first * _WIDTH + 2 :: _WIDTH])
        for (start, own), (end, _) in pairwise([*self._units, (len(self), unit)]):
            means[max(start - first, 0) : max(end - first, 0)] *= (
                own if own.name == unit.name else unit
            ).factor
        return means

    def values(self, name: str, first: int) -> np.ndarray:
        """Return a number from this point on."""
        known = np.array(self._numbers.get(name, array("d"))[first:])
        return np.pad(known, (0, len(self) - first - len(known)), constant_values=np.nan)

    def timed(self) -> bool:
        return bool(self._values and self._values[1])

    def export(self, path: Path, unit: Unit) -> None:
        """Write every point as a row of a new CSV file."""
        fixed = "sequence", "unix_time_s", f"mean_{unit.name}", "pixels"
        sides = "left", "top", "width", "height"  # likely names for a user's numbers too
        box = (f"box.{side}" if side in self._numbers else side for side in sides)
        header = Header((*fixed, *box, "stream", "flags"))
        for name in self._numbers:
            header.add(name)
        texts = *header.cells, *chain.from_iterable(set(self._texts))
        with saving(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
            file.write(BOM * (not all(map(str.isascii, texts))) + ",".join(header.cells) + END)
            rows = np.array(self._values).reshape(-1, _WIDTH)
            rows[:, 2] = self.means(unit)
            for at, (sequence, time_s, mean, count, *region) in enumerate(rows):
                numbers = [c[at] if at < len(c) else np.nan for c in self._numbers.values()]
                when = "" if np.isnan(time_s) else f"{time_s:.6f}"
                value = f"{mean:.7g}" if count else ""
                cells = (
                    f"{sequence:.0f}",
                    when,
                    value,
                    f"{count:.0f}",
                    *(f"{v:.1f}" for v in region),
                )
                file.write(",".join((*cells, *self._texts[at])) + number_cells(numbers) + END)


@lru_cache(2)
def _cover(box: Box, shape: Shape, pitch: Pitch) -> Cover:
    return polygon_cover(box_corners(*box), shape, pitch)


def _mean_in(result: Result, box: Box) -> tuple[float, float]:
    """Return the mean of the trusted pixels in a box, as a region has it, and their number."""
    cover = _cover(tuple(box), (values := measured(result)).shape, pitch(result))
    usable = np.isfinite(values := values[cover.box])
    if CONFIDENCE in result:
        usable &= result[CONFIDENCE][cover.box] > TRUSTED
    values, shares = values[usable], cover.shares[usable].astype(float)
    if not (count := shares.sum()):
        return np.nan, 0
    if result.layout.output(result.measured or "").cyclic:
        return np.angle((shares * np.exp(1j * values)).sum()), count
    return (shares * values).sum() / count, count
