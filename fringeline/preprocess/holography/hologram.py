"""A camera frame, made ready for demodulation."""

import math
from dataclasses import replace

import numpy as np

from fringeline.common.arrays import LARGEST, Float, Mask, kernel_dtype
from fringeline.common.errors import FrameError
from fringeline.preprocess.clipping import saturated_share
from fringeline.preprocess.holography.band_plan import Transform
from fringeline.preprocess.holography.demodulate import Demodulated, Demodulator
from fringeline.preprocess.holography.exposure import Exposure, measure_sites
from fringeline.preprocess.holography.mosaic import equalise, is_mosaic
from fringeline.preprocess.holography.noise import as_probed

MIN_SIDE = 16


class Hologram:
    """A camera frame that has been checked and converted for demodulation.

    Parameters
    ----------
    frame : (rows, columns) array
        Real camera counts, at least 16 px a side.
    saturation_level : float or None
        The count from which a pixel is saturated; None leaves it to `saturated_share`.

    Attributes
    ----------
    pixels : (rows, columns) array
        The frame in a type that the kernels take, with missing pixels set to the others' mean,
        and a colour mosaic's four sites made equal.
    mosaic : bool
        Whether the frame is a colour camera's raw one.
    missing : (rows, columns) bool array or None
        The pixels that were filled in, or None if the frame needed no filling.
    exposure : Exposure
        The mean and variance of `pixels`, and the saturated share of the raw counts.

    Raises
    ------
    FrameError
        If the frame is complex or too small.
    """

    def __init__(self, frame: np.ndarray, saturation_level: float | None) -> None:
        if frame.dtype.kind == "c":
            raise FrameError("A hologram is real. For a complex field, use the mode phase.")
        if min(frame.shape) < MIN_SIDE:
            raise FrameError(f"A hologram needs {MIN_SIDE} px a side, not {frame.shape}.")
        with np.errstate(over="ignore"):
            self.pixels = frame = np.require(frame, kernel_dtype(frame.dtype), ["C", "W", "A"])
        sites = measure_sites(frame)
        self.missing: Mask | None = None
        if not math.isfinite(sum(sites.pooled())):
            self.missing = ~(np.abs(frame) < LARGEST)
            self.pixels = _filled(frame, self.missing)
            frame = np.where(self.missing, np.float32("nan"), frame)
            sites = measure_sites(self.pixels)
        mean, variance = sites.pooled()
        self.mosaic = is_mosaic(sites)
        if self.mosaic:
            self.pixels, mean, variance = equalise(self.pixels, sites)
        saturated = saturated_share(frame, sites.peak, saturation_level)
        self.exposure = Exposure(mean, variance, saturated)
        self._seen: tuple[Demodulator, Demodulated] | None = None

    def kept(self) -> np.ndarray:
        """Return a copy of `pixels` with NaN where they were missing, to be read again later."""
        if self.missing is None:
            return self.pixels.copy()
        return np.where(self.missing, np.float32("nan"), self.pixels)

    def through(self, demodulator: Demodulator, transform: Transform | None = None) -> Demodulated:
        """Return the demodulated frame, which is reused while the demodulator is the same."""
        if not (self._seen and self._seen[0] is demodulator):
            seen = demodulator(self.pixels, transform)
            if self.missing is not None:  # filled pixels have no noise, and dilute the others'
                noise = seen.noise / math.sqrt(max(as_probed(1 - self.missing.mean(0)), 0.01))
                seen = replace(seen, noise=noise, unevenness=None)
            self._seen = demodulator, seen
        return self._seen[1]


def compile_hologram_loops() -> None:
    """Compile all that `Hologram` may need, so that a first clipped frame stalls no stream."""
    y, x = np.indices((2 * MIN_SIDE, 2 * MIN_SIDE))
    light = np.random.default_rng(0).uniform(0, 200, x.shape)
    clipped_mosaic = np.minimum(light / (1 + (y + x) % 2), 150)
    for dtype in (np.uint8, np.uint16, np.float32):
        Hologram(clipped_mosaic.astype(dtype), None)


def _filled(frame: Float, missing: Mask) -> Float:
    """Return a copy with each missing pixel at the mean of its own site of the 2 x 2 cells."""
    filled = np.where(missing, np.float32(0), frame)
    sites, gone = measure_sites(filled), measure_sites(missing.view(np.uint8))
    sums = np.multiply(sites.means, sites.counts)
    known = np.rint(np.subtract(1, gone.means) * sites.counts)
    overall = np.full(4, sums.sum() / max(known.sum(), 1))
    means = np.divide(sums, known, out=overall, where=known > 0).astype(np.float32)
    for y, pair in enumerate(means.reshape(2, 2)):
        np.copyto(filled[y::2], np.resize(pair, frame.shape[1]), where=missing[y::2])
    return filled
