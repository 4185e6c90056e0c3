"""A complex field with what is known of its noise, on the sensor or in another plane."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fringeline.common.angles import phasor, polar
from fringeline.common.arrays import Complex, Float, Mask, Pitch, Shape
from fringeline.common.smoothing import local_mean
from fringeline.measure.focus import Scene, has_beam
from fringeline.measure.framing import Window, cut_out, frame_object
from fringeline.modes.evidence import ZeroField
from fringeline.preprocess.holography.fresnel import critical_um, fresnel, fresnel_pitch
from fringeline.preprocess.holography.phase_noise import camera_variance, speckle_grain
from fringeline.preprocess.holography.refocus import refocus
from fringeline.unwrap.light import Light, Optics

ANY_SLOPE = np.array([2 * np.pi], np.float32)  # as `radii`, where no aperture limits the phase


@dataclass(frozen=True)
class Plane:
    """Where a field is wanted. `pixel_um` is a camera pixel's size.

    `near` is the number of critical distances up to which the angular spectrum is used.
    """

    distance_um: float
    wavelength_um: float
    pixel_um: float
    near: float = 1.0


@dataclass(frozen=True, eq=False)
class Sensed:
    """A field, and how it was measured.

    Attributes
    ----------
    field : (rows, columns) complex64 array
        It is finite, also where pixels are missing.
    optics
        Its noise and its resolution.
    noise
        The noise's RMS for each pixel, or for all.
    pitch
        Its pixels' size in camera pixels, or None if it no longer lies on the camera's frame.
    radii
        The steepest phase that its aperture passes, as for `doubt_band_edge`.
    lost
        The share of each pixel that was missing on the camera, or None if nothing was.
    spill
        The variance of the errors that the holes cast on its phase in another plane, if any.
    """

    field: Complex
    optics: Optics
    noise: float | Float
    pitch: Pitch | None = (1.0, 1.0)
    radii: Float | None = None
    lost: Float | None = None
    spill: Float | None = None

    @property
    def shape(self) -> Shape:
        return self.field.shape[0], self.field.shape[1]

    @property
    def missing(self) -> Mask | None:
        """The pixels that have no value."""
        return None if self.lost is None else self.lost > 0

    def band(self) -> Float:
        """Return its pitch and its aperture, as for `doubt_band_edge`."""
        radii = ANY_SLOPE if self.radii is None else self.radii
        return np.array([*(self.pitch or (1, 1)), *radii], np.float32)

    def negated(self) -> "Sensed":
        """Return it with the opposite phase."""
        radii = None if self.radii is None else np.roll(self.radii, self.radii.size // 2)
        return replace(self, field=self.field.conj(), radii=radii)

    def tilted(self, slopes: np.ndarray) -> "Sensed":
        """Return it with a further tilt, in radians for each row and each column."""
        down, across = (phasor(s * np.arange(n)) for s, n in zip(slopes, self.shape, strict=True))
        return replace(self, field=self.field * down[:, None] * across)

    def _pitch_um(self, plane: Plane) -> Pitch:
        assert self.pitch
        return self.pitch[0] * plane.pixel_um, self.pitch[1] * plane.pixel_um

    def far_pitch_um(self, plane: Plane | None) -> Pitch | None:
        """Return its pixels' size in a plane that takes a Fresnel transform, or else None."""
        if plane is None:
            return None
        optics = plane.wavelength_um, self._pitch_um(plane)
        far = abs(plane.distance_um) > plane.near * critical_um(self.shape, *optics)
        return fresnel_pitch(self.shape, plane.distance_um, *optics) if far else None

    def at(self, plane: Plane | None, window: Window | None = None) -> "Sensed":
        """Return it in a plane. After a Fresnel transform it is cut or filled to `window`."""
        if plane is None or not plane.distance_um:
            return self
        way = plane.distance_um, plane.wavelength_um, self._pitch_um(plane)
        if not self.far_pitch_um(plane):
            there = replace(self, field=refocus(self.field, *way))
            if self.lost is None:
                return there
            # A hole diffracts, and half of what it does to an even beam is in the phase.
            even = refocus((1 - self.lost).astype(np.complex64), *way)
            power = local_mean(np.square(polar(1 - even)[0]), 1)  # its nulls lie only roughly here
            return replace(there, spill=power * np.float32(0.5))
        # The aperture becomes the picture's outline, and all the noise lies within it.
        gain = max(self.optics.resolution * math.sqrt(4 / math.pi), 1)
        optics = Optics(self.optics.noise * gain, 1, self.optics.clutter * gain)
        picture = fresnel(self.field, *way)
        return Sensed(cut_out(picture, window) if window else picture, optics, optics.noise, None)

    def object_window(self) -> Window:
        """Return the window that frames the object in this Fresnel picture."""
        return frame_object(self.field, Light.of(np.abs(self.field), self.optics).floor)

    @property
    def is_rough(self) -> bool:
        """Whether it is all speckle, as a rough object's is."""
        speckled = Light.of(np.abs(self.field), self.optics).is_speckle
        return speckled and not has_beam(self.field, self.optics.resolution)

    def scene(self, plane: Plane, rough: bool) -> Scene:
        """Return it for a search of its focus."""
        optics = self.optics.resolution, self.optics.noise
        return Scene(self.field, plane.wavelength_um, self._pitch_um(plane), *optics, rough)

    def as_zero(self) -> ZeroField:
        amplitude, phase = polar(self.field)
        light = Light.of(amplitude, self.optics._replace(clutter=0.0))
        variance, resolution = camera_variance(amplitude, self.noise), self.optics.resolution
        grain = max(speckle_grain(amplitude), resolution, 1) if light.is_speckle else 0
        holes = self.missing, self.spill
        return ZeroField(phasor(-phase), light.darkness(), variance, amplitude, grain, *holes)
