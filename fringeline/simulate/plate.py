"""A rough plate that bends before a bare sensor, as in holographic interferometry."""

import math

import numpy as np
from numpy.random import Generator

from fringeline.common.arrays import Complex, Float, Shape

WAVELENGTH_NM, PIXEL_UM, DISTANCE_UM = 632.8, 5.0, 6e5
PEAK_NM = 750.0  # 15 rad, there and back
_SHARE = 0.15  # of the width that the sensor can tell apart, which the plate fills
_FACETS = 2.5  # along each side of a grain of speckle
CARRIER = 0.25, 0.25  # cycles per pixel
_ELECTRONS = 1500  # in a pixel, from the reference beam alone
_OBJECT = 0.35  # the RMS of the plate's wave, beside the reference's 1


def clamped(side: int) -> Float:
    """Return the sag of a round plate that is clamped at its rim and evenly loaded; 1 at most."""
    at = np.linspace(-1, 1, side)
    return np.square(np.maximum(1 - np.add.outer(at * at, at * at) / 0.8**2, 0)).astype(np.float32)


class RoughPlate:
    """A square of facets of random depth. Each pixel sums the spherical waves of them all."""

    def __init__(self, rng: Generator, shape: Shape) -> None:
        self._rng, self.side = rng, math.ceil(_FACETS * _SHARE * max(shape))
        reach = WAVELENGTH_NM / 1000 * DISTANCE_UM
        facets = np.linspace(-0.5, 0.5, self.side) * _SHARE * reach / PIXEL_UM
        pixels = [np.arange(count) - count // 2 for count in shape]
        self._down, self._across = (
            np.exp(1j * np.pi * np.subtract.outer(at * PIXEL_UM, facets) ** 2 / reach).astype("c8")
            for at in pixels
        )
        tilts = (np.exp(-2j * np.pi * f * at) for f, at in zip(CARRIER, pixels, strict=True))
        self._reference = np.outer(*tilts).astype(np.complex64)
        self._depths = rng.uniform(0, 2 * np.pi, (self.side, self.side))

    def field(self, moved_nm: Float) -> Complex:
        """Return the wave on the sensor, once each facet has moved this far from it."""
        waves = np.exp(1j * (self._depths + 4 * np.pi / WAVELENGTH_NM * moved_nm)).astype("c8")
        return self._down @ (waves * np.float32(_OBJECT / self.side)) @ self._across.T

    def hologram(self, moved_nm: Float) -> np.ndarray:
        """Return a 12-bit camera's frame, with shot noise at two electrons a count."""
        light = _ELECTRONS * np.square(np.abs(self.field(moved_nm) + self._reference))
        light += np.sqrt(light) * self._rng.standard_normal(light.shape, np.float32)
        return np.rint(light / 2).clip(0, 4095).astype(np.uint16)


def load(count: int) -> np.ndarray:
    """Return the sag in nm, in each frame of a loop that starts unloaded."""
    return PEAK_NM * np.sin(np.pi * np.arange(count) / count) ** 2


def deformation(shape: Shape | None, count: int) -> list[np.ndarray]:
    """Return a loop of holograms of a plate that is loaded and let go."""
    plate = RoughPlate(np.random.default_rng(0), shape or (1024, 1024))
    sag = clamped(plate.side)
    return [plate.hologram(sag * depth) for depth in load(count)]
