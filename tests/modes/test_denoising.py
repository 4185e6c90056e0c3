"""The denoiser against the measured noise, on physics that its training does not share."""

import numpy as np
import pytest
from scipy import fft, ndimage
from support import ROOT, real_frame, rms

from fringeline import FringelineError, Pipeline
from fringeline.common.angles import wrap
from fringeline.preprocess.holography.retouching import constant_mask

SIDE, CARRIER = 384, (0.213, 0.247)
OPTICS = {"carrier": CARRIER, "sideband_radius": 0.11}
Y, X = np.mgrid[:SIDE, :SIDE]
RADIUS = np.hypot(Y - SIDE / 2, X - SIDE / 2)
HILL = 5 * np.exp(-((RADIUS / 90) ** 2))
FORMAT_1 = ROOT / "tests" / "data" / "wpdnet-format-1.onnx"


def grainy(rng, height, scale_px, shape=(SIDE, SIDE)):
    texture = ndimage.gaussian_filter(rng.standard_normal(shape), scale_px, mode="wrap")
    return height * texture / texture.std()


def tissue(rng, height=0.3):
    return grainy(rng, height, 2.5) * (RADIUS < 150)


def through_a_lens(field, cutoff):
    inside = np.hypot(*np.meshgrid(*map(fft.fftfreq, field.shape))) < cutoff
    return fft.ifft2(fft.fft2(field) * inside) / inside.mean() ** 0.5


def rough(rng, side=SIDE):
    return rng.standard_normal((side, side, 2)).view(complex)[..., 0] / 2**0.5


def light_of(field, photons):
    beam = np.exp(-2j * np.pi * (CARRIER[0] * Y + CARRIER[1] * X))
    return photons * abs(0.4 * field + beam) ** 2


def measure(rng, light, **settings):
    """Return the result of a noisy frame, and the errors of its raw and denoised phase."""
    truth = Pipeline("holo", denoise="none", **OPTICS)(light.astype("f4"))["wrapped"]
    result = Pipeline("holo", **OPTICS, **settings)(rng.poisson(light).astype("f4") + 100)
    return result, wrap(result["wrapped"] - truth), wrap(result["denoised"] - truth)


def on_grid(picture, result):
    at = np.indices(result["wrapped"].shape) * np.reshape(result.info["pitch_px"], (2, 1, 1))
    return ndimage.map_coordinates(picture, at, mode="nearest")


def assert_honest(error, sigma, widest=2):
    assert np.mean(abs(error) < 2 * sigma) > 0.9
    assert rms(sigma) < widest * rms(error)


@pytest.mark.parametrize("denoise", ["wpdnet-fast", "wpdnet", FORMAT_1])
@pytest.mark.parametrize("photons", [20, 500, 20_000])
def test_fine_texture_ends_no_further_from_the_truth(photons, denoise, rng):
    _, raw, left = measure(rng, light_of(np.exp(1j * tissue(rng)), photons), denoise=denoise)
    assert rms(left) < (1.05 if photons == 20_000 else 1) * rms(raw)  # bright: little to remove


@pytest.mark.parametrize("denoise", ["wpdnet-fast", "wpdnet", FORMAT_1])
@pytest.mark.parametrize("photons", [3, 50])
def test_a_smooth_sample_is_cleaned(photons, denoise, rng):
    _, raw, left = measure(rng, light_of(np.exp(1j * HILL), photons), denoise=denoise)
    assert rms(left) < 0.3 * rms(raw)


@pytest.mark.parametrize("denoise", ["wpdnet-fast", "wpdnet", "sincos", "none", FORMAT_1])
@pytest.mark.parametrize(("sample", "photons"), [("tissue", 2000), ("tissue", 20), ("hill", 20)])
def test_the_uncertainty_is_honest_with_any_denoiser(sample, photons, denoise, rng):
    phase = tissue(rng) if sample == "tissue" else HILL
    result, _, left = measure(rng, light_of(np.exp(1j * phase), photons), denoise=denoise)
    assert_honest(left, result["uncertainty"])


def test_shot_noise_is_followed_across_a_narrow_beam(rng):
    light = light_of(np.exp(1j * HILL), 2000) * np.exp(-2 * (RADIUS / 160) ** 2)
    result, raw, _ = measure(rng, light, denoise="none")
    radius = on_grid(RADIUS, result)
    for ring in (radius < 50, abs(radius - 130) < 20):
        assert rms(result["uncertainty"][ring]) == pytest.approx(rms(raw[ring]), rel=0.2)


@pytest.mark.parametrize("carrier", [(0.213, 0.247), (0.1871, 0.2203)])
def test_an_even_field_does_not_ring_at_the_frames_edges(carrier):
    fringes = 1 + np.cos(2 * np.pi * (carrier[0] * Y + carrier[1] * X) + 1)
    result = Pipeline("holo", carrier=carrier, denoise="none")(fringes.astype("f4"))
    error, clear_of_corners = result["wrapped"] - 1, np.s_[20:-20]
    assert max(abs(error[clear_of_corners]).max(), abs(error[:, clear_of_corners]).max()) < 0.01


def test_the_uncertainty_covers_what_a_curved_field_rings_at_the_edges(rng):
    bowl = 30 * (RADIUS / SIDE) ** 2 + 0.02 * X
    result = Pipeline("holo", **OPTICS)(rng.poisson(light_of(np.exp(1j * bowl), 20_000)))
    error, rim = wrap(result["denoised"] - on_grid(bowl, result)), np.s_[:5]
    assert rms(error[rim]) > 5 * result.info["noise_rad"]
    assert_honest(error[rim], result["uncertainty"][rim], widest=3)


@pytest.mark.parametrize("kept", [0.8, 0.97])
def test_decorrelation_between_speckle_fields_is_measured_and_removed(kept, rng):
    surface, pipeline = rough(rng), Pipeline("holo", reference="first")
    moved = (kept * surface + (1 - kept**2) ** 0.5 * rough(rng)) * np.exp(2j * HILL)
    for field in (surface, moved):
        result = pipeline(rng.poisson(light_of(through_a_lens(field, 0.07), 5000)))
    truth = on_grid(2 * HILL, result)
    truth *= np.sign(np.sum(np.sin(result["wrapped"]) * np.sin(truth)))
    raw, left = (wrap(result[name] - truth) for name in ("wrapped", "denoised"))
    assert rms(left) < 0.22 * rms(raw)
    assert_honest(left, result["uncertainty"])


def test_a_stated_noise_smooths_coherent_noise_out_of_a_hologram(rng):
    frame = rng.poisson(light_of(np.exp(1j * (HILL + grainy(rng, 0.1, 3))), 5000))
    plain, told = (Pipeline("holo", **OPTICS, noise_rad=n)(frame) for n in (None, 0.1))
    before, after = (wrap(r["denoised"] - on_grid(HILL, r)) for r in (plain, told))
    assert rms(before) > 0.08
    assert rms(after) < 0.45 * rms(before)
    assert_honest(after, told["uncertainty"])


@pytest.mark.parametrize(
    ("denoise", "lost"), [("wpdnet-fast", 0.08), ("wpdnet", 0.1), (FORMAT_1, 0.08)]
)
def test_a_faint_wide_signal_keeps_its_height(denoise, lost, rng):
    dose = 0.1 * np.clip(1 - (RADIUS[64:-64, 64:-64] / 40) ** 2, 0, 1) ** 2
    a, b = (through_a_lens(rough(rng, 256), 0.25) for _ in range(2))
    noise = np.angle((0.9 * a + 0.436 * b) * a.conj())
    on, off = (Pipeline("phase", denoise=denoise)(wrap(noise + s))["denoised"] for s in (dose, 0))
    assert np.sum(wrap(on - off) * dose) / np.sum(dose**2) == pytest.approx(1, abs=lost)


def test_steep_clean_terrain_unwraps_no_worse(rng):
    truth = sum(grainy(rng, 0.9 * scale**0.9, scale, (200, 200)) for scale in (0.6, 1.5, 4, 10))

    def wrong(denoise):
        error = Pipeline("phase", denoise=denoise)(wrap(truth))["unwrapped"] - truth
        return np.mean(abs(error - np.median(error)) > 1)

    assert wrong("wpdnet-fast") <= wrong("none") + 0.005


def test_texture_in_the_mode_phase_stays_unless_it_is_stated_to_be_noise(rng):
    texture = grainy(rng, 0.3, 1.2, (128, 128))
    phase = texture + rng.normal(0, 0.02, texture.shape)
    assert rms(Pipeline("phase")(phase)["denoised"] - texture) < 0.021
    stated = Pipeline("phase", noise_rad=0.3)(phase)
    assert rms(stated["denoised"]) < 0.15
    assert stated.info["noise_rad"] == pytest.approx(0.3)


def test_a_noise_of_zero_leaves_the_phase_as_it_is(rng):
    result = Pipeline("phase", noise_rad=0)(phase := rng.normal(0, 0.5, (64, 64)))
    assert abs(result["denoised"] - phase).max() < 1e-3


@pytest.mark.parametrize("noise_rad", [-0.1, 5, float("nan")])
def test_an_impossible_noise_is_refused(noise_rad):
    with pytest.raises(FringelineError, match="noise_rad"):
        Pipeline("phase", noise_rad=noise_rad)


def test_roughness_that_stays_from_frame_to_frame_is_kept(rng):
    surface, pipeline = rng.normal(0, 0.3, (128, 128)), Pipeline("phase")
    results = [pipeline(surface + rng.normal(0.2 * n, 0.05, surface.shape)) for n in range(3)]
    assert results[0].info["noise_rad"] == pytest.approx(0.3, rel=0.15)
    assert results[2].info["noise_rad"] == pytest.approx(0.05, rel=0.2)
    assert rms(results[2]["denoised"] - surface - 0.4) < 0.055


def test_noise_that_lasts_in_a_loop_a_reference_or_a_running_mean_is_still_cleaned(rng):
    frames = rng.normal(0, 0.3, (12, 96, 96))
    for stream, settings in (
        ([frames[0]] * 4, {}),
        ([frames[0], *frames[1:5] / 4], {"reference": "first"}),
        ([frames[n : n + 8].sum(0) / 8**0.5 for n in range(4)], {}),
    ):
        *_, last = Pipeline("phase", **settings).map(stream)
        assert rms(last["denoised"]) < 0.05


@pytest.mark.parametrize("sigma", [0, 0.02])
@pytest.mark.parametrize("pattern", ["squares", "bars", "specks"])
def test_patterns_as_sharp_as_the_pixels_are_no_noise(pattern, sigma, rng):
    y, x = np.mgrid[:192, :192]
    truth = (
        1.2
        * {
            "squares": (y // 8 + x // 8) % 2,
            "bars": (0.4 * y + 0.92 * x) % 9 < 4.5,
            "specks": rng.random(y.shape) < 0.006,
        }[pattern]
    )
    denoised = Pipeline("phase")(truth + rng.normal(0, sigma, y.shape))["denoised"]
    assert rms(denoised - truth) < sigma + 0.003


@pytest.mark.parametrize(("level", "step"), [(0, 1e-9), (1, 1e-9), (1, 2 * np.pi / 256)])
def test_noise_is_found_inside_a_mask_of_zeros(rng, level, step):
    inside = RADIUS < 100
    frame = step * np.round(inside * rng.normal(level, 0.3, RADIUS.shape) / step)
    result = Pipeline("phase")(frame)
    error = result["denoised"] - level
    assert result.info["noise_rad"] == pytest.approx(0.3, rel=0.15)
    assert rms(error[inside]) < 0.05
    assert rms(error[RADIUS < 80]) < 0.03
    assert np.mean((abs(error) < 2 * result["uncertainty"])[inside]) > 0.9
    assert not result["denoised"][~inside].any()


def test_terraces_of_a_rounded_phase_are_no_mask(rng):
    ramp = np.indices(RADIUS.shape)[1] / 40 + rng.normal(0, 0.2, RADIUS.shape)
    assert constant_mask(np.round(ramp).astype("f4")) is None


def test_missing_camera_pixels_do_not_dilute_the_noise(rng):
    frame = rng.poisson(light_of(np.exp(1j * HILL), 200)).astype("f4")
    whole, masked = (
        Pipeline("holo", **OPTICS)(np.where(r > RADIUS, frame, np.nan)) for r in (999, 90)
    )
    assert masked.info["noise_rad"] == pytest.approx(whole.info["noise_rad"], rel=0.25)


def test_a_dim_first_frame_leaves_no_trace_in_the_uncertainty(rng):
    def after(photons):
        frames = (rng.poisson(light_of(np.exp(1j * HILL), p)) for p in (photons, 2500))
        return np.median(list(Pipeline("holo").map(frames))[-1]["uncertainty"])

    assert after(5) < 1.5 * after(2500)


def between_speckle_fields(rng, kept, change):
    surface, pipeline = (
        through_a_lens(rough(rng), 0.07),
        Pipeline("holo", reference="first", **OPTICS),
    )
    moved = kept * surface + (1 - kept**2) ** 0.5 * through_a_lens(rough(rng), 0.07)
    return [pipeline(rng.poisson(light_of(f, 5000))) for f in (surface, moved * change)][-1]


def test_a_small_dent_under_speckle_is_kept(rng):
    dents = np.exp(-((Y % 96 - 48) ** 2 + (X % 96 - 48) ** 2) / 12**2)
    result = between_speckle_fields(rng, 0.95, np.exp(1j * dents))
    truth = on_grid(dents, result)
    assert np.sum(result["denoised"] * truth) / np.sum(truth**2) > 0.7


def test_a_sample_that_absorbs_is_not_taken_for_decorrelation(rng):
    texture = grainy(rng, 0.3, 7)
    result = between_speckle_fields(rng, 1, np.exp((0.7 + 1j) * texture))
    raw, left = (wrap(result[name] - on_grid(texture, result)) for name in ("wrapped", "denoised"))
    assert rms(left) < rms(raw)


@pytest.mark.parametrize("denoise", ["none", "wpdnet-fast"])
def test_no_pixel_is_both_trusted_and_very_uncertain(denoise, rng):
    discs = np.hypot(Y % 64 - 32, X % 64 - 32) > 14
    result, *_ = measure(rng, light_of(discs * np.exp(1j * HILL), 30), denoise=denoise)
    assert result["uncertainty"].max() > 1 > result["uncertainty"][result["confidence"] > 0.5].max()


@pytest.mark.parametrize("repeats", [(2, 1), (2, 2), (3, 4)])
def test_a_phase_whose_pixels_were_repeated_is_denoised_as_it_was_before(repeats, rng):
    phase = wrap(HILL[::4, ::4] + rng.normal(0, 0.4, (96, 96)))
    small, large = (Pipeline("phase")(p) for p in (phase, np.kron(phase, np.ones(repeats))))
    for name in ("denoised", "uncertainty"):
        np.testing.assert_array_equal(large[name], np.kron(small[name], np.ones(repeats)))


def test_the_noise_round_a_small_object_does_not_hide_the_kind_that_is_on_it(rng):
    before, fresh, inside = rough(rng), rough(rng), RADIUS < 90
    after = np.where(inside, (0.95 * before + 0.31 * fresh) * np.exp(1j * HILL), fresh)
    result = Pipeline("phase")(np.angle(after * before.conj()))
    assert rms(wrap(result["denoised"] - HILL)[RADIUS < 80]) < 0.06
    assert result.info["noise_rad"] < 0.8


def test_a_complex_fields_amplitude_helps(rng):
    a, b = (through_a_lens(rough(rng), 0.25) for _ in range(2))
    field = (0.85 * a + 0.527 * b) * a.conj() * np.exp(1j * HILL)
    whole, bare = (
        rms(wrap(Pipeline("phase")(frame)["denoised"] - HILL)) for frame in (field, np.angle(field))
    )
    assert whole < bare < 0.1


def test_a_model_of_format_1_still_denoises(rng):
    result = Pipeline("phase", denoise=FORMAT_1)(wrap(HILL + rng.normal(0, 0.7, HILL.shape)))
    error = wrap(result["denoised"] - HILL)
    assert rms(error) < 0.06
    assert_honest(error, result["uncertainty"], widest=5)


def test_the_rounding_of_an_8_bit_phase_counts_as_noise():
    result = Pipeline("phase")(np.rint((wrap(HILL) + np.pi) / (2 * np.pi) * 255).astype("u1"))
    assert result.info["noise_rad"] == pytest.approx(2 * np.pi / 255 / 12**0.5, rel=0.2)


@pytest.mark.parametrize("name", ["RBC.jpg", "hologram_cell_curved_bg.jpg"])
@pytest.mark.parametrize("grey_levels", [10, 25])
def test_noise_added_to_a_real_hologram_is_covered_and_not_made_worse(name, grey_levels, rng):
    frame = real_frame(f"holo/{name}").astype("f4")
    optics = {k: Pipeline("holo")(frame).info[k] for k in ("carrier", "sideband_radius")}
    truth = Pipeline("holo", **optics)(frame)
    result = Pipeline("holo", **optics)(frame + rng.normal(0, grey_levels, frame.shape))
    trusted = result["confidence"] > 0.5
    raw, left = (wrap(result[k] - truth["denoised"])[trusted] for k in ("wrapped", "denoised"))
    assert rms(left) < 1.05 * rms(raw)
    sigma = np.hypot(result["uncertainty"], truth["uncertainty"])  # the original has noise too
    assert np.mean(abs(left) < 2 * sigma[trusted]) > 0.85
