"""Judge a calibration by how sharp it makes a scan, and find the dispersion that does so best."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy import fft

from fringeline.common.arrays import Complex, Float
from fringeline.common.compiled import inner_loop
from fringeline.preprocess.oct.calibration import Calibration
from fringeline.preprocess.oct.fixed_pattern import beneath_zero_delay, find_fixed_pattern
from fringeline.preprocess.oct.reconstruct import (
    FEWEST_FOR_PATTERN,
    LEAST_POWER,
    Reconstructor,
    Transform,
    some_spectra,
)

_ZOOM = 2  # with this padding, the sum of squared powers is the same wherever a peak falls
_JUDGED = 64  # A-scans, or up to twice as many
_SIGN_RATIO = 1.05  # of sharpness, by which one sign must win
_WORSE_RATIO = 1.2  # resampling alone moves the window on the source, and so changes it by 10%
_SIGMAS = 3  # standard errors over the A-scans, by which one scan must be the sharper
_WIDEST_BLUR = 1 / 8  # of the depth range, to either side, that the search for dispersion tries
_COARSE_LINES = 32  # A-scans on which the coarse search runs
_COARSE_RAD = 1.5  # of Legendre's second polynomial; a peak stays half as sharp within this


class Verdict(NamedTuple):
    """What a frame shows of a calibration."""

    sign: int | None  # of the dispersion, if it was open and one is the sharper
    worse: bool  # the scan is sharper without the calibration, or without its dispersion


class Judge:
    """Compare the scans that a calibration gives with those that less of it would give.

    Parameters
    ----------
    samples, calibration, background
        As for `Reconstructor`.
    """

    def __init__(self, samples: int, calibration: Calibration, background: Float | None) -> None:
        lesser = [calibration.uncorrected()]
        if calibration.dispersive and calibration.resamples:
            lesser.append(calibration.having(dispersion=None))
        self._dispersive = calibration.dispersive
        self._own, *self._lesser = (
            Reconstructor(samples, each, background, Transform(zero_padding=_ZOOM))
            for each in (calibration, *lesser)
        )

    def __call__(self, spectra: Float, sign: int | None = None, held: int | None = None) -> Verdict:
        """Judge the calibration on one frame.

        Parameters
        ----------
        spectra : (A-scans, samples) float32 array
            The raw spectra, in counts.
        sign : {1, -1}, optional
            The dispersion's sign, if it is not open.
        held : {1, -1}, optional
            The sign that earlier frames showed. The other must win by more than chance, since a
            change shows as a step between the B-scans of a volume.

        Returns
        -------
        Verdict
        """
        some = some_spectra(spectra, _JUDGED)

        def measure(reconstruct: Reconstructor, sign: int) -> np.ndarray:
            return _sharpness(*reconstruct.field(some, sign))

        if not len(some):
            return Verdict(None, False)
        with np.errstate(all="ignore"):
            own, found = measure(self._own, sign or 1), None
            if self._dispersive and not sign:
                other = measure(self._own, -1)
                ratio = own.sum() / other.sum()
                found = 1 if ratio > _SIGN_RATIO else -1 if ratio < 1 / _SIGN_RATIO else None
                own, other = (other, own) if ratio < 1 else (own, other)
                if held and found != held and not _is_sharper(own, other, _SIGN_RATIO):
                    found = None
            worse = any(_is_sharper(measure(less, 1), own, _WORSE_RATIO) for less in self._lesser)
        return Verdict(found, worse)


def find_dispersion(reconstruct: Reconstructor, spectra: Float) -> tuple[np.ndarray, float] | None:
    """Find the dispersion of second and third order that makes a sample's scan sharpest.

    Parameters
    ----------
    reconstruct : Reconstructor
        With all corrections but the dispersion.
    spectra : (A-scans, samples) float32 array
        Two or more finite spectra of a sample, in counts.

    Returns
    -------
    phase : (samples,) array
        The calibration's `dispersion`, in radians. None is returned in place of both values unless
        what each half of the A-scans gives sharpens the other half.
    gain : float
        The sharpness with it over that without.
    """
    fringes = reconstruct.fringes(spectra)
    samples, count = fringes.shape
    depths = fft.fft(fringes, axis=0)
    if count >= FEWEST_FOR_PATTERN:
        depths[: samples // 2] -= find_fixed_pattern(depths[: samples // 2])[:, None]
    # The line at zero delay and the mirror image would be smeared over the sample.
    depths[: beneath_zero_delay(samples // 2).start] = depths[samples // 2 :] = 0
    fringes = np.ascontiguousarray(fft.ifft(depths, axis=0).T / (np.abs(depths).max() or 1))
    first, second = np.array_split(fringes, 2)
    crossed = [_with(first, _sharpest(second)), _with(second, _sharpest(first))]
    before = _with(fringes, np.zeros(samples))
    if not _is_sharper(np.concatenate(crossed), before, 1):
        return None
    phase = _sharpest(fringes)
    return phase, float(_with(fringes, phase).sum() / before.sum())


def _sharpest(fringes: Complex) -> np.ndarray:
    from scipy import optimize  # here, since a pipeline does without it

    samples = fringes.shape[1]
    terms = legendre.legvander(np.linspace(-1, 1, samples), 3)[:, 2:]

    def cost(weights: np.ndarray, lines: Complex) -> float:
        return float(-np.log(_with(lines, terms @ weights).sum() + np.finfo(float).tiny))

    reach = _WIDEST_BLUR * samples / 2 * np.pi / 3  # a weight of 1 rad blurs by 3 / pi bins
    tried = [np.array([weight, 0]) for weight in np.arange(-reach, reach, _COARSE_RAD)]
    few = fringes[:: max(1, len(fringes) // _COARSE_LINES)]
    start = min(tried, key=lambda weights: cost(weights, few))
    simplex = start + _COARSE_RAD * np.array([(0, 0), (1, 0), (0, 1)])
    options = {"initial_simplex": simplex, "xatol": 0.02, "fatol": np.inf}
    return terms @ optimize.minimize(cost, start, (fringes,), "Nelder-Mead", options=options).x


def _with(fringes: Complex, phase: np.ndarray) -> np.ndarray:
    """Return the sharpness that each row of one-sided fringes has with this phase added."""
    field = fft.fft(fringes * np.exp(1j * phase).astype(np.complex64), _ZOOM * len(phase))
    return ((field.real**2 + field.imag**2).astype(float) ** 2).sum(1)


def _sharpness(field: Complex, fixed: Complex) -> np.ndarray:
    """Return each A-scan's sum of squared powers, for a scan whose own power sums to 1."""
    powers, squares = np.zeros((2, field.shape[1]))
    deep = beneath_zero_delay(len(field))
    _sum_powers(field[deep].view(np.float32), fixed[deep], powers, squares)
    return np.asarray(squares / powers.sum() ** 2)


@inner_loop
def _sum_powers(field: Float, fixed: Complex, powers: np.ndarray, squares: np.ndarray) -> None:
    for y in range(len(field)):
        row, shared = field[y], fixed[y]
        for x in range(powers.size):
            re, im = np.float64(row[2 * x] - shared.real), np.float64(row[2 * x + 1] - shared.imag)
            power = re * re + im * im + LEAST_POWER
            powers[x] += power
            squares[x] += power * power


def _is_sharper(one: np.ndarray, other: np.ndarray, ratio: float) -> bool:
    """Return whether A-scans are sharper in one scan by this ratio, and by more than chance."""
    gains = (one - other) / (one + other + np.finfo(float).tiny)
    error = gains.std() / np.sqrt(max(len(gains) - 1, 1))
    return bool(one.sum() > ratio * other.sum() and gains.mean() > _SIGMAS * error)
