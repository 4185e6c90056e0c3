"""Weigh trial phase steps against a sample, and say how they should change.

Any steps fit three frames exactly, and a whole family of them fits four. So one principle is added
to least squares: the right steps leave no trace of the fringes in what they make of the light. That
is, neither in the fit's residual, nor in the mean a, nor in the amplitude b.
"""

import math
from dataclasses import dataclass

import numpy as np

from fringeline.preprocess.holography.step_sample import Sample, typical

FLICKER = 0.03  # RMS share of its power by which a source is expected to vary between frames
_DEGREE = 4  # of the polynomial in log a and log b: it follows a beam, and not yet one fringe
# No number of pixels averages these two away, so they bound what a scene can tell.
_ROUGH = 0.005  # share by which light may stray from that polynomial in step with the fringes
_ALIKE = 0.05  # share of the residual that may follow the fringes, as a camera's harmonics do
_DIM = 0.2  # of the typical amplitude: pixels count from here, and in full from twice this
_OUTLIER = 3.0  # mean absolute residuals, at which dust counts half: 95% efficient in normal noise
_TILES = 4  # along each side; errors within one may be alike, and so do not average out
_MOST_NOISE = 0.5  # share of what is known of any mix of the steps that may be mere noise
_TINY = 1e-12


def design(radians: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Return the (frames, 3) matrix that makes frames of a, b cos(phase) and b sin(phase)."""
    return gains[:, None] * np.stack([np.ones_like(radians), np.cos(radians), -np.sin(radians)], 1)


@dataclass(frozen=True)
class _Trace:
    """What is left in one place, and how the unknowns would change it."""

    left: np.ndarray  # (maps, pixels), scaled so that its square weighs it
    patterns: np.ndarray  # (patterns, pixels) that wrong unknowns would leave, in the same units
    slopes: np.ndarray  # (maps, patterns, unknowns): how much of each pattern each unknown leaves
    noise: np.ndarray  # (patterns, patterns): the part of their products that is noise
    # Noise that they share with what is left would pull towards the steps that pass least of it.
    bias: np.ndarray | float = 0.0

    def information(self, products: np.ndarray) -> np.ndarray:
        return (self.slopes.transpose(0, 2, 1) @ products @ self.slopes).sum(0)

    def pulls(self) -> np.ndarray:
        """Return each pixel's pull on the unknowns, as (unknowns, pixels)."""
        products = (self.left[:, None] * self.patterns).reshape(-1, self.left.shape[1])
        return np.einsum("iu,ip->up", self.slopes.reshape(len(products), -1), products)


class Light:
    """A sample, with the smooth maps that its light may be made of."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        y, x = (np.polynomial.legendre.legvander(place, _DEGREE).T for place in sample.places)
        self.smooth = np.concatenate([y[n] * x[: _DEGREE + 1 - n] for n in range(_DEGREE + 1)])
        row, column = np.minimum((sample.places + 1) / 2 * _TILES, _TILES - 1).astype(int)
        self.tiles = row * _TILES + column
        self.trust = np.ones(x.shape[1])  # low at what the last trial found to be outliers

    def unexplained(self, maps: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Return (maps, pixels) less their weighted least-squares fits by the smooth maps."""
        weighted = self.smooth * weight
        # einsum keeps BLAS out, whose idle threads would fight the pipeline's.
        products = np.einsum("ip,jp->ij", weighted, self.smooth)
        products += _TINY * np.trace(products) * np.eye(len(products))
        amounts = np.linalg.solve(products, np.einsum("ip,mp->im", weighted, maps))
        return maps - np.einsum("im,ip->mp", amounts, self.smooth)


class Trial:
    """One Gauss-Newton step from trial steps and gains.

    The unknowns are the steps after the first and then the logs of those frames' gains.

    Attributes
    ----------
    change : (unknowns,) array
        What to add to them.
    """

    def __init__(self, light: Light, radians: np.ndarray, gains: np.ndarray) -> None:
        sample, matrix = light.sample, design(radians, gains)
        inverse, spare = np.linalg.pinv(matrix), np.linalg.svd(matrix)[0][:, 3:].T
        parts, residual, moves = inverse @ sample.light, spare @ sample.light, _moves(matrix)
        amplitude = np.sqrt(parts[1] ** 2 + parts[2] ** 2)
        level = typical(amplitude) + sample.fine_noise
        self._light, self._depth = light, float(np.abs(parts[0]).mean()) / level
        self._mixing = inverse @ moves  # (unknowns, into, from): how the parts run into each other
        weight = np.clip(amplitude / (_DIM * level) - 1, _TINY, 1) * light.trust
        noise = math.sqrt(np.mean(residual**2)) if len(spare) else sample.fine_noise
        noise = max(noise, _ROUGH * level)
        scatter = noise**2 * inverse @ inverse.T  # the parts' covariance
        white = min(sample.fine_noise / noise, 1) ** 2  # the rest of it may be harmonics
        self._traces = self._in_light(
            parts, np.maximum(amplitude, _DIM * level), weight, scatter, white
        )
        if len(spare):
            root = np.sqrt(weight / (1 + weight.sum() * _ALIKE**2)) / noise
            slopes = (spare @ moves).transpose(1, 2, 0)
            self._traces.append(
                _Trace(residual * root, parts * root, slopes, scatter * (root**2).sum())
            )
        known = sum(t.information(t.patterns @ t.patterns.T) for t in self._traces)
        pull = sum(np.tensordot(t.left @ t.patterns.T - t.bias, t.slopes, 2) for t in self._traces)
        self._steps, others = slice(radians.size - 1), slice(radians.size - 1, None)
        # Under about two fringes, some flicker looks like uneven light. It is then taken as none.
        prior = (np.eye(radians.size) - 1 / radians.size)[1:] / FLICKER**2
        self._known = known + _TINY * (np.trace(known) + 1) * np.eye(len(moves))
        self._known[others, others] += prior[:, 1:]
        held = np.append(np.zeros(len(prior)), prior @ np.log(gains))
        self.change = np.linalg.solve(self._known, pull - held)

    def phase_error(self, covariance: np.ndarray) -> float:
        """Return the RMS phase error, in radians, that such errors in the unknowns would cause."""
        ripples = np.array([[1], [1], [self._depth], [self._depth]]) * _ripples(self._mixing)
        return math.sqrt(max(np.trace(ripples @ covariance @ ripples.T), 0) / 2)

    def least_error(self) -> float:
        """Return the likely phase error from steps and gains together, if the model holds."""
        return self.phase_error(np.linalg.inv(self._known))

    def doubt(self) -> tuple[float, float, float]:
        """Return the phase errors from the fitted steps, from local mismatch and from noise alone.

        The first is infinite if the scene cannot tell them. The second is the RMS by which the
        tiles disagree beyond chance, as they do when the sample tilts between frames.
        """
        steps = self._steps
        spread = np.zeros_like(self._known)
        spread[steps, steps] = np.linalg.inv(self._known[steps, steps])
        noise = sum(t.information(t.noise) for t in self._traces)
        share = float(np.linalg.eigvals(spread @ noise).real.max())
        if not share < _MOST_NOISE:
            return math.inf, 0.0, 0.0
        pulls = np.einsum("vu,up->vp", spread, sum(t.pulls() for t in self._traces))
        pulls -= pulls.mean(1, keepdims=True)
        by_tile = np.stack([np.bincount(self._light.tiles, pull) for pull in pulls])
        alike, apart = self.phase_error(by_tile @ by_tile.T), self.phase_error(pulls @ pulls.T)
        local = _TILES * math.sqrt(max(alike**2 - 2 * apart**2, 0))  # chance seldom doubles it
        return max(alike, self.phase_error(spread)) / (1 - share), local, apart / (1 - share)

    def _in_light(
        self,
        parts: np.ndarray,
        b: np.ndarray,
        weight: np.ndarray,
        scatter: np.ndarray,
        white: float,
    ) -> list[_Trace]:
        """Return the traces of the fringes in log a and log b, and judge the outliers anew."""
        a = np.maximum(parts[0], b / 2)  # frames may come with their mean taken off
        wave, ratio, total = parts[1:] / b, parts[0] / b, weight.sum()
        double = wave[0] ** 2 - wave[1] ** 2, 2 * wave[0] * wave[1]
        maps = np.stack([np.log(a), *parts[1:] / a, np.log(b), *double, *ratio * wave])
        maps = self._light.unexplained(maps, weight)
        sizes = np.abs(maps[[0, 3]])
        usual = (sizes * weight).sum(1, keepdims=True) / total + _ROUGH
        self._light.trust = 1 / (1 + np.square(sizes / (_OUTLIER * usual)).mean(0))
        maps *= np.sqrt(weight)

        def trace(
            rough: np.ndarray, slopes: list[np.ndarray], noise: np.ndarray, bias: np.ndarray
        ) -> _Trace:
            variance = np.square(rough[0]).sum() / total + total * _ROUGH**2
            rough = rough / math.sqrt(variance)
            return _Trace(
                rough[:1], rough[1:], np.array([slopes]), noise / variance, white * bias / variance
            )

        felt = weight * self._light.trust  # noise lowers its own pixel's weight, and so counts less
        per_a, per_b = felt / a**2, felt / b**2
        turning = per_b * (scatter[1, 1] + scatter[2, 2]) / 2  # the phase's variance
        oval = np.array([(scatter[1, 1] - scatter[2, 2]) / 2, scatter[1, 2]]) * per_b.sum() / 2
        return [
            trace(
                maps[:3],
                list(self._mixing.T[1:, 0]),
                scatter[1:, 1:] * per_a.sum(),
                scatter[0, 1:] * per_a.sum() - scatter[0, 0] * parts[1:] @ (per_a / a),
            ),
            trace(
                maps[3:],
                _ripples(self._mixing),
                np.diag([2 * turning.sum()] * 2 + [(turning * ratio**2).sum()] * 2),
                np.append(oval, wave @ (per_b * (scatter[0, 1:] @ wave) - turning * ratio)),
            ),
        ]


def _ripples(mixing: np.ndarray) -> list[np.ndarray]:
    """Return each unknown's ripples in the field: two at twice the phase, then two times a/b."""
    m = mixing.T
    return [(m[1, 1] - m[2, 2]) / 2, (m[1, 2] + m[2, 1]) / 2, m[0, 1], m[0, 2]]


def _moves(matrix: np.ndarray) -> np.ndarray:
    """Return the design's derivative by each unknown, as (unknowns, frames, 3)."""
    turned = matrix @ np.array([[0, 0, 0], [0, 0, -1], [0, 1, 0]])
    each = np.eye(len(matrix))[1:, :, None]
    return np.concatenate([each * turned, each * matrix])
