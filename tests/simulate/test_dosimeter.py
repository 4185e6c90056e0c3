import numpy as np
import pytest
from scipy import stats

from fringeline.simulate import dosimeter


def test_the_speckle_follows_the_rayleigh_law(rng):
    independent = dosimeter.rayleigh(rng, (1024, 1024))[::9, ::9].ravel()
    assert stats.kstest(independent, stats.rayleigh.cdf).statistic < 0.015


@pytest.mark.parametrize("mu", [0, 0.5, 0.9])
def test_decorrelation_follows_equation_6(mu, rng):
    error = dosimeter.measure(rng, np.zeros((1024, 1024), np.float32), 4.5, mu)[0]
    density, edges = np.histogram(error, 41, (-np.pi, np.pi), density=True)
    beta = mu * np.cos((edges[1:] + edges[:-1]) / 2)
    shape = beta * np.arcsin(beta) + np.pi * beta / 2 + np.sqrt(1 - beta**2)
    expected = (1 - mu**2) / (2 * np.pi) * (1 - beta**2) ** -1.5 * shape
    np.testing.assert_allclose(density, expected, rtol=0.05, atol=0.01)


def test_a_dose_has_its_peak_and_a_dead_disc_its_area(rng):
    phase = dosimeter.dose(rng, peak=2)
    assert np.abs(phase).max() == pytest.approx(2)
    dead = dosimeter.with_dead_disc(np.ones_like(phase), (350, 350)) == 0
    assert dead.sum() == pytest.approx(np.pi * 50**2, rel=0.01)
