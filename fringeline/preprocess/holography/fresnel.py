"""Propagate a field further than its own grid can hold it, by one chirp and one transform."""

from functools import lru_cache

import numpy as np
from scipy import fft

from fringeline.common.arrays import Complex, Pitch, Shape
from fringeline.common.parallel import share


def critical_um(shape: Shape, wavelength_um: float, pitch_um: Pitch) -> float:
    """Return the distance from which the Fresnel transform's picture is wider than the field."""
    return max(n * pitch**2 for n, pitch in zip(shape, pitch_um, strict=True)) / wavelength_um


def fresnel_pitch(shape: Shape, distance_um: float, wavelength_um: float, pitch_um: Pitch) -> Pitch:
    """Return the spacing of `fresnel`'s rows and columns, in micrometres."""
    down, across = (
        wavelength_um * abs(distance_um) / (fft.next_fast_len(n) * pitch)
        for n, pitch in zip(shape, pitch_um, strict=True)
    )
    return down, across


def fresnel(field: Complex, distance_um: float, wavelength_um: float, pitch_um: Pitch) -> Complex:
    """Propagate a 2-D field by the Fresnel transform.

    Parameters
    ----------
    field : (rows, columns) complex array
        The finite field to propagate.
    distance_um : float
        The signed distance, as for `refocus`. Its size should be over `critical_um`.
    wavelength_um : float
        The light's wavelength.
    pitch_um : (float, float)
        The spacing of the field's rows and of its columns.

    Returns
    -------
    complex64 array
        The field at that distance, on a grid of `fresnel_pitch` whose sides are the next that
        transform fast. Its axes point as the field's do, its middle lies opposite the field's, and
        the sum of its squared amplitudes is the same.
    """
    (before, after), (left, right) = (
        _chirps(n, distance_um * wavelength_um / pitch**2)
        for n, pitch in zip(field.shape, pitch_um, strict=True)
    )
    chirped = field * before[:, None]
    chirped *= left
    transform = fft.fft2 if distance_um > 0 else fft.ifft2
    out = transform(chirped, (after.size, right.size), (0, 1), "ortho", True, share())
    out *= after[:, None]
    out *= right
    return np.asarray(out, np.complex64)


@lru_cache(8)
def _chirps(length: int, zone: float) -> tuple[Complex, Complex]:
    """Return the factors before and after one axis's transform; `zone` is lambda z in px^2."""
    padded, sign = fft.next_fast_len(length), np.sign(zone)
    into, out = np.arange(length), np.arange(padded) - padded // 2
    middle = length // 2
    # The linear terms put the middle of each grid at its origin, in place of two shifts.
    before = (into - middle) ** 2 / zone + 2 * sign * into * (padded // 2) / padded
    after = out**2 * zone / padded**2 + 2 * sign * middle * out / padded - sign / 4
    return np.exp(1j * np.pi * before).astype("c8"), np.exp(1j * np.pi * after).astype("c8")
