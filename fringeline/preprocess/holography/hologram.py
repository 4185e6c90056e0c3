"""A camera frame, made ready for demodulation."""

import math

import numpy as np

from fringeline.common.arrays import LARGEST, Mask
from fringeline.common.errors import FrameError
from fringeline.preprocess.holography.demodulate import Demodulated, Demodulator
from fringeline.preprocess.holography.exposure import measure_exposure

MIN_SIDE = 16


class Hologram:
    """A camera frame that has been checked and converted for demodulation.

    Parameters
    ----------
    frame : (rows, columns) array
        Real camera counts, at least 16 px a side.
    saturation_level : float or None
        The count from which a pixel is saturated; None leaves it to `measure_exposure`.

    Attributes
    ----------
    pixels : (rows, columns) array
        The frame in a type that the kernels take, with missing pixels set to the others' mean.
    missing : (rows, columns) bool array or None
        The pixels that were filled in, or None if the frame needed no filling.
    exposure : Exposure
        The brightness and saturation of `pixels`.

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
        native = frame.dtype.newbyteorder("=")
        dtype = native if native in (np.uint8, np.uint16) else np.float32
        with np.errstate(over="ignore"):
            self.pixels = frame = np.require(frame, dtype, ["C", "W", "A"])
        self.exposure = measure_exposure(frame, saturation_level)
        self.missing: Mask | None = None
        if not math.isfinite(self.exposure.mean + self.exposure.variance):
            self.missing = missing = ~(np.abs(frame) < LARGEST)
            level = np.float32(0 if missing.all() else frame[~missing].mean())
            self.pixels = np.where(missing, level, frame)
            self.exposure = measure_exposure(self.pixels, saturation_level)
        self._seen: tuple[Demodulator, Demodulated] | None = None

    def through(self, demodulator: Demodulator) -> Demodulated:
        """Return the demodulated frame, which is reused while the demodulator is the same."""
        if not (self._seen and self._seen[0] is demodulator):
            self._seen = demodulator, demodulator(self.pixels, self.exposure.mean)
        return self._seen[1]
