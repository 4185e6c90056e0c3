import json

import numpy as np
import pytest
from scipy import ndimage, signal
from support import real_frame, real_path, rms

from fringeline import FringelineError, Pipeline
from fringeline.modes import cleaning as stages
from fringeline.simulate import oct_scores, tissue
from fringeline.simulate.bscans import bscan, spectra
from fringeline.simulate.oct_scores import DEVICES, psnr, unseen_scans

SCAN = next(unseen_scans(DEVICES["retina, coarse grain"], 1, (201, 333)))[0].round()


@pytest.mark.parametrize("device", DEVICES.values())
def test_the_default_beats_every_blur_on_unseen_devices(device):
    noisy, truth = next(unseen_scans(device, 1))
    blurs = [(a, b) for a in (0.7, 1, 2) for b in (3, 5, 9)]
    best = max(psnr(ndimage.gaussian_filter(noisy, sigma), truth) for sigma in blurs)
    assert psnr(Pipeline("oct")(noisy)["denoised"], truth) > best + 1


@pytest.mark.parametrize("device", DEVICES.values())
def test_a_rough_surface_is_not_ironed_flat(device):
    assert oct_scores.relief_kept(lambda scan: Pipeline("oct")(scan)["denoised"], device, 16) > 0.8


@pytest.mark.parametrize("device", DEVICES.values())
def test_small_beads_stay_visible(device):
    assert oct_scores.beads_kept(lambda scan: Pipeline("oct")(scan)["denoised"], device, 1) > 0.85


def test_real_speckle_falls_and_a_real_edge_stays():
    skin = Pipeline("oct")(real_frame("oct/skin/inner_forearm_relaxed.png"))
    before, after = (
        oct_scores.speckle_std(skin[k], np.s_[720:790, 800:1700]) for k in ("bscan", "denoised")
    )
    assert before > 5 * after
    phantom = Pipeline("oct")(real_frame("oct/phantom/thin_rel_002.png"))
    before, after = (
        oct_scores.edge_slope(phantom[k][520:580, 400:2100]) for k in ("bscan", "denoised")
    )
    assert after > 0.9 * before


@pytest.mark.parametrize(
    ("dtype", "gain", "offset"), [("u1", 1, 0), (">u2", 257, 0), ("f8", 1e-3, -7)]
)
def test_the_output_keeps_the_inputs_scale_and_brightness(dtype, gain, offset):
    result = Pipeline("oct")((SCAN * gain + offset).astype(dtype))
    assert list(result) == ["bscan", "cleaned", "denoised"]
    grey = (result["denoised"] - offset) / gain
    assert rms(grey - Pipeline("oct")(SCAN)["denoised"]) < 0.3
    assert grey.mean() == pytest.approx(SCAN.mean(), abs=0.3)


@pytest.mark.parametrize("shape", [(1, 1), (3, 200), (33, 40), (200, 5)])
@pytest.mark.parametrize("level", [0, 255])
def test_blank_frames_of_any_size_come_back(shape, level):
    np.testing.assert_allclose(
        Pipeline("oct")(np.full(shape, level, "u1"))["denoised"], level, atol=0.01
    )


def test_missing_pixels_stay_missing_and_spread_no_further():
    scan = SCAN.copy()
    scan[50, 60], scan[:, 100] = -np.inf, np.nan
    result = Pipeline("oct")(scan)
    np.testing.assert_array_equal(np.isnan(result["denoised"]), ~np.isfinite(scan))


def test_a_still_sample_does_not_flicker(rng):
    power_db, pipeline = tissue.retina(rng, (256, 256)), Pipeline("oct")
    frames = [bscan(rng, power_db, DEVICES["retina, fine grain"])[0] for _ in range(10)]
    rows = np.array([pipeline(frame)["denoised"].mean(1) for frame in frames])
    assert rows.std(0).max() < np.mean(frames, axis=2).std(0).max()


def test_the_notch_searches_only_now_and_then_or_takes_given_frequencies(monkeypatch):
    searches = []
    monkeypatch.setattr(stages, "find_patterns", lambda *scan: searches.append(1) or [])
    pipeline = Pipeline("oct", denoise="none", stripes="none")
    for _ in range(stages.SEARCH_EVERY + 1):
        np.testing.assert_array_equal(pipeline(SCAN)["cleaned"], SCAN)
    assert len(searches) == 2
    by_hand = Pipeline("oct", denoise="none", stripes="none", notch_frequencies=[(0, 0.125)])
    assert rms(by_hand(SCAN + 20 * np.cos(np.arange(333) * np.pi / 4))["cleaned"] - SCAN) < 1.5


@pytest.mark.parametrize(("mirror", "sign"), [(1, -1), (2, 1)])
def test_calibration_narrows_the_real_mirrors(mirror, sign):
    pipeline = Pipeline("spectra", calibration=real_path("oct/spectra/calib.json"))
    result = pipeline(real_frame(f"oct/spectra/mirror{mirror}.npy"))
    amplitude = 10 ** (result["bscan"][20:, 0] / 20)
    assert signal.peak_widths(amplitude, [amplitude.argmax()])[0] <= 2.4
    assert result.info["dispersion_sign"] == sign


def test_the_real_volume_shows_its_sample_and_not_its_fixed_pattern():
    pipeline = Pipeline("spectra", calibration=real_path("oct/spectra/calib.json"))
    scan = pipeline(real_frame("oct/spectra/volume.npz"))["bscan"]
    assert scan.shape == (512, 100)
    assert scan[80:110, :50].mean() > scan[150:].mean(1).max() + 5


def test_a_flat_reflector_keeps_its_depth_and_strength(rng):
    mirror = 100 * np.cos(2 * np.pi * 40 * np.arange(512) / 512)
    scan = Pipeline("spectra")(spectra(rng, tissue.retina(rng, (256, 64))) + mirror)["bscan"]
    assert scan[10:].mean(1).argmax() + 10 == 40
    assert scan[40].mean() == pytest.approx(40, abs=0.3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"klinear": [0, 1]}, "64 samples, but"),
        ({"k": []}, "none of the keys"),
        ({"klinear": "x"}, "klinear"),
    ],
)
def test_a_wrong_calibration_is_named(content, message, tmp_path):
    (tmp_path / "c.json").write_text(json.dumps(content))
    with pytest.raises(FringelineError, match=message):
        Pipeline("spectra", calibration=tmp_path / "c.json", denoise="none")(np.ones((4, 64)))


@pytest.mark.parametrize("mode", ["oct", "spectra"])
def test_a_background_with_nan_is_refused(mode):
    with pytest.raises(FringelineError, match="background has values that are NaN"):
        Pipeline(mode, background=np.where(SCAN > 100, np.nan, SCAN))


def test_fixed_pattern_goes_from_spectra_without_drawing_tissue_into_the_air(rng):
    depth, column = np.mgrid[:256, :96]
    power_db = np.where(depth > 60 + column, 35 - 0.5 * (depth - 60 - column), tissue.AIR_DB)
    plain = spectra(rng, power_db.astype(np.float32))
    lined = plain + rng.normal(0, 300, plain.shape[1]).astype(np.float32)
    air = (depth > 70) & (depth < 55 + column - 16)
    truth = Pipeline("spectra", stripes="none")(plain)["bscan"][air].mean()
    assert Pipeline("spectra")(lined)["bscan"][air].mean() == pytest.approx(truth, abs=1)


@pytest.mark.parametrize("count", [1, 40, 100])
@pytest.mark.parametrize("name", ["mirror1", "mirror2"])
def test_a_real_mirror_keeps_its_height_through_every_stage(name, count, rng):
    frame = np.load(real_path(f"oct/spectra/{name}.npy")) + rng.normal(0, 1e-3, (count, 1024))
    result = Pipeline("spectra", calibration=real_path("oct/spectra/calib.json"))(frame)
    peaks = [result[stage][20:].mean(1).max() for stage in ("bscan", "cleaned", "denoised")]
    assert np.ptp(peaks) < 0.2


def test_the_dispersion_sign_follows_the_scene_past_a_closed_shutter(rng):
    path = real_path("oct/spectra/calib.json")
    blocked = json.loads(path.read_text())["dark_ref"]
    one, other = (np.load(real_path(f"oct/spectra/mirror{n}.npy")) for n in (1, 2))
    pipeline = Pipeline("spectra", calibration=path, denoise="none")
    signs = [
        pipeline(spectrum + rng.normal(0, 1e-3, (32, 1024))).info["dispersion_sign"]
        for spectrum in (blocked, other, other, blocked, other, one)
    ]
    assert [signs[n] for n in (1, 2, 4, 5)] == [1, 1, 1, -1]


@pytest.mark.parametrize("key", ["k_linear", "KLinear", "dispersoin", "darkref"])
def test_a_misspelt_calibration_key_is_named(key, tmp_path):
    (tmp_path / "c.json").write_text(json.dumps({"dark_not": [0] * 64, key: [0] * 64, "id": 1}))
    with pytest.raises(FringelineError, match=f"{key}.*did you mean"):
        Pipeline("spectra", calibration=tmp_path / "c.json")


def fringes(rng, depths, count=128):
    """Return the 12-bit spectra of still reflectors, whose amplitudes are in counts."""
    k = np.arange(1024) / 1024
    waves = sum(size * np.cos(2 * np.pi * (at * k + rng.random())) for at, size in depths.items())
    return np.exp(-(((k - 0.5) / 0.4) ** 2)) * (2500 + waves) + rng.normal(0, 2, (count, 1024))


@pytest.mark.parametrize("dtype", ["u2", "f4"])
def test_a_digitiser_that_is_full_in_one_a_scan_is_flagged(dtype, rng):
    frame, pipeline = fringes(rng, {100: 300}), Pipeline("spectra", denoise="none")
    assert not pipeline(frame.astype(dtype)).flags
    frame[40] = fringes(rng, {100: 2400}, 1)
    assert pipeline(frame.clip(0, 4095).astype(dtype)).flags == {"saturated"}
    stated = Pipeline("spectra", denoise="none", saturation_level=3000)
    assert stated(frame.clip(0, 3000).astype(dtype)).flags == {"saturated"}


def test_a_balanced_detector_may_drift_but_not_clip_at_its_lower_end(rng):
    frame = fringes(rng, {100: 20}) - fringes(rng, {}) + 200 * np.sin(np.arange(128) / 41)[:, None]
    pipeline = Pipeline("spectra", denoise="none")
    assert not pipeline(frame.astype("i2")).flags
    assert pipeline((frame / 4 - 2050).clip(-2048).astype("i2")).flags == {"saturated"}


def test_spectra_with_swapped_axes_are_refused(rng):
    for frame in (fringes(rng, {100: 300}), spectra(rng, tissue.retina(rng, (128, 256)))):
        with pytest.raises(FringelineError, match="transpose"):
            Pipeline("spectra", denoise="none")(frame.T)


@pytest.mark.parametrize("key", ["dark_sample", "dark_not"])
def test_a_dark_spectrum_counts_without_the_reference_arms(key, tmp_path, rng):
    dark = 200 * np.cos(2 * np.pi * 60 * np.arange(1024) / 1024)
    (tmp_path / "c.json").write_text(json.dumps({key: dark.tolist()}))
    pipeline = Pipeline("spectra", calibration=tmp_path / "c.json", denoise="none")
    profile = pipeline(fringes(rng, {100: 300}) + dark)["bscan"].mean(1)
    assert profile[100] > 45 > 0 > profile[60]


@pytest.mark.parametrize("flow", [0, 30])
@pytest.mark.parametrize(("top", "moving"), [(8, 48), (120, 160), (120, 60)])
def test_an_m_mode_frame_keeps_its_still_tissue(top, moving, flow, rng):
    still = {at: rng.rayleigh(30 * np.exp((top - at) / 60)) for at in range(top, top + 200)}
    vessel = np.zeros((256, 512), complex)
    vessel[:, moving : moving + 20] = flow * rng.standard_normal((256, 20, 2)).view(complex)[..., 0]
    frame = fringes(rng, still, 256) + 256 * np.fft.irfft(vessel, 1024)
    untouched = Pipeline("spectra", stripes="none", notch="none", denoise="none")(frame)["bscan"]
    result = Pipeline("spectra")(frame)
    change = (result["denoised"] - untouched).mean(1)[top + 5 : top + 150]
    assert rms(change) < 1
    assert result.info["fixed_pattern_rows"] == ()


@pytest.mark.parametrize("name", ["backhand_suction", "left_index2_relaxed", "left_index_relaxed"])
def test_real_skin_is_known_as_clipped_db_with_all_its_speckle(name):
    form = Pipeline("oct", denoise="none")(real_frame(f"oct/skin/{name}.png")).info["scan"]
    assert (form["scale"], form["black"], form["averaged"]) == ("dB", 0, False)
    assert form["speckle"] == pytest.approx(23, abs=2)
