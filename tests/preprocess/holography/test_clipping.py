import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fringeline.preprocess.holography.exposure import measure_exposure
from fringeline.preprocess.holography.hologram import Hologram

Y, X = np.indices((256, 256))
CELL = np.exp(-((Y - 128) ** 2 + (X - 128) ** 2) / 40**2)


def fringes(carrier=(0.113, 0.207), phase=3 * CELL):
    return 1000 + 900 * np.cos(2 * np.pi * (carrier[0] * Y + carrier[1] * X) + phase)


def saturated(frame):
    return Hologram(frame, None).exposure.saturated


def clipped(share, carrier=(0.113, 0.207)):
    frame = np.random.default_rng(0).poisson(fringes(carrier))
    top = int(np.quantile(frame, 1 - share))
    return np.minimum(frame, top), (frame >= top).mean()


@settings(deadline=None, derandomize=True, max_examples=40)
@given(
    st.floats(0.003, 0.6),
    st.sampled_from([(0.113, 0.207), (0.2, 0.25), (0.04, 0)]),
    st.floats(1e-3, 1e3),
    st.floats(10, 3000),
)
def test_clipping_is_found_at_any_level(share, carrier, scale, dark):
    frame, truth = clipped(share, carrier)
    assert saturated((frame - dark) * scale) == truth


def test_clipping_is_found_in_integers_beside_missing_pixels_and_under_a_dark_frame():
    frame, truth = clipped(0.05)
    assert measure_exposure((frame - 17).astype(np.uint16)).saturated == truth
    holed = np.where(X < 40, np.nan, frame)
    assert saturated(holed) == (holed == frame.max()).mean()
    dark = np.random.default_rng(1).normal(20, 2, frame.shape)
    assert saturated(frame - dark) == pytest.approx(truth, rel=0.3)


@pytest.mark.parametrize(
    "carrier", [(0.25, 0.25), (0, 0.25), (1 / 3, 0), (0.2, 0.2), (0.21, 0.23), (0.113, 0.207)]
)
def test_clean_fringes_are_not_clipped(carrier):
    for phase in 0, np.pi / 4, 0.4 * CELL, 3 * CELL, 1 + 3 * CELL:
        frame = fringes(carrier, phase)
        noisy = np.random.default_rng(0).poisson(frame)
        for kind in frame, np.rint(frame), np.rint(frame / 100), noisy, noisy * 16:
            assert saturated(kind) < 1e-4  # the brightest pixel may lie at a full scale


@pytest.mark.parametrize("photons", [0, 0.001, 0.2, 3])
def test_dim_and_constant_frames_are_not_clipped(photons):
    frame = np.random.default_rng(0).poisson(fringes() * photons / 1000).astype(np.uint8)
    assert saturated(frame) == saturated(frame + 7) == 0


def test_full_scale_and_a_given_level_still_count():
    frame = np.rint(fringes() / 10).astype(np.uint8)
    assert Hologram(frame, 150.5).exposure.saturated == (frame > 150).mean()
    frame[3, 3] = 255
    assert saturated(frame) == saturated(frame / 255) == 1 / frame.size
