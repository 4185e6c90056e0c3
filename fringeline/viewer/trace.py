"""A region's mean over time, and the results' numbers."""

from array import array
from itertools import chain
from pathlib import Path

import numpy as np

from fringeline.common.atomic import saving
from fringeline.common.layout import CONFIDENCE, TRUSTED
from fringeline.common.messages import Result
from fringeline.store.table import BOM, END, Header, flags_cell, number_cells, text_cell
from fringeline.viewer.state import Unit, measured, pitch

Region = tuple[float, float, float, float]  # left, top, width, height, in camera pixels
_WIDTH = 8


class Trace:
    """Keeps every point, at 72 bytes each; each has its region, so moving that loses nothing."""

    def __init__(self) -> None:
        self._values = array("d")
        self._numbers: dict[str, array[float]] = {}  # NaN pads each up to its latest point
        self._texts: list[tuple[str, str]] = []  # each point's stream and flags, as cells

    def add(self, result: Result, region: Region) -> None:
        (left, top, width, height), (down, across) = region, pitch(result)
        part = np.s_[
            max(round(top / down), 0) : max(round((top + height) / down), 0),
            max(round(left / across), 0) : max(round((left + width) / across), 0),
        ]
        values = measured(result)[part]
        usable = np.isfinite(values)
        if CONFIDENCE in result:
            usable &= result[CONFIDENCE][part] > TRUSTED
        count = int(np.count_nonzero(usable))
        mean = values.sum(where=usable, dtype=float) / count if count else np.nan
        if count and result.layout.output(result.measured or "").cyclic:
            mean = np.angle(np.exp(1j * values[usable]).sum(dtype=complex))
        for name, value in result.numbers.items():
            column = self._numbers.setdefault(name, array("d"))
            column.extend([*[np.nan] * (len(self._texts) - len(column)), value])
        time_s = result.stamp.time_ns / 1e9 or (np.nan if self.timed() else 0)
        self._values.extend((result.stamp.sequence, time_s, mean, count, *region))
        texts = text_cell(result.stamp.stream), flags_cell(result.flags)
        # Most points repeat the last one's texts, and share them to save memory.
        self._texts.append(self._texts[-1] if self._texts[-1:] == [texts] else texts)

    def recent(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Seconds since the first point, or frame numbers if frames have no times; and means."""
        rows = np.array(self._values[-count * _WIDTH :]).reshape(-1, _WIDTH)
        return (rows[:, 1] - self._values[1] if self.timed() else rows[:, 0]), rows[:, 2]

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
            for at, (sequence, time_s, mean, count, *region) in enumerate(rows):
                numbers = [c[at] if at < len(c) else np.nan for c in self._numbers.values()]
                when = "" if np.isnan(time_s) else f"{time_s:.6f}"
                value = f"{mean * unit.factor:.7g}" if count else ""
                cells = (
                    f"{sequence:.0f}",
                    when,
                    value,
                    f"{count:.0f}",
                    *(f"{v:.1f}" for v in region),
                )
                file.write(",".join((*cells, *self._texts[at])) + number_cells(numbers) + END)
