"""See flow in repeated B-scans: by how their speckle changes, and by how their phase turns."""

from collections.abc import Sequence

import numpy as np

from fringeline.common.angles import phasor, polar, wrap, wrap_scalar
from fringeline.common.arrays import Complex, Float, Mask
from fringeline.common.compiled import inner_loop
from fringeline.common.lanes import WIDTH, every, read, where, write
from fringeline.common.smoothing import local_mean
from fringeline.preprocess.oct.levels import flat
from fringeline.preprocess.oct.running import exact_quantile, row_sums, running_most

_FRESH = 1 - np.pi / 4  # two unrelated speckles' squared difference in amplitude, over both powers
_BLOCK, _DARK = 8, 0.15  # px a side, and the share of such blocks that are taken for the floor
_BRIGHT = 10  # times the floor's power, from which a pixel shows how the whole sample moved
_MOST_BULK = 0.6  # of full decorrelation; if most of the sample has more, it is flowing
_MOST = 2  # fresh speckle seldom gives more; a sharp reflection that moved may
_VOTES = 2  # times the noise's power, from which a pixel has a say in the bulk's phase
_COHERENT = 2.5  # times the noise's power: the mean product of noise alone stays under it
_SECTORS, _FINE_SECTORS = 16, 128  # of a turn, in which a mode is sought: of pixels, and of means
_MOVING = 4  # times the median pixel's distance from the still tissue's phase: 2.7 deviations
_WALL = 7  # rows round a moving pixel, since a vessel's rim is too slow to stand out
_F = np.float32

Pairs = Sequence[tuple[np.ndarray, np.ndarray]]


def decorrelation(pairs: Pairs, unmoved: Pairs) -> tuple[Float, float]:
    """Return an angiogram, from pairs of amplitudes that lie in one place and may have NaN.

    `unmoved` are the same before they were registered. What is still in those is a fixed pattern.

    Returns
    -------
    flow : (depth, A-scans) float32 array
        About 1 where bright speckle is new in each scan. It is 0 where it changes no more than
        the noise and the movement of the whole sample explain, and NaN where no pair has a pixel.
    bulk : float
        What that movement explains, on the same scale.
    """
    change, power, known = _pair_means(pairs)
    floor = _dark_level(power, known)
    # Noise alone changes as fresh speckle does; beside a still signal, by its whole power.
    noise = _F(min(floor, _dark_level(change, known) / (2 * _FRESH)))
    before = local_mean(_pair_means(unmoved)[0], 1, 1)
    change, power = np.minimum(local_mean(change, 1, 1), before), local_mean(power, 1, 1)
    share = (change - noise) / (_F(2 * _FRESH) * (power + _F(floor + 1e-30)))
    bright = share[::2, ::2][power[::2, ::2] > _BRIGHT * floor]
    bulk = max(exact_quantile(bright, 0.5), 0.0) if bright.size else 0.0
    still = _F(min(bulk, _MOST_BULK))
    return np.where(known, ((share - still) / (1 - still)).clip(0, _MOST), _F(np.nan)), bulk


def doppler(pairs: Pairs) -> Float:
    """Return by how much complex scans' phase turns from one to the next, less the still tissue's.

    That is taken to be the commonest turn in each A-scan. The result is in radians, and is NaN
    where there is too little light, or where the phase turns at random.
    """
    _, first, known = _pair_means([(size := np.abs(one), size) for one, _ in pairs])
    noise, total = _dark_level(first, known), np.zeros(first.shape, np.complex64)
    for one, other in pairs:
        turn = other * one.conj()
        np.copyto(parts := turn.view(np.float32), 0, where=~np.isfinite(parts))
        total += turn * phasor(-_commonest_phase(turn, _VOTES * noise, _SECTORS))
    total *= phasor(-_pull_of_vessels(total, noise * len(pairs) ** 0.5))
    size, angle = polar(_smoothed(total, 1))
    return np.where(size > _COHERENT * noise * len(pairs) ** 0.5, angle, _F(np.nan))


def _smoothed(turn: Complex, *spacings: int) -> Complex:
    out = np.empty_like(turn)
    out.real, out.imag = (local_mean(part, *spacings) for part in (turn.real, turn.imag))
    return out


def _pull_of_vessels(turn: Complex, least: float) -> np.ndarray:
    """Return the phase that still tissue is left with, where slow flow passed for part of it.

    With the bulk's jitter gone, neighbours can be averaged, and the two then stand apart.
    """
    wide = _smoothed(turn, 1, 2)
    size, angle = polar(wide)
    off = np.abs(wrap(angle - _commonest_phase(wide, least, _FINE_SECTORS)))
    if not (lit := size > least).any():
        return np.zeros(turn.shape[1])
    still = running_most(lit & (off > _MOVING * exact_quantile(off[lit], 0.5)), _WALL) == 0
    weights = (still & lit) / np.maximum(size, _F(least + 1e-30))
    return np.asarray(np.angle((turn * weights).sum(0)))


def _commonest_phase(turn: Complex, least: float, sectors: int) -> np.ndarray:
    """Return the mode of each A-scan's phases, among its pixels that are larger than `least`."""
    size, angles = polar(turn)
    counts, sector = np.zeros((sectors + 1, turn.shape[1]), np.int32), _F(2 * np.pi / sectors)
    _count_sectors(angles, size, _F(least), counts)
    counts[0] += counts[sectors]  # -pi is pi
    counts = np.roll(counts[:sectors], sectors // 2, 0)
    fullest = (np.roll(counts, 1, 0) + 2 * counts + np.roll(counts, -1, 0)).argmax(0)
    modes = sector * fullest.astype(np.float32)
    for _ in range(2):
        _move_to_mean(angles, size, _F(least), 2 * sector, modes)
    return modes


@inner_loop
def _count_sectors(angles: Float, size: Float, least: np.float32, counts: np.ndarray) -> None:
    """Count each column's angles in sectors, whose middles run from -pi to pi."""
    sectors = len(counts) - 1
    for y in range(len(angles)):
        for x in range(angles.shape[1]):
            lit = size[y, x] > least
            at = angles[y, x] * _F(sectors / (2 * np.pi)) + _F(sectors / 2 + 0.5)
            counts[np.uint32(at if 0 <= at < len(counts) else 0), x] += lit


@inner_loop
def _move_to_mean(
    angles: Float, size: Float, least: np.float32, reach: np.float32, modes: Float
) -> None:
    """Move each column's mode to the mean of the angles within `reach` of it."""
    for x in range(0, modes.size, WIDTH):
        mode, sums, weights = read(modes, x, 0), every(0), every(0)
        for y in range(len(angles)):
            off = wrap_scalar(read(angles, (y, x), 0) - mode)
            off = where(read(size, (y, x), 0) > least, off, np.pi)
            near = max(reach * reach - off * off, 0)
            sums, weights = sums + near * off, weights + near
        write(modes, x, mode + sums / (weights + 1e-30))


def _pair_means(pairs: Pairs) -> tuple[Float, Float, Mask]:
    """Return each pixel's mean squared difference and mean power, and whether any pair has it."""
    sums = np.zeros((3, *pairs[0][0].shape), np.float32)
    for one, other in pairs:
        _add_pair(flat(one), flat(other), sums.reshape(3, -1))
    sums[:2] /= np.maximum(sums[2], 1)
    return sums[0], sums[1], sums[2] > 0


@inner_loop
def _add_pair(one: Float, other: Float, sums: Float) -> None:
    for at in range(0, one.size, WIDTH):
        a, b = read(one, at, 0), read(other, at, 0)
        change, power = (a - b) * (a - b), (a * a + b * b) / 2
        known = change < np.inf
        write(sums, (0, at), read(sums, (0, at), 0) + where(known, change, 0))
        write(sums, (1, at), read(sums, (1, at), 0) + where(known, power, 0))
        write(sums, (2, at), read(sums, (2, at), 0) + where(known, 1, 0))


def _dark_level(image: Float, known: np.ndarray) -> float:
    side = min(_BLOCK, *image.shape)
    rows, columns = (count // side for count in image.shape)
    bands = np.where(known, image, _F(np.nan))[: rows * side].reshape(rows, side, -1).sum(1)
    means = row_sums(bands[:, : columns * side].reshape(-1, side)) / _F(side * side)
    usable = means[means == means]
    return exact_quantile(usable, _DARK) if usable.size else 0.0
