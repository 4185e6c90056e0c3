"""Whole turns over a stream: islands, stamps, gaps and stored states."""

import io
import json

import numpy as np
import pytest
from support import bump

from fringeline import Frame, Pipeline, Stamp
from fringeline.common.angles import wrap
from fringeline.simulate.holograms import hologram
from fringeline.unwrap.continuity import anchor, level_background
from fringeline.unwrap.pace import Pace

SHAPE, PERIOD_NS = (24, 40), 25_000_000


def plain(**settings):
    return Pipeline("phase", denoise="none", **settings)


def flat(level):
    return wrap(np.full(SHAPE, level, np.float32))


def level(result):
    return float(np.nanmedian(result["unwrapped"]))


@pytest.mark.parametrize("told_by", ["sequence", "time"])
def test_a_drift_is_carried_across_a_gap(told_by):
    pipeline = plain()
    for count, n in enumerate([*range(30), 50, 51]):
        stamp = Stamp("a", n) if told_by == "sequence" else Stamp("a", count, 1 + n * PERIOD_NS)
        result = pipeline(Frame(flat(0.4 * n), stamp))
        assert level(result) == pytest.approx(0.4 * n, abs=1e-4)
        assert result.flags == ({"turns_uncertain"} if n == 50 else set())


def test_blank_frames_are_a_gap_even_without_stamps():
    pipeline, empty = Pipeline("holo", denoise="none", reference="first"), np.zeros((64, 64))
    for n in range(25):
        result = pipeline(empty if 14 <= n < 24 else hologram(empty + 0.5 * n))
    assert (level(result), result.flags) == (pytest.approx(12, abs=0.1), {"turns_uncertain"})


def test_late_frames_of_a_file_change_nothing(rng):
    levels = np.r_[0.3 * np.arange(40), 12 + rng.normal(0, 0.7, 60)]
    times = np.cumsum(PERIOD_NS * np.where(rng.random(100) < 0.1, rng.uniform(2, 40, 100), 1))
    timed = plain().map(Frame(flat(x), Stamp("a", n, int(times[n]))) for n, x in enumerate(levels))
    for one, other in zip(timed, plain().map(map(flat, levels)), strict=True):
        assert (level(one), one.flags) == (level(other), other.flags)


def test_islands_have_their_own_histories_whatever_their_outlines(rng):
    pipeline = plain()
    for n in range(40):
        truth = np.where(np.arange(40) < 20, 2.0 * n, -0.7 * n) * np.ones(SHAPE)
        truth[:, rng.integers(14, 20) : rng.integers(21, 26)] = np.nan
        truth[:, 20:] += np.nan if 20 <= n < 30 else 0
        result = pipeline(wrap(truth.astype(np.float32)))
        np.testing.assert_allclose(result["unwrapped"], truth, atol=1e-3)
        assert ("turns_uncertain" in result.flags) == (n == 30)


def follow(phases, confidences):
    history, pace = None, Pace()
    for phase, confidence in zip(phases, confidences, strict=True):
        pace = pace.after(0, 0)
        history, _ = anchor(
            phase, np.broadcast_to(np.float32(confidence), phase.shape).copy(), history, pace
        )
    return history


def test_the_history_survives_a_finer_grid_and_ignores_untrusted_frames(rng):
    phases = [flat(0.5 * n if not 15 <= n < 25 else rng.uniform(-3, 3)) for n in range(26)]
    phases[-1] = np.kron(phases[-1], np.ones((2, 2), np.float32))
    follow(phases, [0.2 if 15 <= n < 25 else 1 for n in range(26)])
    np.testing.assert_allclose(phases[-1], 12.5, atol=1e-4)


def test_thousands_of_islands_keep_their_turns_in_bounded_memory():
    gaps = np.where(np.indices((80, 80)).sum(0) % 2, np.float32(np.nan), np.float32(0))
    phases = [wrap(gaps + np.float32(1.5 * n)) for n in range(6)]
    assert len(follow(phases, [1] * 6).banks) <= 512
    np.testing.assert_allclose(phases[-1], gaps + 7.5, atol=1e-4)


def test_a_flattened_background_is_at_turn_0_even_beside_a_larger_sample():
    truth = np.clip(bump((64, 64), 30, 0.25) - 4, 0, None)
    phase = truth - np.float32(4 * np.pi)
    level_background(phase, np.ones_like(phase))
    assert np.median(truth) > np.pi
    np.testing.assert_allclose(phase, truth, atol=1e-4)


def test_with_flatten_no_history_is_used():
    results = list(plain(flatten="tilt").map([flat(2.0 * n) for n in range(8)]))
    assert all(abs(level(result)) < 3.2 and not result.flags for result in results)


@pytest.mark.parametrize("split", [False, True])
def test_threads_and_snapshots_change_no_byte(split, rng):
    frames = [flat(0.2 * n + rng.normal()) for n in range(60)]
    for frame in frames * split:
        frame[:, rng.integers(15, 25)] = np.nan
    frames = [
        Frame(frame, Stamp("a", n + n // 7, 1 + n * PERIOD_NS)) for n, frame in enumerate(frames)
    ]
    first, second = plain(threads=1), plain(threads=3)
    got = list(first.map(frames[:30]))
    second.restore("a", first.snapshot().state, set())
    got += second.map(frames[30:])
    for one, other in zip(got, plain(threads=2).map(frames), strict=True):
        assert (one["unwrapped"].tobytes(), one.flags) == (
            other["unwrapped"].tobytes(),
            other.flags,
        )


def test_a_state_with_only_the_last_phase_still_loads():
    plain_text = json.dumps({"stack": 0, "frame_shape": SHAPE})
    np.savez(state := io.BytesIO(), plain=plain_text, previous=np.full(SHAPE, 20, np.float32))
    pipeline = plain()
    pipeline.restore("a", state.getvalue(), set())
    assert level(pipeline(flat(21))) == pytest.approx(21, abs=1e-4)
