import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from fringeline.preprocess.oct.running import running_mean, running_median


@given(st.integers(31, 200), st.integers(1, 17), st.integers(0, 30))
def test_they_equal_scipys(count, width, reach):
    values, rows = np.random.default_rng(0).normal(size=(count, width)).astype("f4"), 2 * reach + 1
    mean = ndimage.uniform_filter1d(values, rows, axis=0, mode="nearest")
    np.testing.assert_allclose(running_mean(values, rows), mean, atol=1e-5)
    median = ndimage.median_filter(values, (rows, 1), mode="mirror")
    np.testing.assert_array_equal(running_median(values, rows), median)
