import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from support import rms

from fringeline.common.angles import wrap
from fringeline.common.smoothing import local_mean
from fringeline.preprocess.holography.give_back import give_back
from fringeline.preprocess.holography.phase_noise import PhaseNoise


@pytest.mark.parametrize(("detail", "most"), [(0, 0.15), (1, 0.9), (3, 1), (30, 1.01)])
def test_a_denoiser_that_erases_all_ends_no_worse_than_none(detail, most, rng):
    sigma = np.linspace(0.01, 0.03, 200, dtype=np.float32) * np.ones((200, 1), np.float32)
    truth = detail * sigma * rng.standard_normal(sigma.shape)
    noisy = wrap(3 + truth + sigma * rng.standard_normal(sigma.shape))
    restored = give_back(noisy, np.full_like(noisy, 3), PhaseNoise(sigma**2)).phase
    assert rms(wrap(restored - 3 - truth)) < most * rms(sigma)


@given(st.integers(1, 20), st.integers(1, 20))
def test_local_means_are_those_of_scipy_at_any_size(rows, columns):
    image = np.random.default_rng(rows).random((rows, columns), np.float32)
    once = ndimage.uniform_filter(image, 3, mode="nearest")
    np.testing.assert_allclose(local_mean(image, 1), once, atol=1e-6)
    taps = np.kron(np.ones((3, 3)), np.pad([[1]], (0, 2)))[:7, :7] / 9
    twice = ndimage.correlate(once, taps, mode="nearest")
    np.testing.assert_allclose(local_mean(image, 1, 3), twice, atol=1e-6)
