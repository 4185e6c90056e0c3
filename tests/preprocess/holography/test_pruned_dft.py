import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fringeline.preprocess.holography.pruned_dft import PrunedDft


@given(st.integers(16, 400), st.integers(1, 200), st.integers(0, 399), st.integers(1, 16))
def test_it_equals_the_fft_at_its_bins(length, columns, start, count):
    image = np.random.default_rng(0).integers(0, 256, (length - 3, columns), dtype=np.uint8)
    bins, out = (start + np.arange(count)) % length, np.empty((count, columns), np.complex64)
    PrunedDft(length, bins)(image, 100.0, out, 0, columns)
    np.testing.assert_allclose(out, np.fft.fft(image - 100.0, length, axis=0)[bins], atol=0.02)
