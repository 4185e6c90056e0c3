from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fringeline import Pipeline
from fringeline.common.angles import wrap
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
    np.testing.assert_array_equal(found > 0, expected)


Y, X = np.indices((256, 256))
LENS = 2.5 * ((Y - 128) ** 2 + (X - 128) ** 2) / 128**2 + 1


def cell(y, x):
    return 6 * np.exp(-((y - 128) ** 2 + (x - 115) ** 2) / (2 * 28**2))


def frames(mode, phase, rng, holes=None):
    if mode == "holo":
        fringes = np.cos(phase + 2 * np.pi * (0.21 * Y + 0.29 * X))[None]
    else:
        fringes = np.cos(phase + 0.05 * X + np.pi / 2 * np.arange(4)[:, None, None])
    counts = rng.normal(1000 + 600 * fringes, 8).astype(np.float32)
    if holes is not None:
        counts[:, holes] = np.nan
    return counts


def measured(mode, zero, sample, as_reference=False, **settings):
    if as_reference:
        pipeline, sample = Pipeline(mode, reference="first", **settings), [*zero, *sample]
    else:
        pipeline = Pipeline(mode, background=zero.squeeze(), **settings)
    return [pipeline(frame) for frame in sample][-1]


def errors(result):
    places = np.indices(result.grid) * np.reshape(result.info["pitch_px"], (2, 1, 1))
    return np.abs(result["unwrapped"] - cell(*places))[result["confidence"] > 0.5]


@pytest.mark.parametrize("as_reference", [False, True])
@pytest.mark.parametrize(("mode", "rows"), [("holo", 4), ("holo", 8), ("holo", 12), ("steps", 8)])
def test_rows_that_the_zero_lacks_are_missing_and_cost_no_turn(mode, rows, as_reference, rng):
    zero = frames(mode, LENS, rng, (Y >= 100) & (100 + rows > Y))
    result = measured(mode, zero, frames(mode, LENS + cell(Y, X), rng), as_reference)
    assert np.isnan(result["unwrapped"][round(102 / result.info["pitch_px"][0])]).all()
    assert errors(result).size > 0.85 * result["unwrapped"].size
    assert errors(result).max() < 0.5


def test_islands_among_scattered_holes_keep_their_turns(rng):
    sample = frames("holo", LENS + cell(Y, X), rng, rng.random(Y.shape) < 0.05)
    assert errors(measured("holo", frames("holo", LENS, rng), sample)).max() < 0.5


@given(st.integers(1, 12), st.integers(18, 40), st.floats(-2, 2), st.floats(-2, 2))
def test_a_slope_goes_on_across_a_grid_of_gaps(wide, apart, down, across):
    y, x = np.indices((70, 90))
    truth = np.where((y % apart < wide) | (x % apart < wide), np.nan, down * y + across * x)
    error = Pipeline("phase", denoise="none")(wrap(truth.astype(np.float32)))["unwrapped"] - truth
    assert np.nanmax(error) - np.nanmin(error) < 0.01


def test_an_island_that_appears_joins_its_neighbour_and_does_not_move_it():
    pipeline = Pipeline("phase", denoise="none")
    for n in range(12):
        gone = (X >= 40) & ((X < 44) | (n < 10))
        truth = np.where(gone, np.nan, 0.9 * n + 0.1 * X - 2).astype(np.float32)
        np.testing.assert_allclose(pipeline(wrap(truth))["unwrapped"], truth, atol=1e-3)


@pytest.mark.parametrize("in_zero", [False, True])
@pytest.mark.parametrize("mode", ["holo", "steps"])
def test_the_uncertainty_covers_the_ripples_of_a_refocused_hole(mode, in_zero, rng):
    holes = (abs(Y - 120) < 10) & (abs(X - 100) < 10)
    zero, sample = (frames(mode, 0 * Y, rng, holes & (in_zero == it)) for it in (True, False))
    result = measured(mode, zero, sample, refocus_um=300, pixel_um=1, wavelength_nm=633)
    error, sigma = np.abs(result["unwrapped"]), result["uncertainty"]
    rippled = error > 0.1
    assert rippled.sum() > 50
    assert np.mean(error[rippled] < 2 * sigma[rippled]) > 0.9
    assert np.nanmedian(sigma) < 0.05


@pytest.mark.parametrize("rim", ["cell", "meniscus"])
@pytest.mark.parametrize("height", [2, 4, 5, 8])
def test_what_lies_at_one_wells_rim_does_not_move_the_next_well(rim, height):
    y, x = np.indices((90, 180))
    radius = np.hypot(y - 45, x % 90 - 45) / 42
    shape = np.exp(-((y - 45) ** 2 + (x - 86) ** 2) / 128) if rim == "cell" else radius**8
    truth = np.where(radius < 1, height * shape * (x < 90), np.nan).astype(np.float32)
    result = Pipeline("phase", denoise="none", phase_unit="radians")(wrap(truth))
    np.testing.assert_allclose(result["unwrapped"], truth, atol=1e-3)


def test_no_turn_is_carried_through_an_island_of_noise(rng):
    for _ in range(20):
        frame = np.where((X >= 90) & (X < 160), rng.uniform(-np.pi, np.pi, X.shape), 0.3)
        frame[:, 84:90] = frame[:, 160:166] = np.nan
        unwrapped = Pipeline("phase", phase_unit="radians")(frame)["unwrapped"]
        np.testing.assert_allclose(unwrapped[:, [40, 210]], 0.3, atol=0.1)


@pytest.mark.parametrize(
    "holes", [X % 8 == 3, (Y >= 126) & (Y < 130), np.hypot(Y - 128, X - 115) < 4, X + Y < 40]
)
def test_a_dry_mass_counts_missing_pixels_as_their_neighbours(holes):
    regions = {"all": {"box": [0, 0, 256, 256]}}
    optics = {"pixel_um": 1, "wavelength_nm": 633, "geometry": "transmission"}
    whole, holed = (
        Pipeline("phase", denoise="none", regions=regions, **optics)(frame).numbers
        for frame in (wrap(cell(Y, X)), np.where(holes, np.nan, wrap(cell(Y, X))))
    )
    assert holed["all.dry_mass_pg"] == pytest.approx(whole["all.dry_mass_pg"], rel=5e-4)


@pytest.mark.parametrize("sign", [1, -1])
def test_joined_islands_start_from_their_median_though_the_largest_lies_on_a_cell(sign):
    gaps = ((Y % 16 == 0) | (X % 16 == 0)) & (np.hypot(Y - 128, X - 115) > 20)
    truth = np.where(gaps, np.nan, sign * cell(Y, X)).astype(np.float32)
    result = Pipeline("phase", denoise="none", phase_unit="radians")(wrap(truth))
    np.testing.assert_allclose(result["unwrapped"], truth, atol=1e-3)
