"""Find the mirrors in raw OCT spectra, and measure the phase of each one's fringe."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, interpolate, ndimage

from fringeline.common.arrays import Float

_SMOOTH_BINS = 2.0  # over which a profile is smoothed, so that ripples do not end a peak
_SOURCE_BINS = 6  # within which the rest of the source's envelope has its peak
_PEAK_EDGE = 1e-2  # of a peak's power, where it ends unless the noise comes first
_OVER_FLOOR = 3  # times the median power; smoothed noise stays under this
_MIRROR_SHARE = 0.7  # of the power over the noise, that one smooth fringe must explain
_LEAST_SNR = 300  # in power, of a focused mirror; its phase is then good to about 0.1 rad
_ALIKE = 0.9  # the correlation of two fringes of one mirror, a quarter of a bin apart
_BLOCKS = 64  # stretches of a spectrum, each of which gives one phase
_SPANS = 20  # of the spline through those, which follows up to about five ripples
_STIFFNESS = np.logspace(-7, 2, 19)  # tried for that spline, against weights of up to 1
_CAUTION = 2  # what a degree of freedom costs, since neighbouring phases share their noise
_BRIGHT = 0.2  # of the fringe's greatest amplitude under a window
_DEEPEST = (
    0.93  # of the depth range; a fringe that folds seems to turn back a little before its end
)
_DARK = 3e-3  # of the fringe's greatest power


@dataclass(frozen=True)
class Mirror:
    """A mirror at one depth."""

    source: int  # the index of the first of its spectra
    spectra: Float  # (A-scans, samples), as they were given
    amplitude: np.ndarray  # of its fringe at each pixel, in counts
    phase: np.ndarray  # the same in radians, smooth and rising
    noise: float  # the power of a bin of noise, over that of its peak when focused


def find_mirrors(spectra: Float, dark: np.ndarray) -> tuple[list[Mirror], np.ndarray]:
    """Sort spectra by the mirror that they show, and average the fringes of each.

    Parameters
    ----------
    spectra : (A-scans, samples) float32 array
        Finite spectra in counts, in any order. A mirror's phase may change among them.
    dark : (samples,) array
        What is known to be no fringe. The source's envelope need not be among it.

    Returns
    -------
    mirrors : list of Mirror
        In the order of their first spectra.
    used : (A-scans,) bool array
        The spectra that belong to one. The others show noise, or more than one reflector.
    """
    fringes = spectra - dark
    waves, strays, noises = map(np.array, zip(*map(_strongest_wave, fringes), strict=True))
    units = waves / (np.linalg.norm(waves, axis=1, keepdims=True) + np.finfo(float).tiny)
    left, used, mirrors = np.ones(len(spectra), bool), np.zeros(len(spectra), bool), []
    taper = np.hanning(spectra.shape[1])
    while left.any():
        first = int(left.argmax())
        overlap = units @ units[first].conj()
        group = left & (np.abs(overlap) > _ALIKE)
        group[first] = True
        left &= ~group
        turns = np.exp(-1j * np.angle(overlap[group, None]))
        wave = (waves[group] * turns).mean(0)
        if not wave.any():
            continue
        phase = _smooth_phase(wave)
        # A mirror's amplitude is the source's, and is smooth; that of speckle is not.
        level = _slow(wave * np.exp(-1j * phase)).real
        explained = np.sum((level * taper) ** 2) * len(wave) / 4
        whole = np.sum(np.abs(wave * taper) ** 2) * len(wave) / 4 + strays[group].mean()
        noise = noises[group].mean() / group.sum()
        needed = max(_MIRROR_SHARE * whole, _LEAST_SNR * noise)
        if explained > needed and _is_clear(phase, level * taper):
            wave = _refined(fringes[group], turns, level, phase)
            phase = _smooth_phase(wave)
            level = _slow(wave * np.exp(-1j * phase)).real
            mirrors.append(Mirror(first, spectra[group], level.clip(0), phase, noise / explained))
            used |= group
    return mirrors, used


def _slow(values: np.ndarray) -> np.ndarray:
    """Return rows without what changes faster than a source's spectrum does."""
    return ndimage.gaussian_filter1d(values, values.shape[-1] / _BLOCKS)


def _refined(
    fringes: np.ndarray, turns: np.ndarray, level: np.ndarray, phase: np.ndarray
) -> np.ndarray:
    """Return a complex fringe, with what it leaves unexplained of the real ones added.

    A band of depth cuts off the ends of a chirp; this band follows the chirp.
    """
    carrier = np.exp(1j * phase)
    rest = fringes - (level * carrier / turns).real
    rest = rest - _slow(rest)
    return (level + 2 * _slow((rest * turns).mean(0) / carrier)) * carrier


def _is_clear(phase: np.ndarray, light: np.ndarray) -> bool:
    """Return whether a fringe stays clear of both ends of the depth range, where it would fold."""
    bins = np.gradient(phase)[light > _BRIGHT * light.max()] * len(phase) / (2 * np.pi)
    return bool(bins.min() > _SOURCE_BINS and bins.max() < _DEEPEST * len(phase) / 2)


def _strongest_wave(fringe: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Return the strongest peak's complex fringe, the other peaks' power, and the noise's a bin."""
    samples = len(fringe)
    fringe = fringe - ndimage.gaussian_filter1d(fringe, samples / 24)
    power = np.abs(fft.rfft(fringe * np.hanning(samples))) ** 2
    # What is left of the source's envelope falls away from zero delay.
    power[: power[:_SOURCE_BINS].argmax()] = power[:_SOURCE_BINS].max()
    smooth = ndimage.gaussian_filter1d(power, _SMOOTH_BINS)
    top = int((np.diff(smooth) > 0).argmax())
    peak, floor = top + int(smooth[top:].argmax()), float(np.median(smooth[top:]))
    low = np.flatnonzero(smooth < max(_PEAK_EDGE * smooth[peak], _OVER_FLOOR * floor))
    first, last = low[low < peak].max(initial=top), low[low > peak].min(initial=len(power))
    bins = np.arange(len(power))
    beyond = np.maximum(first - bins, bins - last).clip(0)
    band = np.exp(-((beyond / (_SMOOTH_BINS + (last - first) / 4)) ** 2)) * (bins >= top)
    stray = np.sum(((1 - band**2) * (smooth - _OVER_FLOOR * floor).clip(0))[top:])
    return 2 * fft.ifft(fft.rfft(fringe) * band, samples), float(stray), floor


def _smooth_phase(wave: np.ndarray) -> np.ndarray:
    """Return a fringe's unwrapped phase, as smooth as its noise calls for.

    It is a spline whose third differences are penalised, so where the source is dark it goes on
    as a parabola. Cross-validation sets the penalty.
    """
    samples = len(wave)
    knots = np.arange(-3, _SPANS + 4) / _SPANS
    basis = interpolate.BSpline.design_matrix(np.arange(samples) / samples, knots, 3).toarray()
    rough = np.diff(np.eye(basis.shape[1]), 3, axis=0)
    # The spectrum's two ends ring, since the FFT joins them.
    weights = np.abs(wave) ** 2 * np.hanning(samples + 2)[1:-1]
    weights /= weights.max()
    lit = _lit(weights)
    starts = np.unique(np.linspace(lit.start, lit.stop, _BLOCKS, endpoint=False).astype(int))
    weighted = weights[:, None] * np.column_stack(
        [basis, np.unwrap(np.angle(wave)), np.ones(samples)]
    )
    sums = np.add.reduceat(weighted[: lit.stop], starts)
    rows = sums[:, :-1] / np.sqrt(sums[:, -1:] * samples / _BLOCKS + np.finfo(float).tiny)
    design, values = rows[:, :-1], rows[:, -1]

    def fitted(stiffness: float) -> tuple[float, np.ndarray]:
        solver = np.linalg.pinv(np.vstack([design, np.sqrt(stiffness) * rough]))[:, : len(design)]
        spline, spent = solver @ values, np.sum(design * solver.T)
        free = max(len(values) - _CAUTION * spent, np.finfo(float).eps)
        return float(np.sum((design @ spline - values) ** 2) / free**2), spline

    return basis @ min(map(fitted, _STIFFNESS), key=lambda fit: fit[0])[1]


def _lit(weights: np.ndarray) -> slice:
    """Return the pixels from the first to the last that has light enough to unwrap its phase."""
    bright = np.flatnonzero(weights > _DARK)
    return slice(bright[0], bright[-1] + 1)
