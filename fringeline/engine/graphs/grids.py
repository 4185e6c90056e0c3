"""Round grids up to a few sizes, and let a graph act as if its grid ended where the frame does."""

from collections.abc import Callable

import numpy as np

from fringeline.common.arrays import Shape
from fringeline.engine.graphs.builder import Value

_SMALLEST = 128  # px; a GPU is no faster on less
_SIZES_IN_AN_OCTAVE = 4, 5, 6  # in quarters of a power of two
_LEAST_COVER = 0.25  # of an interpolated pixel within the extent; a corner has a little more


def rounded(side: int) -> int:
    """Return the first of 128, 160, 192, 256, 320, 384, 512 and so on that holds this side."""
    side = max(side, _SMALLEST)
    quarter = 1 << side.bit_length() - 3
    return next(n * quarter for n in (*_SIZES_IN_AN_OCTAVE, 8) if n * quarter >= side)


class Extent:
    """The top left part of a grid that is in use, at whichever scale an image covers that grid.

    Parameters
    ----------
    grid : (int, int)
        The whole grid's rows and columns.
    size : Value of shape (2,), optional
        The rows and columns that are in use. By default all are.
    """

    def __init__(self, grid: Shape, size: Value | None = None) -> None:
        self._grid, self._size = grid, size
        self._masks: dict[tuple[object, ...], Value] = {}

    def mask(self, image: Value) -> Value:
        """Return 1 within the extent and 0 beyond it, on an image's pixels and in its type."""
        assert self._size is not None
        if (key := (*image.shape[2:], image.dtype)) not in self._masks:
            down, across = (
                self._size[axis : axis + 1]
                .each("Greater", np.arange(n) * (self._grid[axis] / n), dtype=bool)
                .cast(image.dtype)
                .reshape(1, 1, *((1, n) if axis else (n, 1)))
                for axis, n in enumerate(image.shape[2:])
            )
            self._masks[key] = down * across
        return self._masks[key]

    def cut(self, image: Value) -> Value:
        """Return an image with zeros beyond the extent, as a convolution pads it."""
        return image if self._size is None else image * self.mask(image)

    def averaged(self, image: Value, average: Callable[[Value], Value], least: float) -> Value:
        """Apply a weighted mean to the extent alone, where that has `least` of its weight."""
        if self._size is None:
            return average(image)
        return average(self.cut(image)) / average(self.mask(image)).at_least(least)

    def interpolated(self, image: Value, interpolate: Callable[[Value], Value]) -> Value:
        """Interpolate so that the extent's outermost values are held, as a whole grid's are."""
        return self.averaged(image, interpolate, _LEAST_COVER)

    def enlarged(self, image: Value, down: int, across: int) -> Value:
        return self.interpolated(image, lambda part: part.enlarged(down, across))
