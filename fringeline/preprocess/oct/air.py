"""Tell where a B-scan shows nothing but noise and stray light, from blocks of its A-scans."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from fringeline.common.arrays import Float, Mask
from fringeline.common.compiled import inner_loop
from fringeline.preprocess.oct.blocks import block_means
from fringeline.preprocess.oct.form import ScanForm
from fringeline.preprocess.oct.running import running_mean
from fringeline.preprocess.oct.speckle import STEP, beyond_grain, step_at_height

SMALLEST_SIDE = 32  # px; a smaller scan shows too little to remove anything
_BLOCKS = 16
_MARGIN = 14  # rows above the sample that are not counted as air
_THICK = 9  # rows; whatever is thinner is judged as a line
_RAISED_DB = 4.5  # over the floor, from which a part is the sample's
_SMOOTH = 0.75  # of the speckle's steps, under which a part has none of its own
_ALIKE_DB = 3  # by which a still sample may be darker than the brightest that has speckle
_MIRROR_DB = 17  # over the floor; only a blocked frame can show that so bright a line is stray
_ZERO_DELAY = 50  # the line at zero delay begins in this part of the rows, at the top
_F = np.float32
_NEPERS = _F(np.log(10) / 10)  # of power, in 1 dB


@dataclass(frozen=True)
class Survey:
    """A B-scan in blocks of A-scans. Each array is (rows, blocks).

    Attributes
    ----------
    db
        The mean level, in dB.
    roughness
        The steps between A-scans, over those that speckle would have at that level.
    floor, error
        The noise's level, and the scatter of a block's mean in it, in dB.
    grain
        The speckle's axial grain, in rows.
    dark
        Where there is no sample.
    air
        Where there is none above either, nor just beneath.
    """

    db: Float
    roughness: Float
    floor: float
    error: float
    grain: float
    dark: Mask
    air: Mask

    @classmethod
    def of(cls, level: Float, form: ScanForm) -> "Survey":
        means = block_means(level, min(_BLOCKS, level.shape[1] // 16))
        lag = min(beyond_grain(form.grain_px[1]), level.shape[1] // means.shape[1] // 2)
        _steps(level, lag, roughness := np.empty_like(means))
        black = form.black_level
        expected = STEP if black is None else step_at_height((means - black) / form.speckle)
        roughness /= np.asarray(expected * form.speckle, np.float32)
        db = means / _F(form.level_per_db)
        smooth = running_mean(db, 7)
        floor = quantile(smooth.mean(1), 0.1)
        # Neighbouring blocks see much the same structure; what differs between rows too is noise.
        apart = min(beyond_grain(form.grain_px[0]), len(db) // 2)
        twists = np.abs(np.diff(db[apart:] - db[:-apart], axis=1))
        error = max(quantile(twists, 0.5) / 1.35, 0.01)
        sample = _sample(db, smooth, roughness, floor, error)
        lasts = running_mean(sample, 7) > 0.5  # even a thin surface does, in that smoothed picture
        lasts |= _mirrors(db, floor)
        top = np.where(lasts.any(0), lasts.argmax(0), len(db) + _MARGIN)
        air = np.arange(len(db))[:, None] < ndimage.minimum_filter1d(top, 3) - _MARGIN
        return cls(db, roughness, floor, error, form.grain_px[0], ~sample, air)


def zero_delay_rows(rows: int) -> int:
    """Return how many of a scan's first rows may hold the line at zero delay."""
    return rows // _ZERO_DELAY + 1


def quantile(values: np.ndarray, share: float) -> float:
    at = int(share * (values.size - 1))
    return float(np.partition(values, at, axis=None)[at])


def added_db(stray_db: np.ndarray, under_db: np.ndarray) -> np.ndarray:
    """Return what stray light adds to a signal so far over the noise, from what it adds to that."""
    stray = np.expm1(np.clip(stray_db, -20, 200) * _NEPERS)
    return np.asarray(np.log1p(stray * np.exp(-np.maximum(under_db, 0) * _NEPERS)) / _NEPERS)


def _mirrors(db: Float, floor: float) -> Mask:
    """Return where a surface is too bright to be taken for stray light, however thin and level."""
    bright, top = db > floor + _MIRROR_DB, zero_delay_rows(len(db))
    bright[: top + int(bright[top:].any(1).argmin())] = False
    return np.asarray(bright)


def _sample(db: Float, smooth: Float, roughness: Float, floor: float, error: float) -> Mask:
    """A sample is thick and has speckle, or lies at other depths in other blocks."""
    lasting = ndimage.minimum_filter1d(running_mean(db, 3), _THICK, axis=0) - _F(floor)
    steady = running_mean(roughness.mean(1), 15) < _SMOOTH * quantile(roughness, 0.5)
    # A dense band of lines is thick too. A sample that is not scanned looks just like one, so it
    # is stray only beside a brighter sample that is.
    scanned = lasting[~steady].max(initial=0)
    stray = steady[:, None] & (lasting[steady].max(initial=0) < scanned - _ALIKE_DB)
    thick = running_mean((lasting > _RAISED_DB) & ~stray, _THICK) > 0.5
    # Streaks and vignetting lift a block at all depths.
    lifted = np.partition(smooth, len(db) // 8, axis=0)[len(db) // 8] - _F(floor)
    even = smooth - lifted.clip(0, 1.5 * _RAISED_DB)
    uneven = even - even.min(1, keepdims=True) - _F(3 * error)
    return np.asarray(thick | (uneven > np.where(stray, 2, 0.6) * _RAISED_DB))


@inner_loop
def _steps(level: Float, lag: int, out: Float) -> None:
    columns, blocks = level.shape[1] - lag, out.shape[1]
    for y in range(len(level)):
        for block in range(blocks):
            first, last = block * columns // blocks, (block + 1) * columns // blocks
            part, later, total = level[y, first:last], level[y, first + lag :], _F(0)
            for x in range(part.size):
                total += abs(later[x] - part[x])
            out[y, block] = total / part.size
