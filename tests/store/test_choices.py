"""A recording keeps what was chosen, and a replay of that is exact or says that it is not."""

import json
import subprocess
import sys
import threading
from contextlib import closing

import numpy as np
import pytest
import toy_mode
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from support import bump, in_background, inline

from fringeline import (
    Frame,
    FringelineError,
    Pipeline,
    Receiver,
    Recording,
    Result,
    Sender,
    Stamp,
    record,
)
from fringeline.acquire.stream.endpoints import ANY_PORT
from fringeline.common.angles import wrap
from fringeline.pipeline.job import Job
from fringeline.pipeline.mode import Mode
from fringeline.run import batch
from fringeline.run.live import LiveRun
from fringeline.simulate.holograms import hologram
from fringeline.store.recording import recorder, selection
from fringeline.store.recording.format import Entry, Snapshot
from fringeline.store.recording.selection import Selector
from fringeline.store.recording.whole import write_recording
from fringeline.store.recording.writer import Writer
from fringeline.viewer.pictures import arrays_of
from fringeline.viewer.sources import RecordedSource

START_NS, PERIOD_NS = 1_800_000_000 * 10**9, 10**8
# More than half a turn passes in any gap, so a replay cannot find the turns from what is kept.
PHASES = [wrap(np.linspace(0, 1, 400, dtype="f4").reshape(20, 20) + 0.9 * n) for n in range(60)]
STAMPED = [Frame(p, Stamp("a", n, START_NS + n * PERIOD_NS)) for n, p in enumerate(PHASES)]
TOY = Mode("toy", (toy_mode.SumSets,), ("sum",), toy_mode.ramps)


def phase(**choices):
    return Pipeline("phase", denoise="none", **choices)


def recorded(path, pipeline, frames):
    with record(pipeline, path) as process:
        return [process(frame) for frame in frames]


def sequences(path):
    recording = Recording(path)
    return [recording.line(place).sequence for place in range(len(recording))]


def replayed(path, mode="phase", **given):
    return [entry.result for entry in batch.process_all(Pipeline(mode), [Recording(path)], given)]


def assert_replays_the_same(path, mode="phase"):
    recording = Recording(path)
    for place, result in zip(range(len(recording)), replayed(path, mode), strict=True):
        stored = recording.result(place)
        np.testing.assert_equal({name: result[name] for name in stored}, dict(stored))
        assert "warnings" not in result.info
    assert recording.damage == []


def size(path):
    return sum(file.stat().st_size for file in path.rglob("*") if file.is_file())


def lossless_run(pipeline, frames, path):
    """Return the report of a run whose frames overlap, once its sender has been let go."""

    def send():
        with sender:
            for frame in frames:
                sender.send(frame)

    sender = Sender(ANY_PORT, lossless=True)
    with Receiver(sender.endpoint, lossless=True) as receiver:
        sending = in_background(send)
        with closing(LiveRun(pipeline, receiver)) as run:
            run.recordings.start(path)
            run.run(lambda done: False)
    sending.result(20)
    assert sender.unacknowledged == 0
    return run.report()


@pytest.fixture
def alarms(monkeypatch):
    """The sequence numbers at which any pipeline raises an alarm."""
    at, finish = set(), Job.finish

    def finish_and_raise(job):
        finish(job)
        job.work.result.flags |= {"alarm"} if job.frame.stamp.sequence in at else set()

    monkeypatch.setattr(Job, "finish", finish_and_raise)
    return at


def test_thinned_holograms_shrink_and_replay_with_their_reference_and_turns(tmp_path):
    frames = [hologram(bump((256, 256)) + 0.9 * n) for n in range(40)]
    for every in (1, 5):
        pipeline = Pipeline("holo", denoise="none", reference="first", record_every=every)
        results = recorded(tmp_path / f"{every}.zarr", pipeline, frames)
    assert np.median(results[35]["unwrapped"]) == pytest.approx(0.9 * 35, abs=0.1)
    thinned = Recording(tmp_path / "5.zarr")
    np.testing.assert_array_equal(list(thinned), frames[::5])
    np.testing.assert_equal(dict(thinned.result(7)), dict(results[35]))
    assert_replays_the_same(tmp_path / "5.zarr", "holo")
    assert size(tmp_path / "5.zarr") < 0.29 * size(tmp_path / "1.zarr")
    states = [path.read_bytes() for path in tmp_path.glob("5.zarr/replay/*.npz")]
    assert (len(states), sum(frames[0].tobytes() in state for state in states)) == (8, 1)


def test_a_lost_snapshot_is_missed_by_those_that_share_its_reference(tmp_path):
    frames = [wrap(bump((64, 64)) + 0.9 * n) for n in range(12)]
    recorded(path := tmp_path / "a.zarr", phase(reference="first", record_every=4), frames)
    (path / "replay/1.npz").unlink()
    assert ["warnings" in result.info for result in replayed(path)[1:]] == [True, True]


def test_a_program_may_change_the_pipeline_and_its_arrays_between_frames(tmp_path):
    pipeline, buffer, wanted = phase(), np.empty_like(PHASES[0]), []
    with record(pipeline, tmp_path / "a.zarr") as process:
        for n in range(12):
            {3: pipeline.take_reference, 6: pipeline.reset}.get(n, lambda: None)()
            if n == 9:
                pipeline.configure(sign=-1)
                with pytest.raises(FringelineError, match="2-D"):
                    process(np.zeros(5))
            buffer[:] = PHASES[n]
            wanted.append((result := process(buffer))["unwrapped"].copy())
            result["unwrapped"][:] = 0
    np.testing.assert_array_equal(zarr.open(tmp_path / "a.zarr")["unwrapped"], wanted)
    assert len(list(tmp_path.glob("a.zarr/replay/*.npz"))) == 4
    assert_replays_the_same(tmp_path / "a.zarr")
    with pytest.raises(FringelineError, match="has ended"):
        process(buffer)
    with pytest.raises(FringelineError, match="never replaces"):
        recorded(tmp_path / "a.zarr", pipeline, [])


def test_cameras_that_take_turns_are_each_thinned(tmp_path):
    frames = [Frame(p, Stamp("ab"[n % 2] + ".afresh", n // 2)) for n, p in enumerate(PHASES[:20])]
    recorded(tmp_path / "a.zarr", phase(record_every=4), frames)
    assert sequences(tmp_path / "a.zarr") == [0, 0, 4, 4, 8, 8]
    assert_replays_the_same(tmp_path / "a.zarr")


def test_a_config_and_options_choose_and_a_replay_does_not_inherit(tmp_path):
    def process(*arguments):
        return inline("process", "phase", *arguments, cwd=tmp_path, check=True)

    np.save(tmp_path / "in.npy", PHASES)
    (tmp_path / "a.toml").write_text(
        'denoise = "none"\nthreads = 2\nrecord_every = 7\nrecord-compression = "zstd"\n'
        'record_arrays = ["raw", "unwrapped"]'
    )
    options = "--denoise none --record-every 7 --record-compression zstd --record-arrays"
    assert "Wrote 9 frames" in process("in.npy", "-o", "a.zarr", "--config", "a.toml").stdout
    process("in.npy", "-o", "b.zarr", *options.split(), "raw,unwrapped")
    process("a.zarr", "-o", "c.zarr")
    ignored = process("in.npy", "-o", "all.npz", "--config", "a.toml")
    assert "only for a .zarr" in ignored.stderr
    with np.load(tmp_path / "all.npz") as everything:
        for name in "abc":
            root = zarr.open(tmp_path / f"{name}.zarr", mode="r")
            np.testing.assert_array_equal(root["unwrapped"], everything["unwrapped"][::7])
            assert root["t"][:].tolist() == list(range(0, 60, 7))
            assert ("wrapped" in root, bool(root["raw"].compressors)) == (name == "c", name != "c")
            assert_replays_the_same(tmp_path / f"{name}.zarr")


def test_a_replay_that_cannot_take_the_recorded_state_says_so(tmp_path, caplog):
    recorded(path := tmp_path / "a.zarr", phase(reference="first", record_every=6), STAMPED[:24])
    results = replayed(path, sign=-1)
    assert ["whole turns may not" in str(r.info.get("warnings")) for r in results] == [0, 1, 1, 1]
    assert caplog.text.count("whole turns may not") == 1


@pytest.mark.parametrize(
    ("choices", "kept"),
    [
        ({"record_every": 7}, range(0, 60, 7)),
        ({"record_every": 2, "record_arrays": ["unwrapped"]}, range(0, 60, 2)),
        ({"record_around_alarm_s": 1000, "record_compression": "lz4"}, range(60)),
    ],
)
def test_a_lossless_run_acknowledges_what_it_leaves_out(choices, kept, alarms, tmp_path):
    alarms.add(59)  # far more frames wait for it than the sender's window holds
    report = lossless_run(phase(threads=3, **choices), PHASES, path := tmp_path / "a.zarr")
    (outcome,) = report["recordings"]
    assert (outcome["missed"], outcome["left_out"]) == (0, 60 - len(kept))
    assert (sequences(path), report["flags"].get("recording_gap")) == (list(kept), None)
    if Recording(path).has_raw:
        assert_replays_the_same(path)


def test_a_slow_disk_misses_only_frames_that_were_wanted(driven, tmp_path, monkeypatch):
    disk, write = threading.Event(), Writer.write
    monkeypatch.setattr(recorder, "BACKLOG_BYTES", 1)
    monkeypatch.setattr(Writer, "write", lambda *arguments: disk.wait(60) and write(*arguments))
    run = driven("phase", denoise="none", record_every=4)
    run.recordings.start(tmp_path / "a.zarr")
    run.feed(PHASES[:12])
    disk.set()
    (outcome,) = (report := run.report())["recordings"]
    assert [outcome[key] for key in ("frames", "missed", "left_out")] == [1, 2, 9]
    assert report["flags"]["recording_gap"] == 2


def test_a_peer_chooses_for_the_next_recording(driven, tmp_path):
    run = driven("phase", denoise="none", reference="first")
    refused = np.linspace(0, 99, 400).reshape(20, 20)
    run.recordings.start(tmp_path / "whole.zarr")
    assert "Did you mean 'unwrapped'" in run.ask("configure", record_arrays=["unwraped"])
    assert "record_every" in run.ask("configure", record_every=0)
    run.feed(PHASES[:3])
    assert run.ask("configure", record_every=5, record_arrays=["raw", "unwrapped"]) == ""
    run.feed(PHASES[3:6])
    assert [run.ask("stop_recording"), run.ask("start_recording")] == ["", ""]
    run.feed([*PHASES[6:10], refused, *PHASES[10:20]])
    assert run.ask("stop_recording") == ""
    (thinned,) = tmp_path.glob("fringeline-*.zarr")
    assert sequences(tmp_path / "whole.zarr") == list(range(6))
    assert (sequences(thinned), list(Recording(thinned).result(0))) == ([6, 12, 17], ["unwrapped"])
    assert_replays_the_same(thinned)


def test_every_nth_keeps_whole_sets_in_a_real_process(tmp_path):
    frames = np.array(toy_mode.ramps(None, 30))
    np.save(tmp_path / "in.npy", frames)
    arguments = "process toy in.npy -o a.zarr --toy-frames 4 --record-every 3 --threads 3"
    command = [sys.executable, toy_mode.__file__, *arguments.split()]
    subprocess.run(command, check=True, cwd=tmp_path, timeout=120)
    recording = Recording(tmp_path / "a.zarr")
    np.testing.assert_array_equal(list(recording), frames[np.arange(30) // 4 % 3 == 0])
    assert [recording.result(place).numbers["sets"] for place in (3, 7, 11)] == [1, 4, 7]
    assert [recording.line(n).snapshot for n in range(12)][::4] == [0, 1, 2]
    described = [json.loads(path.read_text()) for path in tmp_path.glob("a.zarr/replay/?.json")]
    assert [about["whole"] for about in described] == [True] * 3


@pytest.mark.parametrize("timed", [True, False])
def test_only_the_seconds_around_alarms_are_kept_and_replay_exactly(timed, alarms, tmp_path):
    alarms |= {20, 21, 50}
    frames = STAMPED if timed else [Frame(p, Stamp("a", n)) for n, p in enumerate(PHASES)]
    pipeline = phase(reference="first", record_around_alarm_s=0.3 if timed else 3 / 40)
    recorded(path := tmp_path / "a.zarr", pipeline, frames)
    assert sequences(path) == [*range(17, 25), *range(47, 54)]
    assert Recording(path).result(-1)["unwrapped"][0, 0] == pytest.approx(0.9 * 53, abs=1e-3)
    assert_replays_the_same(path)


def test_a_long_window_begins_at_most_a_tenth_early_however_frames_overlap(alarms, tmp_path):
    alarms.add(48)
    recorded(tmp_path / "in.zarr", phase(), STAMPED)
    for threads in (1, 3):
        given = {"threads": threads, "record_around_alarm_s": 3}
        pipeline, path = phase(**given), tmp_path / f"{threads}.zarr"
        entries = batch.process_all(pipeline, [Recording(tmp_path / "in.zarr")], given)
        write_recording(path, entries, pipeline.describe(), pipeline.plan.mode.layout)
        assert sequences(path) == list(range(18, 60))
        assert len(list(path.glob("replay/*.npz"))) == 14
        assert_replays_the_same(path)


def test_without_an_alarm_a_recording_is_empty_and_whole(tmp_path, caplog):
    recorded(tmp_path / "a.zarr", phase(record_around_alarm_s=1), STAMPED[:5])
    assert (len(recording := Recording(tmp_path / "a.zarr")), recording.damage) == (0, [])
    assert "no alarms are set" in caplog.text


@pytest.mark.parametrize(("limit", "exact"), [(300_000, True), (60_000, False)])
def test_the_wait_for_an_alarm_is_bounded_and_says_so(
    limit, exact, alarms, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(selection, "WAITING_BYTES", limit)
    alarms.add(59)
    recorded(path := tmp_path / "a.zarr", phase(record_around_alarm_s=10), STAMPED)
    kept, recording = sequences(path), Recording(path)
    assert kept == list(range(60 - len(kept), 60))
    assert 1 < len(kept) <= limit / (5 * PHASES[0].nbytes)
    told = f"Only {(len(kept) - 1) / 10:g} s before the alarm"
    assert told in caplog.text
    assert told in recording.result(0).info["warnings"][0]
    assert {"warnings" not in result.info for result in replayed(path)} == {exact}
    assert recording.damage == []


@settings(max_examples=80)
@given(
    st.integers(1, 4),
    st.integers(1, 4),
    st.none() | st.integers(0, 12),
    st.sets(st.integers(0, 11), max_size=3),
    st.booleans(),
)
def test_any_choice_keeps_just_the_whole_sets_that_it_names(length, every, span, alarmed, raw):
    record = {"every": every, "around_alarm_s": span, "arrays": None if raw else ["sum"]}
    selector, kept, pixels = Selector({"record": record}, TOY.layout), [], np.ones((2, 2))
    for n in range(12 * length):
        stamp, last = Stamp("a", n, START_NS + n * 10**9), n % length == length - 1
        flags = {"alarm"} if last and n // length in alarmed else set()
        result = Result({"sum": pixels} if last else {}, flags, stamp=stamp, layout=TOY.layout)
        snapshot = None if n % length else Snapshot({}, b"%d" % n, {})
        kept += selector.offer(Entry(Frame(pixels, stamp), result, snapshot))
    alarms = [(number + 1) * length - 1 for number in alarmed]
    sets = [range(number * length, (number + 1) * length) for number in range(0, 12, every)]
    near = [s for s in sets if span is None or any(abs(n - a) <= span for n in s for a in alarms)]
    wanted = [n for each in near for n in (each if raw else each[-1:])]
    assert [entry.result.stamp.sequence for entry in kept] == wanted
    assert [entry.skipped for entry in kept] == list(np.diff([-1, *wanted]) - 1)
    assert selector.left_out == 12 * length - len(wanted)
    for entry in kept:
        if raw and entry.skipped:
            assert entry.snapshot == Snapshot({}, b"%d" % entry.frame.stamp.sequence, {})


@pytest.mark.parametrize("arrays", [["unwrapped", "confidence"], ["amplitude"], ["raw"], []])
def test_any_choice_of_arrays_opens_whole_and_can_be_shown(arrays, tmp_path):
    frames = [hologram(bump((96, 96)))] * 2
    frames.insert(1, 0 * frames[0])
    pipeline = Pipeline("holo", denoise="none", record_arrays=arrays)
    results = recorded(path := tmp_path / "a.zarr", pipeline, frames)
    source = RecordedSource(path)
    for place, result in enumerate(results):
        stored, shown = source.recording.result(place), source.result(place)
        np.testing.assert_equal(dict(stored), {n: result[n] for n in arrays if n != "raw"})
        assert (set(shown), shown.flags) == (set(arrays or ["no arrays"]), result.flags)
        assert source.gives_result(place)
        assert set(arrays_of(shown)) == set(shown)
    assert source.recording.damage == []


def test_without_raw_frames_nothing_is_processed_or_sent_and_nothing_is_damaged(tmp_path):
    recorded(tmp_path / "a.zarr", phase(record_arrays="unwrapped", reference="first"), STAMPED)
    for command in ("process phase a.zarr -o a.npz", f"send a.zarr --to {ANY_PORT}"):
        done = inline(*command.split(), cwd=tmp_path)
        assert (done.returncode, "damaged" in done.stderr) == (1, False)
        assert "recorded without raw frames" in done.stderr
    (tmp_path / "a.zarr/zarr.json").write_bytes(b"")
    assert Recording(tmp_path / "a.zarr").damage == ["Its zarr.json is lost."]


@pytest.mark.parametrize(
    ("stages", "name", "told", "left"),
    [
        (0, "unwraped", "Did you mean 'unwrapped'", None),
        (1, "hieght", "Did you mean 'height'", None),
        (1, "nonsense", "the arrays are raw, .*height", 3),
    ],
)
def test_a_misspelt_array_is_an_error(stages, name, told, left, tmp_path):
    own = [lambda result: {"height": 2 * result["unwrapped"]}] * stages
    with pytest.raises(FringelineError, match=told):
        recorded(
            path := tmp_path / "a.zarr", phase(stages=own, record_arrays=["raw", name]), PHASES[:3]
        )
    assert (len(Recording(path)) if path.exists() else None) == left


@pytest.mark.parametrize("compression", ["lz4", "zstd"])
def test_compression_loses_nothing_and_damage_is_found(compression, tmp_path):
    def odd(result):
        return {"mask": result["unwrapped"] > 0, "field": np.exp(1j * result["wrapped"][0])}

    frames = [hologram(bump((96, 96)) + n).astype(">u2") for n in range(4)]
    pipeline = Pipeline("holo", stages=[odd], denoise="none", record_compression=compression)
    results = recorded(path := tmp_path / "a.zarr", pipeline, frames)
    root, recording = zarr.open(path, mode="r"), Recording(path)
    np.testing.assert_array_equal(root["raw"], frames)
    np.testing.assert_equal(dict(recording.result(3)), dict(results[3]))
    for name, array in results[3].items():
        np.testing.assert_array_equal(root[name][3], np.atleast_2d(array), strict=True)
    shard = path / "raw/c.0.0.0"
    whole = np.fromfile(shard, np.uint8)
    assert whole.size < 0.6 * np.array(frames).nbytes
    start, length = whole[48:64].view("<u8").tolist()
    assert whole[start + 3] == 2  # blosc's header says that it shuffled 16-bit values
    for at in [*range(start, start + 40), *range(start + 40, start + length, length // 20)]:
        (whole ^ 0x55 * (np.arange(whole.size) == at)).astype(np.uint8).tofile(shard)
        left = list(recording)
        np.testing.assert_array_equal(left, frames[: max(len(left), 3)])
    assert recording.damage == ["The array raw is lost for frame 3."]
