from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fringeline.modes.holo import _on_grid

SIDES = st.integers(16, 90).flatmap(lambda n: st.tuples(st.just(n), st.integers(2, n)))


@given(SIDES, SIDES, st.sampled_from([0.002, 0.05, 0.6]))
def test_each_missing_pixel_marks_the_nearest_result_pixel_and_no_other(down, across, share):
    camera, shape = zip(down, across, strict=True)
    missing, pitch = np.random.default_rng(0).random(camera) < share, np.divide(camera, shape)
    expected = np.zeros(shape, bool)
    for place in np.argwhere(missing):
        expected[tuple(np.minimum(np.rint(place / pitch).astype(int), np.subtract(shape, 1)))] = (
            True
        )
    found = _on_grid(missing, SimpleNamespace(shape=shape, pitch=pitch))
    np.testing.assert_array_equal(found, expected)
