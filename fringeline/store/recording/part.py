"""The arrays of one part of a recording: frames of one size, their coordinates and numbers."""

import re
import statistics
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from fringeline.common.messages import Result
from fringeline.store.recording.durable import Changes
from fringeline.store.recording.format import RAW, Compression, Line, array_name, folder_name
from fringeline.store.recording.metadata import Labels, Listing, equally_long, image_metadata
from fringeline.store.recording.series import EPOCH, INT64, Series, spatial_axis
from fringeline.store.recording.shards import GrowingArray
from fringeline.store.volumes import Steps, first_row, is_projection, on_grid, steps_um

_PERIODS_TIMED = 1000  # the median of a part's first intervals is its time scale
# A number's name ends in its unit.
_UNITS = {unit: unit for unit in ("rad", "nm", "um", "mm", "pg", "px", "s", "ms")}
_UNITS |= {"um2": "um^2", "um3": "um^3", "db": "dB", "hz": "Hz"}


@dataclass(frozen=True)
class _Form:
    shape: tuple[int, ...]
    dtype: np.dtype
    pixel_um: Steps | None
    first_row: int

    @classmethod
    def of(cls, name: str, image: np.ndarray, result: Result) -> "_Form":
        info = result.info if name != RAW and on_grid(result, name) else {}
        scale = result.info.get("raw_pixel_um") if name == RAW else steps_um(info)
        steps = tuple(scale) if scale and any(scale) else None
        return cls(image.shape, image.dtype, steps, first_row(info))


class Part:
    """For each frame, `write` its images, and `count_in` its line once that is in the log."""

    def __init__(self, folder: Path, compression: Compression, changes: Changes) -> None:
        self._folder, self._compression, self._changes = folder, compression, changes
        self.number, self.count = 1, 0
        self._forms: dict[str, _Form] = {}
        self._images: dict[str, GrowingArray] = {}
        self._series: dict[str, Series] = {}  # by folder; each has a value for each frame
        self._numbers: dict[str, str] = {}  # the folder of each
        self._axes: dict[str, Series] = {}
        self._grid: tuple[object, ...] | None = None  # the shape and scale that y and x stand for
        self._measured: tuple[str, ...] = ()
        self._processed, self._timed = 0, False
        self._first_ns = self._last_ns = 0
        self._periods_ns: list[int] = []

    def following(self) -> "Part":
        """Return the next part, whose `t` goes on from this one's."""
        part = Part(self._folder, self._compression, self._changes)
        part.number, part._processed, part._first_ns = (
            self.number + 1,
            self._processed,
            self._first_ns,
        )
        return part

    def fits(self, images: dict[str, np.ndarray], result: Result) -> bool:
        known = (name for name in images if name in self._forms)
        return all(self._forms[name] == _Form.of(name, images[name], result) for name in known)

    def write(self, images: dict[str, np.ndarray], result: Result) -> None:
        for name, image in images.items():
            if name not in self._images:
                self._add_image(name, image, result)
            self._images[name].write(self.count, image)

    def _name(self, coordinate: str) -> str:
        return array_name(coordinate, self.number)

    def _add_image(self, name: str, image: np.ndarray, result: Result) -> None:
        form, output = _Form.of(name, image, result), result.layout.output(name)
        if name != RAW and on_grid(result, name):
            self._grid = self._grid or (form.shape, form.pixel_um)
        apart = name == RAW or is_projection(result, name)
        shared = not apart and self._grid == (form.shape, form.pixel_um)
        axes = [self._name(axis if shared else f"{axis}_{name}") for axis in "yx"]
        if form.pixel_um and (shared or name == RAW):
            sides = zip(axes, (form.first_row, 0), form.shape, form.pixel_um, strict=True)
            for axis, first, length, step in sides:
                if step and axis not in self._axes:
                    folder = self._folder / axis
                    self._axes[axis] = spatial_axis(folder, first, length, step, self._changes)
        self._images[name] = GrowingArray(
            self._folder / folder_name(name, self.number),
            image,
            0 if name == RAW else output.fill,
            Labels((self._name("t"), *axes), output.unit),
            self._compression,
            self._changes,
        )
        self._forms[name], self._measured = form, result.layout.measured

    def count_in(self, line: Line) -> None:
        """Count a frame, and add its time, numbers and flags to their series."""
        time_ns = line.time_ns if 0 < line.time_ns <= INT64.max else 0
        self._processed += line.skipped
        self._first_ns = self._first_ns or time_ns
        self._timed = self._timed if self.count else bool(time_ns)
        if self._timed:
            seconds = (time_ns - self._first_ns) / 1e9 if time_ns else np.nan
            self._put(self._name("t"), seconds, "s")
        else:
            self._put(self._name("t"), self._processed, "frame")
        if time_ns:
            self._put(self._name("time"), time_ns, EPOCH, "i8", INT64.min)
        if 0 < self._last_ns < time_ns and len(self._periods_ns) < _PERIODS_TIMED:
            self._periods_ns.append(time_ns - self._last_ns)
        sequence = line.sequence if abs(line.sequence) <= INT64.max else -1
        self._put(self._name("sequence"), sequence, "", "i8", -1)
        for name, value in line.numbers.items():
            unit = _UNITS.get(name.rpartition("_")[2].lower(), "") if "_" in name else ""
            self._put(self._place(name), float(value), unit)
        for flag in line.flags:
            self._put(self._place(f"flag.{flag}"), True, "", "?", 0)
        self._last_ns, self._processed, self.count = time_ns, self._processed + 1, self.count + 1

    def _place(self, name: str) -> str:
        """Return a number's folder. Its name may be none that a folder can have, or be taken."""
        if name not in self._numbers:
            place = folder_name(re.sub(r"^\W|[^\w. -]|\W$", "_", name), self.number)
            while (self._folder / place).exists():
                place += "_"
            self._numbers[name] = place
        return self._numbers[name]

    def _put(
        self,
        place: str,
        value: float,
        unit: str,
        dtype: DTypeLike = "f8",
        absent: int | None = None,
    ) -> None:
        if place not in self._series:
            labels = Labels((self._name("t"),), unit)
            self._series[place] = Series(self._folder / place, dtype, absent, labels, self._changes)
        self._series[place].put(self.count, value)

    def announce(self, final: bool = False) -> None:
        """Tell Zarr readers that open a single array how many frames there are."""
        for image in self._images.values():
            image.announce(self.count)
        for series in self._series.values():
            series.announce(self.count, final)

    def listing(self) -> Listing:
        """Return what the root says of this part. It has the frames that every array has."""
        order = dict.fromkeys([*self._measured, *sorted(self._images, key=lambda n: n == RAW)])
        places = {n: folder_name(n, self.number) for n in order if n in self._images}
        growing = {place: self._images[name].metadata for name, place in places.items()}
        growing |= {place: series.metadata for place, series in self._series.items()}
        arrays = equally_long(growing)
        period_s = statistics.median(self._periods_ns) / 1e9 if self._periods_ns else None
        forms = {place: self._forms[name] for name, place in places.items()}
        images = [
            image_metadata(at, growing[at]["dimension_names"], period_s, f.pixel_um, f.first_row)
            for at, f in forms.items()
        ]
        return Listing(
            arrays | {name: axis.metadata for name, axis in self._axes.items()},
            [name for name in map(self._name, ("time", "sequence")) if name in arrays],
            images,
            bool(places.keys() - {RAW}),
        )

    def close(self) -> None:
        for image in self._images.values():
            image.close()
