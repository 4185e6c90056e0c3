import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.path import Path

from fringeline.measure.regions import Errors, summarise
from fringeline.measure.shapes import Cover, box_corners, ellipse_corners, mask_cover, polygon_cover

QUICK = settings(max_examples=40, derandomize=True, deadline=None)
pitches = st.tuples(st.floats(1, 6), st.floats(1, 6))
boxes = st.tuples(st.integers(4, 50), st.integers(4, 50), st.integers(1, 40), st.integers(1, 40))


@QUICK
@given(boxes, pitches)
def test_a_box_covers_what_its_mask_does_and_keeps_its_area(box, pitch):
    left, top, width, height = box
    mask = np.zeros((100, 100), bool)
    mask[top : top + height, left : left + width] = True
    shape = tuple(round(100 / p) for p in pitch)
    drawn = polygon_cover(box_corners(*box), shape, pitch)
    np.testing.assert_allclose(drawn.on(shape), mask_cover(mask, shape, pitch).on(shape), atol=2e-4)
    assert drawn.shares.sum() * np.prod(pitch) == pytest.approx(width * height, rel=2e-3)


@QUICK
@given(st.lists(st.tuples(st.floats(-5, 25), st.floats(-5, 25)), min_size=3, max_size=8))
def test_a_polygon_covers_what_a_count_of_points_does(corners):
    y, x = (np.indices((200, 200)) + 0.513) / 10
    inside = Path(corners).contains_points(np.c_[x.ravel(), y.ravel()])
    counted = inside.reshape(20, 10, 20, 10).mean((1, 3))
    assert abs(polygon_cover(np.array(corners), (20, 20)).on((20, 20)) - counted).max() < 0.16


def test_an_ellipse_has_its_area():
    cover = polygon_cover(ellipse_corners(20, 30, 91, 40), (50, 50), (3.3, 3.1))
    assert cover.shares.sum() * 3.3 * 3.1 == pytest.approx(np.pi * 91 * 10, rel=1e-3)


@QUICK
@given(st.integers(0, 1000), st.sampled_from([0, 3000]))
def test_a_summary_is_numpys_on_the_trusted_pixels(seed, level):
    rng = np.random.default_rng(seed)
    values = (level + rng.normal(0, 0.02, (30, 40))).astype("f4")
    trust, shares = rng.random((2, 30, 40), "f4")
    values[rng.random(values.shape) < 0.1] = np.nan
    shares[:5] = shares[:, 30:] = 0
    found = summarise(values, trust, Errors(trust, trust), Cover.of(shares))
    shares *= shares > 1e-4
    good, wide = (trust > 0.5) & ~np.isnan(values) & (shares > 0), values.astype(float) - level
    mean = np.average(wide[good], weights=shares[good])
    assert found.trusted == pytest.approx(shares[good].sum() / shares.sum(), rel=1e-4)
    assert found.mean - level == pytest.approx(mean, abs=1e-5)
    assert found.rms**2 == pytest.approx(np.cov(wide[good], ddof=0, aweights=shares[good]), 1e-3)
    assert found.peak_to_valley == pytest.approx(np.ptp(wide[good]))
    overall = np.nansum(wide * shares) / shares[~np.isnan(values)].sum()
    assert found.overall - level == pytest.approx(overall, abs=1e-5)
