"""The dense work of the reconstruction, against the matrix that describes it."""

import numpy as np
import pytest

from fringeline.preprocess.oct.calibration import Calibration
from fringeline.preprocess.oct.reconstruct import LEAST_POWER, Reconstructor, Transform
from fringeline.simulate.spectrometer import Spectrometer


@pytest.mark.parametrize(
    ("samples", "sign", "transform"),
    [(512, 1, Transform()), (480, -1, Transform("tukey", 2, (30, 301)))],
)
def test_the_matrix_gives_what_the_cpu_gives(samples, sign, transform):
    system = Spectrometer(samples)
    ripple = np.random.default_rng(1).normal(0, 20, samples)
    spectra = (system.tissue(np.random.default_rng(0), 40, 70) + ripple + 100).astype(np.uint16)
    calibration = Calibration(
        format=2, wavelengths_nm=system.wavelengths_nm.tolist(), dispersion_polynomial=[0, -9, 9]
    )
    reconstruct = Reconstructor(samples, calibration, None, transform)

    def by_matrix(counts, dark, fixed, dispersion_sign, with_field):
        assert counts is spectra
        field = reconstruct.matrix(dispersion_sign) @ (counts - dark).T - fixed[:, None]
        return 10 * np.log10(abs(field) ** 2 + LEAST_POWER), field

    own, other = (reconstruct(spectra, sign, True, True, dense) for dense in (None, by_matrix))
    assert own.fixed.any()
    np.testing.assert_allclose(own.field, other.field, atol=1e-4)
    np.testing.assert_allclose(own.decibels, other.decibels, atol=0.1)
