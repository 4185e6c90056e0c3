import numpy as np

from fringeline.common.angles import phasor, polar, wrap


def test_polar_matches_numpy_at_every_angle_and_scale(rng):
    field = np.exp(1j * rng.uniform(-np.pi, np.pi, 20_000)) * 10 ** rng.uniform(-12, 12, 20_000)
    modulus, angle = polar(field)
    np.testing.assert_allclose(angle, np.angle(field), atol=1e-6)
    np.testing.assert_allclose(modulus, np.abs(field), rtol=1e-6)


def test_wrap_changes_by_whole_turns_and_keeps_nan():
    wrapped = wrap(np.array([0.5, 0.5 + 4 * np.pi, -7, np.nan]))
    np.testing.assert_allclose(wrapped, [0.5, 0.5, 2 * np.pi - 7, np.nan], atol=1e-5)


def test_a_missing_pixel_has_a_zero_phasor():
    np.testing.assert_allclose(phasor(np.array([np.pi / 2, np.nan])), [1j, 0], atol=1e-6)
