"""The reference is the experiment's zero, whatever happens to the beams."""

import numpy as np
import pytest
from scipy import fft
from support import bump, rms

from fringeline import Frame, Pipeline, Stamp
from fringeline.simulate.fields import frequency_radius, grid, speckle_field
from fringeline.simulate.holograms import hologram

SHAPE, CARRIER = (240, 256), (0.18, 0.23)
OPTICS = bump(SHAPE, 9, 0.4, (0.2, 0.7))


def seen(height=0, carrier=CARRIER, amplitude=0.6):
    return hologram(OPTICS + bump(SHAPE, height), carrier, amplitude)


def miss(result, height, drift=(0, 0)):
    """The RMS error, whole turns aside, where the beam has turned by `drift`."""
    phase = result["unwrapped"]
    at = np.indices(phase.shape) * np.reshape(result.info["pitch_px"], (2, 1, 1))
    error = (phase - bump(phase.shape, height) - 2 * np.pi * np.tensordot(drift, at, 1))[4:-4, 4:-4]
    return rms(error - error.mean())


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("zero", ["reference", "background"])
@pytest.mark.parametrize("step", [(0.006, 0.002), (-0.002, -0.012)])
def test_a_beam_that_turns_far_leaves_the_sample_and_shows_its_own_tilt(step, zero, sign):
    settings = {"reference": "first"} if zero == "reference" else {"background": seen()}
    pipeline, flags = Pipeline("holo", denoise="none", sign=sign, **settings), set()
    pipeline(seen())
    for n in range(1, 31):  # the second path crosses the boundary between the two sidebands
        result = pipeline(seen(4, np.add(CARRIER, np.multiply(step, n))))
        flags |= result.flags
        assert miss(result, sign * 4, np.multiply(step, sign * n)) < 0.06
    assert flags - {"turns_uncertain"} <= {"carrier_moved", "band_widened"}
    assert result.info["tilt"] == "reference"
    assert (result["confidence"] > 0.5).mean() > 0.99


def test_after_a_jump_of_the_carrier_every_frame_says_so_until_it_is_mended():
    pipeline = Pipeline("holo", reference="first")
    pipeline(seen())
    for _ in range(3):
        lost = pipeline(seen(3, (-0.15, 0.3)))
        assert "reference_lost" in lost.flags
        assert not lost["confidence"].any()
    back = pipeline(seen(3))
    assert back.flags == {"carrier_moved", "turns_uncertain"}
    assert miss(back, 3) < 0.03
    pipeline(seen(0, (-0.15, 0.3)))
    pipeline.take_reference()
    assert pipeline(seen(0, (-0.15, 0.3))).flags == {"reference_taken"}
    assert miss(pipeline(seen(3, (-0.15, 0.3))), 3) < 0.03


@pytest.mark.parametrize("manual", [None, CARRIER])
@pytest.mark.parametrize("stray", [(0.05, -0.02), (0.22, 0.19)])
def test_a_window_s_fringes_are_not_the_carrier_when_a_beam_is_blocked(stray, manual, rng):
    y, x = grid(SHAPE)
    window = 0.03 * np.cos(2 * np.pi * (stray[0] * y + stray[1] * x))
    pipeline = Pipeline("holo", reference="first", carrier=manual)

    def camera(light):
        return pipeline(light + window + rng.normal(0, 0.02, SHAPE))

    for amplitude in (0.6, 0.3, 0.12, 0.05, 0.02):  # a shutter closes
        camera(seen(amplitude=amplitude))
    assert camera(np.ones(SHAPE)).flags == camera(np.ones(SHAPE)).flags == {"no_fringes"}
    assert miss(camera(seen(3)), 3) < 0.05


def test_fringes_that_only_dim_are_still_measured(rng):
    pipeline = Pipeline("holo", reference="first")
    pipeline(seen())
    dim = pipeline(seen(3, amplitude=0.01) + rng.normal(0, 0.002, SHAPE))
    assert dim.flags == set()
    assert miss(dim, 3) < 0.05


def test_the_reference_outlasts_a_restart_and_a_new_carrier_setting():
    pipeline = Pipeline("holo", reference="first")
    pipeline(Frame(seen(), Stamp("before")))
    after = pipeline(Frame(seen(3), Stamp("after")))
    assert after.flags == {"stream_restarted", "turns_uncertain"}
    assert miss(after, 3) < 0.03
    pipeline.configure(carrier=(0.185, 0.228))
    assert miss(pipeline(seen(3)), 3) < 0.03
    pipeline.drop_reference()
    assert miss(pipeline(seen(3)), 3) > 1
    pipeline.reset()
    assert pipeline(seen(3)).flags == {"reference_taken"}


def test_a_rough_object_s_deformation_is_found_far_from_the_camera(rng):
    shape, distance_um = (384, 384), 25_000
    rough = speckle_field(rng, shape, grain_px=2.5)
    frequency = frequency_radius(shape).astype(float)
    cosine = np.sqrt(1 - (0.532 * frequency / 4.5) ** 2)
    way = np.exp(-2j * np.pi * distance_um / 0.532 * (cosine - 1)) * (frequency < 0.07)

    def camera(height):
        field = fft.ifft2(fft.fft2(rough * np.exp(1j * bump(shape, height))) * way)
        return hologram(np.angle(field), CARRIER, 0.3 * np.abs(field) / field.std())

    optics = {"refocus_um": distance_um, "wavelength_nm": 532, "pixel_um": 4.5}
    result = Pipeline("holo", background=camera(0), **optics)(camera(8))
    assert miss(result, 8) < 0.15
    assert (result["confidence"] > 0.5).mean() > 0.95


@pytest.mark.parametrize("drift", [0, 0.3])
def test_a_shadow_that_sweeps_across_leaves_the_turns_as_they_were(drift, rng):
    pipeline, x = Pipeline("holo", reference="first"), np.arange(SHAPE[1])
    for n in range(26):
        lit = 1 / (1 + np.exp(np.clip((20 - np.abs(x + 50 - 14 * n)) / 2, -50, 50)))
        result = pipeline(
            hologram(OPTICS + drift * n, CARRIER, 0.6 * lit * np.ones(SHAPE), rng, 0.02)
        )
        trusted = result["unwrapped"][result["confidence"] > 0.5]
        assert np.abs(trusted - drift * n).max() < 1
    assert trusted.size > 0.99 * result["unwrapped"].size


def test_a_filter_that_dims_the_beam_and_turns_it_is_no_blocked_beam(rng):
    pipeline = Pipeline("holo", background=seen())
    pipeline(seen(3))
    result = pipeline(seen(3, (0.18, 0.255), 0.1) + rng.normal(0, 0.005, SHAPE))
    assert result.flags == {"carrier_moved"}
    assert miss(result, 3, (0, 0.025)) < 0.05


def test_a_carrier_that_drifts_past_nyquist_keeps_its_side():
    pipeline = Pipeline("holo", reference="first", denoise="none")
    for n in range(12):
        result = pipeline(seen(3 * (n > 0), (0.12, 0.43 + 0.01 * n)))
    assert miss(result, 3, (0, 0.11)) < 0.05


def test_a_patch_of_speckle_that_has_decorrelated_is_not_trusted(rng):
    shape = 320, 320
    rough, other = (speckle_field(rng, shape, grain_px=7) for _ in range(2))
    y, x = grid(shape)
    pipeline = Pipeline("holo", reference="first")
    for field in (rough, np.where(np.hypot(y, x) < 70, other, rough)):
        result = pipeline(hologram(np.angle(field), CARRIER, 0.3 * np.abs(field), rng, 0.01))
    away = np.hypot(*grid(result.grid)) * result.info["pitch_px"][0]
    assert (result["confidence"][away < 55] > 0.5).mean() < 0.05
    assert (result["confidence"][away > 100] > 0.5).mean() > 0.97
