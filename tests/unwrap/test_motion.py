"""Whole turns of a single level, without any frames."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fringeline.unwrap import motion

TURN, TIMES = 2 * np.pi, np.arange(60)
SPEEDS = st.floats(-2.9, 2.9)


def track(levels, places=None):
    """Whether each level comes out a turn wrong, and whether it is flagged."""
    bank, last, wrong, flagged = motion.new_banks(1)[0], levels[0], [False], [False]
    steps = np.ones(len(levels) - 1) if places is None else np.diff(places).astype(float)
    for level, frames in zip(levels[1:], steps, strict=True):
        moved = float((level - last + np.pi) % TURN - np.pi)
        turns, uncertain = motion.follow(bank, moved, frames, frames)
        last += moved + TURN * turns
        wrong.append(abs(last - level) > 1)
        flagged.append(uncertain)
    return np.array(wrong), np.array(flagged)


@given(SPEEDS, st.integers(0, 20), st.integers(1, 40))
def test_a_ramp_keeps_its_turns_from_the_start_and_into_rest(speed, begin, length):
    assert not track(speed * np.clip(TIMES - begin, 0, length))[0].any()


@given(SPEEDS, st.integers(4, 20))
def test_reversals_keep_their_turns(speed, length):
    assert not track(np.cumsum(speed * (-1) ** (TIMES // length)))[0].any()


@given(SPEEDS, st.floats(5, 100), st.floats(0, TURN))
def test_sinusoids_keep_their_turns(speed, period, start):
    amplitude = speed / (2 * np.sin(np.pi / period))
    assert not track(amplitude * np.sin(TURN * TIMES / period + start))[0].any()


@given(SPEEDS, SPEEDS, st.integers(5, 50))
def test_a_single_jump_keeps_the_turns(speed, jump, place):
    assert not track(np.cumsum(np.where(place == TIMES, jump, speed)))[0].any()


def test_vibration_slips_only_for_single_frames_and_mostly_says_so(rng):
    runs = np.array([track(np.r_[0, rng.standard_normal(300)]) for _ in range(100)])
    wrong, flagged = runs[:, 0], runs[:, 1]
    assert np.mean(wrong.sum(1) <= 4) >= 0.97
    assert not wrong[:, -5:].all(1).any()
    assert flagged.mean() < 0.02
    assert flagged[wrong].mean() > 0.6


@given(st.floats(-2.5, 2.5), st.integers(2, 30))
def test_a_steady_drift_crosses_a_gap_with_a_flag_past_half_a_turn(speed, gap):
    places = np.r_[:30, 29 + gap : 35 + gap]
    wrong, flagged = track(speed * places, places)
    assert not wrong.any()
    assert flagged[30] or abs(speed) * gap < 3.2


def test_motion_that_passes_half_a_turn_a_frame_is_flagged_before_it_slips():
    wrong, flagged = track(0.03 * TIMES**2)
    assert flagged[: wrong.argmax() + 1].any()
