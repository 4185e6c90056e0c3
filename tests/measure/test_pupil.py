import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import real_frame

from fringeline.measure.pupil import find_pupil
from fringeline.preprocess.holography.phase_steps import estimate_steps, solve

ROW, COLUMN = np.indices((220, 260))


def disc(row, column, radius, aspect=1.0):
    return np.hypot((ROW - row) * aspect, COLUMN - column) <= radius


def measures(pupil):
    return *pupil.centre, pupil.radius, pupil.inner_radius


@settings(max_examples=30)
@given(
    row=st.floats(95, 125),
    column=st.floats(100, 160),
    radius=st.floats(50, 85),
    hole=st.sampled_from([0, 0.25, 0.5, 0.7]),
    aspect=st.floats(0.93, 1.07),
    seed=st.integers(0, 999),
)
def test_a_pupil_is_found_despite_dust_vanes_and_patches(row, column, radius, hole, aspect, seed):
    rng = np.random.default_rng(seed)
    lit = disc(row, column, radius, aspect) & ~disc(row, column, hole * radius, aspect)
    for angle in (seed, seed + np.pi / 2):
        lit &= np.abs((ROW - row) * np.cos(angle) + (COLUMN - column) * np.sin(angle)) > 1.5
    for speck in rng.uniform((0, 0, 1), (220, 260, 4), (40, 3)):
        lit &= ~disc(*speck)
    lit |= disc(14, 14, 12) | ((ROW > 200) & (COLUMN > 225))
    lit ^= rng.random(lit.shape) < 0.01
    found = find_pupil(lit, (3.45 * aspect, 3.45))
    assert measures(found) == pytest.approx((row, column, radius, hole * radius), abs=0.4)


@pytest.mark.parametrize(
    "circle", [(110.3, 20.6, 90.2), (109.5, 130.2, 128.7), (40.4, 45.1, 100.5), (100, 100, 12.3)]
)
def test_a_pupil_may_be_small_or_cut_by_the_frame(circle):
    found = find_pupil(disc(*circle))
    assert measures(found) == pytest.approx((*circle, 0), abs=0.2)
    assert np.mean(found.mask(ROW.shape) != disc(*circle)) < 0.002


def test_a_hole_off_the_centre_is_no_obscuration():
    assert find_pupil(disc(110, 130, 90) & ~disc(80, 160, 20)).inner_radius == 0


def test_what_is_not_round_gives_none(rng):
    y, x = ROW - 110, COLUMN - 130
    hexagon = np.max([abs(x * np.cos(t) + y * np.sin(t)) for t in np.radians([0, 60, 120])], 0) < 80
    square, ellipse = np.maximum(abs(x), abs(y)) < 70, disc(110, 130, 100, 1.25)
    beside_a_slab, sliver = disc(30, 30, 20) | (x > 0), disc(110, -400, 450)
    noise = rng.random(x.shape) < 0.5
    for lit in (hexagon, square, ellipse, beside_a_slab, sliver, noise, x > 0, x > 999, x < 999):
        assert find_pupil(lit) is None
    assert find_pupil(np.ones((1, 1), bool)) is None


def test_the_real_mirror_has_one_pupil_in_both_cycles_and_at_any_fair_threshold():
    for first in (5, 11):
        frames = [real_frame(f"steps/mirror/Image{first + k}.jpg") for k in range(6)]
        solution = solve(frames, estimate_steps(frames))
        for sigmas in (3, 5):  # at 3, ragged stray light touches half of the rim
            found = find_pupil(np.abs(solution.field) > sigmas * solution.noise)
            assert measures(found) == pytest.approx((299.3, 391.3, 285.8, 0), abs=1)
