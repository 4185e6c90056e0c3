"""Trace where each A-scan first meets the sample, to within a pixel or two."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from fringeline.common.arrays import Float
from fringeline.common.compiled import kernel
from fringeline.preprocess.oct.speckle import SPECKLE_DB

# Rows speak for a sample from this far over the air. Beside a bright sample, that takes more.
_DRIFT_DB = 2.5, 6.0  # half of a faint surface's step, and what a spectrometer's haze stays under
_DRIFT_SHARE = 1 / 6  # of the scan's range
_ODDS = 9  # nepers against noise passing for a surface, in each grain of depth
_GRAINS = 5  # across which A-scans are averaged first
_AIR_GRAINS = 2, 6  # of depth that give the air's level: at least, and in effect at most
_TOP_DB = 5  # under the brightest row near it, where a surface is put
_F = np.float32


class Speckle(NamedTuple):
    """The noise of a B-scan.

    Attributes
    ----------
    db
        Its standard deviation in one pixel.
    axial, lateral
        Its grain, in pixels.
    """

    db: float
    axial: float
    lateral: float

    @property
    def contrast(self) -> float:
        """The standard deviation of a pixel's power over its mean, which is 1 for one look."""
        return self.db / SPECKLE_DB


def trace_surface(db: Float, speckle: Speckle) -> Float:
    """Return the row at which each A-scan first becomes brighter than it is above.

    This is Page's cumulative sum test, against a level that each A-scan learns on its way down. So
    the first surface is found and not the brightest, and a noise floor may slope.

    Parameters
    ----------
    db : (depth, A-scans) float32 array
        The B-scan in dB. Its NaN pixels are left out.
    speckle : Speckle
        Its noise.

    Returns
    -------
    (A-scans,) float32 array
        Row numbers, smoothed across about ten grains. They are NaN where there is no surface.
    """
    half = round(_GRAINS * speckle.lateral / 2)
    variance = speckle.db**2 * speckle.axial * speckle.lateral / (2 * half + 1)
    some = db[::5, ::7]
    some = np.sort(some[np.isfinite(some)])
    span = some[-1 - some.size // 100] - some[some.size // 10] if some.size else 0
    drift = float(np.clip(_DRIFT_SHARE * span, *_DRIFT_DB))
    limit = _ODDS * variance / (2 * drift) + drift * speckle.axial
    rows = _first_rise(np.ascontiguousarray(db), half, drift, limit, max(speckle.axial, 2.0))
    # With none as the deepest, a median bridges short gaps and drops specks alike.
    safe, true = (ndimage.median_filter(rows, 4 * half + 3, mode=m) for m in ("mirror", "nearest"))
    # At the sides, the one bends a tilted surface, and the other keeps a speck.
    rows = np.where(np.abs(true - safe) <= 2 * half, true, safe)
    return np.where(rows < len(db), rows, _F(np.nan))


@kernel
def _first_rise(db: Float, half: int, drift: float, limit: float, grain: float) -> Float:
    """Return the rows, with the scan's height for none."""
    depth, columns = db.shape
    least, most = _F(_AIR_GRAINS[0] * grain), _F(_AIR_GRAINS[1] * grain)
    found = np.full(columns, _F(depth))
    air, known = np.zeros(columns, _F), np.zeros(columns, _F)
    excess, run = np.zeros(columns, _F), np.zeros(columns, _F)  # over the air, and for how long
    mean, count = np.empty(columns, _F), np.empty(columns, _F)
    for y in range(depth):
        _mean_across(db[y], half, mean, count)
        left = 0
        for x in range(columns):
            has = (mean[x] == mean[x]) & (found[x] == depth)
            over = excess[x] + (mean[x] - air[x] if has else _F(0))
            rows = run[x] + _F(has)
            evidence = over - _F(drift) * rows
            calm = (evidence <= 0) | (known[x] < least)  # so the run was air, and is learnt from
            air[x] += over / max(known[x] + rows, _F(1)) if calm else _F(0)
            known[x] = min(known[x] + rows, most) if calm else known[x]
            excess[x], run[x] = _F(0) if calm else over, _F(0) if calm else rows
            # The air's level is itself uncertain, the more so over a long run.
            sure = has & ~calm & (evidence > _F(limit) * (_F(1) + rows / max(known[x], _F(1))))
            found[x] = _F(y) if sure else found[x]
            left += found[x] == depth
        if not left:
            break
    reach = round(2 * grain)
    near = np.empty(depth, _F)
    for x in range(columns):
        if found[x] < depth:
            first, end = int(found[x] - run[x]) + 1, min(int(found[x]) + reach + 1, depth)
            found[x] = _top_of_rise(db[:, max(x - half, 0) : x + half + 1], first, end, near)
    return found


@kernel
def _mean_across(row: Float, half: int, mean: Float, count: Float) -> None:
    """A pixel without a value gets none."""
    mean[:], count[:] = 0, 0
    for shift in range(-half, half + 1):
        source, into = row[max(shift, 0) :], max(-shift, 0)
        sums, counts = mean[into:], count[into:]
        for x in range(row.size - abs(shift)):
            has = source[x] == source[x]
            sums[x] += source[x] if has else _F(0)
            counts[x] += _F(has)
    for x in range(row.size):
        mean[x] = mean[x] / count[x] if row[x] == row[x] else row[x]


@kernel
def _top_of_rise(db: Float, first: int, end: int, near: Float) -> int:
    """Return the first of these rows that is nearly as bright as any: a glint has wide skirts."""
    highest = _F(-np.inf)
    for y in range(first, end):
        total = count = _F(0)
        for x in range(db.shape[1]):
            if db[y, x] == db[y, x]:
                total, count = total + db[y, x], count + _F(1)
        near[y] = total / count
        highest = near[y] if near[y] > highest else highest
    for y in range(first, end):
        if near[y] >= highest - _TOP_DB:
            return y
    return first
