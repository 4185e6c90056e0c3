"""Where a result's pixels lie among the camera's, and how long things are."""

import math
from typing import NamedTuple

import numpy as np

from fringeline.common.messages import Result
from fringeline.store.volumes import first_row, steps_um

Point = tuple[float, float]  # x and y
Box = tuple[float, float, float, float]  # left, top, width and height


class Scale(NamedTuple):
    """The length of one unit of a view, in um, along each axis for which it is known."""

    across: float | None = None
    down: float | None = None
    top: float = 0  # what the axis down shows at the view's top edge, in the view's units
    in_air: bool = False  # the lengths down are optical paths

    @classmethod
    def of(cls, result: Result) -> "Scale":
        info, (rows, columns) = result.info, pitch(result)
        down, across = steps_um(info)
        in_air = "depth_um" in info  # depths count from the middle of row 0, before any crop
        top = first_row(info) - 0.5 if in_air else 0
        return cls(across and across / columns, down and down / rows, top, in_air)

    def distance(self, start: Point, end: Point) -> tuple[float, str]:
        """Return the distance between two points in um or, if that cannot be told, in px."""
        dx, dy = end[0] - start[0], end[1] - start[1]
        if self.across and self.down:
            return math.hypot(dx * self.across, dy * self.down), "µm"
        return math.hypot(dx, dy), "px"


def pitch(result: Result) -> tuple[float, float]:
    """Views are in camera pixels, since the sideband's own pixels need not be square."""
    down, across = result.info.get("pitch_px", (1, 1))
    return down, across


def as_image(array: np.ndarray) -> np.ndarray:
    """Return any of a result's arrays as 2-D floats; a complex one gives its magnitude."""
    real = np.abs(array) if array.dtype.kind == "c" else array
    return np.atleast_2d(real if real.dtype.kind == "f" else real.astype(float))


def measured(result: Result) -> np.ndarray:
    return as_image(result[result.measured or ""])


def extent_of(result: Result) -> Box:
    """Return what the result's grid covers. Its first pixel is centred on the camera's first."""
    (down, across), (rows, columns) = (
        pitch(result),
        np.atleast_2d(result[result.measured or ""]).shape,
    )
    return (1 - across) / 2, (1 - down) / 2, columns * across, rows * down


def _nearest(result: Result, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the row and the column at each point, and whether it lies on the grid."""
    (down, across), (left, top, width, height) = pitch(result), extent_of(result)
    inside = (x >= left) & (x < left + width) & (y >= top) & (y < top + height)
    rows, columns = ((y - top) // down).astype(int), ((x - left) // across).astype(int)
    return rows * inside, columns * inside, inside


def pixel_at(result: Result, x: float, y: float) -> tuple[int, int] | None:
    row, column, inside = _nearest(result, np.array(x), np.array(y))
    return (int(row), int(column)) if inside else None


def line_profile(result: Result, name: str, start: Point, end: Point) -> np.ndarray:
    """Return an array's nearest values at even steps between two points; NaN off the frame."""
    count = min(int(math.dist(start, end) / min(pitch(result))) + 2, 2000)
    rows, columns, inside = _nearest(result, *np.linspace(start, end, count).T)
    return np.where(inside, as_image(result[name])[rows, columns], np.nan)
