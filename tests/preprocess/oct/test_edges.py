import numpy as np
from scipy import ndimage

from fringeline.preprocess.oct.edges import restore_edges


def test_a_rounded_surface_is_steepened_and_even_ground_gains_no_noise(rng):
    truth = np.zeros((100, 480), np.float32)
    truth[50:] = 150
    rounded = ndimage.gaussian_filter1d(truth, 1.5, axis=0)
    restored = restore_edges(rounded, truth + rng.normal(0, 25, truth.shape).astype("f4"), 25)
    assert np.diff(restored.mean(1)).max() > 130 > 50 > np.diff(rounded.mean(1)).max()
    assert np.abs(restored[:40]).max() < 0.01
