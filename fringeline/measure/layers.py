"""Find a layer's two boundaries in a part of a B-scan, however they tilt and bend."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.interpolate import make_interp_spline

from fringeline.common.arrays import Float, Index
from fringeline.common.compiled import inner_loop
from fringeline.measure.boundaries import NEPERS, find_boundaries, reach_of
from fringeline.measure.surface import Speckle, trace_surface

ENOUGH = 0.5  # the share of the A-scans that must have something, for it to be measured
WHOLE = 0.95  # and that under which the measurement is doubtful
_MOST_STRIPS = 0.7  # the share of them that show a boundary; specks and side lobes come and go
_STRIP = 32  # A-scans in a strip, in which a step of about 5 dB stands out of fine speckle
_FEWEST = 3  # strips, which tell a wedge from a blurred boundary
_TRIES = 3  # widths of strip, each twice the one before
_SMOOTH = 4  # grains, the sigma over which the traced surface forgets the speckle that it followed
_WEDGE = 0.3  # rows for each A-scan, by which a boundary may run away from the surface
_SAME = 0.1  # reaches, by which all strips together find an edge elsewhere through noise alone
_RANGE_DB = 150  # to each side of 0, which single precision holds as power


class Layer(NamedTuple):
    """A layer in each A-scan, in rows. The middle of the first row is 0, and NaN is not found."""

    top: np.ndarray
    bottom: np.ndarray
    slope: np.ndarray  # of the top, in rows for each A-scan
    doubtful: bool = False  # a boundary was guessed in places, or one above may be missing


def as_power(db: Float) -> Float:
    """Return the power of values in dB, which are limited to 150 dB on each side of 0."""
    power = np.clip(db, -_RANGE_DB, _RANGE_DB) * np.float32(NEPERS)
    return np.exp(power, out=power)


def find_layer(db: Float, power: Float, speckle: Speckle, last: bool = False) -> Layer:
    """Find the first boundary from the top, and the next.

    A-scans are shifted until the surface is level, and averaged in strips. So neither a tilt nor
    a wedge blurs the boundaries. Where those are too faint, wider strips are tried.

    Parameters
    ----------
    db, power : (depth, A-scans) float32 arrays
        The part, in dB and as power, with NaN for all that is outside it.
    speckle : Speckle
        Its noise.
    last : bool
        Whether the layer ends at the last boundary, and not at the next.

    Returns
    -------
    Layer
    """
    columns = power.shape[1]
    traced, gap = trace_surface(db, speckle), 2 * reach_of(speckle)
    path, most = _smooth(traced, _SMOOTH * speckle.lateral), columns // _STRIP
    found: list[tuple[np.ndarray, float]] = []
    for strips in dict.fromkeys(max(most >> n, min(_FEWEST, columns)) for n in range(_TRIES)):
        edges = np.arange(strips + 1) * columns // strips
        chains = _chains(_in_strips(power, path, edges, speckle), columns / strips, speckle)
        if found:  # the top stays, since wider strips would show fainter things above it too
            chains = [
                each for each in chains if np.nanmean(each) > np.mean(found[0][0] - path) + gap
            ]
        elif chains:
            found.append(_follow(power, path, edges, chains.pop(0), speckle))
        if chains:
            found.append(_follow(power, path, edges, chains[-1 if last else 0], speckle))
            break
    if not found and np.isfinite(traced).mean() > ENOUGH:  # too rough for the strips to agree
        found.append((path, 0.0))
    top, bottom, *_ = [rows for rows, _ in found] + [np.full(columns, np.nan)] * 2
    missed = np.mean(top - traced > gap) > ENOUGH
    doubtful = bool(missed or any(share < WHOLE for _, share in found))
    slope = np.gradient(path) if columns > 1 else np.zeros(1)
    return Layer(top, np.where(bottom > top, bottom, np.nan), slope, doubtful)


def depth_profile(
    power: Float, shifts: Index, first: int, end: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """Average some A-scans, each counted from a row of its own.

    Parameters
    ----------
    power : (depth, A-scans) float32 array
        Its NaN pixels are left out.
    shifts : (A-scans,) integer array
        The row that is each A-scan's depth 0.
    first, end : int
        The range of A-scans.

    Returns
    -------
    mean, counts : (depths,) float64 arrays
        The mean power, and the A-scans in it. Depths that under half as many reach as reach the
        fullest are cut off at the ends, and interpolated in between.
    start : int
        The depth of the first.
    """
    some = shifts[first:end]
    highest = int(some.max())
    sums, counts = np.zeros((2, len(power) + highest - int(some.min())))
    _add_up(power, highest - some, first, sums, counts)
    if not (full := np.flatnonzero(counts > counts.max() * ENOUGH)).size:
        return sums[:0], counts[:0], 0
    depths = np.arange(full[0], full[-1] + 1)
    mean = np.interp(depths, full, sums[full] / counts[full])
    return mean, counts[depths], int(full[0]) - highest


def _smooth(rows: Float, sigma: float) -> np.ndarray:
    """Return a traced surface without gaps or jitter. If it is mostly gaps, it is level."""
    known, columns = np.flatnonzero(np.isfinite(rows)), np.arange(rows.size)
    if known.size <= ENOUGH * rows.size:
        return np.zeros(rows.size)
    margin = math.ceil(4 * sigma)
    whole = np.interp(columns, known, rows[known])
    whole = np.pad(whole, margin, "reflect", reflect_type="odd")  # which keeps a tilt
    once = ndimage.gaussian_filter1d(whole, sigma)
    return np.asarray(once + ndimage.gaussian_filter1d(whole - once, sigma))[margin:-margin]


def _in_strips(power: Float, path: np.ndarray, edges: Index, speckle: Speckle) -> list[list[float]]:
    """Return the mean distance of each strip's boundaries beneath a path."""
    shifts, places = np.rint(path).astype(np.int32), []
    for first, end in pairwise(edges):
        mean, counts, start = depth_profile(power, shifts, first, end)
        rounding = (shifts[first:end] - path[first:end]).mean()
        places.append((find_boundaries(mean, counts, speckle) + start + rounding).tolist())
    return places


def _chains(places: list[list[float]], width: float, speckle: Speckle) -> list[np.ndarray]:
    """Link the strips' boundaries. Return, from the top down, those that most strips show."""
    chains: list[list[tuple[int, float]]] = []  # each link is a strip and a depth
    for strip, depths in enumerate(places):
        pairs = []
        for n, chain in enumerate(chains):
            (first, began), (last, ended) = chain[0], chain[-1]
            expected = ended + (ended - began) * (strip - last) / max(last - first, 1)
            limit = max(2 * reach_of(speckle), _WEDGE * width * (first == last == strip - 1))
            pairs += [(off, n, depth) for depth in depths if (off := abs(depth - expected)) < limit]
        left = set(depths)
        for _, n, depth in sorted(pairs, key=lambda pair: (-min(len(chains[pair[1]]), 2), pair)):
            if depth in left and chains[n][-1][0] < strip:
                chains[n].append((strip, depth))
                left.remove(depth)
        chains += [[(strip, depth)] for depth in sorted(left)]
    whole = (dict(chain) for chain in chains if len(chain) > _MOST_STRIPS * len(places))
    rows = (np.array([each.get(n, np.nan) for n in range(len(places))]) for each in whole)
    return sorted(rows, key=np.nanmean)


def _follow(
    power: Float, path: np.ndarray, edges: Index, depths: np.ndarray, speckle: Speckle
) -> tuple[np.ndarray, float]:
    """Return a boundary's row in each A-scan, and the share of the strips that show it.

    Its depth beneath a path is given for each strip. If it runs away from the path, it was blurred
    within the strips, and is looked for again along its own course.
    """
    widths, known = np.diff(edges), np.flatnonzero(np.isfinite(depths))
    blur = abs(np.median(np.diff(depths[known]) / np.diff(known))) if known.size > 1 else 0
    if blur > 1:
        course = make_interp_spline((edges[:-1] + (widths - 1) / 2)[known], depths[known], 1)
        path, limit = path + course(np.arange(path.size)), 2 * reach_of(speckle) + blur / 2
        again = _in_strips(power, path, edges, speckle)
        depths = np.array([min(each, key=abs, default=np.nan) for each in again])
        known = np.flatnonzero(np.abs(depths) <= limit)
    if not known.size:
        return path, 0.0
    rows = path + np.repeat(np.interp(np.arange(depths.size), known, depths[known]), widths)
    # A weak reflection on an edge shows only in all strips together.
    (pooled,) = _in_strips(power, rows, edges[[0, -1]], speckle)
    off, reach = min(pooled, key=abs, default=0), reach_of(speckle)
    return rows + (off if _SAME * reach < abs(off) < reach else 0), known.size / depths.size


@inner_loop
def _add_up(power: Float, offsets: Index, first: int, sums: np.ndarray, counts: np.ndarray) -> None:
    for y in range(len(power)):
        row = power[y, first:]
        for x in range(offsets.size):
            if row[x] == row[x]:
                sums[y + offsets[x]] += row[x]
                counts[y + offsets[x]] += 1
