"""Decide whether a hologram has fringes, and where in its spectrum their band lies."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from fringeline.preprocess.holography.power import Frequency, PowerSpectrum, signed

LOWEST_FREQUENCY = 0.02  # a period of 50 px
_FEWEST_FRINGES = 3.5  # across the frame
_CORE = 1 / 3  # of the carrier: the radius that clears the zero order in theory
_CONTRAST = 8.0  # a band's highest cell over the background, which noise does not reach
_LEVEL = (
    0.7  # of the spectrum nearer to zero: a band may join the zero order, but is no slope of it
)
_HUMP = 3.0  # a band over the power law that joins the spectrum before and beyond it
_LEAST_SHARE = 0.1  # of all fine structure; less is a ripple in a picture, and no hologram
_FAVOUR = 0.3  # the power of the frequency by which a band counts for more
_WIDEST, _SMALL = 4.0, 0.3  # how far a band may reach: in carriers, and in cycles per pixel
_SECTORS = 36  # of half a turn
_UNBROKEN = 0.1  # of its level, down to which one band may dip; harmonics lie apart
_TRIES = 4


def choose_sideband(carrier: Frequency) -> Frequency:
    """Return the carrier or its mirror image, whichever has column + tan(22.5 deg) x row > 0.

    The boundary lies midway between an axis and a diagonal, where set-ups are rarely aligned.
    """
    row, column = carrier
    return carrier if column + math.tan(math.pi / 8) * row > 0 else (-row, -column)


def find_band(spectrum: PowerSpectrum, near: Frequency | None = None) -> Frequency | None:
    """Find the band of the strongest fringes.

    Parameters
    ----------
    spectrum : PowerSpectrum
        The frame's spectrum.
    near : (float, float), optional
        A (row, column) carrier in cycles per pixel. If it is given, the only question is whether
        anything stands over the background there.

    Returns
    -------
    (float, float) or None
        The centre of the band's power in cycles per pixel, or None if there are no fringes.
    """
    if near:
        return _centre(spectrum, spectrum.excess, near, 1) if _stands_out(spectrum, near) else None
    found = (band for band in _candidates(spectrum) if _is_a_sideband(spectrum, band))
    return next((choose_sideband(_middle(spectrum, band)) for band in found), None)


def core_radius(rows: np.ndarray | float, columns: np.ndarray | float) -> np.ndarray:
    """Return the radius about a carrier that is clear of the other orders, in cycles per pixel."""
    frequency = np.hypot(rows, columns)
    # Past Nyquist the mirror sideband comes round again, and may be nearer than zero is.
    mirror = clearance(rows, columns)
    return np.asarray(np.minimum(_CORE * frequency, np.maximum(mirror, frequency / 8)))


def band_power(spectrum: PowerSpectrum, centre: Frequency) -> float:
    """Return the variance that the core of a band and of its mirror image add to the frame."""
    return 2 * float(spectrum.excess[_core(spectrum, centre)].sum()) / spectrum.excess.size


def _core(spectrum: PowerSpectrum, centre: Frequency) -> np.ndarray:
    return spectrum.distance(centre) <= max(core_radius(*centre), spectrum.cell)


def clearance(rows: np.ndarray | float, columns: np.ndarray | float) -> np.ndarray:
    """Return the distance from the nearest frequency that is its own mirror image.

    These are zero and the Nyquist corners, where a colour mosaic copies the zero order.
    """
    return np.asarray(np.hypot(signed(2 * np.asarray(rows)), signed(2 * np.asarray(columns))) / 2)


def _lowest(spectrum: PowerSpectrum) -> float:
    return max(LOWEST_FREQUENCY, _FEWEST_FRINGES * spectrum.cell)


def _candidates(spectrum: PowerSpectrum) -> Iterator[Frequency]:
    """Yield the places that hold the most excess power, best first."""
    cores, clear = (f(*spectrum.offsets((0, 0))) for f in (core_radius, clearance))
    excess = spectrum.excess * (clear >= _lowest(spectrum) / 2)
    for _ in range(_TRIES):
        # The weight favours a carrier over slow shading, but no harmonic over its carrier.
        score = _core_sums(excess, cores) * clear**_FAVOUR
        score[clear < _lowest(spectrum)] = 0
        row, column = np.unravel_index(score.argmax(), score.shape)
        start = float(spectrum.axes[0][row]), float(spectrum.axes[1][column])
        if not excess.any() or not score.any():
            return
        yield (centre := _centre(spectrum, excess, start, 12))
        for place in (start, centre):
            excess = excess * ~(_core(spectrum, place) | _core(spectrum, (-place[0], -place[1])))


def _core_sums(values: np.ndarray, radius: np.ndarray) -> np.ndarray:
    """Sum a square that fits into the core about each cell, from a summed-area table."""
    reach = [(radius / math.sqrt(2) * n).astype(int) for n in values.shape]
    margin = [int(r.max()) + 1 for r in reach]
    table = np.pad(values, [(m, m) for m in margin], "wrap").cumsum(0).cumsum(1)
    y, x = (i + m for i, m in zip(np.indices(values.shape), margin, strict=True))
    top, bottom, left, right = y - reach[0] - 1, y + reach[0], x - reach[1] - 1, x + reach[1]
    return table[bottom, right] - table[top, right] - table[bottom, left] + table[top, left]


def _centre(spectrum: PowerSpectrum, excess: np.ndarray, start: Frequency, steps: int) -> Frequency:
    """Move to the centre of the power round about. A rough object's band has no peak."""
    centre = start
    for _ in range(steps):
        rows, columns = spectrum.offsets(centre)
        weight = excess * _core(spectrum, centre)
        if not weight.any():
            break
        step = np.array([(weight * rows).sum(), (weight * columns).sum()]) / weight.sum()
        row, column = signed(centre + step).tolist()
        centre = row, column
        if math.hypot(*step) < spectrum.cell / 10:
            break
    return centre


def _middle(spectrum: PowerSpectrum, part: Frequency) -> Frequency:
    """Return the centre of the whole band of which a part was found, if that is far from it.

    A strongly curved wavefront's band is much wider than a core. It is parted from its mirror
    image by the line through zero that crosses the least light.
    """
    rows, columns = np.broadcast_arrays(*spectrum.offsets((0, 0)))
    reach = min(_WIDEST * math.hypot(*part), _SMALL)
    near = (spectrum.radius >= _lowest(spectrum) / 2) & (spectrum.radius < reach)
    places, light = np.stack([rows[near], columns[near]], 1), spectrum.excess[near]
    if not light.any() or math.hypot(*part) > _SMALL / 2:
        return part
    sectors = np.floor(np.arctan2(*places.T) / np.pi * _SECTORS).astype(int) % _SECTORS
    by_angle = ndimage.uniform_filter1d(np.bincount(sectors, light, _SECTORS), 3, mode="wrap")
    gap = (by_angle.argmin() + 0.5) / _SECTORS * np.pi
    normal = np.array([np.cos(gap), -np.sin(gap)])
    side = light * (places @ normal * (part @ normal) > 0)
    middle = side @ places / (side.sum() or 1)
    way = spectrum.along(np.array(part), middle)
    if math.dist(part, middle) < core_radius(*part) or way.min() < _UNBROKEN * way[0]:
        return part
    return float(middle[0]), float(middle[1])


def _stands_out(spectrum: PowerSpectrum, centre: Frequency) -> bool:
    core = _core(spectrum, centre)
    return bool((spectrum.density[core] > _CONTRAST * spectrum.background[core]).any())


def _is_a_sideband(spectrum: PowerSpectrum, centre: Frequency) -> bool:
    """Return whether a band stands out on its ring, and is no part of the picture's own spectrum.

    That of an edge, a line or a patch of speckle falls away from zero frequency, or runs on.
    """
    lowest, at = _lowest(spectrum), np.array(centre)
    if clearance(*centre) < lowest or not _stands_out(spectrum, centre):
        return False
    level = spectrum.along(0.8 * at, 1.2 * at).mean()
    inward = spectrum.along(0.2 * at, 0.8 * at).min()
    outward = np.quantile(spectrum.along(1.3 * at, 2.5 * at), 0.2)  # other orders may lie there too
    fine = spectrum.density[spectrum.radius >= lowest] - spectrum.background.min()
    return bool(
        (level > _LEVEL * inward or spectrum.broad[spectrum.cells(at)])
        and level > _HUMP * inward**0.75 * outward**0.25
        and band_power(spectrum, centre) > _LEAST_SHARE * fine.sum() / spectrum.density.size
    )
