"""Write one array of each result as PNG pictures, or as a movie."""

import glob
import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np
from PIL.Image import Image

from fringeline.common.errors import FringelineError
from fringeline.common.layout import CONFIDENCE, TRUSTED, Layout
from fringeline.common.messages import Result
from fringeline.store.canvas import Canvas, Caption, Extent
from fringeline.store.colours import TURN, Limits, Range, colour_map
from fringeline.store.spool import scale
from fringeline.store.volumes import (
    PROJECTIONS,
    finished_projections,
    is_projection,
    on_grid,
    slice_of,
)

NUMBERED = ".frame"  # between a PNG's name and the number of each of several frames
_DIGITS = 4  # at least, in that number
_MOST_SIDE = {".png": 4096, ".mp4": 1600}  # px, of the image; players choke on larger movies
_PNG_EFFORT = 1  # noisy images get hardly smaller with more, which takes three times as long


@dataclass(frozen=True)
class Look:
    """What pictures show.

    Parameters
    ----------
    array
        The name of the array to draw; by default the results' measurement.
    limits
        The values of the first and the last colour; by default from the trusted pixels.

    Raises
    ------
    FringelineError
        If the limits are no range.
    """

    array: str | None = None
    limits: Limits | None = None

    def __post_init__(self) -> None:
        if self.limits and not 0 < self.limits[1] - self.limits[0] < math.inf:
            raise FringelineError("--limits takes two finite values, the lower one first.")


@dataclass(frozen=True, slots=True)
class _Shot:
    """What stays in memory of one frame."""

    stream: str
    sequence: int
    time_ns: int
    warning: str
    extent: Extent | None  # None if it has no image
    has_veil: bool
    volume: int | None  # its index, if the image shows a whole one


class Reel:
    """Keeps images in a temporary file, until the range and the size for all of them are known."""

    def __init__(self, file: IO[bytes], layout: Layout, look: Look) -> None:
        self._file, self._layout, self._name = file, layout, look.array
        self._limits, self._range = look.limits, Range()
        self._names: dict[str, None] = {}  # of all the arrays that were seen
        self.shots: list[_Shot] = []

    def add(self, result: Result) -> None:
        """Keep a result's image. The first that is not blank settles what is measured."""
        self._names |= dict.fromkeys(result)
        name = self._name = self._name or (None if result.blank else result.measured)
        notes = [*sorted(result.flags), *(f"[{each}]" for each in result.info.get("alarms", ()))]
        extent = veiled = None
        if name and name in result and not result.is_filler(name):
            image, veiled = _image(result, name), self._veiled(result, name)
            extent = _extent(result, name)
            self._range.add(image, veiled)
            np.save(self._file, image)
            if veiled is not None:
                np.save(self._file, veiled)
        elif not result.blank:
            notes.append(f"(no {name})")
        stamp = result.stamp.stream, result.stamp.sequence, result.stamp.time_ns
        volume = result.info["volume"]["index"] if is_projection(result, name or "") else None
        self.shots.append(_Shot(*stamp, " ".join(notes), extent, veiled is not None, volume))

    def _veiled(self, result: Result, name: str) -> np.ndarray | None:
        """Confidence judges a phase. A veil on brightness would pass for a grey value."""
        if name == CONFIDENCE or colour_map(self._layout, name) == "gray":
            return None
        if CONFIDENCE not in result or result[CONFIDENCE].shape != result[name].shape:
            return None
        return ~(result[CONFIDENCE] > TRUSTED)

    def canvas(self, most_side: int) -> Canvas:
        """Return a canvas that suits every frame."""
        measured = (name for name in (*self._layout.measured, *self._names) if name in self._names)
        if (name := self._name or next(measured, "")) not in self._names:
            raise no_such_array(name, self._names)
        output, extents = self._layout.output(name), {shot.extent for shot in self.shots}
        return Canvas(
            (extent.size(most_side) for extent in extents if extent),
            f"{name} ({output.unit})" if output.unit else name,
            colour_map(self._layout, name),
            self._limits or (TURN if output.cyclic else self._range.limits()),
        )

    def pictures(self, canvas: Canvas) -> Iterator[Image]:
        """Yield each frame's picture, in order."""
        first_ns = next((shot.time_ns for shot in self.shots if shot.time_ns), 0)
        streams, folder = [*{shot.stream for shot in self.shots}], ""
        with suppress(ValueError):  # a folder that all are in tells none apart
            folder = os.path.commonpath(streams) + os.sep
        self._file.seek(0)
        for shot in self.shots:
            image = np.load(self._file) if shot.extent else None
            veiled = np.load(self._file) if shot.has_veil else None
            elapsed_s = (shot.time_ns - first_ns) / 1e9
            when = f"{elapsed_s:.3f} s" if shot.time_ns else f"frame {shot.sequence}"
            when = when if shot.volume is None else f"volume {shot.volume}"
            source = shot.stream.removeprefix(folder) if len(streams) > 1 else ""
            yield canvas.draw(image, veiled, shot.extent, Caption(when, source, shot.warning))


def _extent(result: Result, name: str) -> Extent:
    """The scale bar lies along the rows, so it holds even if the B-scans' distance is unknown."""
    shape = result[name].shape
    if is_projection(result, name) and (place := slice_of(result)):
        down, across = place.geometry.projected_um
        return Extent(shape, (down or across, across) if across else (1, 1), bool(across))
    info = result.info if on_grid(result, name) else {}
    return Extent(shape, scale(info), bool(info.get("pixel_um")))


def _image(result: Result, name: str) -> np.ndarray:
    """Return an array as floats. A complex one gives its magnitude, as in the viewer."""
    if (array := result[name]).ndim != 2:
        raise FringelineError(f"{name} has one axis, and a picture needs two. Write it to an .npz.")
    real = np.abs(array) if array.dtype.kind == "c" else array
    return np.ascontiguousarray(real, np.result_type(real, np.float32))


def no_such_array(name: str, names: Iterable[str]) -> FringelineError:
    """Return the error for an array that cannot be drawn, since no result has it."""
    return FringelineError(f"The results have no array {name}. They have {', '.join(names)}.")


def picture_paths(path: Path, count: int) -> list[Path]:
    """Return the files that `count` results are drawn to."""
    if count == 1 or path.suffix.lower() != ".png":
        return [path]
    digits = max(_DIGITS, len(str(count - 1)))
    return [path.with_stem(f"{path.stem}{NUMBERED}{n:0{digits}}") for n in range(count)]


def written_pictures(path: Path) -> list[Path]:
    """Return the PNG files that an earlier output of this name has left, alone or numbered."""
    ours = re.compile(rf"{re.escape(path.stem)}({re.escape(NUMBERED)}\d+)?")
    found = path.parent.glob(f"{glob.escape(path.stem)}*{path.suffix}")
    return [each for each in found if ours.fullmatch(each.stem)]


def write_pictures(path: Path, results: Iterable[Result], layout: Layout, look: Look) -> int:
    """Draw results, all with one size and one colour range. A projection is drawn once a volume.

    Parameters
    ----------
    path
        An .mp4 or a .png file. Several results give the PNG files of `picture_paths`.
    results
        At least one result.
    layout
        What their mode declares.
    look
        The array and its colour range.

    Returns
    -------
    int
        The number of pictures.

    Raises
    ------
    FringelineError
        If no result has the array, or it is no image.
    """
    with TemporaryFile(dir=path.parent) as file:
        reel, suffix = Reel(file, layout, look), path.suffix.lower()
        if look.array and look.array in PROJECTIONS:
            results = finished_projections(results, look.array)
        for result in results:
            reel.add(result)
        canvas = reel.canvas(_MOST_SIDE[suffix])
        if suffix == ".mp4":
            from fringeline.store.movie import frame_rate, write_movie

            rate = frame_rate([shot.time_ns for shot in reel.shots])
            write_movie(path, reel.pictures(canvas), canvas.size, rate)
        else:
            paths = picture_paths(path, len(reel.shots))
            for each, picture in zip(paths, reel.pictures(canvas), strict=True):
                picture.save(each, compress_level=_PNG_EFFORT)
    return len(reel.shots)
