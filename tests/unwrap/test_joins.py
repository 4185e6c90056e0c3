import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft
from support import wrong_pixels

from fringeline import FringelineError, Pipeline
from fringeline.simulate.fields import frequency_radius
from fringeline.simulate.holograms import hologram
from fringeline.unwrap import UNWRAPPERS, join_strengths

CARRIER = 0.2, 0.24


def through_a_lens(field, cutoff=0.1):
    return fft.ifft2(
        fft.fft2(field) * np.clip((1 - frequency_radius(field.shape) / cutoff) * 8, 0, 1)
    )


def measured(field, rng):
    return Pipeline("holo")(hologram(np.angle(field), CARRIER, 0.5 * np.abs(field), rng, 0.02))


def smear(rng, rim_px):
    """Sixteen like cells of 4.2 rad. `rim_px` gives a rim's width at each angle."""
    y, x = np.indices((128, 128)) - 64
    cells = [
        4.2 / (1 + np.exp(np.minimum((np.hypot(y, x) - 40) / rim_px(np.arctan2(y, x) + turn), 50)))
        for turn in rng.uniform(0, 7, 16)
    ]
    return np.block([cells[row : row + 4] for row in range(0, 16, 4)])


def middles(result, name):
    at = [
        np.rint((64 + 128 * np.arange(4)) / pitch).astype(int) for pitch in result.info["pitch_px"]
    ]
    return result[name][np.ix_(*at)]


def test_like_cells_with_partly_sharp_rims_all_come_out_at_their_height(rng):
    result = measured(through_a_lens(np.exp(1j * smear(rng, lambda a: 1 + 0.85 * np.cos(a)))), rng)
    np.testing.assert_allclose(
        middles(result, "unwrapped") - result["unwrapped"][3, 3], 4.2, atol=0.4
    )
    assert (middles(result, "confidence") > 0.5).all()


def test_cells_whose_rims_are_sharp_all_round_are_not_trusted_a_turn_low(rng):
    result = measured(through_a_lens(np.exp(1j * smear(rng, lambda a: 0.15))), rng)
    assert (middles(result, "unwrapped") < 0).all()
    assert (middles(result, "confidence") < 0.5).all()
    assert (result["confidence"] > 0.5).mean() > 0.55  # the glass between them is


@pytest.mark.parametrize(("passes", "trusted"), [(0.3, 1), (0, 0)])
def test_a_shadow_is_trusted_only_if_light_comes_through(passes, trusted, rng):
    y, x = np.indices((400, 400))
    shade = np.where(np.hypot(y - 200, x - 180) < 90, passes, 1)
    result = measured(through_a_lens(shade * np.exp(2j * np.sin(x / 60))), rng)
    y, x = np.indices(result.grid) * np.reshape(result.info["pitch_px"], (2, 1, 1))
    inside = np.hypot(y - 200, x - 180) - 90
    assert (result["confidence"][inside < -10] > 0.5).mean() == pytest.approx(trusted, abs=0.01)
    assert (result["confidence"][inside > 18] > 0.5).mean() > 0.995


@pytest.mark.parametrize("name", UNWRAPPERS)
def test_every_unwrapper_cuts_along_the_dark_line_between_two_vortices(name):
    y, x = np.indices((60, 60)) - 29.5
    # The phase is smooth across the straight way between them, and the dark way is a detour.
    phase = np.angle((x + 15 + 1j * y) / (x - 15 + 1j * y))
    inside = (np.hypot(y, x) < 15) & (y > 0)
    truth = phase + 2 * np.pi * inside
    amplitude = np.where((np.abs(np.hypot(y, x) - 15) < 1.5) & (y > -1), 0.02, 1)
    joins = np.minimum(join_strengths(phase, amplitude), amplitude)
    assert wrong_pixels(UNWRAPPERS[name](phase), truth) > 150
    assert wrong_pixels(UNWRAPPERS[name](phase, joins=joins), truth) < 75


@given(st.integers(1, 12), st.integers(1, 12), st.integers(0, 99))
def test_any_small_field_with_gaps_gives_finite_joins_and_confidence(rows, columns, seed):
    rng = np.random.default_rng(seed)
    field = rng.normal(size=(rows, columns, 2)).view(complex)[..., 0] + rng.choice([0, 5])
    field[rng.random(field.shape) < 0.2] = rng.choice([0, np.nan])
    joins = join_strengths(np.angle(field), np.abs(field))
    assert np.isfinite(joins).all()
    assert joins.max() <= 1
    confidence = Pipeline("phase", denoise="none")(field)["confidence"]
    assert ((confidence >= 0) & (confidence <= 1)).all()


def test_mismatched_shapes_are_refused():
    with pytest.raises(FringelineError, match="amplitude is"):
        join_strengths(np.zeros((4, 4)), np.zeros((4, 5)))
    with pytest.raises(FringelineError, match="joins are"):
        UNWRAPPERS["auto"](np.zeros((4, 4)), joins=np.zeros((4, 4)))


def test_the_denoiser_leaves_bright_cells_their_steep_rims(rng):
    result = measured(through_a_lens(np.exp(1j * smear(rng, lambda a: 1.3))), rng)
    np.testing.assert_allclose(
        middles(result, "unwrapped") - result["unwrapped"][3, 3], 4.2, atol=0.4
    )
    assert (middles(result, "confidence") > 0.5).all()
