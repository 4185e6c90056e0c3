"""The aperture: the part of a hologram's spectrum that is taken for its field."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from fringeline.preprocess.holography.carrier import core_radius
from fringeline.preprocess.holography.power import Frequency, PowerSpectrum, signed

DIRECTIONS = 32
_ANGLES = 2 * np.pi * np.arange(DIRECTIONS) / DIRECTIONS
_RAYS = np.stack([np.sin(_ANGLES), np.cos(_ANGLES)], 1)
_LEFT_OUT = 1e-3  # the share of the band's light that is not worth a finer grid
_ONE_SIDED = 0.2  # what light without a twin counts for; faint streaks of the zero order have none
_MARGIN = 1.3  # over the band's reach, for the aperture's soft edge and the frame's corners
_AMPLE = 0.25  # cycles per pixel: no margin takes the grid past half the frame's sides
_PASSED = 0.85  # of the way to the edge, the aperture has faded by about half
_WIDEST = 2.5  # times the carrier
_GUARD = 0.08  # of the way to a mirror image's border is left free, so closed fringes show as a gap
# What else lies under the band is read beside it, at over 55 degrees from the carrier. Its upper
# quartile is taken, since compression and the zero order's streaks make it uneven.
_BESIDE, _HIGH = math.cos(math.radians(55)), 0.75
_MOST_UNEVEN = 8.0  # times the background; more than that is a very wide band itself
_OVER_NOISE = 1.5  # a ring's median does not stray this far by chance
_HILL = 0.75  # of the way to the carrier, beyond which no other order reaches
_RISES = 4.0  # times the valley before it: from here on another order's light is the stronger


@dataclass(frozen=True)
class Sideband:
    """A carrier and the aperture about it, in cycles per pixel.

    Attributes
    ----------
    carrier
        The (row, column) frequency of a phase without tilt.
    radius
        The aperture's largest radius.
    outline
        Its radii at even angles, from the columns' axis towards the rows'; empty for a disc.
    """

    carrier: Frequency
    radius: float
    outline: tuple[float, ...] = ()

    @classmethod
    def of(cls, carrier: Frequency, radii: np.ndarray) -> "Sideband":
        outline = tuple(radii.round(4).tolist())
        return cls(carrier, max(outline), outline if min(outline) < max(outline) else ())

    @property
    def radii(self) -> np.ndarray:
        return np.array(self.outline or (self.radius,) * DIRECTIONS)

    @property
    def width(self) -> float:
        """The side of the square about the carrier that holds the aperture."""
        return 2 * float(np.abs(self.radii[:, None] * _RAYS).max())

    def depth(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return how far out frequencies lie: 0 at the carrier, and 1 on the aperture's edge."""
        distance = np.hypot(rows, columns)
        if not self.outline:
            return np.asarray(distance / self.radius)
        edge = np.interp(np.arctan2(rows, columns), _ANGLES, self.outline, period=2 * np.pi)
        return np.asarray(distance / edge)

    def mirrored(self) -> "Sideband":
        """Return the other sideband of the same fringes."""
        half = DIRECTIONS // 2
        outline = self.outline[half:] + self.outline[:half]
        return Sideband((-self.carrier[0], -self.carrier[1]), self.radius, outline)

    def holding(self, other: "Sideband") -> "Sideband":
        """Return this sideband, widened to pass all that another does about its own carrier."""
        if (other.radii <= self.radii).all():
            return self
        return Sideband.of(self.carrier, np.maximum(self.radii, other.radii))


def fit_aperture(spectrum: PowerSpectrum, carrier: Frequency) -> Sideband:
    """Lay the aperture round a band.

    It is a disc of a third of the carrier, which clears the zero order in theory. It is widened in
    each direction in which the band reaches further, as far as the other orders allow.

    Parameters
    ----------
    spectrum : PowerSpectrum
        The frame's spectrum.
    carrier : (float, float)
        The band's (row, column) carrier in cycles per pixel.

    Returns
    -------
    Sideband
        The carrier as given, and the aperture.
    """
    least = float(core_radius(*carrier))
    room = Sideband.of(carrier, np.maximum(_room(spectrum, carrier), least))
    rows, columns = np.broadcast_arrays(*spectrum.offsets(carrier))
    light = _light(spectrum, carrier, room.depth(rows, columns) <= 1, least)
    lit = light > 0
    # A polygon round the light, with one side across each ray.
    sides = [_reach(rows[lit] * y + columns[lit] * x, light[lit]) for y, x in _RAYS]
    margin = np.clip(_AMPLE / max(*sides, least), 1, _MARGIN)
    radii = np.maximum(margin * np.array(sides), least) / np.maximum(_RAYS @ _RAYS.T, 1e-9)
    return Sideband.of(carrier, np.minimum(radii.min(1), room.radii))


def clutter(spectrum: PowerSpectrum, sideband: Sideband) -> float:
    """Return the RMS of the zero order that an aperture lets in, as a share of all that it does."""
    inside = sideband.depth(*spectrum.offsets(sideband.carrier)) < _PASSED
    beside = _beside(spectrum, sideband.carrier, 0.5)
    noise = beside[spectrum.radius >= math.hypot(*sideband.carrier)].mean()
    excess = np.where(beside > _OVER_NOISE * noise, beside - noise, 0)[inside].sum()
    return math.sqrt(excess / spectrum.density[inside].sum()) if excess else 0.0


def _reach(distances: np.ndarray, light: np.ndarray) -> float:
    """Return the distance beyond which hardly any of the light lies."""
    order = np.argsort(-distances)
    beyond = np.searchsorted(light[order].cumsum(), _LEFT_OUT / 4 * light.sum())
    return float(distances[order[beyond]]) if light.size else 0.0


def _room(spectrum: PowerSpectrum, carrier: Frequency) -> np.ndarray:
    """Return how far each ray from the carrier may go before it meets another order."""
    at = np.array(carrier)
    images = signed(-2 * at) + np.mgrid[-1:2, -1:2].reshape(2, -1).T
    borders = (images**2).sum(1) / np.maximum(2 * _RAYS @ images.T, 1e-9)
    room = np.minimum((1 - _GUARD) * borders.min(1), min(_WIDEST * math.hypot(*carrier), 0.5))
    steps = room[:, None] * np.linspace(0, 1, 48)
    places = at + steps[..., None] * _RAYS[:, None]
    # Clipping or a gamma curve adds harmonics.
    taken = [_on_hill(spectrum, places, at + signed(n * at - at), at) for n in (0, 2, -2)]
    taken[0] &= ~spectrum.broad[spectrum.cells(places)]
    return np.asarray(np.where(np.any(taken, 0), steps, room[:, None]).min(1))


def _on_hill(
    spectrum: PowerSpectrum, places: np.ndarray, top: np.ndarray, carrier: np.ndarray
) -> np.ndarray:
    """Return which frequencies lie on the slope of another order's peak.

    They are well over the valley between it and the carrier, and have not risen since the peak.
    """
    ways = spectrum.density[spectrum.cells(np.linspace(top, places, 24))]
    lowest, valley = ways.min(0), spectrum.along(top, carrier).min()
    near = np.linalg.norm(places - top, axis=-1) < _HILL * math.dist(top, carrier)
    return np.asarray(near & (lowest > _RISES * valley) & (ways[-1] < _RISES * lowest))


def _light(
    spectrum: PowerSpectrum, carrier: Frequency, allowed: np.ndarray, least: float
) -> np.ndarray:
    """Return the band's own share of each cell's density.

    Light apart from the rest is a stray beam's, unless it has a twin across the carrier, as the
    orders of a grating have.
    """
    frequencies = np.dstack(np.broadcast_arrays(*spectrum.offsets((0, 0))))
    excess = spectrum.over(_beside(spectrum, carrier, _HIGH)) * allowed
    ordered = np.sort(excess, None)
    lit = excess > ordered[np.searchsorted(ordered.cumsum(), _LEFT_OUT * ordered.sum())] * 0.999
    near, distance = ndimage.maximum_filter(lit, 3, mode="wrap"), spectrum.distance(carrier)
    twins = near[spectrum.cells(2 * np.array(carrier) - frequencies)]
    shift = np.array(near.shape) // 2 - spectrum.cells(np.array(carrier))  # away from the seam
    labels = np.roll(ndimage.label(np.roll(near, shift, (0, 1)))[0], -shift, (0, 1))
    seeds = lit & (distance <= np.where(twins, 2 * least, least))
    return np.asarray(excess * np.isin(labels, labels[seeds]) * np.where(twins, 1, _ONE_SIDED))


def _beside(spectrum: PowerSpectrum, carrier: Frequency, quantile: float) -> np.ndarray:
    """Return a quantile of each ring's density where no sideband lies."""
    rows, columns = spectrum.offsets((0, 0))
    along = np.abs(rows * carrier[0] + columns * carrier[1]) / math.hypot(*carrier)
    level = spectrum.ring_level(along <= _BESIDE * spectrum.radius, quantile)
    return np.asarray(np.minimum(level, _MOST_UNEVEN * spectrum.background))
