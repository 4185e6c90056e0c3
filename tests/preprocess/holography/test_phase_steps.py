import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from support import real_frame, rms

from fringeline.common.errors import FrameError, FringelineError
from fringeline.common.parallel import sharing
from fringeline.preprocess.holography.phase_steps import estimate_steps, even_steps, solve
from fringeline.simulate.streams import stepped

Y, X = np.mgrid[-1:1:128j, -1:1:128j]
SQUARED = X**2 + Y**2
REFERENCE = 0.6 * np.exp(-0.25 * ((X - 0.2) ** 2 + Y**2)) * (1 + 0.05 * np.sin(2 * X + Y))
OBJECT = 0.4 * (1 + 0.15 * X - 0.1 * Y) * np.exp(-0.15 * SQUARED)
PHASES = {
    "one straight": np.pi * X + 0.7,
    "one closed": 2 * np.pi * SQUARED,
    "closed": 9 * np.pi * SQUARED + 2 * X,
    "dense": 110 * X + 60 * Y + 5 * SQUARED,
}
PUPIL = SQUARED < 0.9


def interfere(rng, phase, steps, noise=0.002, amplitude=OBJECT, gains=1.0):
    """Two beams on a camera, of which the reference is stepped."""
    shifted = REFERENCE * np.exp(-1j * np.asarray(steps))[:, None, None]
    light = np.abs(amplitude * np.exp(1j * phase) + shifted) ** 2 * np.reshape(gains, (-1, 1, 1))
    return (light + noise * rng.standard_normal(light.shape)).astype(np.float32)


def off_by_30(rng, count):
    return even_steps(count) + np.radians([0, *rng.choice([-30, 30], count - 1)]) * (
        rng.permutation(np.linspace(1, 0.5, count))
    )


def error(field, phase, where=...):
    turn = (field * np.exp(-1j * phase))[where]
    return rms(np.angle(turn * turn.sum().conj()))


def speckle(rng):
    wave = ndimage.gaussian_filter(rng.normal(size=X.shape) + 1j * rng.normal(size=X.shape), 1)
    return 0.4 * wave / wave.std()


@pytest.mark.parametrize("count", [3, 4, 5, 6, 8])
@pytest.mark.parametrize("scene", PHASES)
def test_steps_that_are_30_degrees_off_are_measured(rng, scene, count):
    steps = even_steps(count) + np.radians([0, 30, 0, -30, 15, -15, 30, 0][:count])
    frames = interfere(rng, PHASES[scene], steps)
    found = estimate_steps(frames)
    assert found.told
    assert found.radians == pytest.approx(steps, abs=0.03)
    right, wrong = solve(frames, found), solve(frames, even_steps(count))
    assert error(right.field, PHASES[scene]) < 0.02
    assert right.misfit_rad < 0.02
    assert 0.5 < wrong.misfit_rad / error(wrong.field, PHASES[scene]) < 2.5


@settings(max_examples=25)
@given(
    gaps=st.lists(st.floats(0.8, 2.3), min_size=2, max_size=7),
    fringes=st.floats(3, 30),
    kind=st.sampled_from([np.uint8, np.uint16, np.float32]),
    seed=st.integers(0, 999),
)
def test_any_rising_steps_and_flicker_are_measured_in_a_pupil(gaps, fringes, kind, seed):
    rng, steps = np.random.default_rng(seed), np.cumsum([0, *gaps])
    gains = rng.uniform(0.96, 1.04, steps.size)
    phase = np.pi * fringes * (X * np.cos(seed) + Y * np.sin(seed)) + 3 * SQUARED
    light = interfere(rng, phase, steps, 0, gains=gains) * PUPIL * 200
    frames = (light + rng.uniform(0, 1, light.shape)).astype(kind)
    found = estimate_steps(frames)
    assert found.radians == pytest.approx(steps, abs=0.02)
    assert found.gains == pytest.approx(gains / gains.mean(), abs=0.01)
    assert error(solve(frames, found).field, phase, PUPIL) < 0.02


@pytest.mark.parametrize("count", [3, 4, 6])
def test_speckle_tells_its_steps(rng, count):
    wave, steps = speckle(rng), off_by_30(rng, count)
    frames = interfere(rng, np.angle(wave), steps, amplitude=np.abs(wave))
    found = estimate_steps(frames)
    assert found.radians == pytest.approx(steps, abs=0.05)
    assert error(solve(frames, found).field, np.angle(wave), np.abs(wave) > 0.2) < 0.03


@pytest.mark.parametrize("camera", [lambda light: light**0.5, lambda light: light.clip(0, 0.8)])
def test_a_camera_that_is_not_linear_hardly_moves_the_steps(rng, camera):
    steps = np.radians([0, 55, 125, 180, 245, 295])
    frames = camera(interfere(rng, PHASES["closed"], steps).clip(0))
    assert estimate_steps(frames).radians == pytest.approx(steps, abs=np.radians(2))


def test_missing_pixels_dust_and_rays_are_left_out(rng):
    steps = np.radians([0, 70, 200, 260])
    frames = interfere(rng, PHASES["closed"], steps)
    frames[:, np.hypot(X - 0.3, Y) < 0.15] *= 0.5
    frames[1, rng.random(X.shape) < 0.002] = 50
    frames[2, :30], frames[0, 60, 60] = np.nan, np.inf
    found = estimate_steps(frames)
    assert found.radians == pytest.approx(steps, abs=0.02)
    assert np.array_equal(np.isnan(solve(frames, found).field), ~np.isfinite(frames).all(0))
    frames[0] = np.nan
    assert estimate_steps(frames) is None
    assert solve(frames, steps).noise == np.inf


@pytest.mark.parametrize("count", [3, 4, 7])
def test_frames_that_are_not_stepped_give_none(rng, count):
    still, flicker = np.zeros(count), 1 + 0.03 * np.cos(even_steps(count))
    assert estimate_steps(interfere(rng, PHASES["closed"], still)) is None
    assert estimate_steps(interfere(rng, PHASES["dense"], still, gains=flicker)) is None
    assert estimate_steps(interfere(rng, 0, even_steps(count), amplitude=0)) is None
    assert estimate_steps(rng.poisson(3000 * REFERENCE * PUPIL + 5, (count, *X.shape))) is None
    for level in (0, 255):
        assert estimate_steps(np.full((count, 40, 40), level, np.uint8)) is None


@pytest.mark.parametrize(("count", "fringes"), [(3, 0), (3, 0.3), (4, 0), (4, 0.3), (6, 0)])
@pytest.mark.parametrize("noise", [0, 0.03])
def test_a_nulled_interferometer_cannot_tell_its_steps(rng, count, fringes, noise):
    steps = off_by_30(rng, count)
    frames = interfere(rng, np.pi * fringes * X + 1, steps, noise)
    found = estimate_steps(frames)
    assert not found.told
    assert found.radians == pytest.approx(even_steps(count))
    assert estimate_steps(frames, steps).radians == pytest.approx(steps)
    assert solve(frames, steps).misfit_rad < 0.05


def test_the_sign_rises_or_follows_the_guess(rng):
    steps = -np.radians([0, 70, 170, 250])
    frames = interfere(rng, PHASES["closed"], steps)
    assert estimate_steps(frames).radians == pytest.approx(-steps, abs=0.01)
    assert estimate_steps(frames, 1 - even_steps(4)).radians == pytest.approx(steps, abs=0.01)


@pytest.mark.parametrize("count", [3, 4, 8])
@pytest.mark.parametrize("scene", ["closed", "dense"])
def test_the_field_has_its_amplitude_and_the_noise_that_is_stated(rng, count, scene):
    steps = off_by_30(rng, count)
    solution = solve(interfere(rng, PHASES[scene], steps, 0.02), steps)
    truth = 2 * REFERENCE * OBJECT * np.exp(1j * PHASES[scene])
    assert solution.field.dtype == np.complex64
    assert solution.noise == pytest.approx(rms(np.abs(solution.field - truth)), rel=0.1)
    assert solution.misfit_rad < 0.02


@pytest.mark.parametrize("count", [3, 4, 6])
def test_a_sample_that_tilts_within_a_set_shows_as_misfit(rng, count):
    phase = PHASES["dense"] + 0.6 * Y * (np.arange(count) == 1)[:, None, None]
    frames = interfere(rng, phase, even_steps(count))
    solution = solve(frames, even_steps(count))
    assert 0.5 < solution.misfit_rad / error(solution.field, PHASES["dense"]) < 2


@pytest.mark.parametrize("count", [3, 4, 6])
@pytest.mark.parametrize("scale", [0.5, 0.7, 1.25])
def test_a_badly_calibrated_actuator_shows_as_misfit(rng, count, scale):
    frames = interfere(rng, PHASES["closed"], scale * even_steps(count))
    solution = solve(frames, even_steps(count))
    assert 0.5 < solution.misfit_rad / error(solution.field, PHASES["closed"]) < 2


def test_useless_steps_and_sets_are_refused(rng):
    frames = interfere(rng, PHASES["closed"], even_steps(4))
    for degrees in ([0, 180, 360, 181], [0, 5, 10, 15], [0, 90, 180], [0, 90, np.nan, 270]):
        with pytest.raises(FringelineError, match="steps"):
            solve(frames, np.radians(degrees))
    assert not estimate_steps(interfere(rng, PHASES["closed"], np.radians([0, 180, 2, 181]))).told
    for bad in (frames[:2], [*frames[:3], frames[3, 1:]]):
        with pytest.raises(FrameError):
            estimate_steps(bad)


def test_the_simulated_stream_gives_one_result_on_any_number_of_threads():
    frames, results = stepped(None, 6), []
    assert [(f.shape, f.dtype) for f in frames] == [((512, 512), np.uint16)] * 6
    for threads in (1, 3):
        with sharing(threads):
            found = estimate_steps(frames[:4])
            results.append(solve(frames[:4], found))
    assert np.degrees(found.radians) == pytest.approx([0, 84, 187, 266], abs=0.5)
    assert np.array_equal(results[0].field, results[1].field)


def test_the_real_mirror_gives_one_surface_from_both_cycles():
    fields = []
    for first in (5, 11):
        frames = [real_frame(f"steps/mirror/Image{first + k}.jpg") for k in range(6)]
        found = estimate_steps(frames)
        assert np.degrees(np.diff(found.radians)) == pytest.approx([61] * 5, abs=8)
        fields.append(solve(frames, found))
    one, other = (each.field for each in fields)
    lit = np.minimum(abs(one), abs(other)) > 5 * fields[0].noise
    # Each cycle's own noise accounts for the difference: the best steps there are leave 0.10 rad.
    assert error(one, np.angle(other), lit) < 0.11


def test_the_real_lens_has_the_steps_and_flicker_of_its_carrier():
    frames = np.array([real_frame(f"steps/lens/I{k}_Fresnel_Lens.bmp") for k in range(4)])
    sideband = np.fft.fft2(frames)[:, 36:53, np.arange(-10, 7)]
    turns = np.angle((sideband[1:] * sideband[:-1].conj()).sum((1, 2)))
    powers = np.linalg.norm(sideband, axis=(1, 2))
    found = estimate_steps(frames)
    assert np.diff(found.radians) == pytest.approx(turns, abs=np.radians(3))
    assert found.gains == pytest.approx(powers / powers.mean(), abs=0.04)
    assert solve(frames, even_steps(4)).misfit_rad > 0.2
