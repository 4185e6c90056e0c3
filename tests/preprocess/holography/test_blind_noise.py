import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from support import rms

from fringeline.common.angles import wrap
from fringeline.preprocess.holography.bands import phase_bands
from fringeline.preprocess.holography.blind_noise import estimate_noise
from fringeline.preprocess.holography.phase_noise import (
    LEAST,
    RANDOM,
    speckle_grain,
    speckle_variance,
)
from fringeline.simulate import noise, surfaces
from fringeline.simulate.fields import speckle_field

SHAPE = 256, 256


def estimate(phase):
    return estimate_noise(phase := wrap(phase), phase_bands(phase, 4, spreads=False))


def level(found):
    return found.variance.mean() ** 0.5


@pytest.mark.parametrize("surface", [surfaces.curved, surfaces.caps, surfaces.steps])
@pytest.mark.parametrize("sigma", [0.05, 0.5, 1.1])
def test_white_noise_is_read_beside_any_sample(surface, sigma, rng):
    found = estimate(noise.gaussian(rng, surface(rng), sigma))
    assert (level(found), found.spiky) == (pytest.approx(sigma, rel=0.12), False)


@pytest.mark.parametrize(("mu", "grain"), [(0.98, 1.5), (0.9, 2), (0.7, 3), (0.9, 5)])
def test_decorrelation_is_known_by_its_spikes(mu, grain, rng):
    clean = surfaces.caps(rng)
    found = estimate(noisy := noise.decorrelation(rng, clean, mu, grain))
    assert (level(found), found.spiky) == (pytest.approx(rms(wrap(noisy - clean)), rel=0.2), True)
    assert found.grain == pytest.approx(grain, rel=0.3)


@pytest.mark.parametrize("surface", [surfaces.planar, surfaces.curved])
@pytest.mark.parametrize("grain", [1, 1.4, 2.2])
def test_noise_that_an_aperture_cut_off_is_known_by_its_spectrum(surface, grain, rng):
    found = estimate(noise.demodulation(rng, surface(rng), 0.1, grain))
    assert level(found) == pytest.approx(0.1, rel=0.2)


@pytest.mark.parametrize(
    ("kind", "strength", "grain"),
    [
        (noise.demodulation, 0.6, 1.3),
        (noise.demodulation, 1.2, 1.3),
        (noise.demodulation, 0.7, 3),
        (noise.decorrelation, 0.7, 7),
    ],
)
def test_noise_that_outweighs_its_field_is_known_by_its_vortices(kind, strength, grain, rng):
    clean = surfaces.curved(rng)
    found = estimate(noisy := kind(rng, clean, strength, grain))
    assert level(found) == pytest.approx(rms(wrap(noisy - clean)), rel=0.2)


def test_a_dark_surround_makes_no_noise_of_the_texture_in_a_pupil(rng):
    texture = ndimage.gaussian_filter(rng.standard_normal(SHAPE), 2)
    phase = np.angle(speckle_field(rng, SHAPE, 3))
    phase[64:192, 64:192] = 0.3 * texture[64:192, 64:192] / texture.std()
    assert estimate(phase).variance[88:168, 88:168].max() < 0.03**2


@pytest.mark.parametrize("scale_px", [1, 1.5, 2, 3, 5])
def test_smooth_texture_and_its_contours_are_no_noise(scale_px, rng):
    texture = ndimage.gaussian_filter(rng.standard_normal(SHAPE), scale_px)
    assert level(estimate(0.4 * texture / texture.std())) < 0.04
    assert not estimate(2.0 * (texture > 0)).spiky


def test_the_level_is_local_and_ignores_missing_pixels(rng):
    phase = rng.normal(0, np.where(np.arange(256) < 128, 0.05, 0.5), SHAPE)
    phase[100:180] = phase[rng.random(SHAPE) < 0.01] = np.nan
    sigma = estimate(phase).variance[:100] ** 0.5
    assert [sigma[:, :100].mean(), sigma[:, 156:].mean()] == pytest.approx([0.05, 0.5], rel=0.1)


@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from([0, 0.1, 3]), st.floats(0, 1))
def test_any_frame_gets_a_usable_variance(rows, columns, sigma, missing):
    rng = np.random.default_rng(rows)
    phase = np.where(rng.random((rows, columns)) < missing, np.nan, rng.normal(0, sigma, (rows, 1)))
    found = estimate(phase + rng.normal(0, sigma, phase.shape))
    assert found.variance.shape == phase.shape
    assert LEAST <= found.variance.min() <= found.variance.max() <= RANDOM
    assert 1 <= found.grain <= 8


@pytest.mark.parametrize(("mu", "grain"), [(0.995, 1.2), (0.9, 2), (0.7, 4)])
def test_two_speckle_fields_amplitudes_tell_the_noise_between_their_phases(mu, grain, rng):
    a, b = (speckle_field(rng, SHAPE, grain) for _ in range(2))
    b = 30 * (mu * a + (1 - mu**2) ** 0.5 * b)
    assert speckle_grain(abs(a)) == pytest.approx(grain, rel=0.25)
    variance, error = speckle_variance(abs(a), abs(b), grain), np.angle(b * a.conj())
    bright = abs(a * b) > np.median(abs(a * b))
    assert rms((error / variance**0.5)[bright]) == pytest.approx(1, abs=0.15)
