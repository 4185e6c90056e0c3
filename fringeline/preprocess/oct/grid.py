"""Go between a B-scan's pixels and the bins that FEN2N works on, which are about one grain wide."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fringeline.common.arrays import Float, Shape, round_up
from fringeline.common.compiled import inner_loop
from fringeline.common.lanes import WIDTH, evens, every, odds, read, weave_high, weave_low, write
from fringeline.common.parallel import split_if_large
from fringeline.preprocess.oct.form import ScanForm
from fringeline.preprocess.oct.speckle import variance_of_mean

_GRAIN_BINS = 2.4, 1.5  # the fewest that an axial and a lateral grain may span
_WIDE = 192  # A-scans, from which a speckled scan's are paired whatever their grain
WIDEST_RANGE = 30  # units; the network has learned no more, and half precision holds no more
LARGEST = np.float32(60)  # units; a hot pixel would overflow half precision
_LIGHT = 8  # pixels that are binned in the time that other work takes for one
_F, _U = np.float32, np.uint64


@dataclass(frozen=True)
class Grid:
    """A frame's bins, and the unit in which the network sees their levels.

    Attributes
    ----------
    frame : (int, int)
        The scan's shape.
    bins : (int, int)
        The rows and the A-scans in each bin.
    unit : float
        The level that counts as 1.
    noise : float
        A bin's speckle in that unit. It is 1, except in a very clean scan.
    grain : (float, float)
        The speckle's grain in bins.
    """

    frame: Shape
    bins: Shape
    unit: float
    noise: float
    grain: tuple[float, float]

    @classmethod
    @lru_cache(16)
    def of(cls, form: ScanForm, frame: Shape, binned: bool = True) -> "Grid":
        """Layers run mostly sideways, so speckled A-scans are paired, which halves the work."""
        down, across = (
            max(min(int(grain / least), side // 24), 1) if binned else 1
            for grain, least, side in zip(form.grain_px, _GRAIN_BINS, frame, strict=True)
        )
        if binned and not form.averaged and frame[1] >= _WIDE:
            across = max(across, 2)
        speckle = form.speckle * _share_left(form.grain_px, (down, across))
        unit = max(speckle, form.contrast * form.speckle / WIDEST_RANGE)
        grain = max(form.grain_px[0] / down, 1), max(form.grain_px[1] / across, 1)
        return cls(frame, (down, across), unit, speckle / unit, grain)

    @property
    def shape(self) -> Shape:
        return -(-self.frame[0] // self.bins[0]), -(-self.frame[1] // self.bins[1])

    @property
    def arms(self) -> Shape:
        """The pixels between the samples on which a spot is judged, as they were before pairing."""
        return self.bins[0], (self.bins[1] + 1) // 2

    def shrink(self, level: Float, multiple: int = 1) -> tuple[Float, float]:
        """Return the bins in units about a centre, mirrored up to a multiple, and that centre."""
        level, (rows, columns) = np.ascontiguousarray(level), self.shape
        centre = float(level[:: max(len(level) // 32, 1)].mean(dtype=float))
        out, gain = np.empty(round_up(self.shape, multiple), np.float32), _F(1 / self.unit)

        def work(first: int, last: int) -> None:
            line = np.empty(columns * self.bins[1], np.float32)
            _shrink(level, *self.bins, _F(centre), gain, first, last, line, out)

        split_if_large(work, rows, level.size // _LIGHT)
        out[:rows, columns:] = out[:rows, _mirrored(columns, out.shape[1])]
        out[rows:] = out[_mirrored(rows, len(out))]
        return out, centre

    def expand(self, bins: Float, centre: float) -> Float:
        """Undo `shrink` on smooth bins, by parabolas that keep each bin's mean."""
        out, (rows, columns) = np.empty(self.frame, np.float32), self.shape
        down, across = _parabola(self.bins[0]) * _F(self.unit), _parabola(self.bins[1])

        def work(first: int, last: int) -> None:
            line = np.empty(columns + 2, np.float32)
            _expand(bins, rows, down, across, _F(centre), first, last, line, out)

        split_if_large(work, len(out), out.size // _LIGHT)
        return out


def _share_left(grain_px: tuple[float, float], bins: Shape) -> float:
    """Return the standard deviation of speckle in bins, over that in pixels."""
    down, across = (
        variance_of_mean(grain, (1 / count,) * count)
        for grain, count in zip(grain_px, bins, strict=True)
    )
    return float(down * across) ** 0.5


@lru_cache(16)
def _mirrored(length: int, padded: int) -> np.ndarray:
    return np.pad(np.arange(length), (0, padded - length), "symmetric")[length:]


@lru_cache(16)
def _parabola(count: int) -> Float:
    """Return each pixel's weights of the bin before its own, its own, and the next."""
    at = (np.arange(count) + 0.5) / count - 0.5
    bend = (at**2 - np.mean(at**2)) / 2
    return np.stack([bend - at / 2, 1 - 2 * bend, bend + at / 2], 1).astype(np.float32)


@inner_loop
def _shrink(
    level: Float,
    down: int,
    across: int,
    centre: np.float32,
    gain: np.float32,
    first: int,
    last: int,
    line: Float,
    out: Float,
) -> None:
    columns, count = level.shape[1], line.size // across
    for row in range(first, last):
        top, bottom = row * down, min((row + 1) * down, len(level))
        for x in range(0, columns, WIDTH):
            sums = every(0)
            for y in range(top, bottom):
                sums += read(level, (y, x), 0) - centre
            write(line, x, sums)
        for x in range(columns, line.size):
            line[x] = line[2 * columns - 1 - x]
        for x in range(count if across > 2 else 0):
            whole = _F(0)
            for k in range(across):
                whole += line[_U(across * x + k)]
            line[x] = whole
        scale, target = gain / _F((bottom - top) * across), out[row, :count]
        for x in range(0, count, WIDTH):
            if across == 2:
                a, b = read(line, 2 * x, 0), read(line, 2 * x + WIDTH, 0)
                sums = evens(a, b) + odds(a, b)
            else:
                sums = read(line, x, 0)
            write(target, x, max(min(sums * scale, LARGEST), -LARGEST))


@inner_loop
def _expand(
    bins: Float,
    rows: int,
    down: Float,
    across: Float,
    centre: np.float32,
    first: int,
    last: int,
    line: Float,
    out: Float,
) -> None:
    columns, count = line.size - 2, len(across)
    for y in range(first, last):
        row, part = y // len(down), y % len(down)
        above, below = max(row - 1, 0), min(row + 1, rows - 1)
        a, b, c = down[part, 0], down[part, 1], down[part, 2]
        for x in range(0, columns, WIDTH):
            sides = a * read(bins, (above, x), 0) + c * read(bins, (below, x), 0)
            write(line, x + 1, sides + b * read(bins, (row, x), 0))
        line[0], line[columns + 1] = line[1], line[columns]
        if count == 2:
            for x in range(0, columns, WIDTH):
                here, rise = read(line, x + 1, 0), (read(line, x + 2, 0) - read(line, x, 0)) / 8
                write(out, (y, 2 * x), weave_low(here - rise, here + rise) + centre)
                write(out, (y, 2 * x + WIDTH), weave_high(here - rise, here + rise) + centre)
        elif count == 1:
            for x in range(0, columns, WIDTH):
                write(out, (y, x), read(line, x + 1, 0) + centre)
        else:
            for k in range(count):
                a, b, c = across[k, 0], across[k, 1], across[k, 2]
                for x in range((out.shape[1] - k + count - 1) // count):
                    value = a * line[x] + b * line[x + 1] + c * line[x + 2]
                    out[y, _U(count * x + k)] = value + centre
