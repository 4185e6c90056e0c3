"""Collect results on the disk until their number and sizes are known."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np

from fringeline.common.messages import Result
from fringeline.store.recording.format import fill_value

DTYPE = np.dtype("<f4")


def scale(info: dict[str, Any]) -> tuple[float, ...]:
    """Return a result pixel's height and width, in um if known, and else in camera pixels."""
    return tuple(info.get("pixel_um") or info.get("pitch_px", (1, 1)))


@dataclass
class Part:
    """Consecutive frames of one size."""

    shape: tuple[int, ...]
    starts: dict[str, int]  # by array: the offset of the first frame in that array's file
    info: dict[str, Any] = field(default_factory=dict)
    count: int = 0


@dataclass
class Spool:
    """Results in one temporary file for each array, however many parts there are."""

    folder: Path
    open_files: ExitStack
    one_scale: bool  # for a file that has one scale for all its frames
    files: dict[str, IO[bytes]] = field(default_factory=dict)
    parts: list[Part] = field(default_factory=list)
    frames: list[dict[str, Any]] = field(default_factory=list)

    def fill(self, results: Iterable[Result]) -> None:
        """Add all results. A frame without fringes has no grid, so it takes its neighbours'."""
        leading: list[tuple[Result, tuple[int, ...]]] = []
        for result in results:
            shape = next(iter(result.values())).shape
            if "no_fringes" not in result.flags:
                part = self._part_for(result, shape)
                part.info = result.info
                while leading:
                    self._add(leading.pop(0)[0])
                self._add(result)
            elif self.parts:
                self._add(result)
            else:
                result.arrays = {name: array[:1, :1].copy() for name, array in result.items()}
                leading.append((result, shape))
        for result, shape in leading:
            self._part_for(result, shape)
            self._add(result)

    def _part_for(self, result: Result, shape: tuple[int, ...]) -> Part:
        if self.parts:
            last = self.parts[-1]
            rescaled = self.one_scale and last.info and scale(last.info) != scale(result.info)
            if last.shape == shape and last.starts.keys() == result.keys() and not rescaled:
                return last
        for name in result:
            if name not in self.files:
                self.files[name] = self._temporary()
        self.parts.append(Part(shape, {name: self.files[name].tell() for name in result}))
        return self.parts[-1]

    def _temporary(self) -> IO[bytes]:
        return self.open_files.enter_context(TemporaryFile(dir=self.folder))

    def _add(self, result: Result) -> None:
        part = self.parts[-1]
        for name in part.starts:
            array = result.get(name, np.array(fill_value(name)))
            whole = array if array.shape == part.shape else np.full(part.shape, array.flat[0])
            self.files[name].write(np.ascontiguousarray(whole, DTYPE).data)
        part.count += 1
        place = {"part": len(self.parts), **vars(result.stamp)}
        self.frames.append(place | {"flags": sorted(result.flags), "info": result.info})

    def planes(self, part: Part, name: str) -> Iterator[np.ndarray]:
        """Yield one array of each frame of a part."""
        file, size = self.files[name], DTYPE.itemsize * part.shape[0] * part.shape[1]
        file.seek(part.starts[name])
        for _ in range(part.count):
            yield np.frombuffer(file.read(size), DTYPE).reshape(part.shape)
