"""Which array of a file is the image, and which of its axes count the frames."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fringeline.acquire.files.planes import Place
from fringeline.common.errors import FringelineError
from fringeline.common.messages import check_layout

log = logging.getLogger(__name__)
Sides = tuple[int, ...]
Spacing = tuple[float, float]  # um between rows, and between columns
_SMALLEST_IMAGE = 16  # px: a shorter axis is unlikely to be a side of an image
MOST_COMPRESSION = 2000  # a header that promises more than this times the file's size is damaged


class Instance(NamedTuple):
    """What a DICOM file says of its place among others."""

    series: str
    series_number: int | None
    number: int | None


@dataclass(frozen=True)
class Images:
    """What one file holds. `read` opens it anew, and gives the images with the given indexes."""

    count: int
    read: Callable[[Sequence[int]], Iterator[np.ndarray]]  # (rows, columns), perhaps with colours
    places: Sequence[Place] | None = None
    acquisition: str | None = None  # the same for files whose places are numbered together
    pixel_um: Callable[[int], Spacing | None] | None = None
    instance: Instance | None = None
    bscan_um: Callable[[int], float | None] | None = None  # from an image to the next of its volume


@dataclass(frozen=True)
class Layout:
    count: int
    one: Sides  # the shape of one image
    axes: dict[int, int]  # those of the array that count the frames, slowest first, and their sides

    def take(self, array: Any, index: int) -> np.ndarray:
        at = dict[int, int]()
        for axis, side in reversed(self.axes.items()):
            index, at[axis] = divmod(index, side)
        where = tuple(at.get(axis, slice(None)) for axis in range(max(at, default=-1) + 1))
        return np.array(array[where]).reshape(self.one)


def check_image(shape: Sides, dtype: np.dtype) -> None:
    """Refuse what can be neither a frame nor a mask, which may hold booleans."""
    check_layout(shape, np.dtype(np.uint8) if dtype.kind == "b" else dtype)


def lay_out(shape: Sides, dtype: np.dtype, frame_axis: str | None = None) -> Layout:
    """Frames come first and a last axis of 3 or 4 is colour, unless `frame_axis` differs.

    Of two axes that count frames, the one further from the image's own counts volumes.
    """
    if len(shape) < 3:
        one = (1, *shape)[-2:]  # a 1-D array is one spectrum
        check_image(one, dtype)
        return Layout(1, one, {})
    if frame_axis == "last":
        one, stacked = shape[:2], range(len(shape) - 1, 1, -1)
    else:
        coloured = shape[-1] in (1, 3, 4) and (len(shape) > 3 or frame_axis is None)
        one = shape[-3:] if coloured else shape[-2:]
        stacked = range(len(shape) - len(one))
        if frame_axis is None and not coloured:
            _check_frames_first(shape)
        if frame_axis is None and sum(shape[axis] > 1 for axis in stacked) == 2:
            _check_volumes_first(shape, dtype, coloured)
    check_layout(one[:2], dtype)
    axes = {axis: shape[axis] for axis in stacked if shape[axis] != 1}
    if len(axes) > 2:
        raise FringelineError(f"Its shape {shape} is more than one stack of frames or volumes.")
    return Layout(math.prod(axes.values()), one, axes)


def is_image(sides: Sides) -> bool:
    """Return whether axes are long enough to be an image's."""
    return min(sides) >= _SMALLEST_IMAGE


def _check_volumes_first(shape: Sides, dtype: np.dtype, coloured: bool) -> None:
    """Refuse a shape that may as well have its image elsewhere, or colours before its rows."""
    *outer, rows, columns = shape[:-1] if coloured else shape
    volumes, bscans = (side for side in outer if side > 1)
    in_front = is_image((volumes, bscans)) and min(volumes, bscans) > min(rows, columns)
    if in_front or (is_image((bscans, rows)) and not is_image((columns,))):
        raise ambiguous(shape)
    if bscans == 3 and dtype == np.uint8 and not coloured:
        raise FringelineError(
            f"The 3 in {shape} may count B-scans or colours. Give --frame-axis first for B-scans,"
            " or save the colours as the last axis."
        )


def _check_frames_first(shape: Sides) -> None:
    """Refuse a shape whose first two axes look more like an image than its last two."""
    if min(shape[:-1]) < _SMALLEST_IMAGE:
        return
    first, middle, last = shape[-3:]
    squarer = max(first, middle) * min(middle, last) < max(middle, last) * min(first, middle)
    if last < _SMALLEST_IMAGE or (squarer and last < min(first, middle)):
        raise ambiguous(shape)
    if first == middle != last:  # also the usual shape of a volume of OCT spectra
        log.warning("Took %s for %d frames. If they count last, give --frame-axis.", shape, first)


def ambiguous(shape: Sides) -> FringelineError:
    return FringelineError(
        f"Which axis of {shape} counts the frames? Give --frame-axis first or last."
    )


def choose_array(arrays: dict[str, tuple[Sides, np.dtype]], key: str | None) -> str:
    """The array asked for, the only image, or the one called `data`."""
    images = [
        name
        for name, (shape, dtype) in arrays.items()
        if dtype.kind in "uifc" and sum(side > 4 for side in shape) >= 2
    ]
    called_data = [name for name in images if name.rpartition("/")[2] == "data"]
    if key is not None and key.lstrip("/") in arrays:
        return key.lstrip("/")
    if key is None and len(called_data or images) == 1:
        return (called_data or images)[0]
    listed = ", ".join(f"{name} {shape}" for name, (shape, _) in arrays.items()) or "nothing"
    problem = f"no array {key!r}" if key else "several images" if images else "no image"
    raise FringelineError(f"It has {problem}. It holds {listed}; name one with --key.")
