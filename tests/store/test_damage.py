"""A damaged recording gives all that is there, and says what is not."""

import json
import os
import shutil
import threading
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT, cli, in_background

from fringeline import Frame, FringelineError, Pipeline, Receiver, Recording
from fringeline.acquire.stream.endpoints import free_endpoint
from fringeline.common.angles import wrap
from fringeline.common.messages import Stamp
from fringeline.run import batch
from fringeline.store.recording import durable
from fringeline.store.recording.format import Entry
from fringeline.store.recording.writer import Writer
from fringeline.viewer.sources import RecordedSource

COUNT, RESTART, RESIZE = 80, 30, 72  # the first part has two shards
FRAMES = [
    wrap(np.linspace(0.1, 2, 16 * (16 + (n >= RESIZE)), dtype="f4").reshape(16, -1) + 0.7 * n)
    for n in range(COUNT)
]


def entries(**options):
    pipeline = Pipeline("phase", denoise="none", **options)
    for n, pixels in enumerate(FRAMES):
        if n == RESTART:
            pipeline.reset()
        snapshot = pipeline.snapshot() if n in (0, RESTART) else None
        frame = Frame(pixels, Stamp("ab"[n >= RESTART], n, 10**9 + n))
        result = pipeline(frame)
        result.flags |= {"stream_restarted"} if n == RESTART else set()
        yield Entry(frame, result, snapshot)


def new_writer(folder):
    pipeline = Pipeline("phase", denoise="none")
    return Writer(folder, pipeline.describe(), pipeline.plan.mode.layout)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole") / "a.zarr"
    with closing(new_writer(folder)) as writer:
        for entry in entries():
            writer.write(entry)
    return folder


@pytest.fixture
def copy(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "a.zarr")


@pytest.fixture
def released(tmp_path):
    shutil.unpack_archive(ROOT / "tests/data/recording-format-1.zip", tmp_path / "old.zarr")
    return tmp_path / "old.zarr"


def replayed(recording, mode="phase", **options):
    return list(batch.process_all(Pipeline(mode, denoise="none"), [recording], options))


def cut(path, share):
    os.truncate(path, int(path.stat().st_size * share))


def zero(path, share):
    size = path.stat().st_size
    cut(path, share)
    os.truncate(path, size)


def flip(path, share):
    data = bytearray(path.read_bytes())
    data[int(len(data) * share)] ^= 1
    path.write_bytes(data)


def remove(path, share=0):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def test_a_whole_recording_has_no_damage_and_its_replay_keeps_the_streams_flags(whole):
    recording = Recording(whole)
    for place, entry in enumerate(replayed(recording)):
        assert entry.result.flags == recording.result(place).flags
        assert "warnings" not in entry.result.info
    assert "stream_restarted" in recording.result(RESTART).flags
    assert (len(recording), recording.damage) == (COUNT, [])


@pytest.mark.parametrize(
    ("harm", "name", "share", "left", "told"),
    [
        (cut, "raw_2/c.0.0.0", 0.99, COUNT - 1, "raw is lost for frame 79"),
        (zero, "raw_2/c.0.0.0", 0.99, COUNT - 1, "raw is lost for frame 79"),
        (remove, "raw/c.1.0.0", 0, COUNT - 8, "raw is lost for frames 64 to 71"),
        (remove, "unwrapped", 0, COUNT, "unwrapped is lost for frames 0 to 71"),
        (cut, "frames.jsonl", 0.5, COUNT, "frames.jsonl lacks frames"),
        (cut, "frames.jsonl", 0.999, COUNT, "frames.jsonl lacks frame 79"),
        (zero, "frames.jsonl", 0.5, COUNT, "frames.jsonl lacks frames"),
        (flip, "frames.jsonl", 0.501, COUNT, "frames.jsonl lacks frame"),
        (remove, "frames.jsonl", 0, COUNT, "frames.jsonl lacks frames 0 to 79"),
        (remove, "zarr.json", 0, COUNT, "zarr.json is lost"),
        (remove, "replay/0.json", 0, COUNT, "replay/0.json is lost"),
        (cut, "replay/1.npz", 0.5, COUNT, "replay/1.npz is lost"),
        (remove, "replay", 0, COUNT, "replay/1.json is lost"),
    ],
)
def test_each_loss_is_named_and_the_rest_replays(harm, name, share, left, told, whole, copy):
    harm(copy / name, share)
    results, original = [entry.result for entry in replayed(Recording(copy))], Recording(whole)
    assert len(results) == left
    assert any(told in text for result in results for text in result.info.get("warnings", ()))
    for result in results:
        expected = original.result(result.stamp.sequence)
        assert result.stamp.stream == expected.stamp.stream
        np.testing.assert_array_equal(result["unwrapped"], expected["unwrapped"])


@settings(max_examples=40)
@given(st.data())
def test_random_damage_never_changes_or_drops_anything_in_silence(whole, tmp_path_factory, data):
    folder = shutil.copytree(whole, tmp_path_factory.mktemp("random") / "a.zarr")
    names = sorted(str(path.relative_to(whole)) for path in whole.rglob("*"))
    vital = [name for name in names if name.startswith(("raw", "frames", "replay"))]
    files = st.sampled_from(vital) | st.just("frames.jsonl") | st.sampled_from(names)
    harms = st.tuples(st.sampled_from([cut, zero, flip, remove]), files, st.floats(0, 0.999))
    for harm, name, share in data.draw(st.lists(harms, min_size=1, max_size=3)):
        if (folder / name).is_file() and (folder / name).stat().st_size:
            harm(folder / name, share)
        elif (folder / name).exists():
            remove(folder / name)
    try:
        recording, source = Recording(folder), RecordedSource(folder)
        results = replayed(recording)
    except FringelineError:  # a refusal is not silent
        return
    shown, original = [source.result(place) for place in range(len(recording))], Recording(whole)
    for result in (entry.result for entry in results):
        if not result.info.get("warnings"):
            expected = original.result(result.stamp.sequence)
            assert (result.stamp, result.flags) == (expected.stamp, expected.flags)
            np.testing.assert_equal(dict(result), dict(expected))
    assert len(results) == COUNT or any(entry.result.info.get("warnings") for entry in results)
    if not source.recording.damage:
        np.testing.assert_equal(
            [*map(dict, shown)], [dict(original.result(place)) for place in range(COUNT)]
        )


def test_commands_give_what_is_left_and_exit_with_3(copy, start):
    cut(copy / "raw_2/c.0.0.0", 0.99)
    cut(copy / "frames.jsonl", 0.5)
    sender = start("send", copy, "--lossless", "--to", endpoint := free_endpoint())
    done = cli("process", "phase", "a.zarr", "-o", "out.npz", cwd=copy.parent)
    assert (done.returncode, done.stdout) == (3, "Wrote 79 frames to out.npz.\n"), done.stderr
    with np.load(copy.parent / "out.npz") as saved:
        assert len(saved["unwrapped"]) + len(saved["unwrapped_2"]) == COUNT - 1
        warnings = json.loads(str(saved["metadata"]))["warnings"]
    with Receiver(endpoint, lossless=True) as receiver:
        frames = [frame.pixels for frame in iter(lambda: receiver.receive(60), None)]
    np.testing.assert_equal(frames, FRAMES[:-1])
    assert sender.wait(30) == 3
    for told in (done.stderr, sender.output(), " ".join(warnings)):
        assert "raw is lost for frame 79" in told
        assert "frames.jsonl lacks frames" in told


def test_without_raw_frames_the_results_are_still_there(whole, copy):
    remove(copy / "raw")
    remove(copy / "raw_2")
    recording = Recording(copy)
    np.testing.assert_equal(dict(recording.result(-1)), dict(Recording(whole).result(-1)))
    with pytest.raises(FringelineError, match="all its raw frames are lost"):
        list(recording)


def test_a_setting_that_cannot_be_understood_is_blamed_on_the_recording(copy):
    path = copy / "replay/0.json"
    path.write_text(path.read_text().replace('"denoise"', '"eenoise"'))
    with pytest.raises(FringelineError, match="recording's settings are damaged"):
        replayed(Recording(copy))


def test_a_lost_background_is_named(tmp_path):
    np.save(tmp_path / "b.npy", FRAMES[0])
    with closing(new_writer(tmp_path / "a.zarr")) as writer:
        writer.write(next(entries(background=tmp_path / "b.npy")))
    flip(next(tmp_path.glob("a.zarr/replay/*.npy")), 0.9)
    (entry,) = replayed(Recording(tmp_path / "a.zarr"))
    assert "--background" in entry.result.info["warnings"][0]


def test_a_recording_without_checksums_is_whole_until_its_tail_is_zeroed(released):
    recording = Recording(released)
    assert [len(recording.result(place)) for place in range(len(list(recording)))] == [5, 5]
    assert recording.damage == []
    zero(released / "raw/0/c.0.0.0", 0.9)
    assert len(list(recording := Recording(released))) == 2
    assert "frame 1 ends in zeros" in recording.damage[0]


def test_a_writer_killed_in_any_part_of_a_frame_leaves_no_damage(tmp_path):
    with closing(new_writer(folder := tmp_path / "a.zarr")) as writer:
        for number, entry in enumerate(entries()):
            writer.announce()
            before = (
                shutil.copytree(folder, tmp_path / f"{number}") if number in (1, 64, 72) else None
            )
            writer.write(entry)
            if before:
                for name in ("raw", "wrapped") if number < RESIZE else ("raw_2", "wrapped_2"):
                    announced = before / name / "zarr.json"
                    metadata = json.loads((folder / name / "zarr.json").read_text())
                    shutil.copytree(folder / name, before / name, dirs_exist_ok=True)
                    metadata["shape"][0] = number % RESIZE
                    announced.write_text(json.dumps(metadata))
                    assert (len(killed := Recording(before)), killed.damage) == (number, [])
                (before / "frames.jsonl").write_bytes((folder / "frames.jsonl").read_bytes()[:-40])
                assert (len(list(killed := Recording(before))), killed.damage) == (number, [])


def test_a_recording_that_is_being_written_is_not_damaged(tmp_path):
    with closing(new_writer(tmp_path / "a.zarr")) as writer:
        frames = list(entries()) * 8
        writing = in_background(list, map(writer.write, frames))
        damage = []
        while not writing.done():
            damage += Recording(writer.folder).damage
        writing.result()
    assert (damage, len(Recording(writer.folder))) == ([], len(frames))


@pytest.mark.parametrize("reader_leaves", [True, False])
def test_a_reader_on_windows_does_not_end_a_recording(reader_leaves, tmp_path, monkeypatch, caplog):
    replace, reading = Path.replace, threading.Event()

    def as_on_windows(source, target):
        if reading.is_set() and target.exists():
            raise PermissionError(13, "Access is denied", str(source), None, str(target))
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    with closing(new_writer(tmp_path / "a.zarr")) as writer:
        reading.set()
        for entry in list(entries())[:5]:
            writer.write(entry)
            writer.announce()
        if reader_leaves:
            threading.Timer(0.05, reading.clear).start()
        else:
            monkeypatch.setattr(durable, "_PATIENCE_S", 0.01)
    assert (len(list(recording := Recording(writer.folder))), recording.damage) == (5, [])
    assert zarr.open_array(writer.folder / "raw").shape[0] == 5 * reader_leaves
    assert ("held open" in caplog.text) != reader_leaves
    assert not list(writer.folder.rglob("*.partial"))


@pytest.mark.parametrize(
    ("recorded_as", "options"),
    [
        (None, {}),
        (None, {"denoise": "wpdnet-fast"}),
        ("withdrawn", {}),
        (None, {"denoise": "none"}),
    ],
)
def test_a_replay_with_other_weights_says_so(recorded_as, options, released, caplog):
    about = json.loads((released / "replay/0.json").read_text())
    about["model"] = {"name": recorded_as or "wpdnet-fast", "sha256": "0" * 64}
    about["settings"]["denoise"] = recorded_as
    (released / "replay/0.json").write_text(json.dumps(about))
    for entry in replayed(recording := Recording(released), "holo", **options):
        assert " (000000000000), and is" in entry.result.info["warnings"][0]
    assert (caplog.text.count("other weights"), recording.damage) == (1, [])
