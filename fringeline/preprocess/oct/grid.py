"""Go between a B-scan's pixels and the bins that FEN2N works on, which are about one grain wide."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fringeline.common.arrays import Float, Shape, round_up
from fringeline.common.compiled import inner_loop, kernel
from fringeline.common.parallel import split_if_large
from fringeline.preprocess.oct.form import ScanForm
from fringeline.preprocess.oct.speckle import variance_of_mean

_GRAIN_BINS = 2.4, 1.5  # the fewest that an axial and a lateral grain may span
_WIDE = 192  # A-scans, from which a speckled scan's are paired whatever their grain
WIDEST_RANGE = 30  # units; the network has learned no more, and half precision holds no more
LARGEST = np.float32(60)  # units; a hot pixel would overflow half precision
_F = np.float32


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
        rows, columns = self.shape
        centre = float(level[:: max(len(level) // 32, 1)].mean(dtype=float))
        out, gain = np.empty(round_up(self.shape, multiple), np.float32), _F(1 / self.unit)

        def work(first: int, last: int) -> None:
            _shrink(level, *self.bins, _F(centre), gain, first, last, out)

        split_if_large(work, rows, level.size // 2)
        out[:rows, columns:] = out[:rows, _mirrored(columns, out.shape[1])]
        out[rows:] = out[_mirrored(rows, len(out))]
        return out, centre

    def expand(self, bins: Float, centre: float) -> Float:
        """Undo `shrink` on smooth bins, by parabolas that keep each bin's mean."""
        out, (rows, columns) = np.empty(self.frame, np.float32), self.shape
        down, across = _parabola(self.bins[0]) * _F(self.unit), _parabola(self.bins[1])

        def work(first: int, last: int) -> None:
            _expand(bins, rows, columns, down, across, _F(centre), first, last, out)

        split_if_large(work, len(out), out.size // 2)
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


@kernel
def _shrink(
    level: Float,
    down: int,
    across: int,
    centre: np.float32,
    gain: np.float32,
    first: int,
    last: int,
    out: Float,
) -> None:
    line = np.empty(-(-level.shape[1] // across) * across, np.float32)
    for row in range(first, last):
        top, bottom = row * down, min((row + 1) * down, len(level))
        _sum_rows(level, top, bottom, centre, line)
        _sum_columns(line, across, gain / _F((bottom - top) * across), out[row])


@inner_loop
def _sum_rows(level: Float, top: int, bottom: int, centre: np.float32, line: Float) -> None:
    columns, row = level.shape[1], level[top]
    for x in range(columns):
        line[x] = row[x] - centre
    for y in range(top + 1, bottom):
        row = level[y]
        for x in range(columns):
            line[x] += row[x] - centre
    for x in range(columns, line.size):
        line[x] = line[2 * columns - 1 - x]


@inner_loop
def _sum_columns(line: Float, across: int, gain: np.float32, out: Float) -> None:
    count = line.size // across
    if across == 2:  # a fixed stride is vectorised
        for x in range(count):
            out[x] = line[2 * x] + line[2 * x + 1]
    else:
        for x in range(count):
            out[x] = line[across * x]
        for k in range(1, across):
            for x in range(count):
                out[x] += line[across * x + k]
    for x in range(count):
        out[x] = max(min(out[x] * gain, LARGEST), -LARGEST)


@kernel
def _expand(
    bins: Float,
    rows: int,
    columns: int,
    down: Float,
    across: Float,
    centre: np.float32,
    first: int,
    last: int,
    out: Float,
) -> None:
    line, wide = np.empty(columns + 2, np.float32), np.empty(columns * len(across), np.float32)
    for y in range(first, last):
        row = y // len(down)
        above, below = bins[max(row - 1, 0)], bins[min(row + 1, rows - 1)]
        _blend(above, bins[row], below, down[y % len(down)], line)
        _widen(line, across, centre, wide, out[y])


@inner_loop
def _blend(above: Float, here: Float, below: Float, weights: Float, line: Float) -> None:
    a, b, c, inner = weights[0], weights[1], weights[2], line[1:]
    for x in range(line.size - 2):
        inner[x] = a * above[x] + b * here[x] + c * below[x]
    line[0], line[line.size - 1] = line[1], line[line.size - 2]


@inner_loop
def _widen(line: Float, weights: Float, centre: np.float32, wide: Float, out: Float) -> None:
    here, after, count = line[1:], line[2:], len(weights)
    if count == 2:
        for x in range(line.size - 2):
            rise = (after[x] - line[x]) * _F(1 / 8)
            wide[2 * x], wide[2 * x + 1] = here[x] - rise, here[x] + rise
    else:
        for k in range(count):
            a, b, c = weights[k, 0], weights[k, 1], weights[k, 2]
            for x in range(line.size - 2):
                wide[count * x + k] = a * line[x] + b * here[x] + c * after[x]
    for x in range(out.size):
        out[x] = wide[x] + centre
