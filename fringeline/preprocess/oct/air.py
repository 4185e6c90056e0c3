"""Tell where a B-scan shows nothing but noise and stray light, from blocks of its A-scans."""

from dataclasses import dataclass

import numpy as np

from fringeline.common.arrays import Float, Mask
from fringeline.common.compiled import inner_loop
from fringeline.common.lanes import LANE, WIDTH, every, load, read, total, where
from fringeline.preprocess.oct.form import ScanForm
from fringeline.preprocess.oct.running import (
    quantile,
    row_means,
    row_sums,
    running_least,
    running_mean,
)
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
        columns, count = level.shape[1], min(_BLOCKS, level.shape[1] // 16)
        means, roughness = np.empty((2, len(level), count), np.float32)
        lag = min(beyond_grain(form.grain_px[1]), columns // count // 2)
        edges = np.arange(count + 1) * np.array([[columns], [columns - lag]]) // count
        _sum_blocks(np.ascontiguousarray(level), edges, lag, means, roughness)
        black = form.black_level
        expected = STEP if black is None else step_at_height((means - black) / form.speckle)
        roughness /= np.asarray(expected * form.speckle, np.float32)
        db = means / _F(form.level_per_db)
        smooth = running_mean(db, 7)
        floor = quantile(row_means(smooth), 0.1)
        # Neighbouring blocks see much the same structure; what differs between rows too is noise.
        apart = min(beyond_grain(form.grain_px[0]), len(db) // 2)
        rises = (db[apart:] - db[:-apart]).T.copy()
        twists = np.abs(rises[1:] - rises[:-1])
        error = max(quantile(twists, 0.5) / 1.35, 0.01)
        sample = _sample(db, smooth, roughness, floor, error)
        lasts = running_mean(sample, 7) > 0.5  # even a thin surface does, in that smoothed picture
        lasts |= _mirrors(db, floor)
        first = lasts.argmax(0)
        top = np.where(lasts[first, np.arange(count)], first, len(db) + _MARGIN)
        air = np.arange(len(db), dtype=np.float32)[:, None] < running_least(top, 3) - _MARGIN
        return cls(db, roughness, floor, error, form.grain_px[0], ~sample, air)


def zero_delay_rows(rows: int) -> int:
    """Return how many of a scan's first rows may hold the line at zero delay."""
    return rows // _ZERO_DELAY + 1


def added_db(stray_db: np.ndarray, under_db: np.ndarray) -> np.ndarray:
    """Return what stray light adds to a signal so far over the noise, from what it adds to that."""
    stray = np.expm1(np.minimum(np.maximum(stray_db, -20), 200) * _NEPERS)
    return np.asarray(np.log1p(stray * np.exp(-np.maximum(under_db, 0) * _NEPERS)) / _NEPERS)


def _mirrors(db: Float, floor: float) -> Mask:
    """Return where a surface is too bright to be taken for stray light, however thin and level."""
    bright, top = db > floor + _MIRROR_DB, zero_delay_rows(len(db))
    bright[: top + int((row_sums(bright[top:]) > 0).argmin())] = False
    return np.asarray(bright)


def _sample(db: Float, smooth: Float, roughness: Float, floor: float, error: float) -> Mask:
    """A sample is thick and has speckle, or lies at other depths in other blocks."""
    lasting = running_least(running_mean(db, 3), _THICK) - _F(floor)
    steady = running_mean(row_means(roughness), 15) < _SMOOTH * quantile(roughness, 0.5)
    # A dense band of lines is thick too. A sample that is not scanned looks just like one, so it
    # is stray only beside a brighter sample that is.
    scanned, still = (lasting.compress(rows, 0).max(initial=0) for rows in (~steady, steady))
    stray = steady[:, None] & (still < scanned - _ALIKE_DB)
    thick = running_mean((lasting > _RAISED_DB) & ~stray, _THICK) > 0.5
    # Streaks and vignetting lift a block at all depths.
    columns = smooth.T.copy()
    lifted = np.partition(columns, len(db) // 8)[:, len(db) // 8, None] - _F(floor)
    columns -= np.minimum(np.maximum(lifted, 0), 1.5 * _RAISED_DB)
    least = np.where(stray[:, 0], _F(2 * _RAISED_DB), _F(0.6 * _RAISED_DB))
    thick |= (columns - columns.min(0) - _F(3 * error) > least).T
    return thick


@inner_loop
def _sum_blocks(level: Float, edges: np.ndarray, lag: int, means: Float, steps: Float) -> None:
    """Find the mean level between the first row of edges, and the mean step between the second."""
    lane = load(LANE, 0)
    for y in range(len(level)):
        for block in range(means.shape[1]):
            first, last, sums = edges[0, block], edges[0, block + 1], every(0)
            for x in range(first, last, WIDTH):
                sums += where(lane < last - x, read(level, (y, x), 0), 0)
            means[y, block] = total(sums) / _F(last - first)
            first, last, sums = edges[1, block], edges[1, block + 1], every(0)
            for x in range(first, last, WIDTH):
                step = abs(read(level, (y, x + lag), 0) - read(level, (y, x), 0))
                sums += where(lane < last - x, step, 0)
            steps[y, block] = total(sums) / _F(last - first)
