import numpy as np
import pytest
from support import bump, rms

from fringeline import FringelineError, Pipeline
from fringeline.common.angles import wrap
from fringeline.simulate import noise, surfaces
from fringeline.simulate.fields import grid
from fringeline.simulate.phase_scores import circular_rmse, specks_kept, unseen_pairs

TRUTH = bump((90, 123), 20, 0.2)


def test_curved_surfaces_at_0_db_unwrap_within_the_promised_error():
    pairs = unseen_pairs(surfaces.curved, noise.PAPER["Gaussian 0 dB"], 8)
    pipeline = Pipeline("phase")
    assert np.mean([np.std(pipeline(noisy)["unwrapped"] - clean) for noisy, clean in pairs]) < 0.15


@pytest.mark.parametrize("denoise", ["wpdnet-fast", "sincos", "none"])
def test_nan_stays_nan_and_spreads_no_further(denoise, rng):
    phase = noise.gaussian(rng, TRUTH, 0.2)
    phase[30:50, 40:60] = phase[3, 3] = np.nan
    result = Pipeline("phase", denoise=denoise)(phase)
    for name in ("wrapped", "denoised", "unwrapped"):
        np.testing.assert_array_equal(np.isnan(result[name]), np.isnan(phase))
    assert np.nanstd(result["unwrapped"] - TRUTH) < 0.21
    assert not result["confidence"][np.isnan(phase)].any()


@pytest.mark.parametrize("split", [False, True])
def test_a_drifting_phase_never_jumps_a_turn(split, rng):
    pipeline, offsets = Pipeline("phase"), []
    for step in range(25):
        phase = noise.gaussian(rng, TRUTH + 0.9 * step, 0.4)
        if split:
            phase[:, 50:55] = np.nan
        unwrapped = pipeline(phase)["unwrapped"] - TRUTH
        offsets.append([unwrapped[:, :50].mean(), unwrapped[:, 55:].mean()])
        unwrapped += 100  # the caller's own arrays must not be the pipeline's memory
    np.testing.assert_allclose(np.diff(offsets, axis=0), 0.9, atol=0.1)


@pytest.mark.parametrize("denoise", ["wpdnet-fast", "none"])
def test_confidence_is_low_on_pure_noise(denoise, rng):
    phase = noise.gaussian(rng, TRUTH, 0.1)
    phase[:, 80:] = rng.uniform(-np.pi, np.pi, phase[:, 80:].shape)
    confidence = Pipeline("phase", denoise=denoise)(phase)["confidence"]
    assert 0 <= confidence.min() <= confidence.max() <= 1
    assert confidence[:, :70].mean() > 0.9
    assert confidence[:, 90:].mean() < 0.2


def test_results_stay_valid_after_the_next_call(rng):
    pipeline = Pipeline("phase")
    first = pipeline(wrap(TRUTH))
    kept = {name: array.copy() for name, array in first.items()}
    pipeline(noise.gaussian(rng, -TRUTH, 1))
    np.testing.assert_equal(dict(first), kept)


def test_every_way_to_store_a_phase_gives_the_same_radians():
    turn = (wrap(TRUTH) + np.pi) / (2 * np.pi)
    for stored, settings in [
        (np.rint(turn * 255).astype("u1"), {}),
        (np.rint(turn * 65535).astype(">u2"), {}),
        (np.rint(turn * 65535.0 - 32768).astype("i2"), {}),
        (np.rint(turn * 4095).astype("u2"), {"phase_range": (0, 4095)}),
        (np.degrees(wrap(TRUTH)), {"phase_range": (-180, 180)}),
        (TRUTH % (2 * np.pi), {}),
        (5 * np.exp(1j * TRUTH), {}),
    ]:
        result = Pipeline("phase", denoise="none", **settings)(stored)
        assert rms(wrap(result["wrapped"] - TRUTH)) < 0.01


@pytest.mark.parametrize(
    ("dtype", "turn"), [("u2", 4095), ("u2", 32767), ("u1", 180), ("f4", 360), ("f4", 1)]
)
def test_values_that_do_not_span_a_turn_name_the_option(dtype, turn):
    with pytest.raises(FringelineError, match="--phase-range"):
        Pipeline("phase")((TRUTH / (2 * np.pi) % 1 * turn).astype(dtype))


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (3, 2), (17, 300)])
def test_tiny_and_thin_frames(shape):
    np.testing.assert_allclose(Pipeline("phase")(np.ones(shape))["unwrapped"], 1, atol=0.05)


@pytest.mark.parametrize("surface", surfaces.DETAIL.values())
def test_clean_detail_is_left_alone_whatever_constant_is_added(surface):
    clean, pipeline = next(unseen_pairs(surface, noise.none, 1))[0], Pipeline("phase")
    for offset in (0, 2):
        assert circular_rmse(pipeline(wrap(clean + offset))["denoised"], clean + offset) < 0.02


def test_clean_fringes_that_turn_every_few_pixels_survive():
    y, x = grid((40, 40))
    rings = wrap(0.05 * (y**2 + x**2))
    assert circular_rmse(Pipeline("phase")(rings)["denoised"], rings) < 0.12


def test_a_missing_pixel_does_not_hide_that_values_are_turns():
    turns = TRUTH / (2 * np.pi) % 1
    turns[0, 0] = np.nan
    with pytest.raises(FringelineError, match="--phase-range 0 1"):
        Pipeline("phase")(turns)


@pytest.mark.parametrize("slope", [0.2, 0.7, 2.0])
@pytest.mark.parametrize(("top", "kind"), [(1, "f4"), (127, "u1"), (32767, "u2")])
def test_part_of_a_range_is_refused_at_any_density_and_after_a_flat_frame(top, kind, slope):
    y, x = grid((128, 128))
    turns = (slope * x + 0.93 * slope * y) / (2 * np.pi) % 1
    pipeline = Pipeline("phase", denoise="none")
    pipeline(np.full(turns.shape, 0.6 * top).astype(kind))
    with pytest.raises(FringelineError, match="--phase-range"):
        pipeline((top * turns).astype(kind))


@pytest.mark.parametrize(
    ("width", "height", "sigma"), [(0.6, 1, 0.02), (1.2, 0.3, 0.03), (2, 0.3, 0.1)]
)
def test_specks_that_stand_clear_of_the_noise_are_kept(width, height, sigma):
    assert specks_kept(lambda a: Pipeline("phase")(a)["denoised"], width, height, sigma) > 0.8


@pytest.mark.parametrize("width", [0.03, 0.2])
@pytest.mark.parametrize("height", [0.2, 0.5, 3])
def test_degrees_without_wraps_are_refused(height, width, rng):
    degrees = np.degrees(bump((128, 128), height, width) + rng.normal(0, 0.01, (128, 128)))
    with pytest.raises(FringelineError, match="--phase-unit degrees"):
        Pipeline("phase", denoise="none")(degrees)


@pytest.mark.parametrize(("unit", "turn"), [("degrees", 360), ("waves", 1), ("radians", 2 * np.pi)])
def test_a_given_unit_needs_no_wraps(unit, turn, caplog):
    result = Pipeline("phase", denoise="none", phase_unit=unit)(TRUTH / (2 * np.pi) * turn)
    assert rms(wrap(result["wrapped"] - TRUTH)) < 1e-4
    assert "assumed_unit" not in result.info
    assert not caplog.text


def test_noise_added_after_wrapping_is_still_radians(rng):
    noisy = wrap(TRUTH) + rng.normal(0, 1, TRUTH.shape)
    assert rms(wrap(Pipeline("phase", denoise="none")(noisy)["wrapped"] - noisy)) < 1e-4


def test_the_assumed_unit_is_said_until_the_values_show_it(caplog):
    pipeline, small = Pipeline("phase", denoise="none"), TRUTH / 200
    units = [pipeline(f).info.get("assumed_unit") for f in (small, small, wrap(TRUTH), small)]
    assert units == ["radians", "radians", None, None]
    assert caplog.text.count("assumed: radians") == 1
    flat = Pipeline("phase", denoise="none")(np.full((8, 8), 100, np.uint8))
    assert flat.info["assumed_unit"] == "one turn from 0 to 255"
