"""Find out what kind of picture a B-scan is, from its speckle.

Speckle multiplies the signal. In dB it is therefore as strong at one level as at any other, and on
a linear or a gamma scale it grows in line with the distance from the value that no light would
give. The logarithm of that distance is the *level*, on which all later work is done.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fringeline.common.arrays import Float
from fringeline.preprocess.oct.levels import to_level
from fringeline.preprocess.oct.speckle import SKEW, SPECKLE_DB, beyond_grain
from fringeline.preprocess.oct.steps import MANY, SOME, Tiles
from fringeline.preprocess.oct.zero import find_zero

Scale = Literal["dB", "amplitude", "intensity", "gamma"]
_SMALLEST = 8  # px a side
_FEWEST = 4  # tiles
_CLIPPED = 0.004  # the share of the pixels at the lowest value, from which that is a black level
_MORE_OVER = 0.055  # in speckle in dB, the share of the pixels over that mean less that under it
_FOR_SKEW = 300_000  # pixels, which give the skewness to about 0.05
_IN_DB = -0.4  # of skewness; a display gamma of 0.25 leaves -0.1
_AVERAGED = (8, -0.35), (12, -0.75)  # contrasts, and the skewness over which each shows that
_MIXED = 1.5  # speckle and noise together, over the noise's part in them, where that still shows
_FINER_THAN_LAYERS = 8  # px: steps in depth that have settled by then are speckle's alone
_ROUGHER = 1.2  # a sample's speckle over the noise's, at most
_RANGE_DB = 30  # that a sample usually spans, for a scan whose speckle does not tell
_F = np.float32


@dataclass(frozen=True)
class ScanForm:
    """What is known of a stream's B-scans.

    Attributes
    ----------
    scale
        The name of their scale.
    zero
        The value that no light would give, or None for dB.
    black
        The value to which all darker ones were clipped, if any.
    black_share
        How much of the darker half of the scan has that value.
    speckle
        Its standard deviation in the level, where nothing is clipped.
    skew
        Its skewness there: -1.14 if it is fully developed, and 0 after much averaging.
    contrast
        The range of the local levels, in units of `speckle`.
    grain_px
        The (axial, lateral) full width at half height of its autocorrelation.
    averaged
        Whether most of the speckle was taken out before.
    """

    scale: Scale = "dB"
    zero: float | None = None
    black: float | None = None
    black_share: float = 0.0
    speckle: float = 1.0
    skew: float = SKEW
    contrast: float = 0.0
    grain_px: tuple[float, float] = (1.0, 1.0)
    averaged: bool = False

    @property
    def level_per_db(self) -> float:
        speckle_db = min(_RANGE_DB / max(self.contrast, 1), SPECKLE_DB)
        return self.speckle / (speckle_db if self.averaged else SPECKLE_DB)

    @property
    def black_level(self) -> float | None:
        return None if self.black is None else float(self.level(np.array([self.black], _F))[0])

    def level(self, scan: Float) -> Float:
        """Return the level of each value. A scan in dB is its own level, and is not copied."""
        return scan if self.zero is None else to_level(scan, self.zero)

    def value(self, level: Float) -> Float:
        """Undo `level`, in place."""
        if self.zero is not None:
            np.exp(level, out=level)
            level += _F(self.zero)
        return level


@dataclass(frozen=True)
class Stated:
    """What a user says of the scans. Whatever is None is measured."""

    scale: Scale | None = None
    black: float | None = None
    grain_px: tuple[float, float] | None = None
    averaged: bool | None = None


def measure_form(scan: Float, stated: Stated = Stated()) -> ScanForm:
    """Measure a B-scan's scale, its black level and its speckle.

    Parameters
    ----------
    scan : (depth, A-scans) float32 array
        The B-scan on any scale. Its NaN pixels are left out.
    stated : Stated
        What need not be measured.

    Returns
    -------
    ScanForm
        For a frame that is blank or too small to show speckle, `speckle` is 0.
    """
    tiles, lowest = Tiles(scan), float(np.fmin.reduce(scan, None))
    small = min(scan.shape) < _SMALLEST or tiles.means.size < _FEWEST
    if small or not np.fmax.reduce(scan, None) > lowest:
        return ScanForm(stated.scale or "dB", speckle=0)
    black = stated.black
    if black is None and tiles.pixels(0, tiles.means.size, MANY).share_at_most(lowest) > _CLIPPED:
        black = lowest
    form = ScanForm(black=black, black_share=tiles.darker().share_at_most(black))
    # Only the logarithm leaves speckle so skewed. Lines without speckle can make it seem to grow.
    in_db = stated.scale == "dB" if stated.scale else (_skew(tiles, black, 4) or 0) < _IN_DB
    if not in_db and (zero := find_zero(tiles, lowest, black, bool(stated.scale))) is not None:
        form = replace(form, zero=zero)
        tiles = Tiles(form.level(scan))
    form = _with_speckle(form, tiles)
    form = replace(
        form,
        grain_px=stated.grain_px or form.grain_px,
        averaged=form.averaged if stated.averaged is None else stated.averaged,
    )
    return replace(form, scale=stated.scale or _name(form))


def _with_speckle(form: ScanForm, tiles: Tiles) -> ScanForm:
    black, count = form.black_level, tiles.means.size
    # A sample's speckle is coarser than the detector's noise, so it is the one to go by.
    rough = tiles.pixels(0, count, MANY).speckle(1, min(4, tiles.scan.shape[1] // 3), black)
    first = int(np.searchsorted(tiles.means, tiles.means[count // 7] + rough))
    first *= count - first >= max(_FEWEST, count // 50)
    sample = tiles.pixels(first, count, MANY)
    down, across = sample.growth(0, black), sample.growth(1, black)
    # The detector's noise is new in each A-scan, so beside it the steps across settle too early.
    # Those in depth do not, and nor do the air's. But layers or a subtracted floor can raise them.
    wholes = [down.speckle] if down.clear else []
    speckle, empty = across.speckle, np.inf
    if first and (air := tiles.pixels(0, first, MANY)).share_at_most(black) < 0.9:
        wholes.append(empty := air.growth(1, black).speckle)
    if down.clear and down.lag <= _FINER_THAN_LAYERS:
        speckle = max(speckle, min(down.speckle, across.speckles.max(), 2 * speckle))
    elif wholes and (max(wholes) < _MIXED * speckle or not across.clear):
        speckle = max(speckle, min(*wholes, across.speckles.max()))
    speckle = min(speckle, _ROUGHER * empty, _ROUGHER * (down.speckle if down.clear else np.inf))
    speckle = min(speckle, down.most, across.most)
    low, high = tiles.means[count // 50], tiles.means[-1 - count // 100]
    speckle = float(max(speckle, rough / 30, 1e-4 * (high - low), 1e-6 * abs(high), 1e-30))
    grain = round(down.grain(speckle), 1), round(across.grain(speckle), 1)
    skew, contrast = _skew(tiles, black, grain[1]) or SKEW, float(high - low) / speckle
    averaged = any(contrast > least and skew > most for least, most in _AVERAGED)
    return replace(
        form, speckle=speckle, skew=skew, contrast=contrast, grain_px=grain, averaged=averaged
    )


def _skew(tiles: Tiles, black: float | None, grain: float) -> float | None:
    """Return the speckle's skewness, from how often a pixel lies over the mean of two beside it.

    A count cares neither for edges nor for how strong the speckle is from place to place.
    """
    rows = tiles.scan[:: -(-tiles.scan.size // _FOR_SKEW)]
    lag = min(beyond_grain(grain), tiles.scan.shape[1] // 6)
    first, left, middle, right, last = (
        rows[:, n * lag : rows.shape[1] - (4 - n) * lag] for n in range(5)
    )
    bend = middle - (left + right) / 2
    if black is not None:  # chosen by other pixels than their own, which would bend the law
        far = np.minimum(first, last)
        sizes = np.abs(bend)
        usual = sizes.mean()
        bend *= far > black + 2 * (np.nanmean(sizes) if np.isnan(usual) else usual)
    over, under = np.count_nonzero(bend > 0), np.count_nonzero(bend < 0)
    if over + under < 3 * SOME:
        return None
    return float(np.clip(SKEW * (over - under) / (over + under) / _MORE_OVER, SKEW, 1))


def _name(form: ScanForm) -> Scale:
    if form.zero is None:
        return "dB"
    exponent = form.level_per_db * 10 / np.log(10)
    return "intensity" if exponent > 0.7 else "amplitude" if exponent > 0.38 else "gamma"
