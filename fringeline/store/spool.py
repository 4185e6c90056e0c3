"""Collect results on the disk until their number and sizes are known."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np

from fringeline.common.layout import Layout
from fringeline.common.messages import Result, json_numbers

_Form = tuple[tuple[int, ...], np.dtype]


def scale(info: dict[str, Any]) -> tuple[float, ...]:
    """Return a result pixel's height and width, in um if known, and else in camera pixels."""
    return tuple(info.get("pixel_um") or info.get("pitch_px", (1, 1)))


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

    def arrays(self) -> dict[str, _Form]:
        return self.fillers | self.forms

    def takes(self, result: Result, forms: dict[str, _Form], one_scale: bool) -> bool:
        rescaled = self.measured and not result.blank and scale(self.info) != scale(result.info)
        fits = all(self.forms.get(name, form) == form for name, form in forms.items())
        return fits and not (one_scale and rescaled)


@dataclass
class Spool:
    """Results in one temporary file, however many parts and arrays there are."""

    file: IO[bytes]
    layout: Layout
    one_scale: bool  # for a file that has one scale for all its frames
    parts: list[Part] = field(default_factory=list)
    frames: list[dict[str, Any]] = field(default_factory=list)
    _last: dict[str | None, Part] = field(default_factory=dict)  # by stream, and of all

    def add(self, result: Result) -> None:
        """Add a result. A blank one has no grid of its own, so it takes its neighbours'."""
        forms = {name: (array.shape, array.dtype) for name, array in result.items()}
        fillers = {name: forms.pop(name) for name in result if result.is_filler(name)}
        part = self._part_for(result, forms)
        if not (part.measured or result.blank):
            part.measured, part.info, part.grid = True, result.info, result.grid or ()
        part.forms |= forms
        part.fillers = fillers | part.fillers
        part.offsets.append({})
        for name in forms:
            part.offsets[-1][name] = self.file.tell()
            self.file.write(np.ascontiguousarray(result[name]).data)
        numbers = {"numbers": json_numbers(result.numbers)} if result.numbers else {}
        place = {"part": part.number, **vars(result.stamp)}
        self.frames.append(place | {"flags": sorted(result.flags), "info": result.info, **numbers})

    def _part_for(self, result: Result, forms: dict[str, _Form]) -> Part:
        """Return the stream's last part if it fits, since cameras may take turns."""
        part = self._last.get(result.stamp.stream) or self._last.get(None)
        if not (part and part.takes(result, forms, self.one_scale)):
            self.parts.append(part := Part(len(self.parts) + 1, result.grid or (), result.info))
        self._last[result.stamp.stream] = self._last[None] = part
        return part

    def planes(self, part: Part, name: str) -> Iterator[np.ndarray]:
        """Yield one array of each frame of a part."""
        shape, dtype = part.arrays()[name]
        absent = self.layout.output(name).filled(shape, dtype)
        for offsets in part.offsets:
            if name in offsets:
                self.file.seek(offsets[name])
                yield np.frombuffer(self.file.read(absent.nbytes), dtype).reshape(shape)
            else:
                yield absent

    def numbers(self) -> dict[str, np.ndarray]:
        """Return each number over all the frames, with NaN where a frame lacks it."""
        tables = [frame.get("numbers", {}) for frame in self.frames]
        names = dict.fromkeys(name for table in tables for name in table)
        columns = {name: [table.get(name, "nan") for table in tables] for name in names}
        return {
            name: np.array([float(value) if isinstance(value, str) else value for value in column])
            for name, column in columns.items()
        }
