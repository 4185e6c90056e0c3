"""Collect results on the disk until their number and sizes are known."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from os import SEEK_END
from typing import IO, Any

import numpy as np

from fringeline.common.layout import Layout
from fringeline.common.messages import Result, json_numbers
from fringeline.store.volumes import (
    PROJECTIONS,
    Geometry,
    Slice,
    VolumeCounter,
    first_row,
    is_projection,
    slice_of,
    steps_um,
)

_Form = tuple[tuple[int, ...], np.dtype]
_MOST_FILES = 16  # further arrays share the last, since a process may open only so many


def scale(info: dict[str, Any]) -> tuple[float, ...]:
    """Return a result pixel's height and width, in um if known, and else in camera pixels."""
    return tuple(info.get("pixel_um") or info.get("pitch_px", (1, 1)))


@dataclass
class Volume:
    """The frames of a part that make one volume."""

    frames: dict[int, int] = field(default_factory=dict)  # by z: the frame's place in the part
    projections: dict[str, int] = field(default_factory=dict)  # the offset of the last of each


@dataclass(eq=False)
class Part:
    """Frames whose arrays stack. A frame that lacks an array has its fill value there."""

    number: int
    grid: tuple[int, ...]
    info: dict[str, Any]  # of a frame that has the part's scale
    measured: bool = False  # some frame was not blank
    forms: dict[str, _Form] = field(default_factory=dict)
    offsets: list[dict[str, int]] = field(default_factory=list)  # by frame, of each stored array
    fillers: dict[str, _Form] = field(default_factory=dict)  # for arrays that no frame stores
    geometry: Geometry | None = None  # if its frames are the B-scans of volumes
    volumes: list[Volume] = field(default_factory=list)
    counter: VolumeCounter = field(default_factory=VolumeCounter)

    def arrays(self) -> dict[str, _Form]:
        return self.fillers | self.forms

    def takes(self, result: Result, forms: dict[str, _Form], one_scale: bool) -> bool:
        own, other = ((scale(i), steps_um(i), first_row(i)) for i in (self.info, result.info))
        rescaled = self.measured and not result.blank and own != other
        fits = all(self.forms.get(name, form) == form for name, form in forms.items())
        place = slice_of(result)
        alike = result.blank or not self.measured or self.geometry == (place and place.geometry)
        return fits and alike and not (one_scale and rescaled)

    def is_projection(self, name: str) -> bool:
        """Return whether an array is kept once for each volume, and not for each frame."""
        return name in PROJECTIONS and bool(self.geometry)

    def length(self, name: str) -> int:
        return len(self.volumes if self.is_projection(name) else self.offsets)


@dataclass
class Spool:
    """Results in a temporary file for each array, however many parts there are."""

    new_file: Callable[[], IO[bytes]]
    layout: Layout
    one_scale: bool  # for a file that has one scale for all its frames
    parts: list[Part] = field(default_factory=list)
    frames: list[dict[str, Any]] = field(default_factory=list)
    _last: dict[str | None, Part] = field(default_factory=dict)  # by stream, and of all
    _files: dict[str, IO[bytes]] = field(default_factory=dict)

    def add(self, result: Result) -> None:
        """Add a result. A blank one has no grid of its own, so it takes its neighbours'."""
        at = slice_of(result)
        names = [name for name in result if at or not is_projection(result, name)]
        forms = {name: (result[name].shape, result[name].dtype) for name in names}
        fillers = {name: forms.pop(name) for name in names if result.is_filler(name)}
        part = self._part_for(result, forms)
        if not (part.measured or result.blank):
            part.measured, part.info, part.grid = True, result.info, result.grid or ()
            part.geometry = at.geometry if at else None
        part.forms |= forms
        part.fillers = fillers | part.fillers
        part.offsets.append({})
        for name in forms:
            if not part.is_projection(name):
                part.offsets[-1][name] = self._put(name, result[name])
        numbers = {"numbers": json_numbers(result.numbers)} if result.numbers else {}
        place = {"part": part.number, **vars(result.stamp)}
        if at:
            place["volume"] = self._add_slice(part, at, result)
        self.frames.append(place | {"flags": sorted(result.flags), "info": result.info, **numbers})

    def _put(self, name: str, array: np.ndarray, over: int | None = None) -> int:
        """Write an array at the end, or over another of its form, and return its offset."""
        if name not in self._files:
            own = len(self._files) < _MOST_FILES
            self._files[name] = self.new_file() if own else next(reversed(self._files.values()))
        file = self._files[name]
        offset = file.seek(0, SEEK_END) if over is None else file.seek(over)
        file.write(np.ascontiguousarray(array).data)
        return offset

    def release(self, name: str) -> None:
        """Free the disk of an array that is not read again."""
        if (file := self._files.pop(name, None)) and file not in self._files.values():
            file.close()

    def _add_slice(self, part: Part, at: Slice, result: Result) -> int:
        """Give the part's last frame its place in a volume, and return that volume's number."""
        if (number := part.counter.number(at)) == len(part.volumes):
            part.volumes.append(Volume())
        volume = part.volumes[number]
        volume.frames[at.z] = len(part.offsets) - 1
        for name in PROJECTIONS:
            if name in result and not result.is_filler(name):
                volume.projections[name] = self._put(
                    name, result[name], volume.projections.get(name)
                )
        return number

    def _part_for(self, result: Result, forms: dict[str, _Form]) -> Part:
        """Return the stream's last part if it fits, since cameras may take turns."""
        part = self._last.get(result.stamp.stream) or self._last.get(None)
        if not (part and part.takes(result, forms, self.one_scale)):
            self.parts.append(part := Part(len(self.parts) + 1, result.grid or (), result.info))
        self._last[result.stamp.stream] = self._last[None] = part
        return part

    def planes(self, part: Part, name: str) -> Iterator[np.ndarray]:
        """Yield one array of each frame of a part, or the last projection of each volume."""
        if part.is_projection(name):
            return self._read(part, name, (each.projections.get(name) for each in part.volumes))
        return self._read(part, name, (offsets.get(name) for offsets in part.offsets))

    def slices(self, part: Part, name: str) -> Iterator[np.ndarray]:
        """Yield one array at each place of each volume of a part, with NaN in the gaps."""
        gap = np.full(part.grid, np.nan, np.float32)
        for volume in part.volumes:
            for z in range(part.geometry.slices if part.geometry else 0):
                if z in volume.frames:
                    yield from self._read(part, name, [part.offsets[volume.frames[z]].get(name)])
                else:
                    yield gap

    def _read(self, part: Part, name: str, offsets: Iterable[int | None]) -> Iterator[np.ndarray]:
        shape, dtype = part.arrays()[name]
        for offset in offsets:
            if offset is None:
                yield self.layout.output(name).filled(shape, dtype)
            else:
                self._files[name].seek(offset)
                data = self._files[name].read(math.prod(shape) * dtype.itemsize)
                yield np.frombuffer(data, dtype).reshape(shape)

    def numbers(self) -> dict[str, np.ndarray]:
        """Return each number over all the frames, with NaN where a frame lacks it."""
        tables = [frame.get("numbers", {}) for frame in self.frames]
        names = dict.fromkeys(name for table in tables for name in table)
        columns = {name: [table.get(name, "nan") for table in tables] for name in names}
        return {
            name: np.array([float(value) if isinstance(value, str) else value for value in column])
            for name, column in columns.items()
        }
