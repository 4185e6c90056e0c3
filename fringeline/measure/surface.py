"""Trace where each A-scan first meets the sample, to within a pixel or two."""

from typing import NamedTuple

import numpy as np

from fringeline.common.arrays import Float
from fringeline.common.compiled import inline, inner_loop
from fringeline.common.lanes import WIDTH, Lanes, every, load, read, total, where, write
from fringeline.preprocess.oct.running import running_median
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
    framed = np.full((len(db), db.shape[1] + 2 * half + WIDTH), np.nan, np.float32)
    framed[:, half : half + db.shape[1]] = db
    rows, runs = np.empty((2, db.shape[1]), np.float32)
    grain = max(speckle.axial, 2.0)
    _first_rise(framed, half, _F(drift), _F(limit), _F(grain), rows, runs)
    _top_of_rise(framed, half, round(2 * grain), runs, np.empty(len(db), np.float32), rows)
    # With none as the deepest, a median bridges short gaps and drops specks alike.
    safe, true = running_median(rows, 4 * half + 3), running_median(rows, 4 * half + 3, "edge")
    # At the sides, the one bends a tilted surface, and the other keeps a speck.
    rows = np.where(np.abs(true - safe) <= 2 * half, true, safe)
    return np.where(rows < len(db), rows, _F(np.nan))


@inner_loop
def _first_rise(
    db: Float,
    half: int,
    drift: np.float32,
    limit: np.float32,
    grain: np.float32,
    rises: Float,
    runs: Float,
) -> None:
    """Find the row at which each rise is sure, or else the scan's height, and its length by then.

    `db` has `half` columns of NaN before the A-scans, and `WIDTH` more than that after them.
    """
    depth, least, most = len(db), _AIR_GRAINS[0] * grain, _AIR_GRAINS[1] * grain
    for x in range(0, rises.size, WIDTH):
        found, length = every(depth), every(0)
        air = known = excess = run = every(0)  # the last two: over the air, and for how long
        for y in range(depth):
            mean = _mean_across(db, y, x, half)
            has = where(mean == mean, where(found == depth, 1, 0), 0)
            over, rows = excess + where(has > 0, mean - air, 0), run + has
            evidence = over - drift * rows
            calm = where(known < least, 0, where(evidence > 0, 1, 0)) == 0  # so it is learnt from
            air += where(calm, over / max(known + rows, 1), 0)
            known = where(calm, min(known + rows, most), known)
            excess, run = where(calm, 0, over), where(calm, 0, rows)
            # The air's level is itself uncertain, the more so over a long run.
            sure = where(calm, 0, has * evidence) > limit * (1 + rows / max(known, 1))
            found, length = where(sure, y, found), where(sure, run, length)
            if not total(where(found == depth, 1, 0)):
                break
        write(rises, x, found)
        write(runs, x, length)


@inline
def _mean_across(db: Float, y: int, x: int, half: int) -> Lanes:
    """A pixel without a value gets none."""
    sums = counts = every(0)
    for at in range(x, x + 2 * half + 1):
        value = load(db, (y, at))
        sums, counts = sums + where(value == value, value, 0), counts + where(value == value, 1, 0)
    own = load(db, (y, x + half))
    return where(own == own, sums / counts, own)


@inner_loop
def _top_of_rise(db: Float, half: int, reach: int, runs: Float, near: Float, rises: Float) -> None:
    """Move each to its first row that is nearly as bright as any: a glint has wide skirts."""
    for x in range(rises.size):
        if rises[x] == len(db):
            continue
        first, end = int(rises[x] - runs[x]) + 1, min(int(rises[x]) + reach + 1, len(db))
        highest, rises[x] = _F(-np.inf), first
        for y in range(first, end):
            sums = counts = every(0)
            for at in range(x, x + 2 * half + 1, WIDTH):
                value = read(db[y, : x + 2 * half + 1], at, np.nan)
                sums += where(value == value, value, 0)
                counts += where(value == value, 1, 0)
            near[y] = total(sums) / total(counts)
            highest = near[y] if near[y] > highest else highest
        for y in range(first, end):
            if near[y] >= highest - _TOP_DB:
                rises[x] = y
                break
