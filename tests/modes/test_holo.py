import numpy as np
import pytest
from scipy import fft
from support import bump, real_frame, rms

from fringeline import FringelineError, Pipeline
from fringeline.common.angles import wrap
from fringeline.simulate.fields import frequency_radius, grid
from fringeline.simulate.holograms import hologram

SHAPE, CARRIER = (384, 400), (0.2137, 0.2611)
INSIDE = np.s_[4:-4, 4:-4]
FRAME = hologram(bump(SHAPE), CARRIER)


def miss(result, height=3.0):
    error = (result["unwrapped"] - bump(result["unwrapped"].shape, height))[INSIDE]
    return rms(error - error.mean())


@pytest.mark.parametrize("shape", [SHAPE, (331, 509), (257, 255)])
def test_a_known_object_comes_back_in_radians(shape):
    result = Pipeline("holo")(hologram(bump(shape, 9), CARRIER, amplitude=0.5))
    assert list(result) == [
        "amplitude",
        "wrapped",
        "denoised",
        "uncertainty",
        "unwrapped",
        "confidence",
    ]
    assert all(array.dtype == np.float32 for array in result.values())
    assert miss(result, 9) < 0.03
    np.testing.assert_allclose(result["amplitude"][INSIDE], 1.0, atol=0.06)
    assert result["confidence"].min() > 0.9
    assert result.flags == set()


def test_the_border_does_not_take_phase_from_the_far_side():
    half_a_bin_off = 80.5 / 384, 100.5 / 400
    result = Pipeline("holo", denoise="none")(hologram(np.zeros(SHAPE, "f4"), half_a_bin_off))
    assert np.abs(result["unwrapped"]).max() < 0.35


def test_sign_follows_the_reported_carrier_the_setting_and_a_manual_carrier():
    mirrored = hologram(bump(SHAPE), (-CARRIER[0], -CARRIER[1]))
    result = Pipeline("holo")(mirrored)
    assert result.info["carrier"] == pytest.approx(CARRIER, abs=1e-4)
    assert miss(result, -3) < 0.03
    assert miss(Pipeline("holo", sign=-1)(mirrored)) < 0.03
    assert miss(Pipeline("holo", carrier=(-CARRIER[0], -CARRIER[1]))(mirrored)) < 0.03


@pytest.mark.parametrize("manual", [None, CARRIER])
def test_no_fringes_gives_no_phase_and_sets_no_lock(manual, rng):
    pipeline = Pipeline("holo", carrier=manual)
    for blank in (np.zeros(SHAPE), bump(SHAPE, 50, 0.3) + rng.normal(size=SHAPE)) * 2:
        result = pipeline(blank)
        assert result.flags == {"no_fringes"}
        assert np.isnan(result["unwrapped"]).all()
        assert not result["confidence"].any()
        good = pipeline(FRAME)
        assert good.flags == set()
        assert miss(good) < 0.03


def test_the_lock_keeps_a_real_tilt_but_follows_a_moved_carrier():
    pipeline = Pipeline("holo")
    locked = pipeline(FRAME).info["carrier"]
    tilted = pipeline(hologram(bump(SHAPE) + 0.01 * grid(SHAPE)[1], CARRIER))
    assert (tilted.info["carrier"], tilted.flags) == (locked, set())
    assert np.diff(tilted["unwrapped"][5, 5:-5]).mean() == pytest.approx(
        0.01 * tilted.info["pitch_px"][1], rel=0.02
    )
    for carrier in ((0.24, 0.2611), (-0.1, 0.3)):
        moved = pipeline(hologram(bump(SHAPE), carrier))
        assert moved.flags == {"carrier_moved"}
        assert moved.info["carrier"] == pytest.approx(carrier, abs=1e-4)
        assert miss(moved) < 0.03


@pytest.mark.parametrize(
    ("dtype", "full"), [("u1", 255), ("u2", 1023), (">u2", 4095), ("u2", 65520)]
)
def test_saturation_is_flagged_at_any_bit_depth(dtype, full):
    pipeline = Pipeline("holo", denoise="none")
    assert pipeline((FRAME * full / 4.3).astype(dtype)).flags == set()
    assert pipeline((FRAME * full / 3).clip(0, full).astype(dtype)).flags == {"saturated"}


def test_background_and_reference_take_out_the_optics(tmp_path):
    optics = bump(SHAPE, 20, 0.4, (0.2, 0.7))
    empty, sample = hologram(optics, CARRIER), hologram(optics + bump(SHAPE), CARRIER)
    np.save(tmp_path / "empty.npy", empty)
    assert miss(Pipeline("holo", background=empty)(sample)) < 0.03
    assert miss(Pipeline("holo", background=tmp_path / "empty.npy")(sample)) < 0.03
    pipeline = Pipeline("holo", reference="first")
    pipeline(np.zeros(SHAPE))
    itself = pipeline(empty)
    assert np.abs(itself["wrapped"]).max() < 1e-5
    assert rms(itself["unwrapped"]) < 0.005
    assert miss(pipeline(sample)) < 0.03
    assert "background_mismatch" in Pipeline("holo", background=empty)(FRAME[::-1]).flags
    with pytest.raises(FringelineError, match="no fringes"):
        Pipeline("holo", background=np.ones(SHAPE))


def test_curvature_is_kept_by_default_and_removed_on_request():
    y, x = grid(SHAPE)
    frame = hologram(bump(SHAPE, 3, 0.05) + 4e-4 * (y**2 + x**2) + 1e-4 * x * y, CARRIER)
    assert np.ptp(Pipeline("holo")(frame)["unwrapped"]) > 30
    flat = Pipeline("holo", flatten="curvature")(frame)
    assert np.std((flat["unwrapped"] - bump(flat["unwrapped"].shape, 3, 0.05))[INSIDE]) < 0.03
    assert np.abs(wrap(flat["unwrapped"] - flat["denoised"])).max() < 1e-4


def test_refocusing_undoes_a_known_defocus():
    sharp = np.exp(1j * bump(SHAPE, 2, 0.02))
    cosine = np.sqrt(1 - (0.5 * frequency_radius(SHAPE).astype(float) / 2) ** 2)
    blurred = fft.ifft2(fft.fft2(sharp) * np.exp(-2j * np.pi * 6000 / 0.5 * (cosine - 1)))
    frame = hologram(np.angle(blurred), CARRIER, 0.3 * np.abs(blurred))
    result = Pipeline("holo", refocus_um=6000, wavelength_nm=500, pixel_um=2, denoise="none")(frame)
    truth = bump(result["wrapped"].shape, 2, 0.02)
    middle = np.s_[30:-30, 30:-30]
    assert np.abs(result["unwrapped"] - truth)[middle].max() < 0.1
    assert np.abs(Pipeline("holo", denoise="none")(frame)["unwrapped"] - truth).max() > 0.5


def test_nan_camera_pixels_spoil_only_their_own_place():
    frame = FRAME.copy()
    frame[100, 100] = np.nan
    result = Pipeline("holo")(frame)
    assert np.isnan(result["unwrapped"]).sum() == 1
    assert result["confidence"][np.isnan(result["unwrapped"])] == 0


def test_the_real_mirror_keeps_its_rings_and_is_distrusted_outside_its_pupil():
    result = Pipeline("holo")(real_frame("holo/Image197.jpg"))
    middle = np.s_[28:68, 44:84]
    assert rms(wrap(result["denoised"] - result["wrapped"])[middle]) < 0.1
    assert result.info["pitch_px"][0] == pytest.approx(result.info["pitch_px"][1], rel=0.1)
    assert result["confidence"][middle].mean() > 0.9
    assert result["confidence"][:10, -8:].max() < 0.5


@pytest.mark.parametrize("reference", ["none", "first"])
def test_a_steep_sample_that_comes_after_an_empty_field_widens_the_band(reference, rng):
    pipeline, shape = Pipeline("holo", reference=reference), (512, 512)
    for drift in (0, 2, 4, 6):
        pipeline(hologram(np.full(shape, drift, np.float32), (0.2, 0.25), 0.3, rng, 0.01))
    result = pipeline(hologram(6 + bump(shape, 22, 14 / 512), (0.2, 0.25), 0.3, rng, 0.01))
    assert result.flags == {"band_widened"}
    assert (np.median(result["unwrapped"]), result["unwrapped"].max()) == pytest.approx(
        (6, 28), abs=0.6
    )


def test_a_carrier_that_moves_and_fades_is_found_again():
    pipeline = Pipeline("holo")
    pipeline(FRAME)
    faint = pipeline(hologram(bump(SHAPE), (0.1, 0.3), amplitude=0.05) + bump(SHAPE, 0.3, 0.3))
    assert faint.flags == {"carrier_moved"}
    assert miss(faint) < 0.05


def test_settings_and_commands_between_frames_take_effect_and_are_flagged():
    pipeline = Pipeline("holo")
    pipeline(FRAME)
    pipeline.configure(reference="first")
    assert pipeline(FRAME).flags == {"reference_taken"}
    pipeline.find_carrier()
    assert pipeline(FRAME).flags == {"carrier_moved", "reference_taken"}
    with pytest.raises(FringelineError):
        pipeline.configure(denoise="fen2n-fast")
    assert np.abs(pipeline(FRAME)["wrapped"]).max() < 1e-4


def test_a_shadow_that_moves_the_lock_does_not_cost_the_reference():
    y, x = grid(SHAPE)
    curved = 5e-4 * (y**2 + x**2)
    pipeline, sample = Pipeline("holo", reference="first"), curved + bump(SHAPE)
    pipeline(hologram(curved, CARRIER))
    shadowed = pipeline(hologram(sample, CARRIER, 0.8 / (1 + np.exp(-x / 3))))
    assert shadowed.flags == {"carrier_moved"}
    assert miss(pipeline(hologram(sample, CARRIER))) < 0.03
