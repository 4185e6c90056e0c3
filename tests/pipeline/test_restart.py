"""The reference outlasts a restart of the camera program, and only the user replaces it."""

from contextlib import ExitStack

import imagezmq
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import bump, wait_until

from fringeline import Frame, FringelineError, Pipeline, Receiver, Recording, Sender, Stamp
from fringeline.acquire.stream.endpoints import ANY_PORT
from fringeline.acquire.stream.origins import Origins
from fringeline.common.angles import wrap
from fringeline.common.stream_names import may_succeed
from fringeline.run import batch
from fringeline.simulate.holograms import hologram

RESUMED = {"stream_restarted", "turns_uncertain"}


def plain(**settings):
    return Pipeline("phase", denoise="none", **{"reference": "first"} | settings)


def flat(level, side=12):
    return wrap(np.full((side, side), level, np.float32))


def seen(result):
    return round(float(result["unwrapped"].mean()), 3), result.flags


def show(pipeline, stream, level, side=12):
    return seen(pipeline(Frame(flat(level, side), Stamp(stream))))


def deformed(**settings):
    """A pipeline whose stream has gone from 1 to 6 rad."""
    pipeline = plain(**settings)
    for level in range(1, 7):
        show(pipeline, "a", level)
    return pipeline


def replayed(path, **given):
    return [seen(e.result) for e in batch.process_all(Pipeline("phase"), [Recording(path)], given)]


def restart_program(run, stack):
    endpoint, sent = run.sender.endpoint, run.sender.sent
    run.sender.close()

    def bind():
        try:
            return Sender(endpoint)
        except FringelineError:  # the port is freed in the background
            return None

    run.sender = stack.enter_context(wait_until(bind))
    run.sender.sent = sent
    assert run.sender.wait_for_receiver(10)


@pytest.mark.parametrize("from_start", [True, False])
def test_a_new_sender_keeps_the_zero_and_restart_does_not(from_start, driven, tmp_path):
    run, path = driven("phase", denoise="none", reference="first"), tmp_path / "a.zarr"
    if from_start:
        run.recordings.start(path)
    run.feed(map(flat, range(1, 7)))
    with ExitStack() as stack:
        restart_program(run, stack)
        run.recordings.start(path)
        run.feed([400 * flat(1), flat(7), flat(8)])
        assert run.ask("drop_reference") == ""
        run.feed([flat(9)])
        run.sender.restart()
        run.feed([flat(10)])
    run.close()
    recording = Recording(path)
    live = [seen(recording.result(n)) for n in range(len(recording))]
    afresh = {"stream_restarted", "reference_taken"}
    assert live[-4:] == [(6, RESUMED), (7, set()), (2.717, {"reference_dropped"}), (0, afresh)]
    assert replayed(path) == live
    if from_start:
        assert replayed(path, sign=-1) == [(-level, flags) for level, flags in live]


def test_a_background_keeps_the_turns_and_nothing_else_does():
    assert show(deformed(reference="none", background=flat(1)), "b", 7) == (6, RESUMED)
    assert show(deformed(reference="none"), "b", 7) == (0.717, {"stream_restarted"})


def test_reset_forgets_the_reference_and_a_dropped_one_stays_dropped():
    pipeline = deformed()
    pipeline.reset()
    assert show(pipeline, "b", 7) == (0, {"reference_taken"})
    pipeline.drop_reference()
    assert show(pipeline, "c", 2) == (2, {"stream_restarted"})


@pytest.mark.parametrize("stream", ["a", "b"])
def test_another_size_is_flagged_until_it_is_mended(stream):
    pipeline = deformed()
    assert "reference_lost" in show(pipeline, stream, 2, side=10)[1]
    assert show(pipeline, stream, 2, side=10) == (2, {"reference_lost"})
    assert show(pipeline, stream, 3) == (2, {"size_changed", "turns_uncertain"})
    assert show(pipeline, stream, 3, side=10) == (3, {"size_changed", "reference_lost"})
    pipeline.take_reference()
    assert show(pipeline, stream, 3, side=10) == (0, {"reference_taken"})


def test_three_cameras_of_any_size_end_up_with_their_own_first_frames():
    pipeline, cameras = plain(), {"a": (0.5, 12), "b": (-1, 12), "c": (2, 9)}
    rounds = [
        [show(pipeline, name, start + 0.25 * n, side) for name, (start, side) in cameras.items()]
        for n in range(3)
    ]
    assert rounds[1] == [(0.25, set()), *[(0.25, {"reference_taken"})] * 2]
    assert rounds[2] == [(0.5, set())] * 3


def test_holograms_keep_their_zero_through_a_restart_another_size_and_another_camera():
    pipeline, optics = Pipeline("holo", denoise="none", reference="first"), bump((96, 96), 1, 0.2)

    def level(stream, phase):
        result = pipeline(Frame(hologram(phase), Stamp(stream)))
        return pytest.approx(np.median(result["unwrapped"]), abs=0.05), result.flags

    for piston in range(5):
        level("a", optics + piston)
    assert level("b", optics + 5) == (5, RESUMED)
    assert level("a", optics + 5) == (5, set())
    assert level("b", optics + 6) == (1, {"reference_taken"})
    assert "reference_lost" in level("b", optics[:64])[1]
    assert level("b", optics + 7)[0] == 2


def test_a_hubs_camera_succeeds_only_itself():
    pipeline = plain()
    with Receiver(ANY_PORT, hub=True) as receiver:

        def run_of(name, level):
            with imagezmq.ImageSender(receiver.endpoint) as sender:
                sender.send_image(name, flat(level))
            return seen(pipeline(receiver.receive(10)))[0]

        runs = [("left", 1), ("right", 2), ("left", 1.5), ("right", 3)]
        assert [run_of(*run) for run in runs] == [0, 0, 0.5, 1]


def test_cameras_on_one_connection_succeed_themselves():
    origins = Origins()
    before = [origins.stamp(b"", name, Stamp(), False).stream for name in "abab"]
    origins.forget()
    after = [origins.stamp(b"", name, Stamp(), False).stream for name in "ba"]
    assert [[may_succeed(new, old) for old in before[1:]] for new in after] == [
        [False, False, True],
        [False, True, False],
    ]


ACTIONS = [None] * 8 + [Pipeline.take_reference, Pipeline.drop_reference, Pipeline.snapshot]
STEP = st.tuples(
    st.sampled_from("aabbcd"), st.sampled_from([12] * 5 + [9]), st.sampled_from(ACTIONS)
)


@settings(max_examples=25)
@given(st.lists(STEP, min_size=10, max_size=30))
def test_map_and_snapshots_give_what_calls_give_as_streams_come_and_go(script):
    frames = [
        Frame(flat(0.7 * n, side), Stamp(name, n)) for n, (name, side, _) in enumerate(script)
    ]
    looped, mapped, restored = plain(), plain(threads=3), plain()
    for frame, result, (name, _, action) in zip(frames, mapped.map(frames), script, strict=True):
        looped.turn_to(name)
        restored.restore(name, looped.snapshot().state, set())
        assert seen(looped(frame)) == seen(result) == seen(restored(frame))
        if action:
            action(looped)
            action(mapped)
