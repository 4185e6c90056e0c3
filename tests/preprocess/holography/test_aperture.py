import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import bump, rms

from fringeline import Pipeline
from fringeline.preprocess.holography.aperture import Sideband
from fringeline.preprocess.holography.demodulate import Demodulator
from fringeline.preprocess.holography.lock import search
from fringeline.simulate.fields import grid
from fringeline.simulate.holograms import hologram

SHAPE = 384, 384


def judged(frame, truth, **settings):
    """The share of trusted pixels, and their largest error. `truth` takes y and x in camera px."""
    result = Pipeline("holo", denoise="none", **settings)(frame)
    y, x = np.indices(result.grid) * np.reshape(result.info["pitch_px"], (2, 1, 1)) - 192
    trusted = result["confidence"] > 0.5
    error = (result["unwrapped"] - truth(y, x))[trusted]
    return trusted.mean(), np.abs(error - np.median(error)).max()


def cylinder(steepest, degrees):
    """A wavefront whose frequency runs to +-`steepest` along one direction."""
    down, across = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
    return lambda y, x: np.pi * steepest / 192 * (down * y + across * x) ** 2


def camera_grid():
    return np.indices(SHAPE, np.float32) - 192


@pytest.mark.parametrize(("steepest", "degrees"), [(0.11, 90), (0.07, 0), (0.06, 45)])
def test_the_aperture_follows_a_band_far_past_a_third_of_the_carrier(steepest, degrees, rng):
    truth = cylinder(steepest, degrees)
    frame = hologram(truth(*camera_grid()), (0, 0.11), 0.5, rng, 0.02)
    trusted, worst = judged(frame, truth, carrier=(0, 0.11))
    assert trusted > 0.95
    assert worst < 1
    radii = search(frame).sideband.radii
    along = round(degrees / 360 * radii.size)
    assert radii[along] > 1.8 * radii[along + radii.size // 4]


def test_light_beyond_a_fixed_aperture_is_not_trusted(rng):
    truth = cylinder(0.1, 90)
    frame = hologram(truth(*camera_grid()), (0.2, 0.2), 0.5, rng, 0.005)
    trusted, worst = judged(frame, truth, carrier=(0.2, 0.2), sideband_radius=0.05)
    assert 0.35 < trusted < 0.6
    assert worst < 1


def test_a_stray_beam_and_a_harmonic_stay_outside(rng):
    y, x = grid(SHAPE)
    frame = hologram(bump(SHAPE), (0.02, 0.12), 0.6, rng, 0.01) ** 2.2
    frame += 0.5 * np.cos(2 * np.pi * (0.09 * y + 0.12 * x))
    assert search(frame).sideband.radius == pytest.approx(np.hypot(0.02, 0.12) / 3, rel=0.05)


@given(st.floats(1e-6, 1e6), st.floats(0, 2000))
def test_neither_gain_nor_offset_changes_what_is_found(gain, offset):
    frame = hologram(bump((128, 128)), (0.1, 0.2), 0.3, np.random.default_rng(0), 0.05)
    plain, other = (search(f).sideband for f in (frame, (frame + offset) * np.float32(gain)))
    assert other.carrier == pytest.approx(plain.carrier, abs=2e-5)
    assert other.radius == pytest.approx(plain.radius, rel=0.02)


@pytest.mark.parametrize("carrier", [(0.2, 0.25), (0, 0.06), (0.4, -0.1)])
@pytest.mark.parametrize("sigma", [0.005, 0.5])
def test_the_noise_in_the_field_is_read_from_the_empty_spectrum(carrier, sigma, rng):
    clean = hologram(bump(SHAPE), carrier, 0.5)
    demodulator = Demodulator(SHAPE, Sideband(carrier, np.hypot(*carrier) / 4))
    noisy = demodulator(clean + rng.normal(0, sigma, SHAPE).astype(np.float32))
    true = rms(np.abs(noisy.field - demodulator(clean).field))
    assert noisy.noise == pytest.approx(true, rel=0.25)


@pytest.mark.parametrize("carrier", [(0.1, 0.004), (0, 0.1)])
def test_the_edges_of_an_uneven_beam_do_not_pass_for_fringes(carrier):
    beam = bump(SHAPE, 1, 0.5, (0.2, 0.25))
    field = Demodulator(SHAPE, Sideband(carrier, 0.033))(beam).field
    assert np.abs(field).max() < 0.025  # the bare steps give over 0.1


def test_the_streaks_of_a_pupil_s_edge_do_not_close_the_aperture(rng):
    truth, pupil = cylinder(0.11, 0), np.hypot(*camera_grid()) < 180
    frame = pupil * hologram(truth(*camera_grid()), (0.09, 0.16), 1) + rng.normal(0, 0.02, SHAPE)
    assert search(frame.astype(np.float32)).sideband.carrier == pytest.approx(
        (0.09, 0.16), abs=0.002
    )
    trusted, _ = judged(frame, truth)
    assert trusted > 0.95 * pupil.mean()


@pytest.mark.parametrize("finesse", [10, 60])
def test_the_sharp_fringes_of_a_fizeau_cavity_lock_on_their_fundamental(finesse, rng):
    y, x = camera_grid()
    frame = 1 / (1 + finesse * np.sin(bump(SHAPE) / 2 + np.pi * (0.02 * y + 0.05 * x)) ** 2)
    found = search((frame + rng.normal(0, 0.01, SHAPE)).astype(np.float32))
    assert found.sideband.carrier == pytest.approx((0.02, 0.05), abs=1e-4)


def coma(y, x):
    return 2 * np.pi * 12 * ((y**2 + x**2) / 192**2 - 2 / 3) * x / 192


@pytest.mark.parametrize(("truth", "carrier"), [(coma, 0.06), (cylinder(0.06, 90), 0.033)])
def test_a_band_much_wider_than_its_carrier_is_found_whole(truth, carrier, rng):
    y, x = camera_grid()
    pupil = np.hypot(y, x) < 182
    frame = pupil * hologram(truth(y, x), (0, carrier), 1) + rng.normal(0, 0.02, SHAPE)
    result = Pipeline("holo")(frame)
    y, x = np.indices(result.grid) * np.reshape(result.info["pitch_px"], (2, 1, 1)) - 192
    row, column = result.info["carrier"]
    error = result["unwrapped"] - truth(y, x) + 2 * np.pi * (row * y + (column - carrier) * x)
    trusted = result["confidence"] > 0.5
    assert trusted.mean() > 0.8 * pupil.mean()
    assert (np.abs(error - np.median(error[trusted])) > 1)[trusted].mean() < 0.02
