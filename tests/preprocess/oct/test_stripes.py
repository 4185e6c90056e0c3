import numpy as np
import pytest
from support import real_frame

from fringeline import Pipeline
from fringeline.simulate import tissue
from fringeline.simulate.bscans import Device, bscan
from fringeline.simulate.oct_scores import DEVICES, line_strength, surface_contrast

DEVICE, SHAPE = Device((0.3, 0.2), floor=85, grey_per_db=4), (400, 512)
DB = DEVICE.grey_per_db


def clean(scan, **settings):
    return Pipeline("oct", denoise="none", **settings)(scan)


def rows_of(levels_db):
    """Return a map that is empty but for these rows."""
    power_db = np.full(SHAPE, tissue.AIR_DB, np.float32)
    for row, level in levels_db.items():
        power_db[row] = level
    return power_db


def removed_db(result):
    return (result["bscan"] - result["cleaned"]) / DB


@pytest.mark.parametrize("name", ["thin_rel_001", "thin_rel_003", "boundary_suc_001"])
@pytest.mark.parametrize("columns", [np.s_[:], np.s_[1000:1512]])
def test_real_lines_fall_and_the_phantoms_surface_stays(name, columns):
    scan = real_frame(f"oct/phantom/{name}.png")[:, columns]
    cleaned, row = clean(scan)["cleaned"], scan.mean(1).argmax()
    assert line_strength(scan[:420]) > 5 * line_strength(cleaned[:420])
    assert 0.9 < surface_contrast(cleaned, row) / surface_contrast(scan, row) < 1.15


@pytest.mark.parametrize("device", DEVICES.values())
@pytest.mark.parametrize("flat", [False, True])
def test_a_still_retina_is_left_as_it_is(device, flat, rng):
    power_db, pipeline = tissue.retina(rng, SHAPE, flat), Pipeline("oct", denoise="none")
    for _ in range(12):
        scan = bscan(rng, power_db, device)[0]
        info = pipeline(scan).info
        assert info["notched"] + info["stripe_rows"] + info["streak_columns"] == ()


@pytest.mark.parametrize("exponent", [0, 0.5, 1])
def test_lines_without_speckle_go_and_are_listed_and_a_film_among_them_stays(exponent, rng):
    power_db = np.maximum(tissue.retina(rng, SHAPE), rows_of({60: 9, 61: 9}))
    grey = bscan(rng, power_db, DEVICE, rows_of({20: 6, 35: 12, 45: 3, 80: 9}))[0]
    result = clean(10 ** (exponent * grey / DB / 10) if exponent else grey)
    cleaned = result["cleaned"]
    cleaned = 10 * DB * np.log10(cleaned + 1e-3) / exponent if exponent else cleaned
    profile = (cleaned.mean(1) - np.median(grey[:100].mean(1))) / DB
    assert np.abs(profile[[20, 35, 45, 80]]).max() < 0.7
    np.testing.assert_array_equal(result["cleaned"][58:64], result["bscan"][58:64])
    listed = {row for a, b in result.info["stripe_rows"] for row in range(a, b + 1)}
    changed = np.flatnonzero((result["cleaned"] != result["bscan"]).any(1))
    assert {20, 35, 45, 80} <= set(changed) <= listed


@pytest.mark.parametrize("with_sample", [False, True])
@pytest.mark.parametrize(("level_db", "glossy"), [(4, False), (17, False), (17, True), (30, True)])
def test_a_level_film_or_coverslip_is_kept(level_db, glossy, with_sample, rng):
    sample, sheet = tissue.retina(rng, SHAPE), rows_of({50: level_db, 51: level_db})
    sample = sample if with_sample else rows_of({})
    maps = (sample, DEVICE, sheet) if glossy else (np.maximum(sample, sheet), DEVICE)
    assert not removed_db(clean(bscan(rng, *maps)[0]))[45:57].any()


def test_a_line_that_runs_into_a_bright_sample_takes_nothing_from_it(rng):
    y, x = np.indices(SHAPE)
    sample = y > 60 + 0.6 * x
    power_db = np.where(sample, 28, tissue.AIR_DB).astype(np.float32)
    removed = removed_db(clean(bscan(rng, power_db, DEVICE, rows_of({150: 8, 30: 8}))[0]))
    assert removed[150, 300:].min() > 7
    assert np.abs(removed[sample]).max() < 1


def test_streaks_go_and_are_listed_and_shadows_stay(rng):
    power_db = tissue.retina(rng, SHAPE)
    power_db[150:, 300:303] -= 8
    scan = bscan(rng, power_db, DEVICE)[0]
    spoilt = scan.copy()
    spoilt[:, 400] -= 5 * DB
    glare = 6 * rng.exponential(size=(SHAPE[0], 2))
    spoilt[:, 100:102] = 85 + 10 * DB * np.log10(10 ** ((scan[:, 100:102] - 85) / DB / 10) + glare)
    result = clean(spoilt)
    assert result.info["streak_columns"] == ([100, 101], [400, 400])
    left = (result["cleaned"] - scan) / DB
    assert np.abs(left[:100].mean(0)).max() < 1.5
    assert abs(left[:, 100:102][power_db[:, 100:102] > 17].mean()) < 1.5


def test_stacking_finds_a_line_that_stays_while_flat_tissue_moves(rng):
    power_db, pipeline = tissue.retina(rng, SHAPE, flat=True), Pipeline("oct", denoise="none")
    line, removed = rows_of({205: 11}), []
    for shift in (0, 8, 16, 24, 30, 34, 30, 26, 22, 26):
        scan = bscan(rng, np.roll(power_db, shift, 0), DEVICE, line)[0]
        removed.append(removed_db(pipeline(scan))[205].mean())
    assert removed[0] == 0
    assert np.max(removed[-6:]) > 3


def test_a_blocked_frame_settles_which_lines_are_real(rng):
    stray = rows_of({60: 20, 200: 8})
    sample = rows_of(dict.fromkeys(range(180, 230), 25))
    scan = bscan(rng, sample, DEVICE, np.maximum(stray, rows_of({90: 8})))[0]
    result = clean(scan, background=bscan(rng, rows_of({}), DEVICE, stray)[0])
    assert result["cleaned"][60].mean() == pytest.approx(scan[300:].mean(), abs=1.5 * DB)
    assert np.abs(removed_db(result)[[90, 200]]).max() < 0.5


def test_a_black_border_neither_hides_the_lines_nor_gains_any():
    scan = np.pad(real_frame("oct/skin/thumb_relaxed_276.png")[30:], ((0, 130), (0, 0)))
    cleaned = clean(scan)["cleaned"]
    assert line_strength(scan[:380]) > 5 * line_strength(cleaned[:380])
    assert not cleaned[-130:].any()
