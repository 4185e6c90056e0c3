import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fringeline.common.parallel import sharing
from fringeline.preprocess.holography.exposure import measure_sites
from fringeline.preprocess.holography.hologram import Hologram, _filled

RED, GREEN, BLUE = [[1, 0.15], [0.15, 0.03]], [[0.1, 1], [1, 0.2]], [[0.02, 0.3], [0.3, 1]]
CARRIERS = [(0.1, 0.11), (0.25, 0.25), (0.251, 0.249), (0, 0.25), (0.25, 0), (0.45, 0)]
SHAPE = 161, 191
Y, X = np.indices(SHAPE)
RADIUS = np.hypot(Y - 80, X - 95)


def low_pass(field):
    band = np.hypot(np.fft.fftfreq(SHAPE[0])[:, None], np.fft.fftfreq(SHAPE[1])) < 0.04
    return np.fft.ifft2(np.fft.fft2(field) * band)


def light(carrier, scene="cell"):
    field = np.exp(0.6j + 2j * np.exp(-((RADIUS / 30) ** 2)))
    if scene == "speckle":
        field = 12 * low_pass(np.exp(2j * np.pi * np.random.default_rng(1).random(SHAPE)))
    beam = np.exp(-2j * np.pi * (carrier[0] * Y + carrier[1] * X))
    return 500 * np.abs(field + beam) ** 2 * (RADIUS < 60 if scene == "pupil" else 1)


def camera(photons, gains=((1, 1), (1, 1)), black=100):
    rng = np.random.default_rng(0)
    return rng.poisson(photons * np.array(gains)[Y % 2, X % 2]) + rng.normal(black, 5, SHAPE)


def phase_error(pixels, photons, carrier):
    beam = np.exp(-2j * np.pi * (carrier[0] * Y + carrier[1] * X))
    seen, true = (low_pass((frame - frame.mean()) * beam) for frame in (pixels, photons))
    return np.angle(seen * true.conj())[np.abs(true) > 0.4 * np.abs(true).max()].std()


@pytest.mark.parametrize("scene", ["cell", "speckle", "pupil"])
@pytest.mark.parametrize("carrier", CARRIERS)
def test_a_colour_frame_gives_the_phase_and_a_mono_frame_is_untouched(carrier, scene):
    photons = light(carrier, scene)
    for gains, black in (RED, 0), (GREEN, 300), (BLUE, -40):
        hologram = Hologram(camera(photons, gains, black), None)
        assert hologram.mosaic
        assert phase_error(hologram.pixels, photons, carrier) < 0.05
        assert hologram.exposure.mean == pytest.approx(hologram.pixels.mean(dtype=float), 1e-4)
        assert hologram.exposure.variance == pytest.approx(hologram.pixels.var(dtype=float), 1e-4)
    for mono in camera(photons), photons, np.minimum(camera(photons), 1500):
        hologram = Hologram(mono, None)
        assert not hologram.mosaic
        assert np.array_equal(hologram.pixels, mono.astype(np.float32))


@pytest.mark.parametrize("carrier", [(0.1, 0.11), (0.23, 0.24)])
def test_a_site_that_sees_only_noise_does_little_harm(carrier):
    photons = light(carrier)
    pixels = Hologram(camera(photons, [[1, 0.03], [0.03, 0]]), None).pixels
    assert phase_error(pixels, photons, carrier) < 0.04


def test_missing_pixels_leave_no_pattern():
    photons = light((0.1, 0.11))
    frame = camera(photons, RED)
    frame[:30], frame[50, 50] = np.nan, np.inf
    hologram = Hologram(frame, None)
    assert hologram.mosaic
    assert hologram.missing.sum() == 30 * SHAPE[1] + 1
    np.testing.assert_allclose(hologram.pixels[:30], hologram.exposure.mean, atol=0.1)


def test_saturation_is_judged_on_the_raw_counts():
    frame = np.clip(camera(light((0.1, 0.11)) / 6, RED, 10), 0, 255).astype(np.uint8)
    assert Hologram(frame, None).exposure.saturated == (frame == 255).mean() > 0.01


def test_any_number_of_threads_gives_the_same_bytes():
    frame = np.tile(camera(light((0.1, 0.11)), RED)[:160], (8, 1))
    results = set()
    for threads in 1, 2, 3:
        with sharing(threads):
            hologram = Hologram(frame, None)
        results.add((hologram.pixels.tobytes(), hologram.exposure))
    assert len(results) == 1


@settings(deadline=None)
@given(
    st.integers(16, 41),
    st.integers(16, 41),
    st.lists(st.sampled_from([0, 0.01, 1, 1e4]), min_size=8, max_size=8),
)
def test_any_sites_are_measured_and_come_out_finite(rows, columns, figures):
    y, x = np.indices((rows, columns)) % 2
    means, spreads = np.reshape(figures, (2, 2, 2))
    frame = np.random.default_rng(0).normal(means[y, x], spreads[y, x]).astype(np.float32)
    parts = [frame[i::2, j::2].astype(float) for i, j in np.ndindex(2, 2)]
    sites = measure_sites(frame)
    np.testing.assert_allclose(sites.means, [part.mean() for part in parts], 1e-4, 1e-3)
    np.testing.assert_allclose(sites.variances, [part.var() for part in parts], 1e-4, 1e-3)
    assert np.isfinite(Hologram(frame, None).pixels).all()


@settings(deadline=None)
@given(st.integers(16, 41), st.integers(16, 41), st.floats(0, 1), st.sampled_from([np.nan, np.inf]))
def test_a_missing_pixel_gets_the_mean_of_its_site(rows, columns, share, mark):
    rng = np.random.default_rng(0)
    frame = rng.normal(100, 10, (rows, columns)).astype(np.float32)
    gone = rng.random(frame.shape) < share
    gone[1::2, 1::2] = True
    given = np.where(gone, np.float32(mark), frame)
    filled = _filled(given, gone)
    np.testing.assert_array_equal(filled[~gone], frame[~gone])
    np.testing.assert_array_equal(np.isfinite(given), ~gone)
    for y, x in np.ndindex(2, 2):
        site, lost = frame[y::2, x::2], gone[y::2, x::2]
        known = frame[~gone] if lost.all() else site[~lost]
        np.testing.assert_allclose(
            filled[y::2, x::2][lost], known.mean() if known.size else 0, 1e-5
        )
