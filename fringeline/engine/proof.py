"""Take a test frame through a GPU's dense path and through the CPU's, and compare the two."""

from functools import partial

import numpy as np

from fringeline.common.angles import polar, wrap
from fringeline.common.arrays import Float
from fringeline.engine.dense import DenseEngine
from fringeline.engine.families import Fen2n, Runner, WpdNet
from fringeline.preprocess.holography.aperture import Sideband
from fringeline.preprocess.holography.band_plan import Transform
from fringeline.preprocess.holography.demodulate import Demodulator
from fringeline.preprocess.holography.phase_noise import PhaseNoise, camera_variance, relative
from fringeline.preprocess.oct.calibration import Calibration
from fringeline.preprocess.oct.form import Stated, measure_form
from fringeline.preprocess.oct.reconstruct import Dense, Reconstructor
from fringeline.simulate import streams

LIMITS = {"rad": 0.01, "dB": 0.1}  # RMS; under the noise of any camera
# Neither fills its rounded grid. The band reaches an axis, so that the edges leak into it.
_HOLOGRAM, _SIDEBAND = (250, 301), Sideband((0.1, 0.27), 0.09)
_SPECTRA = 100, 240


def dense_errors(engine: DenseEngine) -> dict[str, float]:
    """Return the RMS by which an engine misses the CPU path, by unit; infinite for NaN.

    An OCT model's engine is given spectra, and any other's a hologram. The error is the larger of
    those before and after the network.
    """
    if engine.model.card.family == Fen2n.name:
        unit, misses = "dB", _scan_misses(engine)
    else:
        unit, misses = "rad", _phase_misses(engine)
    error = float(np.sqrt(np.mean(np.square(misses, dtype=float), (1, 2)).max()))
    return {unit: error if np.isfinite(error) else float("inf")}


def _phase_misses(engine: DenseEngine) -> Float:
    y, x = np.indices(_HOLOGRAM)
    bump = 6 * np.exp(-((y - 120) ** 2 + (x - 160) ** 2) / 4000) + 0.8 * (x > 220)
    fringes = np.cos(2 * np.pi * (_SIDEBAND.carrier[0] * y + _SIDEBAND.carrier[1] * x) + bump)
    light = 1500 + 2 * x + 300 * fringes + np.random.default_rng(0).normal(0, 250, _HOLOGRAM)
    hologram, demodulator = light.astype(np.uint16), Demodulator(_HOLOGRAM, _SIDEBAND)

    def through(transform: Transform | None, network: Runner) -> list[Float]:
        seen = demodulator(hologram, transform)
        amplitude, wrapped = polar(seen.field)
        if engine.form != "told":  # any other network is all that its probe has checked
            return [wrapped]
        variance = camera_variance(amplitude, seen.noise)
        noise = PhaseNoise(variance, demodulator.resolution, light=relative(amplitude))
        denoised = WpdNet.apply(network, wrapped, noise)
        return [wrapped, denoised.phase if denoised else wrapped * np.nan]

    return wrap(np.subtract(through(engine.demodulate, engine), through(None, engine.stand_in)))


def _scan_misses(engine: DenseEngine) -> Float:
    (spectra,) = streams.raw_spectra(_SPECTRA, 1)
    reconstruct = Reconstructor(_SPECTRA[1], Calibration(), None)

    def through(dense: Dense | None, network: Runner) -> list[Float]:
        scan = reconstruct(spectra, dense=dense).decibels
        denoised = Fen2n.apply(network, form.level(scan), form) if np.isfinite(scan).all() else None
        return [scan, scan * np.nan if denoised is None else denoised]

    form = measure_form(reconstruct(spectra).decibels, Stated("dB"))
    on_device = through(partial(engine.reconstruct, reconstruct), engine)
    return np.subtract(on_device, through(None, engine.stand_in))
