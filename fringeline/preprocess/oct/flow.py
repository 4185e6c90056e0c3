"""See flow in repeated B-scans: by how their speckle changes, and by how their phase turns."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from fringeline.common.angles import phasor, polar, wrap, wrap_scalar
from fringeline.common.arrays import Complex, Float, Mask
from fringeline.common.compiled import kernel
from fringeline.common.smoothing import local_mean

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
    change, known = _known_mean([np.square(one - other) for one, other in pairs])
    power = _known_mean([(one * one + other * other) / 2 for one, other in pairs])[0]
    floor = _dark_level(power, known)
    # Noise alone changes as fresh speckle does; beside a still signal, by its whole power.
    noise = _F(min(floor, _dark_level(change, known) / (2 * _FRESH)))
    before = local_mean(_known_mean([np.square(one - other) for one, other in unmoved])[0], 1, 1)
    change, power = np.minimum(local_mean(change, 1, 1), before), local_mean(power, 1, 1)
    share = (change - noise) / (_F(2 * _FRESH) * (power + _F(floor + 1e-30)))
    bright = share[::2, ::2][power[::2, ::2] > _BRIGHT * floor]
    bulk = float(np.median(bright).clip(0)) if bright.size else 0.0
    still = _F(min(bulk, _MOST_BULK))
    return np.where(known, ((share - still) / (1 - still)).clip(0, _MOST), _F(np.nan)), bulk


def doppler(pairs: Pairs) -> Float:
    """Return by how much complex scans' phase turns from one to the next, less the still tissue's.

    That is taken to be the commonest turn in each A-scan. The result is in radians, and is NaN
    where there is too little light, or where the phase turns at random.
    """
    first, known = _known_mean([np.square(np.abs(one)) for one, _ in pairs])
    noise, total = _dark_level(first, known), np.zeros(first.shape, np.complex64)
    for one, other in pairs:
        turn = np.nan_to_num(other * one.conj(), copy=False)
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
    still = ~ndimage.maximum_filter1d(lit & (off > _MOVING * np.median(off[lit])), _WALL, 0)
    return np.asarray(np.angle((turn / np.maximum(size, _F(least + 1e-30)) * (still & lit)).sum(0)))


def _commonest_phase(turn: Complex, least: float, sectors: int) -> np.ndarray:
    """Return the mode of each A-scan's phases, among its pixels that are larger than `least`."""
    size, angles = polar(turn)
    modes = np.empty(turn.shape[1], np.float32)
    _modes(angles, size > least, np.zeros((len(modes), sectors + 3), np.int32), modes)
    return modes


@kernel
def _modes(angles: Float, counted: Mask, counts: np.ndarray, modes: Float) -> None:
    """Take each column's fullest sector, and then move to the mean of the angles near that."""
    sectors = counts.shape[1] - 3
    sector = _F(2 * np.pi / sectors)
    for y in range(len(angles)):
        for x in range(modes.size):
            if counted[y, x]:
                counts[x, 1 + int(angles[y, x] / sector + _F(sectors + 0.5)) % sectors] += 1
    for x in range(modes.size):
        row = counts[x]
        row[0], row[sectors + 1] = row[sectors], row[1]
        modes[x] = sector * (row[:-3] + 2 * row[1:-2] + row[2:-1]).argmax()
    for _ in range(2):
        sums, weights = np.zeros_like(modes), np.zeros_like(modes)
        for y in range(len(angles)):
            for x in range(modes.size):
                off = wrap_scalar(angles[y, x] - modes[x]) if counted[y, x] else _F(np.pi)
                near = max(_F(4) * sector * sector - off * off, _F(0))
                sums[x] += near * off
                weights[x] += near
        modes += sums / (weights + _F(1e-30))


def _known_mean(images: list[np.ndarray]) -> tuple[Float, np.ndarray]:
    """Return each pixel's mean over the images that have it, or 0; and whether any has."""
    counts = sum(np.isfinite(image).view(np.uint8) for image in images)
    total = sum(np.fmax(image, 0) for image in images)
    return np.asarray(total / np.maximum(counts, 1), np.float32), np.asarray(counts) > 0


def _dark_level(image: Float, known: np.ndarray) -> float:
    side = min(_BLOCK, *image.shape)
    rows, columns = (count // side for count in image.shape)
    means, whole = (
        each[: rows * side, : columns * side]
        .reshape(rows, side, -1)
        .mean(1, np.float32)
        .reshape(rows, columns, side)
        .mean(2)
        for each in (image, known)
    )
    usable = means[whole == 1]
    return float(np.quantile(usable, _DARK)) if usable.size else 0.0
