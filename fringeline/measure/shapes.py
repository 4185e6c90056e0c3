"""Lay outlines and masks over a result's grid, whose pixels they may cover in part."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fringeline.common.arrays import Float, Pitch, Shape

_SUB_ROWS = 16  # at which each row of pixels is cut; along a row the cover is exact
_CORNERS = 180  # of the polygon that stands for an ellipse
_NEGLIGIBLE = 1e-4  # of a pixel: what rounding leaves beside an outline


@dataclass(frozen=True)
class Cover:
    """The share of each pixel that lies in a region, within the box that holds them all."""

    top: int
    left: int
    shares: Float

    @classmethod
    def of(cls, shares: np.ndarray, top: int = 0, left: int = 0) -> "Cover":
        """Return the cover of these shares, without their empty margins."""
        inside = shares > _NEGLIGIBLE
        rows, columns = (np.flatnonzero(inside.any(axis)) for axis in (1, 0))
        if not rows.size:
            return cls(0, 0, np.zeros((0, 0), np.float32))
        box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        kept = (np.minimum(shares[box], 1) * inside[box]).astype(np.float32)
        return cls(top + int(rows[0]), left + int(columns[0]), kept)

    @property
    def box(self) -> tuple[slice, slice]:
        rows, columns = self.shares.shape
        return slice(self.top, self.top + rows), slice(self.left, self.left + columns)

    @cached_property
    def thinness(self) -> float:
        """For a box, its length over its width plus the inverse, less 2. It is 0 for a disc too."""
        padded = np.pad(self.shares / self.shares.max(), 1)
        outline = np.hypot(np.diff(padded, axis=0)[:, 1:], np.diff(padded, axis=1)[1:]).sum()
        return max(float(outline**2 / (4 * self.shares.sum())) - 4, 0)

    def on(self, shape: Shape) -> Float:
        """Return the shares of all the grid's pixels."""
        whole = np.zeros(shape, np.float32)
        whole[self.box] = self.shares
        return whole


def box_corners(left: float, top: float, width: float, height: float) -> np.ndarray:
    """Return a box's (x, y) corners."""
    return np.array([left, top]) + np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * (width, height)


def ellipse_corners(left: float, top: float, width: float, height: float) -> np.ndarray:
    """Return the (x, y) corners of a polygon with the area of the ellipse that fills a box."""
    step = 2 * math.pi / _CORNERS
    circle = np.exp(1j * step * np.arange(_CORNERS)) * math.sqrt(step / math.sin(step))
    return np.array([left, top]) + (np.c_[circle.real, circle.imag] + 1) / 2 * (width, height)


def polygon_cover(corners: np.ndarray, shape: Shape, pitch: Pitch = (1, 1)) -> Cover:
    """Return how a polygon covers a grid.

    Parameters
    ----------
    corners : (n, 2) array
        Its (x, y) in the frame, whose first pixel reaches from (0, 0) to (1, 1). Where the outline
        crosses itself, each crossing leads in or out.
    shape : (int, int)
        The grid's rows and columns.
    pitch : (float, float)
        The middle of its pixel (i, j) lies on that of the frame's pixel (i, j) times this.
    """
    x, y = ((corners - 0.5) / pitch[::-1] + 0.5).T
    top, bottom = np.clip([math.floor(y.min()), math.ceil(y.max())], 0, shape[0]).tolist()
    left, right = np.clip([math.floor(x.min()), math.ceil(x.max())], 0, shape[1]).tolist()
    # Cuts at the level edges too make a box exact.
    level = y[y == np.roll(y, 1)].clip(top, bottom)
    edges = np.union1d(np.arange(top * _SUB_ROWS, bottom * _SUB_ROWS + 1) / _SUB_ROWS, level)
    cuts, heights = (edges[1:, None] + edges[:-1, None]) / 2, np.diff(edges)
    x_next, y_next = np.roll(x, -1), np.roll(y, -1)
    with np.errstate(divide="ignore", invalid="ignore"):
        crossings = x + (cuts - y) / (y_next - y) * (x_next - x)
    crossings = np.sort(np.where((y <= cuts) != (y_next <= cuts), crossings, np.inf))
    cut, order = np.nonzero(np.isfinite(crossings))
    at = crossings[cut, order].clip(left, right) - left
    row, column, rise = cuts[cut, 0].astype(int) - top, at.astype(int), 1 - 2 * (order % 2)
    steps = np.zeros((bottom - top, right - left + 2))
    for offset, share in enumerate((1 - at % 1, at % 1)):
        np.add.at(steps, (row, column + offset), rise * heights[cut] * share)
    return Cover.of(steps.cumsum(1)[:, : right - left], top, left)


def mask_cover(mask: np.ndarray, shape: Shape, pitch: Pitch = (1, 1)) -> Cover:
    """Return how the True pixels of a frame's mask cover a grid, as for `polygon_cover`."""
    shares = mask
    for count, step in zip(shape, pitch, strict=True):
        sums = np.pad(shares.cumsum(0, dtype=float), ((1, 0), (0, 0)))
        edges = ((np.arange(count + 1) - 0.5) * step + 0.5).clip(0, len(shares))
        whole = np.minimum(edges.astype(int), len(shares) - 1)
        below = sums[whole] + (edges - whole)[:, None] * shares[whole]
        shares = (np.diff(below, axis=0) / step).T
    return Cover.of(shares)
