"""See flow in repeated B-scans: by how their speckle changes, and by how their phase turns."""

from collections.abc import Sequence

import numpy as np

from fringeline.common.angles import phasor
from fringeline.common.arrays import Complex, Float
from fringeline.common.smoothing import local_mean

_FRESH = 1 - np.pi / 4  # two unrelated speckles' squared difference in amplitude, over both powers
_BLOCK, _DARK = 8, 0.15  # px a side, and the share of such blocks that are taken for the floor
_BRIGHT = 10  # times the floor's power, from which a pixel shows how the whole sample moved
_MOST_BULK = 0.6  # of full decorrelation; if most of the sample has more, it is flowing
_COHERENT = 2.5  # times the noise's power: the mean product of noise alone stays under it
_SECTORS = 16  # of a turn, among which an A-scan's commonest phase is found
_NEAR = 0.8  # the cosine within which a pixel's phase counts as that of the still tissue
_F = np.float32

Pairs = Sequence[tuple[np.ndarray, np.ndarray]]


def decorrelation(pairs: Pairs) -> tuple[Float, float]:
    """Return an angiogram, from pairs of amplitudes that lie in one place and may have NaN.

    Returns
    -------
    flow : (depth, A-scans) float32 array
        Up to 1 where bright speckle is new in each scan. It is 0 where it changes no more than
        the noise and the movement of the whole sample explain, and NaN where no pair has a pixel.
    bulk : float
        What that movement explains, on the same scale.
    """
    change, known = _known_mean([np.square(one - other) for one, other in pairs])
    power = _known_mean([(one * one + other * other) / 2 for one, other in pairs])[0]
    floor = _dark_level(power, known)
    # Noise alone changes as fresh speckle does; beside a still signal, by its whole power.
    noise = _F(min(floor, _dark_level(change, known) / (2 * _FRESH)))
    change, power = local_mean(change, 1, 1), local_mean(power, 1, 1)
    share = (change - noise) / (_F(2 * _FRESH) * (power + _F(floor + 1e-30)))
    bright = share[::2, ::2][power[::2, ::2] > _BRIGHT * floor]
    bulk = float(np.median(bright).clip(0)) if bright.size else 0.0
    still = _F(min(bulk, _MOST_BULK))
    return np.where(known, np.maximum(share - still, 0) / (1 - still), _F(np.nan)), bulk


def doppler(pairs: Pairs) -> Float:
    """Return by how much complex scans' phase turns from one to the next, less the still tissue's.

    That is taken to be the commonest turn in each A-scan. The result is in radians, and is NaN
    where there is too little light, or where the phase turns at random.
    """
    first, known = _known_mean([np.square(np.abs(one)) for one, _ in pairs])
    noise, total = _dark_level(first, known), np.zeros(first.shape, np.complex64)
    for one, other in pairs:
        turn = np.nan_to_num(other * one.conj(), copy=False)
        total += turn * phasor(-_bulk_phase(turn, _BRIGHT * noise))
    real, imaginary = (local_mean(part, 1) for part in (total.real, total.imag))
    coherent = real * real + imaginary * imaginary > (_COHERENT * noise) ** 2 * len(pairs)
    return np.where(coherent, np.arctan2(imaginary, real), _F(np.nan))


def _bulk_phase(turn: Complex, least: float) -> np.ndarray:
    size = np.abs(turn)
    rows, columns = np.nonzero(size > least)
    units, width = turn[rows, columns] / size[rows, columns], turn.shape[1]
    sectors = np.rint(np.angle(units) * (_SECTORS / (2 * np.pi))).astype(int) % _SECTORS
    counts = np.bincount(columns * _SECTORS + sectors, minlength=width * _SECTORS).reshape(
        width, -1
    )
    counts = 2 * counts + np.roll(counts, 1, 1) + np.roll(counts, -1, 1)
    phase = counts.argmax(1) * (2 * np.pi / _SECTORS)
    for _ in range(2):
        # Weights that fall off smoothly keep a vessel's slow rim from pulling the phase along.
        near = np.square(np.maximum((units * phasor(-phase)[columns]).real - _F(_NEAR), 0))
        sums = (np.bincount(columns, near * part, width) for part in (units.imag, units.real))
        phase = np.arctan2(*sums)
    return np.asarray(phase)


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
