"""Real structures that look like stray light or like speckle, and must stay."""

import numpy as np
import pytest
from oct_bench import EMPTY_DB, Display, glint, image
from scipy import ndimage

from fringeline import Pipeline
from fringeline.preprocess.oct.bars import give_back_bars, removed_cells
from fringeline.simulate.bscans import spectra

SHAPE = 256, 328
Y, X = np.indices(SHAPE)
TISSUE = np.where(Y > 190 + 0.03 * X, 25, EMPTY_DB)
DOWN, ACROSS = Y % 37 - 18, X % 41 - 20
AWAY = np.hypot(DOWN, ACROSS)


def clean(scan, mode="oct"):
    return Pipeline(mode, denoise="none")(scan)


def denoise(scan):
    return Pipeline("oct")(scan)["denoised"]


def kept(noisy, on, off):
    before, after = (scan[on].mean() - scan[off].mean() for scan in (noisy, denoise(noisy)))
    return after / before


@pytest.mark.parametrize(
    ("rows", "level_db", "tilt_px", "width_px"),
    [
        ([3], 35, 4, 1.5),
        ([80], 35, 4, 3),
        ([80], 10, 4, 6),
        ([80], 10, 8, 3),
        ([40, 90, 130], 35, 0, 1.5),
        ([40, 90, 130], 16, 0, 3),
        (range(40, 170, 8), 25, 0, 1.5),
    ],
)
def test_tilted_or_bright_glass_is_left_as_it_is(rows, level_db, tilt_px, width_px, rng):
    depth = Y - tilt_px * (X / SHAPE[1] - 0.5)
    glass = sum(glint(level_db, (depth - row) / width_px) for row in rows)
    result = clean(image(rng, TISSUE, (width_px, 2), coherent=glass)[0])
    np.testing.assert_array_equal(result["cleaned"], result["bscan"])


def test_a_stack_of_plates_stays_in_spectra(rng):
    k = np.arange(2 * SHAPE[0]) / (2 * SHAPE[0])
    plates = sum(20 * np.cos(2 * np.pi * (row * k + rng.random())) for row in range(40, 170, 16))
    result = clean(spectra(rng, TISSUE) + plates, "spectra")
    assert result["cleaned"][40:170:16].min() > result["cleaned"][20:30].mean() + 20
    np.testing.assert_array_equal(result["cleaned"][20:], result["bscan"][20:])


def test_a_known_line_that_has_faded_leaves_no_dark_row(rng):
    blocked, scan = (
        image(rng, power_db, (2, 2), coherent=glint(level_db, (Y - 60) / 2))[0]
        for power_db, level_db in ((0 * Y + EMPTY_DB, 25), (TISSUE, 8))
    )
    cleaned = Pipeline("oct", denoise="none", background=blocked)(scan)["cleaned"]
    assert cleaned[55:66].mean(1) == pytest.approx(cleaned[100:150].mean(), abs=2)


@pytest.mark.parametrize("air_rows", [0, 10, 20])
@pytest.mark.parametrize(("width_px", "level_db"), [(3, 20), (8, 10)])
def test_a_wall_is_no_streak_if_any_air_shows_above_it(air_rows, width_px, level_db, rng):
    wall = (air_rows <= Y) & (X >= 100) & (100 + width_px > X)
    result = clean(image(rng, np.where(wall, level_db, EMPTY_DB), (1.5, 1.5))[0])
    assert bool(result.info["streak_columns"]) == (air_rows == 0)


@pytest.mark.parametrize(("width_px", "step_db", "lean"), [(4, 6, 0), (4, -6, 0), (6, 5, 0.3)])
def test_bars_along_depth_keep_their_contrast(width_px, step_db, lean, rng):
    across = (X + lean * Y) % 41 - 20
    bars = (across >= 0) & (across < width_px)
    noisy = image(rng, np.where(Y > 30, 20 + step_db * bars, EMPTY_DB), (2, 2))[0]
    assert kept(noisy, bars & (Y > 40), (abs(across) > 12) & (Y > 40)) > 0.7


def test_a_bar_is_not_drawn_into_the_air_or_through_a_column_of_beads(rng):
    bars, beads = (abs(ACROSS) <= 2) & (X < 164), (ACROSS == 0) & (X > 164)
    field = glint(38, (Y % 14 - 7) / 1.6, ACROSS / 1.6) * (X > 164) * (Y > 70)
    noisy, truth, _ = image(rng, np.where(Y > 60, 20 + 6 * bars, EMPTY_DB), (2, 2), coherent=field)
    error = denoise(noisy) - truth
    assert abs(error[bars & (Y < 55)].mean()) < 0.5
    assert abs(error[beads & (Y % 14 == 0) & (Y > 70)].mean()) < 0.7


@pytest.mark.parametrize(
    ("size_px", "level_db", "grain", "least"),
    [(7, 10, 1, 0.75), (7, EMPTY_DB, 2, 0.65), (9, 10, 2, 0.75)],
)
def test_pores_keep_their_depth(size_px, level_db, grain, least, rng):
    noisy = image(rng, np.where(size_px / 2 >= AWAY, level_db, 20), (grain, grain))[0]
    assert least < kept(noisy, size_px / 2 - 1 >= AWAY, AWAY > 12) < 1.1


@pytest.mark.parametrize("looks", [1, 10])
def test_even_speckle_gains_no_pores_or_bars(looks, rng):
    noisy = image(rng, np.full(SHAPE, 20), (2.2, 1.3), looks)[0]
    assert np.abs(denoise(noisy) - noisy.mean()).max() < noisy.std() / 2


@pytest.mark.parametrize(
    ("grain", "exponent"), [((1, 1), 0), ((2, 4), 0), ((3, 3), 0), ((2, 2), 1)]
)
def test_coherent_beads_15_db_over_tissue_keep_their_contrast(grain, exponent, rng):
    down, across = np.maximum(np.divide(grain, 2**0.5), 1)  # the point-spread function's widths
    beads = glint(35, DOWN / down, ACROSS / across) * (Y > 37)
    display = Display(exponent, 1, 0, -99, False)
    noisy = image(rng, np.where(Y > 35, 20, EMPTY_DB), grain, display=display, coherent=beads)[0]
    assert 0.85 < kept(noisy, (AWAY == 0) & (Y > 45), (AWAY > 12) & (Y > 45)) < 1.05


def test_no_bars_are_drawn_into_speckle_that_is_coarser_than_the_airs(rng):
    removed = rng.standard_normal((1024, 1000), "f4")
    coarse = ndimage.gaussian_filter(removed, (1.2, 0.8))
    tissue = np.arange(1024) % 256 > 200
    removed[tissue] = coarse[tissue] / coarse.std()
    denoised = np.zeros_like(removed)
    give_back_bars(removed_cells(removed, denoised), denoised, 1, (1, 1))
    assert ndimage.label(abs(denoised) > 0.2, np.ones((3, 3)))[1] <= 1
