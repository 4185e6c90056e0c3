"""Sets of phase-shifted frames."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lensless import Plate
from PIL import Image
from support import inline, real_frame, rms, wait_until

from fringeline import Frame, FringelineError, Pipeline, Receiver, Recording, Sender, Stamp
from fringeline.acquire.stream.endpoints import ANY_PORT
from fringeline.common.angles import wrap
from fringeline.common.messages import Sets
from fringeline.modes.sets import Gathering

Y, X = np.indices((96, 128))
PHASE = 0.11 * X - 0.05 * Y + 4 * np.exp(-((X - 70) ** 2 + (Y - 40) ** 2) / 700)
QUARTERS = 0, 90, 180, 270


def stepped(rng, phase=PHASE, degrees=QUARTERS, photons=4000):
    lights = (photons * (1 + 0.8 * np.cos(phase + step)) for step in np.radians(degrees))
    return [rng.poisson(light).astype("u2") for light in lights]


def error(result, phase=PHASE):
    return rms(wrap(result["unwrapped"] - phase))


@pytest.mark.parametrize(
    "degrees", [(0, 120, 210, 240), (0, 100, 250), (0, 50, 130, 170, 260, 300)], ids=len
)
def test_uneven_steps_are_measured_and_leave_no_ripple(degrees, rng):
    *none, result = map(Pipeline("steps", steps=len(degrees)), stepped(rng, degrees=degrees))
    assert none == [None] * (len(degrees) - 1)
    assert (result.flags, result.grid) == (set(), PHASE.shape)
    assert result.info["steps_deg"] == pytest.approx(degrees, abs=1)
    assert np.std(result["unwrapped"] - PHASE) < 0.02
    assert error(result) < rms(result["uncertainty"]) < 0.02


def test_given_steps_set_the_sign_and_wrong_ones_are_flagged(rng):
    falling = np.negative(QUARTERS).tolist()
    (right,) = Pipeline("steps", steps_deg=falling).map(stepped(rng, degrees=falling))
    assert (right.flags, error(right) < 0.02) == (set(), True)
    assert 0.5 < rms(right["uncertainty"]) / error(right) < 2
    (wrong,) = Pipeline("steps", steps_deg=QUARTERS).map(stepped(rng, degrees=(0, 55, 110, 165)))
    assert "steps_misfit" in wrong.flags
    assert rms(wrong["uncertainty"]) > 0.7 * np.std(wrap(wrong["denoised"] - PHASE + 0.9))


def test_nulled_fringes_use_the_streams_last_steps_or_say_that_there_are_none(rng):
    degrees, flat = (0, 60, 130, 200), 1 + PHASE / 200
    (alone,) = Pipeline("steps").map(stepped(rng, flat, degrees))
    assert "steps_unknown" in alone.flags
    _, after = Pipeline("steps").map(stepped(rng, PHASE, degrees) + stepped(rng, flat, degrees))
    assert "steps_unknown" not in after.flags
    assert error(after, flat) < 0.02


@pytest.mark.parametrize("chosen", [{}, {"steps_deg": QUARTERS}])
def test_a_stopped_shifter_gives_no_phase(chosen, rng):
    (result,) = Pipeline("steps", **chosen).map(stepped(rng, degrees=(0, 0, 0, 0)))
    assert (result.flags, np.isnan(result["unwrapped"]).all()) == ({"no_fringes"}, True)


@given(st.integers(3, 5), st.integers(0, 6), st.sets(st.integers(0, 40), min_size=1))
def test_only_whole_sets_come_out_and_the_rest_are_counted(size, start, seen):
    state, sets, whole = Gathering(), Sets(size, start), []
    for number in sorted(seen):
        state = state.after(np.array(number), number, sets)
        if len(state.frames) == size:
            whole.append([int(frame) for frame in state.frames])
            passed = sets.place(number)[0] - sets.place(min(seen))[0] + 1
            assert state.dropped == passed - len(whole)
            state = state.handed_over()
    every = (list(range(first, first + size)) for first in range(start % size, 41, size))
    assert whole == [numbers for numbers in every if seen.issuperset(numbers)]


def test_a_set_with_a_lost_frame_is_dropped_counted_and_not_mixed_with_the_next(rng):
    frames = [frame for k in range(4) for frame in stepped(rng, PHASE + 0.4 * k)]
    stamped = [Frame(frame, Stamp("a", n)) for n, frame in enumerate(frames) if n != 6]
    results = list(Pipeline("steps").map(stamped))
    assert [(r.stamp.sequence, r.info["sets_dropped"], r.flags) for r in results] == [
        (3, 0, set()),
        (11, 1, {"set_dropped"}),
        (15, 1, set()),
    ]
    assert max(error(r, PHASE + 0.4 * k) for r, k in zip(results, (0, 2, 3), strict=True)) < 0.02


def test_no_set_spans_a_new_stream_or_a_new_size_and_the_next_result_tells_of_them(rng):
    frames, pipeline = stepped(rng), Pipeline("steps")
    assert not list(pipeline.map(Frame(f, Stamp("a", n)) for n, f in enumerate(frames[:2])))
    cut = frames[:2] + [frame[:64] for frame in frames[2:] + frames]
    (result,) = pipeline.map(Frame(f, Stamp("b", n)) for n, f in enumerate(cut))
    assert result.flags == {"stream_restarted", "size_changed", "set_dropped"}
    assert error(result, PHASE[:64]) < 0.02


def test_a_phase_that_moves_from_set_to_set_keeps_its_turns_against_a_reference(rng):
    frames = [frame for k in range(10) for frame in stepped(rng, PHASE + 1.1 * k * (1 + X / 900))]
    first, *later = Pipeline("steps", reference="first").map(frames)
    assert [result.flags for result in (first, *later)] == [{"reference_taken"}] + [set()] * 9
    assert rms(later[-1]["unwrapped"] - 9.9 * (1 + X / 900)) < 0.03


def test_a_background_is_a_set_and_a_replay_gives_the_same_results(tmp_path, rng):
    (empty := tmp_path / "empty").mkdir()
    for index, frame in enumerate(stepped(rng, 0.11 * X)):
        Image.fromarray(frame).save(empty / f"{index}.png")
    np.save(tmp_path / "in.npy", stepped(rng) + stepped(rng) + stepped(rng)[:1])
    process = "process", "steps", "--frame-axis", "first"
    inline(*process, "in.npy", "--background", "empty", "-o", "a.zarr", cwd=tmp_path)
    inline(*process, "a.zarr", "-o", "b.npz", cwd=tmp_path)
    first = Recording(tmp_path / "a.zarr").result(3)
    assert error(first, PHASE - 0.11 * X) < 0.02
    with np.load(tmp_path / "b.npz") as again:
        assert len(again["unwrapped"]) == 2
        np.testing.assert_array_equal(again["unwrapped"][0], first["unwrapped"])


def saved(folder, frames, names):
    for frame, name in zip(frames, names, strict=True):
        Image.fromarray(frame).save(folder / f"{name}.png")


@pytest.mark.parametrize("name", [lambda n: f"s_{n + 5}", lambda n: f"cycle{n // 4}_step{n % 4}"])
def test_a_missing_file_drops_its_set(name, tmp_path, rng):
    (folder := tmp_path / "in").mkdir()
    frames = [frame for k in range(3) for frame in stepped(rng, PHASE + 0.4 * k)]
    saved(folder, frames, map(name, range(12)))
    (folder / f"{name(5)}.png").unlink()
    inline("process", "steps", folder, "-o", tmp_path / "a.npz")
    with np.load(tmp_path / "a.npz") as out:
        assert rms(wrap(out["unwrapped"] - [PHASE, PHASE + 0.8])) < 0.02


@pytest.mark.parametrize("names", [("3", "2", "1", "0"), ("zero", "quarter", "half", "late")])
def test_files_that_are_named_in_an_order_of_their_own_keep_it(names, tmp_path, rng):
    saved(tmp_path, stepped(rng), names)
    inline("process", "steps", *(f"{name}.png" for name in names), "-o", "a.npz", cwd=tmp_path)
    with np.load(tmp_path / "a.npz") as out:
        assert rms(wrap(out["unwrapped"] - PHASE)) < 0.02


def test_a_means_uncertainty_includes_the_noise_of_measured_steps(rng):
    pipeline = Pipeline("steps", regions={"a": {"box": [10, 10, 100, 70]}})
    frames = [frame for _ in range(50) for frame in stepped(rng, photons=500)]
    numbers = [result.numbers for result in pipeline.map(frames)]
    means, stated = (
        [each[f"a.{name}_rad"] for each in numbers] for name in ("mean", "uncertainty")
    )
    assert 1 / 1.5 < rms(stated) / np.std(means) < 1.5


def test_a_snapshot_in_the_middle_of_a_set_goes_on_with_it(rng):
    frames, one, other = stepped(rng) * 2, Pipeline("steps", reference="first"), Pipeline("steps")
    list(one.map(frames[:6]))
    other.restore("", one.snapshot().state, set())
    (wanted,), (got,) = one.map(frames[6:]), other.map(frames[6:])
    np.testing.assert_array_equal(got["unwrapped"], wanted["unwrapped"])


def test_a_missing_pixel_is_missing_and_clipping_is_flagged(rng):
    frames = np.minimum(stepped(rng), 6000).astype("f4")
    frames[2, 10, 20] = np.nan
    (result,) = Pipeline("steps").map(frames)
    assert "saturated" in result.flags
    assert np.argwhere(np.isnan(result["unwrapped"])).tolist() == [[10, 20]]


def test_in_line_holograms_of_a_rough_plate_give_its_bulge(rng):
    plate, frames = Plate(rng, side=256, share=0.4), []
    bulge = lambda y, x: 6 * np.exp(-(y * y + x * x) / 0.06)  # noqa: E731
    for field in (plate.field(), plate.field(bulge)):
        frames += [rng.poisson(2000 * abs(1 + field * 1j**k) ** 2) for k in range(4)]
    chosen = {"refocus_um": -plate.distance_um, "reference": "first"}
    first, result = Pipeline("steps", **plate.optics, **chosen).map(frames)
    y, x = plate.places(first)
    assert np.std((result["unwrapped"] - bulge(y, x))[np.maximum(abs(y), abs(x)) < 0.45]) < 0.1


def test_a_slow_reader_is_left_whole_sets():
    with Sender(ANY_PORT) as sender, Receiver(sender.endpoint) as receiver:
        receiver.keep_whole(Sets(3))
        assert sender.wait_for_receiver(10)

        def send(count):
            for _ in range(count):
                sender.send(np.zeros((4, 4), "u1"))
                wait_until(lambda: receiver.counts.received == sender.sent)

        send(2)
        assert receiver.receive(1).stamp.sequence == 0
        send(11)
        taken = [frame.stamp.sequence for frame in iter(lambda: receiver.receive(0), None)]
        assert (taken, receiver.counts.dropped) == ([1, 2, 9, 10, 11, 12], 6)


@pytest.mark.parametrize(
    ("chosen", "words"),
    [
        ({"steps": 2}, "steps"),
        ({"steps": 4, "steps_deg": (0, 90, 180)}, "4 finite phase steps"),
        ({"steps_deg": (0, 1.57, 3.14, 4.71)}, "too alike"),
        ({"background": np.ones((96, 128))}, "set of frames"),
        ({"background": np.ones((3, 96, 128))}, "4 frames, not 3"),
        ({"background": np.ones((4, 96, 128))}, "too few fringes"),
    ],
)
def test_wrong_settings_are_named(chosen, words):
    with pytest.raises(FringelineError, match=words):
        Pipeline("steps", denoise="none", **chosen)


def test_the_real_mirrors_two_cycles_agree():
    frames = [real_frame(f"steps/mirror/Image{number}.jpg") for number in range(5, 17)]
    one, other = Pipeline("steps", steps=6, zernike=37).map(frames)
    assert np.nanstd(one["figure"] - other["figure"]) * 2 * np.pi < 0.1
    for result in (one, other):
        assert result.flags == set()
        assert np.diff(result.info["steps_deg"]) == pytest.approx([61] * 5, abs=5 + 3)
        assert np.ptp(result["unwrapped"][np.isfinite(result["figure"])]) == pytest.approx(
            15.9, 0.03
        )
