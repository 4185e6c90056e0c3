import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oct_bench import EMPTY_DB, image
from support import rms

from fringeline import Pipeline
from fringeline.preprocess.oct import notch as module
from fringeline.preprocess.oct.form import measure_form
from fringeline.preprocess.oct.notch import notch
from fringeline.simulate.oct_scores import DEVICES, unseen_scans

SCAN = next(unseen_scans(DEVICES["retina, fine grain"], 1, (301, 420)))[0]
Y, X = np.indices(SCAN.shape)


def find_patterns(scan):
    return module.find_patterns(scan, measure_form(scan))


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


@pytest.mark.parametrize("fading_db", [0, 0.05])
@pytest.mark.parametrize(("period", "tilt"), [(9, 0), (14, 0.07), (40, 0.3)])
def test_a_laminate_that_fills_the_frame_is_no_pattern(period, tilt, fading_db, rng):
    layers = 3 * np.cos(2 * np.pi * (Y + tilt * X) / period)
    assert find_patterns(image(rng, 22 + layers - fading_db * Y, (1.5, 1.5))[0]) == []


@pytest.mark.parametrize("over_a_sample", [False, True])
@pytest.mark.parametrize(("pitch", "radius"), [(12, 1), (24, 2)])
def test_a_grid_of_beads_is_neither_a_pattern_nor_streaks(pitch, radius, over_a_sample, rng):
    beads = np.hypot(Y % pitch - 5, X % pitch - 5) <= radius
    scan = image(rng, np.where(beads | (over_a_sample & (Y > 200)), 20, EMPTY_DB), (1.5, 1.5))[0]
    result = Pipeline("oct", denoise="none")(scan)
    assert result.info["notched"] + result.info["stripe_rows"] + result.info["streak_columns"] == ()


def test_a_pattern_that_adds_power_goes_from_the_air_and_is_not_drawn_into_the_sample(rng):
    ripple = wave(0.11, 0.07) / 15
    sample = np.where(Y > 150, 300, 0)
    power = (sample + 2.5 + 1.5 * ripple) * rng.exponential(size=Y.shape)
    result = Pipeline("oct", denoise="none")(10 * np.log10(power))
    assert result.info["notched"][0] == pytest.approx([0.11, 0.07], abs=1e-3)
    assert abs(np.mean((result["cleaned"] * ripple)[:130])) < 0.15 * np.mean(
        (result["bscan"] * ripple)[:130]
    )
    assert np.abs(result["cleaned"] - result["bscan"])[156:].max() < 0.5


@pytest.mark.parametrize(("exponent", "height"), [(0.25, 0.2), (1, 0.8)])
def test_a_pattern_goes_from_the_air_on_any_scale(exponent, height, rng):
    ripple = wave(0.11, 0.07) / 15
    scan = (np.where(Y > 150, 300, 1) * rng.exponential(size=Y.shape)) ** exponent + 1
    cleaned = Pipeline("oct", denoise="none")(scan + height * ripple)["cleaned"]
    assert abs(np.mean(((cleaned - scan) * ripple)[:130])) < 0.1 * height / 2
    assert np.abs(np.log(cleaned / scan)[160:]).mean() < 0.03
