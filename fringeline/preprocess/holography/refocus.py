"""Numerical refocusing by the angular spectrum method."""

from functools import lru_cache

import numpy as np
from scipy import fft

from fringeline.common.arrays import Complex


def refocus(
    field: Complex, distance_um: float, wavelength_um: float, pitch_um: tuple[float, float]
) -> Complex:
    """Propagate a 2-D field. The constant phase of the distance itself is left out.

    Parameters
    ----------
    field : (rows, columns) complex array
        The field to propagate.
    distance_um : float
        The signed distance, in micrometres.
    wavelength_um : float
        The light's wavelength, in micrometres.
    pitch_um : (float, float)
        The spacing of the field's rows and of its columns, in micrometres.

    Returns
    -------
    (rows, columns) complex array
        The field at that distance, without its evanescent waves.
    """
    size = tuple(fft.next_fast_len(n) for n in field.shape)
    spectrum = fft.fft2(field, size) * _transfer(size, distance_um, wavelength_um, pitch_um)
    return np.asarray(fft.ifft2(spectrum, overwrite_x=True)[: field.shape[0], : field.shape[1]])


@lru_cache(maxsize=2)
def _transfer(
    size: tuple[int, int], distance_um: float, wavelength_um: float, pitch_um: tuple[float, float]
) -> Complex:
    down, across = (fft.fftfreq(n, d) * wavelength_um for n, d in zip(size, pitch_um, strict=True))
    cosine_squared = 1 - down[:, None] ** 2 - across**2
    path = distance_um / wavelength_um * (np.sqrt(np.maximum(cosine_squared, 0)) - 1)
    return np.asarray(np.exp(2j * np.pi * path) * (cosine_squared > 0), np.complex64)
