import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import rms

from fringeline.preprocess.oct.notch import find_patterns, notch
from fringeline.simulate.oct_scores import DEVICES, unseen_scans

SCAN = next(unseen_scans(DEVICES["retina, fine grain"], 1, (301, 420)))[0]
Y, X = np.indices(SCAN.shape)


def wave(row, column):
    return (15 * np.cos(2 * np.pi * (row * Y + column * X) + 1)).astype(np.float32)


@given(st.floats(-0.45, 0.45), st.floats(0.03, 0.45))
def test_a_pattern_is_found_and_falls_by_20_db(row, column):
    found = find_patterns(SCAN + wave(row, column))
    assert len(found) == 1
    assert rms(notch(SCAN + wave(row, column), found) - SCAN) < 0.1 * rms(wave(row, column))


def test_tissue_alone_has_no_pattern_even_if_it_is_periodic():
    assert find_patterns(SCAN) == []
    assert find_patterns(SCAN + wave(0.1, 0.07) * (Y > 150)) == []


def test_a_pattern_at_nyquist_is_removed_once():
    assert rms(notch(wave(0, 0.5), [(0, 0.5)])) < 0.1


def test_a_bright_point_does_not_ring():
    point = np.zeros_like(SCAN)
    point[150, 200] = 255
    assert np.abs(notch(point, [(0.1, 0.2)]) - point).max() < 0.05


@pytest.mark.parametrize("seed", range(6))
def test_identical_a_scans_hold_no_pattern(seed):
    rng = np.random.default_rng(seed)
    still = rng.normal(50, 20, (512, 1)) + rng.normal(0, 1, (512, 100))
    assert find_patterns(still.astype(np.float32)) == []
