import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fringeline.common.camera_image import Viewport, camera_image

PLACES = st.floats(-200, 200)


@given(st.integers(1, 90), st.integers(1, 90), st.integers(1, 100), st.tuples(*[PLACES] * 4))
def test_any_view_gives_the_means_of_the_box_that_it_names(rows, columns, side, box):
    frame = np.random.default_rng(0).integers(0, 4096, (rows, columns), np.uint16)
    image, about = camera_image(frame, Viewport(side=side, box=box), 0)
    left, top, width, height = about["box"]
    assert max(image.shape) <= side
    assert image.mean() == pytest.approx(
        frame[top : top + height, left : left + width].mean(), 1e-5
    )
    assert sum(about["histogram"]) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("value", [np.nan, np.inf, 0, -3, 1j])
def test_a_frame_of_one_value_has_a_range_and_nothing_marked(value):
    image, about = camera_image(np.full((9, 9), value), Viewport(side=3), 0)
    assert about["range"][0] < about["range"][1]
    assert not np.isinf(image).any()


@pytest.mark.parametrize("level", [None, 3500])
def test_just_the_clipped_pixels_are_marked_whatever_the_fringes_period(level, rng):
    light = (
        2000
        + 1800 * np.cos(2 * np.pi * np.arange(1000) / 5 + 0.5)
        + rng.normal(0, 200, (1000, 1000))
    )
    frame = (light if level else light.clip(0, 3500)).astype(np.uint16)
    image, _ = camera_image(frame, Viewport(side=1000), (frame >= 3500).mean(), level)
    np.testing.assert_array_equal(np.isinf(image), frame >= 3500)
