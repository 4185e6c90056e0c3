"""However frames are handed in, and on however many threads, the results are the same bytes."""

import queue
import signal
import threading
import time
from contextlib import suppress
from itertools import count, islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import bump, inline, wait_until

from fringeline import Frame, FringelineError, Pipeline, Recording, Stamp
from fringeline.acquire.stream.endpoints import free_endpoint
from fringeline.common.angles import wrap
from fringeline.common.interrupts import deferred
from fringeline.common.parallel import share, sharing, split
from fringeline.modes.unwrapping import Unwrap
from fringeline.pipeline.mode import modes, simulated_frames

SHAPES = {"holo": (700, 900), "phase": (300, 200), "oct": (200, 260), "spectra": (150, 256)}
STEPS = [wrap(bump((24, 32)) + np.float32(0.9 * step)) for step in range(40)]


def content(result):
    return {name: array.tobytes() for name, array in result.items()}, result.flags


def plain(**settings):
    return Pipeline("phase", denoise="none", **settings)


def levels(results):
    return [round(float(result["unwrapped"][0, 0]) / 0.9) for result in results]


@pytest.mark.parametrize("mode", SHAPES)
def test_every_way_in_gives_the_same_bytes(mode, start, tmp_path):
    frames, endpoint = simulated_frames(mode, SHAPES[mode], 12), free_endpoint()
    np.save(tmp_path / "in.npy", frames)
    start("send", tmp_path / "in.npy", "--to", endpoint, "--lossless")
    run = start("run", mode, "--from", endpoint, "--lossless", "--record", tmp_path / "a.zarr")
    files = "process", mode, tmp_path / "in.npy", "--frame-axis", "first", "-o"
    others = [start(*files, tmp_path / "b.zarr", "--threads", 8)]
    others += [start(*files, tmp_path / "c.zarr", "--workers", 1)]
    results = list(map(Pipeline(mode, threads=1), frames))
    expected = list(map(content, results))
    for threads in (2, 8):
        assert list(map(content, map(Pipeline(mode, threads=threads), frames))) == expected
        assert list(map(content, Pipeline(mode, threads=threads).map(frames))) == expected
    assert [process.wait(200) for process in (run, *others)] == [0, 0, 0]
    for recording in (Recording(tmp_path / f"{name}.zarr") for name in "abc"):
        assert [content(recording.result(place)) for place in range(12)] == expected
    declared = {output.name for output in modes()[mode].layout.outputs}
    on_request = {"height_nm", "path_nm", "figure", "enface", "enface_flow"}
    assert results[0].keys() == declared - on_request - {"flow", "doppler", "velocity_mm_s"}


@pytest.mark.parametrize("shape", [(15, 33), (9, 70), (70, 9)])
def test_a_frame_of_a_few_rows_gives_the_same_bytes_on_any_threads(shape, rng):
    frame = wrap(bump(shape) + rng.normal(0, 0.5, shape).astype("f4"))
    one, four = (content(Pipeline("phase", threads=n, precision="fp32")(frame)) for n in (1, 4))
    assert one == four


@given(st.integers(0, 300), st.integers(1, 50), st.integers(1, 9))
def test_a_split_covers_its_range_once_and_cuts_only_between_blocks(length, block, threads):
    spans = []
    with sharing(threads):
        split(lambda first, last: spans.append(range(first, last)), length, block)
    assert sorted(place for span in spans for place in span) == list(range(length))
    assert all(span.start % block == 0 for span in spans)
    assert len(spans) == max(min(threads, -(-length // block)), 1)


@pytest.fixture
def watched(monkeypatch):
    """Slows the unwrapper, and notes how many frames were in it and their share of threads."""
    inside, seen, unwrap = [], [], Unwrap.__call__

    def slow(stage, work):
        inside.append(work)
        time.sleep(0.02)
        seen.append((len(inside), share()))
        inside.pop()
        unwrap(stage, work)

    monkeypatch.setattr(Unwrap, "__call__", slow)
    return seen


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_frames_that_come_fast_overlap_on_as_many_threads_as_are_asked_for(threads, watched):
    assert levels(plain(threads=threads).map(STEPS)) == list(range(40))
    assert max(at_once for at_once, _ in watched) == threads


def test_a_frame_that_comes_slowly_has_all_the_threads_and_is_out_before_the_next(watched):
    def camera():
        for index, frame in enumerate(STEPS[:8]):
            time.sleep(0.03)
            wait_until(lambda index=index: len(out) == index)
            yield frame

    out = []
    for result in plain(threads=4).map(camera()):
        out.append(result)
    assert watched == [(1, 4)] * 8


def test_an_endless_source_is_read_only_a_little_ahead_and_may_reuse_its_buffer():
    def camera():
        for index in count():
            buffer[:], read[0] = wrap(np.float32(0.9 * index)), index
            yield buffer

    buffer, read = np.empty((24, 32), np.float32), [0]
    for index, result in enumerate(islice(plain(threads=3).map(camera()), 60)):
        assert levels([result]) == [index]
        assert read[0] <= index + 19


ACTIONS = {
    "nothing": lambda pipeline: None,
    "reference": Pipeline.take_reference,
    "reset": Pipeline.reset,
    "sign": lambda pipeline: pipeline.configure(sign=-pipeline.settings.sign),
    "snapshot": Pipeline.snapshot,
}


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["nothing"] * 12 + list(ACTIONS)),
            st.sampled_from("aaaabbc"),
            st.booleans(),
        ),
        min_size=12,
        max_size=40,
    ),
    st.sets(st.integers(0, 39)),
)
def test_map_is_a_loop_of_calls_whatever_is_done_to_the_pipeline_meanwhile(script, from_source):
    frames = [
        Frame(STEPS[n][: 20 if small and n % 7 == 0 else 24], Stamp(stream, n))
        for n, (_, stream, small) in enumerate(script)
    ]
    looped, mapped, expected, got = plain(), plain(threads=3), [], []
    for frame, (action, *_) in zip(frames, script, strict=True):
        expected.append(content(looped(frame)))
        ACTIONS[action](looped)

    def source():
        for frame, (action, *_) in zip(frames, script, strict=True):
            yield frame
            ACTIONS[action if frame.stamp.sequence in from_source else "nothing"](mapped)

    for result in mapped.map(source()):
        got.append(content(result))
        place = result.stamp.sequence
        ACTIONS["nothing" if place in from_source else script[place][0]](mapped)
    assert got == expected


def test_leaving_the_loop_leaves_the_stream_at_the_last_result(watched):
    pipeline = plain(threads=4)
    assert levels(islice(pipeline.map(STEPS), 10)) == list(range(10))
    assert levels(pipeline.map(STEPS[10:])) == list(range(10, 40))
    wait_until(lambda: all("fringeline-frame" not in each.name for each in threading.enumerate()))


@pytest.mark.parametrize("fault", ["frame", "source"])
def test_the_results_before_a_fault_are_given_and_the_stream_goes_on_from_there(fault, watched):
    def source():
        yield from STEPS[:12]
        if fault == "source":
            raise FringelineError("The camera is gone.")
        yield from (np.zeros((2, 2, 2)), *STEPS[13:])

    pipeline, got = plain(threads=3), []
    with pytest.raises(FringelineError, match=r"gone|2-D"):
        got.extend(pipeline.map(source()))
    assert levels([*got, pipeline(STEPS[12])]) == list(range(13))


def test_process_names_the_frame_that_is_refused(tmp_path):
    np.save(tmp_path / "in.npy", [*STEPS[:9], 90 * STEPS[9], *STEPS[10:]])
    done = inline("process", "phase", "in.npy", "-o", "out.npz", "--denoise", "none", cwd=tmp_path)
    assert (done.returncode, "in.npy, frame 9:" in done.stderr) == (1, True)


def test_a_command_in_the_loop_does_not_reach_a_stream_that_has_yet_to_begin(watched):
    frames = [Frame(frame, Stamp("ab"[n >= 12], n)) for n, frame in enumerate(STEPS[:16])]
    pipeline, taken = plain(threads=4), []
    for result in pipeline.map(frames):
        taken += [result.stamp.sequence] * ("reference_taken" in result.flags)
        if result.stamp.sequence == 9:
            pipeline.take_reference()
    assert taken == [10]


def test_a_source_that_waits_for_results_gets_them():
    frames, got = queue.Queue(), []
    for frame in STEPS[:10]:
        frames.put(frame)
    for result in plain(threads=2).map(frames.get(timeout=20) for _ in STEPS):
        got.append(result)
        if 10 <= len(got) < 40:
            frames.put(STEPS[len(got)])
    assert levels(got) == list(range(40))


@pytest.fixture
def ctrl_c():
    """A shell starts a background job with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


# Python can only report a Ctrl-C that strikes during a finaliser.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.usefixtures("ctrl_c")
def test_the_pipeline_goes_on_after_ctrl_c_at_any_moment(rng):
    pipeline = plain(threads=3)
    list(pipeline.map(STEPS))
    for delay_s in rng.uniform(0, 5e-3, 200):
        key = threading.Timer(delay_s, signal.raise_signal, [signal.SIGINT])
        with suppress(KeyboardInterrupt):
            for place, _ in enumerate(pipeline.map(STEPS * 5)):
                if place == 0:
                    with deferred():
                        key.start()
            key.join(30)
        key.join(30)
        pipeline.reset()
        assert levels(map(pipeline, STEPS[:6])) == list(range(6))
