"""Find the level lines in a B-scan that can be shown not to be the sample's.

A fixed pattern crosses the whole width at one depth, has no speckle of its own, and adds its power
to whatever else is there. A flat sample can look much the same, so a line stays without evidence.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from fringeline.common.arrays import Float, Mask
from fringeline.preprocess.oct.air import Survey, added_db, zero_delay_rows
from fringeline.preprocess.oct.running import (
    edges_of_runs,
    quantile,
    row_means,
    row_sums,
    running_mean,
    running_median,
    running_most,
)
from fringeline.preprocess.oct.speckle import variance_of_mean

_BASELINE = 61  # rows; the air's own level is their median
_SHOWS, _PROVES = 2.5, 4.0  # standard errors
_TELLING_DB = 3  # over the air; a fainter line has the noise's speckle in any case
_REFLECTOR_DB = 14  # from which a line may as well be a coverslip or a mirror
_OUTSHINES_DB = 6  # and is, if it stands this far over the third brightest
_FLICKER_DB = 3.0  # RMS, by which a real fixed pattern's flanks sway as its neighbours flicker
_NARROW = 11  # rows, of which a line in the sample takes under half
_BROAD = 31  # rows, over which the sample's own layers are looked at
_SMOOTH = 0.85  # of the sample's speckle, under which a line in it has none of its own
_MEMORY = 8  # frames in the running stack
_F = np.float32


@dataclass
class BlockHistory:
    """A running mean of consecutive B-scans' block means."""

    blocks: Float
    count: int = 1

    @classmethod
    def after(cls, earlier: "BlockHistory | None", blocks: Float) -> "BlockHistory":
        if earlier is None:
            return cls(blocks)
        count = min(earlier.count + 1, _MEMORY)
        return cls(earlier.blocks + (blocks - earlier.blocks) / _F(count), count)


def find_stripes(survey: Survey, stack_db: Float) -> Float:
    """Return what level fixed-pattern lines add to each block of a B-scan.

    Parameters
    ----------
    survey : Survey
        The scan's.
    stack_db : (rows, blocks) float32 array
        The running mean of the last scans' blocks, this one's included.

    Returns
    -------
    (rows, blocks) float32 array
        In dB, and exactly 0 in the rows that have no such line.
    """
    counts = row_sums(survey.air)
    heights, air_db = _lines_in_air(survey, counts)
    out = np.zeros_like(survey.db)
    if (rows := heights.nonzero()[0]).size:
        # Where such a line runs on into the sample, the brightest near by says how little it adds.
        first = max(min(int(np.count_nonzero(counts == out.shape[1])), rows[-1]) - _NARROW, 0)
        part, under = np.s_[first : rows[-1] + _NARROW], np.zeros_like(out)
        near = running_most(running_mean(survey.db[part] - heights[part, None], 3), 5)
        under[part] = np.where(survey.air[part], 0, running_most(near.T, 3).T - air_db[part, None])
        added = added_db(heights[rows, None], under[rows])
        out[rows] = _down_to(air_db[rows], added, survey.db[rows], survey.error)
    out += _lines_in_sample(survey, stack_db, counts == 0)[:, None]
    return out


def known_stripes(survey: Survey, blocked_db: Float) -> Float:
    """Do as `find_stripes` for the lines in a frame with the sample arm blocked, and no others."""
    profile = blocked_db.mean(1)
    heights = profile - ndimage.percentile_filter(profile, 30, len(profile) // 3)
    error = survey.error / np.sqrt(survey.db.shape[1])
    heights[heights < _PROVES * error] = 0
    over = np.maximum(running_mean(survey.db - profile[:, None], 3) - 2 * survey.error, 0)
    under = 10 * np.log10(
        1 + (10 ** (np.minimum(over, 100) / 10) - 1) * 10 ** (heights[:, None] / 10)
    )
    return _down_to(profile - heights, added_db(heights[:, None], under), survey.db, survey.error)


def _down_to(floor_db: Float, lines: Float, db: Float, error: float) -> Float:
    """Limit what is taken from each block, so that none ends further under the floor than noise."""
    room = np.maximum(db - floor_db[:, None] + error, 0)
    return np.minimum(lines, room, dtype=np.float32)


def _lines_in_air(survey: Survey, counts: Float) -> tuple[Float, Float]:
    """Return each row's stray line and the air's own level in dB, from its blocks of air."""
    heights, air_db = np.zeros((2, len(survey.db)), np.float32)
    if (rows := np.count_nonzero(counts >= max(survey.air.shape[1] // 4, 1))) < 8:
        return heights, air_db
    air, counts = survey.air[:rows].astype(np.float32), counts[:rows].astype(float)
    profile, roughness = (row_sums(a[:rows] * air) / counts for a in (survey.db, survey.roughness))
    air_db[:rows] = running_mean(running_median(profile, _BASELINE), 15)
    over, error = profile - air_db[:rows], survey.error / np.sqrt(counts)
    shows = np.abs(over) > _SHOWS * error
    if over.max() < _TELLING_DB:
        return heights, air_db
    lit = shows & (over > _TELLING_DB / 2)
    labels = edges_of_runs(lit)[:, 0].searchsorted(np.arange(rows), "right") * lit
    stray, real = _judge(survey, labels, over, roughness, ~shows)
    top = np.arange(rows) < zero_delay_rows(len(heights))
    real[labels[top]] = False
    real |= _wander(survey, labels, over, air, profile)
    stray &= ~real
    # A faint line cannot be judged by itself. It goes where brighter ones have shown the fault.
    goes = stray[labels] if not stray[labels[~top]].any() else shows
    kept = running_most(real[labels], 5) > 0
    heights[:rows] = np.where(goes & ~kept, over, 0)
    return heights, air_db


def _judge(
    survey: Survey, labels: np.ndarray, over: Float, roughness: Float, plain: Mask
) -> tuple[Mask, Mask]:
    """Return, by label, which lines are shown to be stray, and which to be real."""
    weights = np.where(labels > 0, over, 0)
    total = np.bincount(labels, weights) + 1e-9
    np.maximum.at(peak := np.zeros(total.size, over.dtype), labels, over)
    usual = quantile(roughness[plain] if plain.any() else roughness, 0.5) + 1e-9
    apart = min(int(np.ceil(survey.grain)), roughness.size // 2)  # nearer rows share their speckle
    error = max(quantile(np.abs(roughness[apart:] - roughness[:-apart]), 0.5) / usual, 0.02)
    # Steady light over noise follows Rice's law, whose contrast falls as the light rises.
    steady = np.maximum(10 ** (np.minimum(over, 100) / 10) - 1, 0) / 1.5
    expected, seen = (
        np.bincount(labels, weights * values) / total
        for values in (np.sqrt(1 + 2 * steady) / (1 + steady), roughness / usual)
    )
    error *= np.sqrt(np.bincount(labels, weights**2)) / total
    between = (1 + expected) / 2
    stray = (seen < np.minimum(between, 1 - _PROVES * error)) & (peak > _TELLING_DB)
    # Where the air between the lines has steady light too, it is smoother than speckle.
    real = seen * min(usual, 1) > np.maximum(between, expected + _SHOWS * error)
    third = sorted([*peak[1:].tolist(), 0, 0, 0])[-3]
    real |= peak > max(_REFLECTOR_DB, third + _OUTSHINES_DB)
    stray[0] = real[0] = False
    return stray, real


def _wander(survey: Survey, labels: np.ndarray, over: Float, air: Float, profile: Float) -> Mask:
    """Return, by label, which lines tilt or bend more than the noise explains.

    A line that moves down gains on its lower flank what it loses on the upper.
    """
    labels = np.where(labels, labels, running_most(labels, 3))
    starts = np.maximum.accumulate(labels).searchsorted(np.arange(labels.max()) + 1)
    slope = np.empty_like(over)
    slope[1:-1] = (over[2:] - over[:-2]) / 2
    slope[0], slope[-1] = over[1] - over[0], over[-1] - over[-2]
    flanks = air * (slope * (labels > 0))[:, None]
    change = survey.db[: labels.size] - profile[:, None]
    # As (lines, blocks): how well a shift would show, and how much of one does.
    seen, moved = (np.add.reduceat(flanks * part, starts) for part in (flanks, change))
    # A tilt and a bend, without the part that a mere offset would explain.
    tilt = np.arange(air.shape[1]) * (2 / (air.shape[1] - 1)) - 1
    shapes = np.array([[tilt], [tilt * tilt]])
    total = seen.sum(1, keepdims=True) + 1e-9
    shapes = shapes - (shapes * seen).sum(2, keepdims=True) / total
    size = ((shapes * moved).sum(2) ** 2 / ((shapes**2 * seen).sum(2) + 1e-9)).sum(0) ** 0.5
    error = survey.error * (variance_of_mean(survey.grain, (1, 1, -1, -1)) / 4) ** 0.5
    wander = size > np.maximum(_PROVES * error, _FLICKER_DB * air.shape[1] ** 0.5)
    return np.concatenate(([False], wander))


def _lines_in_sample(survey: Survey, stack: Float, inside: Mask) -> Float:
    """Return the height of each line that stays straight or still while the sample does not."""
    error, lines = survey.error, np.zeros(len(stack), np.float32)
    roughness, profile = row_means(survey.roughness), row_means(survey.db)
    suspect = inside & (roughness < _SMOOTH * running_median(roughness, _NARROW))
    if not (suspect & (profile > running_median(profile, _NARROW) + error)).any():
        return lines
    # Stacking cannot be counted on to calm the speckle, since a still sample repeats it.
    broad = running_median(stack, _NARROW)
    narrow, level = stack - broad, row_means(broad)
    height, rows = row_means(narrow), np.arange(len(level))
    above, beneath = (level.take(rows + way * (_NARROW // 2 + 1), mode="clip") for way in (-1, 1))
    suspect &= height > np.maximum(1.2 * error, np.abs(above - beneath))
    suspect &= height < _REFLECTOR_DB
    if suspect.any():
        suspect[suspect] = narrow[suspect].std(1) < 1.5 * error + 0.2 * height[suspect]
    if not suspect.any():
        return lines
    now = running_median(survey.db, _NARROW)
    layers, latest = (running_mean(a, 5) - running_mean(a, _BROAD) for a in (broad, now))
    shared = running_mean(row_means(layers) ** 2, _BROAD)
    spread = row_means(np.square(layers - row_means(layers)[:, None]))
    curved = running_mean(spread, _BROAD) > 1.5 * shared + (0.6 * error) ** 2
    moved = running_mean(row_means(np.square(latest - layers)), _BROAD) > shared + error**2
    # Never more than this frame shows: a line that has gone must leave no dark ghost.
    agreed = np.clip(row_means(survey.db - now), 0, height)
    return np.where(suspect & (curved | moved), agreed, lines)
