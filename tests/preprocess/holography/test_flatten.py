import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from fringeline.common.angles import wrap
from fringeline.preprocess.holography.flatten import background, fit_background

Y, X = np.indices((150, 171)) - np.array([75, 85])[:, None, None]


def cells(rng, right=85):
    """Return the phase of cells that cover 40% of the frame, with centres left of `right`."""
    phase = np.zeros(X.shape)
    while (phase > 0).mean() < 0.4:
        away = np.hypot(Y - rng.uniform(-75, 75), X - rng.uniform(-85, right)) / rng.uniform(8, 18)
        phase = np.maximum(phase, 2 * np.clip(1 - away**2, 0, 1))
    return phase


def fitted(phase, order, amplitude=None):
    return background(phase.shape, fit_background(wrap(phase), order, amplitude))


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("right", [85, 0])
@pytest.mark.parametrize("seed", range(3))
def test_the_background_stays_at_zero_under_a_drifting_piston(seed, right, order):
    rng = np.random.default_rng(seed)
    sample = cells(rng, right)
    for piston in np.linspace(0, 6, 5):
        truth = piston + 0.4 * X - 0.1 * Y + (order - 1) * 1e-3 * (X * X + X * Y)
        noise = ndimage.gaussian_filter(rng.normal(0, 0.2, X.shape), 0.7)
        error = wrap(fitted(truth + sample + noise, order) - truth)
        assert abs(error[sample == 0].mean()) < 0.01
        assert abs(error[sample > 0].sum()) < 0.02 * sample.sum()


@pytest.mark.parametrize("dark", [0.03, np.nan])
def test_dark_and_missing_parts_do_not_count(dark):
    lit, truth = np.hypot(Y, X) < 45, 1 + 0.2 * X
    amplitude = np.where(lit, 1, dark).astype(np.float32)
    phase = np.where(lit, truth, -1 + 0.1 * Y + 0 * dark)
    assert np.abs(wrap(fitted(phase, 1, amplitude) - truth)).max() < 0.01


def test_a_gratings_flanks_are_not_taken_for_the_tilt():
    for seed in range(5):
        phase = np.sin(X / 3) + 0.1 * X + np.random.default_rng(seed).normal(0, 0.1, X.shape)
        assert fit_background(wrap(phase), 1)[2] == pytest.approx(0.1, abs=0.025)


def test_a_frame_with_nothing_to_fit_gives_zeros():
    assert not fit_background(np.full((20, 20), np.nan, np.float32), 2).any()
    assert not fit_background(wrap(X), 1, np.zeros(X.shape, np.float32)).any()


@settings(deadline=None, max_examples=50)
@given(
    st.integers(1, 300),
    st.integers(1, 300),
    st.sampled_from([1, 2]),
    st.lists(st.floats(-2.5, 2.5), min_size=3, max_size=3),
)
def test_any_plane_is_found(rows, columns, order, coefficients):
    plane = background((rows, columns), np.array(coefficients))
    assert np.abs(wrap(fitted(plane, order) - plane)).max() < 2e-3
