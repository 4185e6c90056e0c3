"""Scans of other instruments, made from physics that the training simulator does not share."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oct_bench import EMPTY_DB, Display, image, sample
from scipy import ndimage
from support import rms

from fringeline import FringelineError, Pipeline

SHAPE = 320, 512
Y, X = np.indices(SHAPE)
SLAB = np.where(Y > 90 + 0.05 * X, 30 - (Y - 90 - 0.05 * X) / 9, EMPTY_DB)
SCALES = {"dB": 0, "gamma": 0.25, "amplitude": 0.5, "intensity": 1}


def shown(scale, black_db=-99):
    return Display(SCALES[scale], 3, 0 if SCALES[scale] else 40, black_db, False)


def run(scan, **chosen):
    return Pipeline("oct", **chosen)(scan)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("black_db", [-99, -2])
def test_any_scale_is_named_and_keeps_its_mean_at_every_depth(scale, black_db, rng):
    noisy, truth, _ = image(rng, SLAB, (1.5, 2), display=shown(scale, black_db))
    result = run(noisy)
    form = result.info["scan"]
    assert (form["scale"], form["black"] is None) == (scale, black_db == -99)
    along = np.round(Y - 0.05 * X).astype(int)
    for depth in (40, 110, 170, 230, 280):
        band = abs(along - depth) < 8
        means = (shown(scale).in_db(scan[band].mean()) for scan in (result["denoised"], truth))
        assert abs(np.subtract(*means)) < 0.5
    assert result["denoised"].min() > 0


@pytest.mark.parametrize("air", [0, 0.07, 0.26, 0.6, 0.95])
def test_a_scan_in_db_is_known_as_such_however_much_of_it_is_air(air, rng):
    noisy = image(rng, np.where(air * SHAPE[0] <= Y, 30, EMPTY_DB), (2, 4))[0]
    form = run(noisy, denoise="none").info["scan"]
    assert (form["scale"], form["speckle"]) == ("dB", pytest.approx(5.57, rel=0.1))


@pytest.mark.parametrize("grain", [(1, 1), (2, 6), (7, 1.5), (9, 9)])
def test_any_grain_is_measured_and_beats_a_blur_of_its_size(grain, rng):
    noisy, truth, _ = image(rng, SLAB, grain)
    result = run(noisy)
    assert result.info["scan"]["grain_px"] == pytest.approx(grain, rel=0.35)
    blurs = (ndimage.gaussian_filter(noisy, np.multiply(grain, n)) for n in (0.5, 1, 2, 3))
    assert rms(result["denoised"] - truth) < min(rms(blur - truth) for blur in blurs)


def test_settings_state_the_form(rng):
    stated = {"scan_scale": "amplitude", "black_level": 0.5, "grain_px": (3, 4), "averaged": "yes"}
    form = run(image(rng, SLAB, (1, 1), display=shown("intensity"))[0], **stated).info["scan"]
    found = form["scale"], form["black"], form["grain_px"], form["averaged"]
    assert found == ("amplitude", 0.5, (3, 4), True)


def test_the_form_is_kept_while_the_scans_are_alike_and_follows_when_they_change(rng):
    pipeline = Pipeline("oct")
    steps = ("dB", 1), ("dB", 1), ("intensity", 1), ("dB", 1), ("dB", 6)
    forms = [
        pipeline(image(rng, SLAB, (1, grain), display=shown(scale))[0]).info["scan"]
        for scale, grain in steps
    ]
    assert forms[0] == forms[1]
    assert [(form["scale"], round(form["grain_px"][1] / 5)) for form in forms[2:]] == [
        ("intensity", 0),
        ("dB", 0),
        ("dB", 1),
    ]


@pytest.mark.parametrize("grain", [(1, 1), (2.5, 1), (3, 3)])
@pytest.mark.parametrize("black_db", [-1, 2, 3])
def test_a_clipped_floor_comes_out_even(black_db, grain, rng):
    noisy = image(rng, np.full(SHAPE, EMPTY_DB), grain, display=shown("dB", black_db))[0]
    denoised = run(noisy)["denoised"]
    assert (denoised - noisy.mean())[8:-8, 8:-8].max() < 0.5 * noisy.std()


def test_black_air_is_no_padding_and_cells_in_it_keep_their_height(rng):
    away = np.hypot(Y % 40 - 20, X % 43 - 20)
    power_db = np.where(Y > 240, 25, np.where((away < 1.5) & (Y > 40), 22, EMPTY_DB))
    noisy = image(rng, power_db, (1.5, 1.5), display=shown("dB", 9))[0]
    black, denoised = noisy.min(), run(noisy)["denoised"]
    cells = (away < 1.5) & (Y > 40) & (Y < 230)
    assert (denoised - black)[cells].mean() > 0.8 * (noisy - black)[cells].mean()
    assert (denoised - noisy)[(away > 8) & (Y < 225)].max() < 3


@pytest.mark.parametrize("exponent", [0.25, 1])
def test_an_averaged_retina_whose_floor_was_subtracted_keeps_its_fine_grain(exponent, rng):
    """Its air is then far noisier than its tissue, as in Heidelberg's scans."""
    power = 10 ** (image(rng, sample(rng, "retina", SHAPE)[0], (1.5, 1.5))[2] / 10)
    noisy = np.maximum(power * rng.gamma(16, 1 / 16, SHAPE) - 1, 0) ** exponent
    result, tissue, truth = run(noisy), power > 4, (power - 1) ** exponent
    assert max(result.info["scan"]["grain_px"]) < 3
    before, after = (np.log(s[tissue] / truth[tissue]) for s in (noisy, result["denoised"]))
    assert rms(after) < 0.6 * rms(before)


@pytest.mark.parametrize("value", [0, 255, np.nan, 3.4e38])
def test_padding_stays_as_it_is_and_changes_nothing_beside_it(value, rng):
    noisy, truth, _ = image(rng, SLAB, (1.5, 1.5), display=Display(0, 4, 80, -20, True))
    blank = (30 + 20 * np.sin(X / 60) > Y) | (Y > 290) | (X > 480)
    result = run(np.where(blank, value, noisy).astype("f4"))
    assert result.info["blank_fraction"] == pytest.approx(blank.mean(), abs=0.001)
    for name in ("cleaned", "denoised"):
        np.testing.assert_array_equal(result[name][blank], value if value < 256 else np.nan)
    rim = ndimage.binary_dilation(blank, iterations=4) & ~blank
    assert rms((result["denoised"] - truth)[rim]) < 4 * 1.2


@pytest.mark.parametrize(("tilt", "bow"), [(0, 0), (0.13, 0), (-0.3, 0), (0.45, 0), (0, 4e-4)])
def test_a_thin_faint_layer_is_kept_at_a_tilt(tilt, bow, rng):
    depth = Y - 110 - tilt * (X - 256) - bow * (X - 256) ** 2
    power_db = np.where(abs(depth - 50) < 50, 15 + 4.5 * np.exp(-(((depth - 50) / 1.2) ** 2)), -40)
    noisy = image(rng, power_db, (1, 1))[0]
    on, beside = abs(depth - 50) < 0.5, abs(abs(depth - 50) - 7) < 3
    before, after = (s[on].mean() - s[beside].mean() for s in (noisy, run(noisy)["denoised"]))
    assert after > 0.6 * before


@pytest.mark.parametrize("grain", [(1, 1), (2.5, 2.5), (2, 5)])
def test_even_speckle_gains_no_lines_or_dots(grain, rng):
    denoised = run(image(rng, np.full(SHAPE, 25), grain)[0])["denoised"]
    assert np.abs(denoised - ndimage.uniform_filter(denoised, 15)).max() < 5.57 / 2


@pytest.mark.parametrize("medium_db", [EMPTY_DB, 10])
@pytest.mark.parametrize("radius", [1, 2, 3])
def test_beads_15_db_over_their_surroundings_keep_their_contrast(radius, medium_db, rng):
    away = np.hypot(Y % 37 - 18, X % 41 - 20)
    noisy = image(rng, np.where(away <= radius, max(medium_db, 0) + 15.5, medium_db), (1, 1))[0]
    scans = noisy, run(noisy)["denoised"]
    before, after = (s[away <= radius].mean() - s[away > 12].mean() for s in scans)
    assert 0.85 < after / before < 1.1


@pytest.mark.parametrize("looks", [30, 1000])
def test_a_scan_with_little_speckle_is_changed_little(looks, rng):
    truth = image(rng, sample(rng, "retina", SHAPE)[0], (1.5, 1.5))[1]
    noisy = truth + rng.normal(0, 5.57 / looks**0.5, SHAPE)
    result = run(noisy)
    assert result.info["scan"]["averaged"]
    assert rms(result["denoised"] - truth) < 0.8 * rms(noisy - truth)


def test_fine_layers_that_fill_a_clean_frame_are_not_taken_for_coarse_speckle(rng):
    layers = np.cos(2 * np.pi * (Y + 0.36 * X) / 9)
    noisy = image(rng, 25 + 4 * layers, (2, 5), looks=16)[0]
    assert np.mean(run(noisy)["denoised"] * layers) > 0.7 * np.mean(noisy * layers)


def test_a_reflection_far_beyond_the_networks_range_keeps_its_height(rng):
    scan = SLAB + rng.normal(0, 0.5, SHAPE)
    scan[40:42, 200:260] = 400
    assert run(scan)["denoised"][40:42, 200:260].min() > 395


@pytest.mark.parametrize("scale", ["dB", "intensity"])
def test_the_strength_runs_from_the_cleaned_scan_to_the_denoised(scale, rng):
    noisy = image(rng, SLAB[::2, ::2], (1, 1), display=shown(scale))[0]
    none, part, full = (run(noisy, denoise_strength=share)["denoised"] for share in (0, 0.3, 1))
    np.testing.assert_array_equal(none, noisy)
    np.testing.assert_allclose(part, 0.7 * none + 0.3 * full, rtol=1e-4, atol=1e-3)
    with pytest.raises(FringelineError, match="denoise_strength"):
        Pipeline("oct", denoise_strength=1.5)


@settings(max_examples=25)
@given(
    st.sampled_from([1, 7, 31, 70]),
    st.sampled_from([1, 9, 33, 200]),
    st.sampled_from([0.0, 0.3, 1, 4]),
    st.sampled_from([1e-12, 1, 1e9]),
    st.sampled_from([0, 0.02, 0.9, 1]),
    st.floats(0, 1),
)
def test_any_frame_gives_a_finite_result_wherever_it_has_a_value(
    rows, columns, exponent, gain, absent, clipped
):
    rng = np.random.default_rng(rows * columns)
    power = rng.exponential(size=(rows, columns)) * np.geomspace(1, 300, rows)[:, None]
    scan = gain * (power**exponent if exponent else np.log(power))
    scan = np.maximum(scan, np.quantile(scan, clipped))
    scan[rng.random(scan.shape) < absent] = np.nan
    result = run(scan)
    assert not result.flags
    np.testing.assert_array_equal(np.isfinite(result["denoised"]), np.isfinite(result["bscan"]))


def test_columns_of_beads_that_nearly_merge_are_no_streaks(rng):
    beads = ndimage.distance_transform_edt((Y % 20 != 9) | (X % 20 != 9)) <= 1.2
    noisy = image(rng, np.where(beads, 27, EMPTY_DB), (9, 2.5), looks=4)[0]
    assert not run(noisy, denoise="none").info["streak_columns"]


def test_an_intensity_that_is_never_negative_has_its_zero_at_0(rng):
    beads = ndimage.distance_transform_edt(rng.random(SHAPE) > 1e-3) <= 2
    noisy = image(rng, np.where(beads, 27, EMPTY_DB), (2, 4), display=shown("intensity"))[0]
    form = run(noisy, denoise="none").info["scan"]
    assert form["scale"] == "intensity"
    assert abs(form["zero"]) < 0.05 * np.median(noisy)


def test_detector_noise_in_a_dim_sample_does_not_hide_its_coarse_grain(rng):
    noisy = image(rng, np.where(Y > 110, 17 - (Y - 110) / 15, EMPTY_DB), (10, 6), looks=2)[0]
    assert run(noisy, denoise="none").info["scan"]["grain_px"][0] > 7
