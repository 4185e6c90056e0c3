"""Measure a B-scan's speckle, and put the scan on the scale that FEN2N works in."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop

_LAG = 4  # A-scans: past most speckle grains, yet within most layers
_LAGS = 12


@dataclass(frozen=True)
class Scale:
    mean: float
    unit: float

    def normalise(self, scan: Float, multiple: int = 1) -> Float:
        """Return (scan - mean) / unit, clipped to +-60 and mirrored up to sides of `multiple`."""
        out = np.empty(scan.shape, np.float32)
        _rescale(np.ravel(scan), np.float32(self.mean), np.float32(1 / self.unit), out.ravel())
        extra = [(0, -side % multiple) for side in scan.shape]
        return np.pad(out, extra, "symmetric") if any(after for _, after in extra) else out

    def restore(self, output: Float, shape: tuple[int, ...]) -> Float | None:
        """Undo `normalise` on a denoised scan, or return None if that is not finite.

        The mean is made the scan's own, since the brightness is a measurement.
        """
        out = np.empty(shape, np.float32)
        return out if _restore(output, np.float32(self.unit), self.mean, out) else None


@inner_loop
def _restore(output: Float, unit: np.float32, mean: float, out: Float) -> bool:
    total = 0.0
    for y in range(len(out)):
        row, part = output[y], np.float32(0)
        for x in range(out.shape[1]):
            part += row[x]
        total += float(part)
    offset = np.float32(mean - unit * total / out.size)
    for y in range(len(out)):
        row, target = output[y], out[y]
        for x in range(target.size):
            target[x] = row[x] * unit + offset
    return bool(np.isfinite(offset))


@inner_loop
def _rescale(scan: Float, mean: np.float32, gain: np.float32, out: Float) -> None:
    most = np.float32(60)  # no speckle goes this far; a hot pixel would overflow half precision
    for i in range(out.size):
        value = (scan[i] - mean) * gain
        out[i] = most if value > most else -most if value < -most else value


def measure_scale(scan: Float) -> Scale:
    """Measure the mean and the unit by which a B-scan is normalised.

    Parameters
    ----------
    scan : (depth, A-scans) array
        The B-scan, in grey levels or dB.

    Returns
    -------
    Scale
        The mean and the unit, both on the scan's own scale. The unit is the speckle's standard
        deviation, but no less than 1/8 of the whole scan's.
    """
    values = np.ascontiguousarray(scan, np.float32)
    mean, step, spread = _moments(values, max(1, len(scan) // 96), min(_LAG, scan.shape[1] - 1))
    return Scale(mean, max(step * math.sqrt(math.pi) / 2, spread / 8, 1e-6 * abs(mean), 1e-30))


@inner_loop
def _moments(scan: Float, every: int, lag: int) -> tuple[float, float, float]:
    """Return the scan's mean, its mean absolute step over `lag` and its standard deviation.

    The last two are taken from one row in `every`.
    """
    columns, total = scan.shape[1], 0.0
    for y in range(len(scan)):
        row = scan[y]
        for x in range(columns):
            total += row[x]
    mean, steps, sums, squares, rows = total / scan.size, 0.0, 0.0, 0.0, 0
    for y in range(0, len(scan), every):
        row, later, rows = scan[y], scan[y, lag:], rows + 1
        for x in range(later.size):
            steps += abs(later[x] - row[x])
        for x in range(columns):
            sums += row[x] - mean
            squares += (row[x] - mean) ** 2
    variance = squares / (rows * columns) - (sums / (rows * columns)) ** 2
    return mean, steps / (rows * (columns - lag)), math.sqrt(max(variance, 0.0))


def correlation(scans: list[Float]) -> np.ndarray:
    """Return the speckle's (axial, lateral) autocorrelation at lags 0 to 11, in brighter parts.

    It comes from how differences grow with distance, after the layers are taken out.
    """
    growth = np.zeros((2, _LAGS))
    for scan in scans:
        level = ndimage.uniform_filter(scan, 15)
        bright = level >= np.percentile(level, 70)
        along = scan - ndimage.uniform_filter1d(scan, 31, axis=1)
        for axis, (image, where) in enumerate(((along.T, bright.T), (scan, bright))):
            for lag in range(1, _LAGS):
                steps = (image[:, lag:] - image[:, :-lag])[where[:, lag:]]
                growth[axis, lag] += np.mean(steps**2) if steps.size else 0
    settled = growth[:, _LAGS // 2 :].mean(1, keepdims=True)
    return 1 - growth / np.maximum(settled, 1e-30)


def choose_spacing(autocorrelation: np.ndarray) -> tuple[int, int]:
    """Return the (axial, lateral) distance in px at which speckle is all but independent."""
    axial, lateral = (int(np.argmax(np.append(row, 0)[1:] < 0.1)) + 1 for row in autocorrelation)
    return axial, lateral
