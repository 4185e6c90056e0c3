"""Tell the wavenumber from the dispersion, in the phases of mirrors at several depths.

A mirror's phase is its depth times the wavenumber, plus or minus the dispersion by its side of zero
delay. With the depth given that sign, the phases at each pixel lie on a straight line.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.polynomial import polynomial

from fringeline.common.errors import FringelineError
from fringeline.preprocess.oct.calibration import even_positions
from fringeline.preprocess.oct.mirror_fringes import Mirror

Sides = Literal["auto", "same", "opposite"]
_LEAST_SPREAD = 0.04  # of the depth range; closer mirrors would multiply their errors by over 25
_DECISIVE = 3  # times the other's misfit, at which a choice of sides is ruled out
_LIKE_A_GRATING = 20  # the same, for the misfit to wavelengths that are even along the camera
_HARMLESS_RAD = 0.2  # rms at the greatest depth, which widens a peak by about 2%
_LEAST_STEP = 0.2  # of the usual step in wavenumber between pixels; a smaller one is a bad fit
_LEAST_ERROR_RAD = 0.01  # of any mirror's phase, from stray reflections and the fit
_PHASES = 5  # numbers that a smooth phase takes from the noise
_LIT = 0.1  # of the greatest weight


@dataclass(frozen=True)
class MirrorFit:
    """What a set of mirrors shows of an instrument."""

    wavenumber: np.ndarray  # of each pixel, rising, on any scale
    phase: np.ndarray  # the dispersion at each pixel, in radians
    signs: np.ndarray  # each mirror's side of zero delay, as its `dispersion_sign`
    misfit: float = 0.0  # in radians rms
    doubt: Literal["depth", "sides"] | None = None  # what the mirrors left open

    def tables(self) -> dict[str, np.ndarray]:
        """Return a calibration's `klinear` and `dispersion`."""
        positions = even_positions(self.wavenumber)
        return {"klinear": positions, "dispersion": self.dispersion_at(positions)}

    def dispersion_at(self, positions: np.ndarray) -> np.ndarray:
        """Return a calibration's `dispersion`, for spectra that are resampled at these pixels."""
        phase = -np.interp(positions, np.arange(len(self.phase)), self.phase)
        return phase if positions[-1] > positions[0] else -phase


def fit_mirrors(
    mirrors: Sequence[Mirror], known: np.ndarray | None = None, sides: Sides = "auto"
) -> MirrorFit:
    """Find each pixel's wavenumber and dispersion, and each mirror's side of zero delay.

    Three depths settle the sides. Two fit either choice, and are taken to lie on opposite sides
    unless one side agrees better with `known`, or far better with a grating. One depth gives the
    dispersion if the wavenumber is known, and otherwise all of its chirp goes to the wavenumber.

    Parameters
    ----------
    mirrors : sequence of Mirror
        One or more.
    known : (samples,) array, optional
        Each pixel's wavenumber from elsewhere, rising and on any scale.
    sides : {"auto", "same", "opposite"}
        Whether the shallowest and the deepest mirror lie on one side of zero delay.

    Returns
    -------
    MirrorFit

    Raises
    ------
    FringelineError
        If the wavenumber that they give does not rise along the spectrum.
    """
    lines = _Lines(mirrors)
    same, opposite = lines.fit(1), lines.fit(-1)
    if sides != "auto":
        fit = same if sides == "same" else opposite
    elif same and opposite:
        fit = _likelier(lines, same, opposite, known)
    elif opposite and not lines.alike():
        fit = opposite
    else:
        fit = None
    fit = fit or lines.at_one_depth(known)
    steps = np.diff(fit.wavenumber)
    least = _LEAST_STEP * abs(np.average(steps, weights=lines.weights[1:]))
    if (steps[lines.weights[1:] > _LIT * lines.weights.max()] <= least).any():
        raise FringelineError(
            "The mirrors give no wavenumber that rises along the spectrum. Keep each clear of zero"
            " delay and of the greatest depth, and check --sides."
        )
    wavenumber = np.cumsum([0, *np.maximum(steps, least)])  # it may turn back where it is dark
    # A slope in the dispersion would only move the scan up or down.
    return replace(fit, wavenumber=wavenumber, phase=lines.rest(fit.phase, wavenumber))


def agree(mirrors: Sequence[Mirror]) -> bool:
    """Return whether one instrument explains these phases, as it does not a sample's surface."""
    lines = _Lines(mirrors)
    fits = filter(None, map(lines.fit, (1, -1)))
    return lines.alike() or any(fit.misfit < _HARMLESS_RAD for fit in fits)


class _Lines:
    """The mirrors' phases, as a slope for each and what bends away from it."""

    def __init__(self, mirrors: Sequence[Mirror]) -> None:
        samples = len(mirrors[0].phase)
        self.pixels = np.linspace(-1, 1, samples)
        shapes = [mirror.amplitude / mirror.amplitude.max() for mirror in mirrors]
        self.weights = np.mean(shapes, 0) * np.hanning(samples)
        self.weights /= np.linalg.norm(self.weights)
        phases = np.array([mirror.phase for mirror in mirrors])
        self.slopes = polynomial.polyfit(self.pixels, phases.T, 1, w=self.weights)[1]
        self.bends = np.array([self.rest(phase, self.pixels) for phase in phases])
        errors = np.sqrt([_LEAST_ERROR_RAD**2 + _PHASES * mirror.noise for mirror in mirrors])
        self.trust = 1 / errors / np.linalg.norm(1 / errors)
        self.deepest = np.pi * samples / 2  # the slope at the end of the depth range

    def rest(self, values: np.ndarray, along: np.ndarray) -> np.ndarray:
        """Return values less the straight line through them."""
        return values - polynomial.polyval(
            along, polynomial.polyfit(along, values, 1, w=self.weights)
        )

    def size(self, values: np.ndarray) -> np.ndarray:
        """Return the rms of each row, where the light is."""
        return np.linalg.norm(values * self.weights, axis=-1)

    def alike(self) -> bool:
        """Return whether mirrors at nearly one depth show no sign of lying on both sides."""
        return bool(self.size(self.bends - self.bends.mean(0)).max() < _HARMLESS_RAD)

    def has_third_depth(self) -> bool:
        from_ends = np.minimum(self.slopes - self.slopes.min(), self.slopes.max() - self.slopes)
        return bool(from_ends.max() > _LEAST_SPREAD * self.deepest)

    def fit(self, side: int) -> MirrorFit | None:
        """Fit with the deepest mirror on this side of the shallowest, unless they are too close."""
        ends = [self.slopes.argmin(), self.slopes.argmax()]
        pair = np.array([1, side])
        if ends[0] == ends[1] or np.ptp(pair * self.slopes[ends]) < _LEAST_SPREAD * self.deepest:
            return None
        line = polynomial.polyfit(pair * self.slopes[ends], pair[:, None] * self.bends[ends], 1)
        signs = np.where(self._off(line, 1) <= self._off(line, -1), 1, -1)
        signs[ends] = pair
        signs *= signs[0]
        line = polynomial.polyfit(signs * self.slopes, signs[:, None] * self.bends, 1, w=self.trust)
        misfit = float(np.linalg.norm(self._off(line, signs) * self.trust))
        return MirrorFit(self.pixels + line[1], line[0], signs, misfit)

    def _off(self, line: np.ndarray, signs: np.ndarray | int) -> np.ndarray:
        expected = np.reshape(signs, (-1, 1)) * line[0] + self.slopes[:, None] * line[1]
        return self.size(self.bends - expected)

    def at_one_depth(self, known: np.ndarray | None) -> MirrorFit:
        phase = self.slopes.mean() * self.pixels + self.bends.mean(0)
        signs = np.ones(len(self.slopes), int)
        if known is None:
            return MirrorFit(phase, 0 * phase, signs, doubt="depth")
        return MirrorFit(known, phase, signs, doubt="depth")


def _likelier(
    lines: _Lines, same: MirrorFit, opposite: MirrorFit, known: np.ndarray | None
) -> MirrorFit:
    """Return the choice of sides that the mirrors, or else the spectrometer, speak for."""
    better, other = sorted((same, opposite), key=lambda fit: fit.misfit)
    if len(lines.slopes) > 2 and other.misfit > _DECISIVE * better.misfit:
        return better
    if lines.deepest * lines.size(same.wavenumber - opposite.wavenumber) < _HARMLESS_RAD:
        return opposite
    if lines.has_third_depth():
        return better
    if known is not None:
        return min(same, opposite, key=lambda fit: lines.size(lines.rest(fit.wavenumber, known)))

    def unlike_a_grating(fit: MirrorFit) -> float:
        # With wavelengths even in x, the wavenumber k is a + b x + c k x.
        k, x = fit.wavenumber, lines.pixels
        terms = np.column_stack([np.ones_like(x), x, k * x]) * lines.weights[:, None]
        return float(np.linalg.lstsq(terms, k * lines.weights)[1].sum() ** 0.5)

    on_one_side = _LIKE_A_GRATING * unlike_a_grating(same) < unlike_a_grating(opposite)
    return replace(same if on_one_side else opposite, doubt="sides")
