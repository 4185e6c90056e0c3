import numpy as np

from fringeline.viewer.state import Levels


def test_levels_hold_still_under_noise_and_follow_a_real_change(rng):
    levels = Levels(0.5)
    ranges = {levels.update(rng.normal(0, 1, (100, 100))) for _ in range(20)}
    assert len(ranges) == 1
    low, high = levels.update(rng.normal(50, 1, (100, 100)))
    assert 45 < low < high < 55


def test_levels_are_finite_and_apart_for_nan_and_constant_frames():
    for value in (np.nan, 0, 1e9, np.inf):
        low, high = Levels(0.5).update(np.full((9, 9), value, np.float32))
        assert np.isfinite([low, high]).all()
        assert np.float32(high) > np.float32(low)
