"""Find the value that no light would give, in a B-scan on a linear or a gamma scale."""

from itertools import pairwise

import numpy as np

from fringeline.common.arrays import Float
from fringeline.preprocess.oct.running import exact_quantile
from fringeline.preprocess.oct.steps import SOME, Pixels, Tiles

_BANDS = np.array([0, 0.1, 0.25, 0.45, 0.62, 0.75, 0.85, 0.92, 0.97, 1])  # shares of the tiles
_MOSTLY = 0.7  # the share of black pixels, from which a part's speckle is a guess
_LEANING = 0.08  # of the floor's quantiles: -0.23 in dB, 0.13 for amplitude, 0.46 for intensity
_TOWERING = 60  # times the floor's height: no scan in dB reaches so far
_NATURAL = 0.08  # by which 0 may fit each band's speckle worse, and is still taken as the zero
_BEYOND = 12  # px, the lag that passes most grains
_LEAST_GROWTH = 1.7  # of the speckle from the darkest band to the brightest, on a scale not in dB
_SOFT = 0.02  # of the floor's height: how far the zero lies under the lowest value at least


def _bands(tiles: Tiles, black: float | None) -> list[Pixels]:
    """Return pixels of ever brighter parts, of those that are not nearly all clipped."""
    cuts = np.unique((_BANDS * tiles.means.size).astype(int))
    bands = (tiles.pixels(first, last, SOME) for first, last in pairwise(cuts))
    return [band for band in bands if band.share_at_most(black) < _MOSTLY]


def _middle(values: Float) -> float:
    """Return a mean that a few beads hardly raise."""
    return float(np.minimum(values, exact_quantile(values, 0.9)).mean())


def find_zero(tiles: Tiles, lowest: float, black: float | None, stated: bool) -> float | None:
    """Return the value at which the speckle would vanish, or None if it is the same everywhere.

    `lowest` is the scan's lowest value and `black` its black level. With `stated`, it is known not
    to be in dB.
    """
    bands, floor = _bands(tiles, black), tiles.darker().values
    heights = np.array([_middle(band.values) for band in bands]) - lowest
    # With little air the darker half is the sample's, and so high a zero would flatten the air.
    darkest = bands[0].values if bands and black is None else floor
    lit = darkest[darkest > lowest] - lowest
    nearest = _SOFT * float(np.median(lit) if lit.size else np.nanmax(tiles.scan) - lowest)
    if stated:
        return min(lowest, 0) - nearest
    if len(bands) > 1 and (distance := _distance(bands, heights, nearest, lowest, black)):
        return lowest - distance
    # If nearly all lies at one level, only its noise's law tells, or how far the rest is off.
    medians = [np.median(band.values) for band in bands]
    if bands and np.ptp(medians) > 2 * bands[0].growth(1, black).speckle:
        return None
    if np.mean(floor <= lowest) >= 0.05:
        towering = np.nanmax(tiles.scan) - lowest > _TOWERING * nearest / _SOFT
        return lowest - nearest / _SOFT if towering else None
    low, middle, high = np.percentile(floor, [10, 50, 90])
    return lowest - nearest if high + low - 2 * middle > _LEANING * (high - low) else None


def _distance(
    bands: list[Pixels], heights: Float, nearest: float, lowest: float, black: float | None
) -> float | None:
    """Return how far under the lowest value the bands' speckle would come to 0, if anywhere."""
    # Layers add to the steps between rows, and a coarse grain takes from those between A-scans.
    lag = min(max(bands[-1].growth(1, black).lag, _BEYOND), bands[0].scan.shape[1] // 3)
    speckles = np.array([[b.speckle(0, 1, black), b.speckle(1, lag, black)] for b in bands]).T
    # Light is not negative, so only a floor's subtraction puts the zero under 0, and that shows.
    furthest = max(lowest, nearest) if lowest > 0 else 30 * max(heights.max(), nearest)
    distances = np.geomspace(nearest, furthest, 60)
    distances[0] = max(lowest, nearest)
    misfit = np.log((speckles[:, None] + 1e-30) / (heights + distances[:, None]))
    misfit = np.abs(misfit - np.median(misfit, 2, keepdims=True)).sum(2)
    fitted = distances[misfit.argmin(1)].max()
    growth = (heights.max() + fitted) / (heights.min() + fitted)
    if min(growth, *(speckles.max(1) / (speckles.min(1) + 1e-30))) < _LEAST_GROWTH:
        return None
    misfit[:, 0] -= _NATURAL * heights.size
    return float(distances[misfit.argmin(1)].max())
