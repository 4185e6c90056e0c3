import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import fft, ndimage

from fringeline.preprocess.holography.refocus import refocus

WAVELENGTH, PITCH = 0.633, (3.0, 2.5)
Y, X = np.indices((512, 512)) - 256
FRAME = np.s_[208:304, 200:311]
DOWN, ACROSS = fft.fftfreq(512)[:, None], fft.fftfreq(512)
BEAM = np.exp(-((np.hypot(Y, X) / 210) ** 10))


def propagate(field, distance):
    sine_squared = WAVELENGTH**2 * ((DOWN / PITCH[0]) ** 2 + (ACROSS / PITCH[1]) ** 2)
    turns = distance / WAVELENGTH * (np.sqrt(1 - sine_squared) - 1)
    return fft.ifft2(fft.fft2(field) * np.exp(2j * np.pi * turns))


def seen(field):
    """Return the frame's part of a field, with the dim rim that demodulation leaves."""
    part = field[FRAME].astype(np.complex64)
    for view in part, part.T:
        view[[0, -1]] *= 0.55
        view[[1, -2]] *= 0.9
    return part


@pytest.mark.parametrize("distance", [300, -1500, 4000])
@pytest.mark.parametrize(
    "phase", [0 * X, 0.4 * X - 0.2 * Y, 2e-3 * (X * X + Y * Y + X * Y / 2)], ids=range(3)
)
def test_a_smooth_field_gets_no_ripples_from_the_edges(phase, distance):
    field = BEAM * np.exp(1j * phase)
    error = refocus(seen(field), distance, WAVELENGTH, PITCH) - propagate(field, distance)[FRAME]
    assert np.abs(error).max() < 0.02


@pytest.mark.parametrize("distance", [1000, 3000, 10_000, 100_000])
def test_light_that_leaves_the_frame_does_not_come_back(distance):
    spot = np.exp(-(Y**2 + (X + 25) ** 2) / 100 - 2j * X)
    assert np.abs(refocus(seen(spot), distance, WAVELENGTH, PITCH)).max() < 0.01 + (
        np.abs(propagate(spot, distance)[FRAME]).max() if distance < 5000 else 0
    )


def test_two_speckle_fields_give_the_deformation_between_them():
    rough = np.exp(2j * np.pi * np.random.default_rng(0).random(X.shape))
    pupil = np.hypot(DOWN, ACROSS) < 0.3
    bulge = 10 * np.exp(-(X**2 + Y**2) / 20**2)
    true = [fft.ifft2(fft.fft2(rough * np.exp(1j * phase)) * pupil) for phase in (0, bulge)]
    before, after = (refocus(seen(propagate(f, -1000)), 1000, WAVELENGTH, PITCH) for f in true)
    got, wanted = (
        ndimage.gaussian_filter(product, 2)
        for product in (after * before.conj(), (true[1] * true[0].conj())[FRAME])
    )
    assert np.angle(got * wanted.conj()).std() < 0.03


def test_no_distance_changes_nothing():
    field = seen(np.exp(2j * np.pi * np.random.default_rng(0).random(X.shape)))
    np.testing.assert_allclose(refocus(field, 0, WAVELENGTH, PITCH), field, atol=1e-5)


@settings(deadline=None, max_examples=50)
@given(
    st.integers(1, 40),
    st.integers(1, 40),
    st.floats(-1e9, 1e9),
    st.floats(0.05, 50),
    st.sampled_from([0, 1e-9, 3 - 4j]),
)
def test_a_uniform_field_stays_as_it_is(rows, columns, distance, pitch, value):
    field = np.full((rows, columns), value, np.complex64)
    got = refocus(field, distance, WAVELENGTH, (pitch, pitch))
    assert got.dtype == np.complex64
    np.testing.assert_allclose(got, field, rtol=1e-3)
