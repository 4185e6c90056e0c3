"""Make an OCT calibration from the spectra of mirrors or of a sample, and say how good it is."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fringeline.common.arrays import Float
from fringeline.common.errors import FringelineError
from fringeline.preprocess.oct.calibration import Calibration
from fringeline.preprocess.oct.mirror_fit import MirrorFit, Sides, agree, fit_mirrors
from fringeline.preprocess.oct.mirror_fringes import Mirror, find_mirrors
from fringeline.preprocess.oct.point_spread import Peak, peak_of, profile, transform_limit
from fringeline.preprocess.oct.reconstruct import Reconstructor, some_spectra
from fringeline.preprocess.oct.sharpness import Judge, find_dispersion

log = logging.getLogger(__name__)
_FEWEST_SAMPLES = 128  # two for each phase that a mirror gives
_SHARPENED = 256  # A-scans of a sample, or up to twice as many
_WIDER = 1.1  # times another width, from which a peak counts as wider
_DOUBTS = {
    "depth": "A mirror at one depth cannot tell the wavenumber from the dispersion, so this"
    " calibration may hold only near that depth. Add a mirror beyond zero delay, or two more"
    " depths.",
    "sides": "Two depths cannot show their sides of zero delay, and were taken to lie on {}. If"
    " they do not, other depths will be blurred: give --sides {}, or add a third depth.",
}


@dataclass(frozen=True)
class MirrorReport:
    """One mirror without and with the calibration."""

    name: str
    sign: int
    profiles: tuple[np.ndarray, np.ndarray]  # in dB
    before: Peak
    after: Peak
    limit: float  # the transform limit of its width, in bins


@dataclass(frozen=True)
class SampleReport:
    """A sample without and with the calibration."""

    scans: tuple[Float, Float]  # in dB
    gain: float  # in sharpness


@dataclass(frozen=True)
class Outcome:
    """A new calibration, with what it does to the spectra that it was made from."""

    calibration: Calibration
    samples: int
    mirrors: tuple[MirrorReport, ...] = ()
    sample: SampleReport | None = None

    @property
    def bin_um(self) -> float | None:
        """The depth in air that one bin spans, if the wavelengths are known."""
        light = self.calibration.wavenumbers(self.samples)
        return light.row_um(self.samples) if light else None


def calibrate(
    files: Mapping[str, Float], start: Calibration | None = None, sides: Sides = "auto"
) -> Outcome:
    """Make a calibration. Whatever is doubtful about it is logged as a warning.

    Parameters
    ----------
    files : mapping of str to (A-scans, samples) float32 array
        Finite raw spectra in counts, by name. If none shows a mirror, they are a sample's, and give
        only the dispersion.
    start : Calibration, optional
        What is known already. Its dark spectra and wavelengths are kept, and so is its resampling
        unless the mirrors give one.
    sides : {"auto", "same", "opposite"}
        Whether the shallowest and the deepest mirror lie on one side of zero delay.

    Returns
    -------
    Outcome

    Raises
    ------
    FringelineError
        If the spectra differ in length, show neither mirrors nor a sample, or would get worse.
    """
    start = start or Calibration()
    if len(lengths := {spectra.shape[1] for spectra in files.values()}) > 1:
        each = ", ".join(f"{name} has {spectra.shape[1]}" for name, spectra in files.items())
        raise FringelineError(f"The spectra differ in their number of samples: {each}.")
    if (samples := lengths.pop()) < _FEWEST_SAMPLES:
        raise FringelineError(
            f"Calibrating needs {_FEWEST_SAMPLES} samples or more, not {samples}."
        )
    start.check_fits(samples)
    if start.resamples or start.dispersive:
        judge = Judge(samples, start, None)
        if worse := [name for name, spectra in files.items() if judge(spectra).worse]:
            log.warning("The calibration that was given makes %s worse.", ", ".join(worse))
    spectra = np.concatenate(list(files.values()))
    names = np.repeat(list(files), [len(each) for each in files.values()])
    mirrors, used = find_mirrors(spectra, start.dark(samples))

    def shows_mirrors(name: str) -> bool:
        """Some A-scans of a sample have one bright surface and little else."""
        own = [mirror for mirror in mirrors if names[mirror.source] == name]
        return bool(used[names == name].mean() > 0.5) and (len(own) < 3 or agree(own))

    shown = list(filter(shows_mirrors, files))
    if not shown:
        return _from_sample(some_spectra(spectra, _SHARPENED), start)
    for name in files:
        if name not in shown:
            log.warning("%s shows no lone mirror clear of zero delay, and is left out.", name)
    mirrors = [mirror for mirror in mirrors if names[mirror.source] in shown]
    calibration, fit = _from_mirrors(mirrors, start, sides)
    reports = tuple(
        _report(str(names[mirror.source]), mirror, int(sign), calibration)
        for mirror, sign in zip(mirrors, fit.signs, strict=True)
    )
    _check(reports)
    return Outcome(calibration, samples, reports)


def with_wavelengths(outcome: Outcome, first_nm: float, last_nm: float) -> Calibration:
    """Return an outcome's calibration with wavelengths, from those of the first and last pixel."""
    share = _wavenumbers(outcome.calibration, outcome.samples)
    share = (share - share[0]) / np.ptp(share)
    wavelengths = 1 / ((1 - share) / first_nm + share / last_nm)
    return outcome.calibration.having(wavelengths_nm=wavelengths)


def _wavenumbers(calibration: Calibration, samples: int) -> np.ndarray:
    """Return each pixel's wavenumber, rising and on any scale."""
    from scipy.interpolate import make_interp_spline

    positions, places = np.unique(calibration.positions(samples), return_index=True)
    wavenumbers = make_interp_spline(positions, places, 1)(np.arange(samples))
    return wavenumbers * np.sign(places[-1] - places[0])


def _from_mirrors(
    mirrors: list[Mirror], start: Calibration, sides: Sides
) -> tuple[Calibration, MirrorFit]:
    samples = len(mirrors[0].phase)
    fit = fit_mirrors(mirrors, _wavenumbers(start, samples) if start.resamples else None, sides)
    if fit.doubt == "depth" and start.resamples:
        return start.having(dispersion=fit.dispersion_at(start.positions(samples))), fit
    if fit.doubt:
        taken = ("opposite sides", "same") if np.ptp(fit.signs) else ("one side", "opposite")
        log.warning(_DOUBTS[fit.doubt].format(*taken))
    return start.having(**fit.tables()), fit


def _report(name: str, mirror: Mirror, sign: int, calibration: Calibration) -> MirrorReport:
    samples = len(mirror.phase)
    before = profile(mirror.spectra, calibration.uncorrected())
    after = profile(mirror.spectra, calibration, sign)
    # From half of its depth on, the line at zero delay is not taken for the mirror.
    depth = np.average(np.diff(mirror.phase), weights=mirror.amplitude[1:]) * samples / (2 * np.pi)
    limit = transform_limit(mirror.amplitude, calibration.positions(samples))
    peaks = peak_of(before, depth / 2), peak_of(after, depth / 2)
    return MirrorReport(name, sign, (before, after), *peaks, limit)


def _check(reports: tuple[MirrorReport, ...]) -> None:
    for each in reports:
        width = each.after.width
        if width <= _WIDER * each.limit:
            continue
        if width > _WIDER * each.before.width and each.after.decibels < each.before.decibels:
            raise FringelineError(
                f"The calibration would make {each.name} worse, {width:.2f} bins wide in place of"
                f" {each.before.width:.2f}. Are all the spectra from one instrument?"
            )
        log.warning(
            "%s stays %.0f%% wider than its transform limit. It may be saturated, too near either"
            " end of the depth range, or from another instrument.",
            each.name,
            100 * (width / each.limit - 1),
        )


def _from_sample(spectra: Float, start: Calibration) -> Outcome:
    samples, plain = spectra.shape[1], start.having(dispersion=None)
    found = len(spectra) > 1 and find_dispersion(Reconstructor(samples, plain, None), spectra)
    if not found:
        raise FringelineError(
            "These spectra show no lone mirror clear of zero delay, and no dispersion makes them"
            " sharper. Give a mirror's spectra, or a B-scan of a sample with a bright surface."
        )
    calibration = start.having(dispersion=found[0])
    if Judge(samples, calibration, None)(spectra, 1).worse:
        raise FringelineError(
            "The scan is sharper without any calibration than with the given resampling and the"
            " best dispersion. A vendor's chirp table belongs under the key chirp."
        )
    if not start.resamples:
        log.warning(
            "A sample gives only the dispersion. Unless the spectra are even in wavenumber, that"
            " holds only near the sample's depth: give mirrors, or wavelengths with --calibration."
        )
    before, after = (
        Reconstructor(samples, each, None)(spectra).decibels for each in (plain, calibration)
    )
    return Outcome(calibration, samples, sample=SampleReport((before, after), found[1]))
