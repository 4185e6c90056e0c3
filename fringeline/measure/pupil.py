"""Find a circular or annular pupil in a map of lit pixels."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fringeline.common.arrays import Mask, Shape

_SMALLEST_PX = 5.0  # a smaller round hole is dust, and a pixel's tolerance makes anything round
_RAGGED_PX = 1.0  # how far the edge of a map of whole pixels may lie from its circle
_RAGGED = 0.01  # and this share of the radius more; it lets no hexagon pass for round
_FACING = 0.7  # cosine within which an edge must face the centre; a vane's side is across it
_ROUND = 0.6  # share of the rim within the frame that must be there; a hexagon has under 0.5
_LEAST_ARC = 0.25  # turns of rim, under which a circle's centre and radius trade off
_CONCENTRIC = 0.1  # of the radius; a hole further from the centre is a flaw in the pupil
_TRIALS = 400  # pairs of edge points: 16 lie on a rim that makes up a fifth of the edges
_VOTERS = 400  # edge points that judge each pair's circle
_FINALISTS = 8  # circles that are refined, since a ragged edge beside the rim may win the vote
_ENOUGH = 2000  # edge points that the finalists are refined on
_REACH = 3  # px round an edge point from which its normal is taken


@dataclass(frozen=True)
class Pupil:
    """A circle or an annulus on a grid of pixels.

    Attributes
    ----------
    centre : (float, float)
        Its row and column. The first pixel's centre is (0, 0).
    radius, inner_radius : float
        In pixel widths, that is in columns. The inner one is 0 if nothing obscures the centre.
    aspect : float
        A pixel's height over its width, so the pupil spans 2 radius / aspect rows.
    """

    centre: tuple[float, float]
    radius: float
    inner_radius: float = 0.0
    aspect: float = 1.0

    def axes(self, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
        """Return the y of each row and the x of each column, in radii from the centre; y is up."""
        y = (self.centre[0] - np.arange(shape[0])) * self.aspect
        return y / self.radius, (np.arange(shape[1]) - self.centre[1]) / self.radius

    def mask(self, shape: Shape) -> Mask:
        """Return which pixels of a frame of this shape have their centres in the pupil."""
        y, x = self.axes(shape)
        squared = np.add.outer(y * y, x * x)
        return (squared <= 1) & (squared >= (self.inner_radius / self.radius) ** 2)


@dataclass(frozen=True)
class _Edges:
    """Points between lit and unlit pixels, as column + i row x aspect."""

    places: np.ndarray
    normals: np.ndarray  # of length 1, towards the light

    def on(
        self, centre: np.ndarray | complex, radius: np.ndarray | float, within: np.ndarray | float
    ) -> Mask:
        """Return which lie on a circle. Its radius is negative if the light is outside it."""
        inward = centre - self.places
        distance = np.abs(inward)
        facing = (inward * self.normals.conj()).real * np.sign(radius) > _FACING * distance
        return facing & (np.abs(distance - np.abs(radius)) < within)

    def __getitem__(self, which: np.ndarray | slice) -> "_Edges":
        return _Edges(self.places[which], self.normals[which])


def find_pupil(trusted: Mask, pitch: tuple[float, float] = (1.0, 1.0)) -> Pupil | None:
    """Find the round pupil that holds most of the lit pixels.

    Only the map's edges count, and only those that lie on one circle. So dust, spider vanes, lit
    patches outside and the frame's own edges do not move it.

    Parameters
    ----------
    trusted : (rows, columns) bool array
        The pixels that are lit, or whose phase is trusted.
    pitch : (float, float)
        The spacing of the rows and of the columns, in any one unit.

    Returns
    -------
    Pupil or None
        None if nothing is round, or under a quarter of its rim is in the frame. A round hole near
        the centre gives the inner radius.

    Examples
    --------
    >>> found = find_pupil(Pupil((50, 60), 40, 12).mask((100, 120)))
    >>> round(found.radius), round(found.inner_radius)
    (40, 12)
    """
    trusted, aspect = np.asarray(trusted, bool), pitch[0] / pitch[1]
    shape = trusted.shape[0], trusted.shape[1]
    edges = _edges(_closed(trusted), aspect)
    frame = complex(shape[1] - 1, (shape[0] - 1) * aspect)
    if (outer := _circle(edges, 1, frame)) is None:
        return None
    centre, radius = outer
    disc = Pupil((centre.imag / aspect, centre.real), radius, 0.0, aspect)
    if 2 * np.count_nonzero(trusted & disc.mask(shape)) <= np.count_nonzero(trusted):
        return None
    hole = _circle(edges[edges.on(centre, -radius / 2, radius / 2)], -1, frame)
    if hole and abs(hole[0] - centre) < _CONCENTRIC * radius and hole[1] < radius:
        return replace(disc, inner_radius=hole[1])
    return disc


def _closed(lit: Mask) -> Mask:
    """Fill gaps of up to two pixels, such as speckle leaves, after dropping lone lit pixels."""

    def counts(mask: Mask) -> np.ndarray:
        padded = np.pad(mask, 1, "edge").astype(np.uint8)
        tall = padded[:-2] + padded[1:-1] + padded[2:]
        return tall[:, :-2] + tall[:, 1:-1] + tall[:, 2:]

    return counts(counts(lit & (counts(lit) > 3)) > 0) == 9


def _edges(lit: Mask, aspect: float) -> _Edges:
    padded, columns = np.pad(lit, _REACH, "edge"), lit.shape[1]
    down, across = np.mgrid[-_REACH : _REACH + 1, -_REACH : _REACH + 1].reshape(2, -1)
    # A window that fades smoothly leans to no axis.
    slopes = (across + 1j * down / aspect) * np.exp(-(down**2 + across**2) / (_REACH**2 / 1.5))
    upper = np.divmod(np.flatnonzero(lit[1:] != lit[:-1]), columns)
    left = np.divmod(np.flatnonzero(lit[:, 1:] != lit[:, :-1]), max(columns - 1, 1))
    row, column = np.concatenate([upper, left], 1)
    half = np.repeat([0.5j * aspect, 0.5], [upper[0].size, left[0].size])
    width = padded.shape[1]
    at = (row + _REACH) * width + column + _REACH
    normals = sum(
        padded.take(at + by) * s for by, s in zip(down * width + across, slopes, strict=True)
    )
    return _Edges(column + 1j * aspect * row + half, np.exp(1j * np.angle(normals)))


def _circle(edges: _Edges, side: int, frame: complex) -> tuple[complex, float] | None:
    """Return the centre and radius of the longest round edge, lit inside (1) or outside (-1)."""
    if edges.places.size < 2 * math.pi * _SMALLEST_PX * _LEAST_ARC:
        return None
    some = edges[:: -(-edges.places.size // _ENOUGH)]
    circles = [_refined(some, *circle) for circle in _most_voted(some, side)]
    best = max(
        circles, key=lambda circle: np.count_nonzero(some.on(circle[0], circle[1], _RAGGED_PX))
    )
    centre, signed = _refined(edges, *best)
    rim, radius = edges.places[edges.on(centre, signed, _tolerance(signed))], abs(signed)
    return (
        (centre, radius)
        if radius >= _SMALLEST_PX and _is_round(rim, centre, radius, frame)
        else None
    )


def _tolerance(radius: np.ndarray | float) -> np.ndarray:
    return _RAGGED_PX + _RAGGED * np.abs(radius)


def _refined(edges: _Edges, centre: complex, radius: float) -> tuple[complex, float]:
    """Return the circle through the points near this one, as near narrows to about a pixel."""
    for within in np.geomspace(3 * _tolerance(radius), 2 * _RAGGED_PX, 5):
        rim = edges.places[edges.on(centre, radius, within)]
        if rim.size < 3:
            break
        centre, size = _through(rim)
        radius = math.copysign(size, radius)
    return centre, radius


def _most_voted(edges: _Edges, side: int) -> list[tuple[complex, float]]:
    """Return the best circles through pairs of points that face as they do, with signed radii."""
    rng = np.random.default_rng(0)
    one, other, voters = (
        edges[rng.integers(edges.places.size, size=count)] for count in (_TRIALS, _TRIALS, _VOTERS)
    )
    chord = other.places - one.places
    turn = np.maximum(np.abs(other.normals - one.normals), 0.1)  # a straight edge has none
    radii = side * np.abs(chord) / turn
    # From the chord's middle, the centre lies along the two normals' mean.
    centres = one.places + chord / 2 + radii * (one.normals + other.normals) / 2
    votes = voters.on(centres[:, None], radii[:, None], 2 * _tolerance(radii[:, None])).sum(1)
    best = np.argsort(-votes, kind="stable")[:_FINALISTS]
    return list(zip(centres[best].tolist(), radii[best].tolist(), strict=True))


def _through(places: np.ndarray) -> tuple[complex, float]:
    """Return the least-squares circle through points (Kasa's fit)."""
    mean = places.mean()
    z = places - mean
    x, y = np.linalg.lstsq(np.stack([z.real, z.imag], 1), np.abs(z) ** 2 / 2)[0]
    return complex(mean + complex(x, y)), float(np.abs(z - complex(x, y)).mean())


def _is_round(rim: np.ndarray, centre: complex, radius: float, frame: complex) -> bool:
    """Return whether points cover enough of that part of a circle which lies in the frame."""
    count = min(int(math.pi * radius), 360)  # sectors at least two pixels long
    turns = np.angle(rim - centre) / (2 * np.pi)
    seen = np.bincount(np.rint(turns * count).astype(int) % count, minlength=count) > 0
    z = centre + radius * np.exp(2j * np.pi * np.arange(count) / count)
    shown = (z.real >= 0) & (z.real <= frame.real) & (z.imag >= 0) & (z.imag <= frame.imag)
    return bool(seen.sum() >= max(_ROUND * shown.sum(), _LEAST_ARC * count))
