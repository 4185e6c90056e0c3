"""Recover the complex field of an off-axis hologram, on its sideband's own grid."""

import math
from dataclasses import dataclass

import numpy as np

from fringeline.common.arrays import Complex, Float, Shape, kernel_dtype
from fringeline.common.smoothing import enlarge
from fringeline.preprocess.holography.aperture import Sideband
from fringeline.preprocess.holography.band_plan import BandPlan, Transform
from fringeline.preprocess.holography.band_transform import CpuTransform
from fringeline.preprocess.holography.edges import (
    EdgeLeak,
    Ends,
    rim_level,
)
from fringeline.preprocess.holography.grid import plan_axis
from fringeline.preprocess.holography.noise import NoiseProbe
from fringeline.preprocess.holography.shot_noise import ShotNoise

_SMALLEST_GRID = 96  # a narrow band is interpolated, or its fringes would be 2 px wide
_SOFT_EDGE = 0.12  # share of the aperture's radius that fades out; a hard edge rings
_SOFT_OUTLINE = 0.25  # that of a widened aperture, whose edge comes close to the zero order


@dataclass(frozen=True)
class Demodulated:
    field: Complex
    noise: float  # the RMS that the camera's noise adds to it
    variance: float  # what the fringes add to the frame's
    offset: tuple[float, float]  # of the band's power from the carrier, in cycles per pixel
    rim: float  # the share of that power in the outer quarter of the radius
    unevenness: Float | None = None  # the noise's RMS over `noise`, in blocks that cover the frame

    def local_noise(self) -> float | Float:
        """Return the noise's RMS, for each pixel of the field if the light is uneven."""
        if self.unevenness is None:
            return self.noise
        return enlarge(
            self.unevenness * np.float32(self.noise), (len(self.field), self.field.shape[1])
        )


class Demodulator:
    """Recover the field b exp(i phase) from a + b cos(2 pi (f_row y + f_column x) + phase).

    Parameters
    ----------
    frame_shape : (int, int)
        The holograms' rows and columns.
    sideband : Sideband
        The carrier (f_row, f_column) and the aperture, in cycles per pixel.

    Attributes
    ----------
    shape : (int, int)
        The field's rows and columns.
    pitch : (float, float)
        Result pixel (i, j) lies on camera pixel (i x pitch[0], j x pitch[1]).
    resolution : float
        The size of the finest detail that the aperture passes, in result px.
    plan : BandPlan
        The dense arithmetic.
    """

    def __init__(self, frame_shape: Shape, sideband: Sideband) -> None:
        self.frame_shape, self.sideband = frame_shape, sideband
        # One width for both axes, so that round things stay round.
        width = max(sideband.width, min(_SMALLEST_GRID / min(frame_shape), 1 / 3))
        rows, columns = [
            plan_axis(n, f, width) for n, f in zip(frame_shape, sideband.carrier, strict=True)
        ]
        self.shape = rows.kept, columns.kept
        self.pitch = rows.padded / rows.band, columns.padded / columns.band
        self.resolution = 1 / (2 * float(sideband.radii.mean()) * min(self.pitch))
        distance = sideband.depth(rows.frequencies[:, None], columns.frequencies)
        soft = _SOFT_OUTLINE if sideband.outline else _SOFT_EDGE
        fade = np.sin(np.pi / 2 * np.clip((1 - distance) / soft, 0, 1)) ** 2
        aperture = (fade * 2 / (rows.padded * columns.padded)).astype(np.float32)
        self._ends = Ends(rows, fade[:, 0]), Ends(columns, fade[0])
        down, across = [
            (axis.ramp / ends.amplitudes).astype(np.complex64)
            for axis, ends in zip((rows, columns), self._ends, strict=True)
        ]
        rim, probe = (distance > 0.75).astype(np.float32), NoiseProbe(sideband, rows, columns)
        self.plan = BandPlan(rows, columns, aperture, rim, (down, across), probe)
        self._shot_noise = ShotNoise(sideband)
        self._noise_gain = float(np.square(aperture, dtype=float).sum())
        leaks = EdgeLeak.reaches(sideband)
        self._leak = EdgeLeak((rows, columns), sideband.carrier) if leaks else None
        self._on_cpu = CpuTransform(self.plan)

    def __call__(self, hologram: np.ndarray, transform: Transform | None = None) -> Demodulated:
        """Demodulate one hologram.

        Parameters
        ----------
        hologram : array of `frame_shape`
            A finite camera frame.
        transform : Transform, optional
            What does the dense arithmetic. By default the CPU does.

        Returns
        -------
        Demodulated
            The complex64 field of `shape`, in the hologram's unit, and measures of its band.
        """
        rows, columns = self.plan.rows, self.plan.columns
        hologram = np.ascontiguousarray(hologram, kernel_dtype(hologram.dtype))
        level = rim_level(hologram)
        leak = self._leak(hologram, level) if self._leak else None
        field, down, across, empty = (transform or self._on_cpu)(self.plan, hologram, level, leak)
        self._ends[0].turn_back(field)
        self._ends[1].turn_back(field.T)
        total, outer = down.sum(0).tolist()
        offset = np.array([down[:, 0] @ rows.frequencies, across @ columns.frequencies]) / (
            total or 1
        )
        filled = rows.used * columns.used / (rows.padded * columns.padded)
        noise = self.plan.probe.power(empty) * self._noise_gain
        variance = max(total - noise, 0) / 2 / filled
        return Demodulated(
            field,
            math.sqrt(noise / filled),
            variance,
            (float(offset[0]), float(offset[1])),
            outer / (total or 1),
            self._shot_noise(hologram, math.sqrt(2 * variance)),
        )
