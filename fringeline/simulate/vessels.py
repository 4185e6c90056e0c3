"""Raw spectra of a volume of skin with vessels, each place scanned twice."""

import numpy as np
from numpy.random import Generator
from scipy import fft, ndimage

from fringeline.common.arrays import Complex, Float
from fringeline.simulate.fields import white_field

SLICES, REPEATS = 96, 2
DEPTH_UM, PIXEL_UM, BSCAN_UM = 5.0, 8.0, 21.0
_ROWS, _COLUMNS = 256, 256
_VESSELS = 7
_TISSUE, _SURFACE = 18, 45  # amplitudes, over the detector's noise
_FADES_PX = 55  # the depth in which the amplitude falls by e
_KEPT = 0.6  # of blood's field from one repeat to the next
_FASTEST_RAD = 2.0  # by which it turns meanwhile, in a vessel's middle


def routes(rng: Generator) -> np.ndarray:
    """Return, for each vessel, six numbers from 0 to 1 that `anatomy` makes a path of."""
    paths = rng.random((_VESSELS, 6))
    paths[:, 0] = (np.arange(_VESSELS) + paths[:, 0]) / _VESSELS
    return paths


def anatomy(place: int, paths: np.ndarray) -> tuple[Float, Float]:
    """Return one B-scan's amplitude, and its blood's turn in radians."""
    y, x, along = np.arange(_ROWS)[:, None], np.linspace(0, 1, _COLUMNS), place / SLICES
    depth = y - (55 + 12 * np.sin(3 * x + 2 * along) + 14 * along)
    amplitude = _TISSUE * (depth > 0) * np.exp(-depth.clip(0) / _FADES_PX)
    amplitude *= np.where(depth < 18, 0.6, 1)
    amplitude += _SURFACE * np.exp(-np.square(depth / 1.2))
    turn = np.zeros(amplitude.shape)
    for start, slope, bend, under, radius, way in paths:
        middle = start + (slope - 0.5) * (along - 0.5) + 0.06 * np.sin(9 * along + 6 * bend)
        off = np.hypot((x - middle) * _COLUMNS * PIXEL_UM / DEPTH_UM, depth - 30 - 45 * under)
        profile = np.maximum(1 - np.square(off / (5 + 7 * radius)), 0)
        turn = np.where(profile > 0, np.sign(way - 0.5) * _FASTEST_RAD * profile, turn)
    return amplitude.astype(np.float32), turn.astype(np.float32)


def _spectra(rng: Generator, scatterers: Complex) -> np.ndarray:
    """Return a 12-bit spectrometer's lines, which are even in wavenumber."""
    seen = ndimage.gaussian_filter1d(scatterers, 0.7, axis=1) * np.float32(1.6)
    fringes = fft.irfft(seen.T, 2 * _ROWS, norm="ortho")
    source = np.exp(-(np.linspace(-1, 1, 2 * _ROWS, dtype=np.float32) ** 2))
    lines = source * (2000 + 8 * fringes) + 8 * rng.standard_normal(fringes.shape, np.float32)
    return np.rint(lines).clip(0, 4095).astype(np.uint16)


def volume() -> list[np.ndarray]:
    """Return a loop of frames, as A-scan x sample, that make one volume."""
    rng, frames = np.random.default_rng(0), []
    paths = routes(rng)
    for place in range(SLICES):
        amplitude, turn = anatomy(place, paths)
        field = white_field(rng, (_ROWS, _COLUMNS))
        for _ in range(REPEATS):
            frames.append(_spectra(rng, amplitude * field * np.exp(1j * rng.uniform(0, 2 * np.pi))))
            fresh = np.sqrt(1 - _KEPT**2) * white_field(rng, (_ROWS, _COLUMNS))
            field = np.where(turn != 0, _KEPT * field * np.exp(1j * turn) + fresh, field)
    return frames
