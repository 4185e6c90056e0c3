"""Measure a B-scan's speckle, and put the scan on the scale that FEN2N works in."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from fringeline.common.arrays import Float, round_up
from fringeline.common.compiled import inner_loop

_LAG = 4  # A-scans: past most speckle grains, yet within most layers
_LAGS = 12


@dataclass(frozen=True)
class Scale:
    mean: float
    unit: float

    def normalise(self, scan: Float, multiple: int = 1) -> Float:
        """Sides are filled up to `multiple` by mirroring."""
        out = np.empty(scan.shape, np.float32)
        _rescale(np.ravel(scan), np.float32(self.mean), np.float32(1 / self.unit), out.ravel())
        extra = np.subtract(round_up(scan.shape, multiple), scan.shape)
        return np.pad(out, [(0, n) for n in extra], "symmetric") if extra.any() else out


@inner_loop
def _rescale(scan: Float, mean: np.float32, gain: np.float32, out: Float) -> None:
    most = np.float32(60)  # no speckle goes this far; a hot pixel would overflow half precision
    for i in range(out.size):
        value = (scan[i] - mean) * gain
        out[i] = most if value > most else -most if value < -most else value


def measure_scale(scan: Float) -> Scale:
    """The unit is the speckle's standard deviation, but no less than 1/8 of the whole scan's."""
    rows = scan[:: max(1, scan.shape[0] // 96)]
    lag = min(_LAG, rows.shape[1] - 1)
    steps = np.abs(rows[:, lag:] - rows[:, : rows.shape[1] - lag])
    speckle = float(steps.mean()) * np.sqrt(np.pi) / 2
    mean = float(scan.mean())
    return Scale(mean, max(speckle, float(rows.std()) / 8, 1e-6 * abs(mean), 1e-30))


def correlation(scans: list[Float]) -> np.ndarray:
    """The speckle's autocorrelation at lags 0 to 11, as (axial, lateral), in the brighter parts.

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
    """For each axis, the nearest neighbour whose speckle is all but independent."""
    axial, lateral = (int(np.argmax(np.append(row, 0)[1:] < 0.1)) + 1 for row in autocorrelation)
    return axial, lateral
