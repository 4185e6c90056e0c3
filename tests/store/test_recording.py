import json
import resource
import shutil
import signal
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
import zarr
from ome_zarr_models.v05.image import Image
from support import ROOT, bump, cli, inline, wait_until

from fringeline import FringelineError, Pipeline, Receiver, Recording
from fringeline.acquire.stream.endpoints import free_endpoint
from fringeline.common.angles import wrap
from fringeline.pipeline.mode import simulated_frames
from fringeline.run import batch
from fringeline.run.live import LiveRun
from fringeline.simulate.holograms import hologram
from fringeline.store.recording import recorder
from fringeline.store.recording.writer import Writer

SHAPE = (160, 192)
FRAMES = [hologram(bump(SHAPE) + 0.8 * step) for step in range(70)]


def assert_replays_the_same(path, mode="holo"):
    recording = Recording(path)
    entries = batch.process_all(Pipeline(mode), [recording], {})
    for place, entry in zip(range(len(recording)), entries, strict=True):
        np.testing.assert_equal(dict(entry.result), dict(recording.result(place)))
    return recording


def test_a_recording_begun_midway_replays_through_every_kind_of_change(driven, tmp_path):
    run = driven(wavelength_nm=633, pixel_um=2)
    run.feed(FRAMES[:9])
    run.recordings.start(tmp_path / "a.zarr")
    run.feed(FRAMES[9:12])
    for command in (
        {"do": "take_reference"},
        {"do": "configure", "refocus_um": 300},
        {"do": "find_carrier"},
        {"do": "configure", "denoise": "sincos", "unwrap": "least-squares"},
    ):
        assert run.ask(**command) == ""
        run.feed(FRAMES[12:14])
    run.feed([0 * FRAMES[0], np.zeros((2, 2)), FRAMES[0][:100], hologram(bump(SHAPE), (0.1, 0.3))])
    run.close()
    recording = assert_replays_the_same(tmp_path / "a.zarr")
    assert [recording.line(n).sequence for n in (0, -1)] == [9, 23]
    assert recording.about["model"]["sha256"] == Pipeline("holo").network.model.sha256


@pytest.mark.parametrize("mode", ["oct", "spectra", "phase"])
def test_a_recording_carries_its_own_background_and_calibration(mode, driven, tmp_path):
    frames, extra = simulated_frames(mode, (128, 128), 7), {}
    np.save(tmp_path / "b.npy", frames[0])
    if mode == "spectra":
        extra["calibration"] = tmp_path / "c.json"
        extra["calibration"].write_text(
            json.dumps({"dispersion": [n**2 / 900 for n in range(128)]})
        )
    run = driven(mode, background=tmp_path / "b.npy", **extra)
    for path in list(tmp_path.iterdir()):
        path.unlink()
    run.feed(frames[:3])
    run.recordings.start(tmp_path / "a.zarr")
    run.feed(frames[3:])
    run.close()
    assert_replays_the_same(tmp_path / "a.zarr", mode)


def test_a_slow_disk_is_reported_and_what_is_written_still_replays(
    driven, tmp_path, monkeypatch, caplog
):
    disk, write = threading.Event(), Writer.write
    monkeypatch.setattr(recorder, "BACKLOG_BYTES", 600_000)
    monkeypatch.setattr(Writer, "write", lambda *arguments: disk.wait(120) and write(*arguments))
    run = driven()
    run.recordings.start(tmp_path / "a.zarr")
    run.feed(FRAMES[:12])
    disk.set()
    wait_until(lambda: run.recordings.recorder.has_room(wait=False))
    run.feed(FRAMES[12:13])
    run.close()
    (outcome,) = run.report()["recordings"]
    assert "disk is too slow" in caplog.text
    assert outcome["missed"] == 13 - len(assert_replays_the_same(tmp_path / "a.zarr")) > 5


def test_lossless_recording_is_valid_ome_zarr_and_exports_to_a_scaled_tiff(start, tmp_path):
    endpoint = free_endpoint()
    np.save(tmp_path / "in.npy", FRAMES)
    sender = start("send", tmp_path / "in.npy", "--to", endpoint, "--lossless")
    cli(
        "run",
        "holo",
        "--from",
        endpoint,
        "--lossless",
        "--record",
        "a.zarr",
        "--pixel-um",
        2,
        cwd=tmp_path,
        check=True,
    )
    assert sender.wait(10) == 0
    root = zarr.open_group(tmp_path / "a.zarr", mode="r")
    np.testing.assert_array_equal(root["raw"][:], FRAMES)
    scale = Image.from_zarr(root).ome_attributes.multiscales[0].datasets[0]
    assert scale.path == "unwrapped"
    inline("process", "holo", "a.zarr", "-o", "a.tif", cwd=tmp_path, check=True)
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        channel = tiff.imagej_metadata["Labels"].index("unwrapped")
        np.testing.assert_array_equal(tiff.asarray()[:, channel], root["unwrapped"][:])
        assert tiff.imagej_metadata["unit"] == "um"
        pixel_um = [1 / per_um for per_um in tiff.pages[0].resolution[::-1]]
    assert pixel_um == pytest.approx(2 * np.divide(SHAPE, root["unwrapped"].shape[1:]), rel=0.01)
    assert scale.coordinateTransformations[0].scale[1:] == pytest.approx(pixel_um)
    refused = inline(
        "run", "holo", "--from", endpoint, "--record", "a.zarr", "--overwrite", cwd=tmp_path
    )
    assert "never replaces" in refused.stderr


def announced(path):
    """How many frames other Zarr readers see."""
    metadata = path / "confidence/zarr.json"
    return json.loads(metadata.read_text())["shape"][0] if metadata.exists() else 0


def test_after_sigkill_the_recording_opens_with_all_that_was_announced(start, tmp_path):
    frames, path = free_endpoint(), tmp_path / "a.zarr"
    np.save(tmp_path / "in.npy", FRAMES[:8])
    start("send", tmp_path / "in.npy", "--to", frames, "--loop")
    run = start("run", "holo", "--from", frames, "--record", path)
    wait_until(lambda: announced(path) >= 80, 180)
    run.send_signal(signal.SIGKILL)
    assert run.wait(30) == -signal.SIGKILL
    confidence = zarr.open_array(path / "confidence", mode="r")[:]
    assert len(assert_replays_the_same(path)) >= len(confidence) >= 80
    assert confidence.min() > 0.5


def test_other_readers_are_never_half_a_second_behind(driven, tmp_path, monkeypatch):
    """The clock is the test's, since on a busy machine the disk may be any time behind."""
    run, path, lags = driven(), tmp_path / "a.zarr", []
    clock, write = SimpleNamespace(monotonic=lambda: len(lags) / 40), Writer.write

    def write_and_look(writer, entry):
        write(writer, entry)
        lags.append(writer.count - announced(path))

    monkeypatch.setattr("fringeline.store.recording.writer.time", clock)
    monkeypatch.setattr(Writer, "write", write_and_look)
    run.recordings.start(path)
    run.feed(FRAMES[:45])
    wait_until(lambda: announced(path) == len(lags) == 45, 120)  # the last ones, in a lull
    assert max(lags) < 20


def test_a_full_disk_is_loud_and_spoils_nothing(start, tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000))

    endpoint = free_endpoint()
    np.save(tmp_path / "in.npy", FRAMES[:8])
    start("send", tmp_path / "in.npy", "--to", endpoint, "--loop", "--fps", 100)
    Pipeline("holo").warm_up()  # so that no compiler cache has to be written under the limit
    done = cli(
        "run",
        "holo",
        "--from",
        endpoint,
        "--frames",
        40,
        "--record",
        "a.zarr",
        cwd=tmp_path,
        preexec_fn=small_disk,
    )
    assert done.returncode == 1
    assert "first 16 frames are intact" in done.stderr
    assert len(assert_replays_the_same(tmp_path / "a.zarr")) == 16


def test_a_hundred_starts_and_stops_leave_nothing_running(tmp_path):
    threads, pipeline = threading.active_count(), Pipeline("phase", denoise="none")
    for _ in range(100):
        with Receiver(free_endpoint()) as receiver:
            run = LiveRun(pipeline, receiver, record_folder=tmp_path)
            run.recordings.start()
            recordings = run.recordings.close()
        assert [made["frames"] for made in recordings] == [0]
    assert list(tmp_path.iterdir()) == []
    wait_until(lambda: threading.active_count() <= threads)


def test_a_newer_format_is_refused(tmp_path):
    Writer(tmp_path / "a.zarr", {"format": 3}).close()
    with pytest.raises(FringelineError, match="upgrade"):
        Recording(tmp_path / "a.zarr")


def test_blank_frames_keep_their_place_in_one_stack(driven, tmp_path):
    run = driven()
    run.recordings.start(tmp_path / "a.zarr")
    run.feed([0 * FRAMES[0]] * 65 + [FRAMES[0], 0 * FRAMES[0], FRAMES[1]])
    run.close()
    unwrapped = zarr.open_array(tmp_path / "a.zarr/unwrapped", mode="r")[:]
    assert np.flatnonzero(np.isfinite(unwrapped).all((1, 2))).tolist() == [65, 67]
    assert len(assert_replays_the_same(tmp_path / "a.zarr")) == len(unwrapped)


def test_a_stored_recording_of_format_1_opens_and_replays(tmp_path):
    """It began mid-stream, at 4 and 6 rad from a reference that only its stored state knows."""
    shutil.unpack_archive(ROOT / "tests/data/recording-format-1.zip", tmp_path / "a.zarr")
    recording = Recording(tmp_path / "a.zarr")
    replayed = batch.process_all(Pipeline("holo"), [recording], {})
    assert [np.median(entry.result["unwrapped"]) for entry in replayed] == pytest.approx(
        [4, 6], abs=0.02
    )
    assert np.median(recording.result(1)["unwrapped"]) == pytest.approx(6, abs=0.02)


@pytest.mark.parametrize(
    ("given", "levels"),
    [({"sign": -1}, -0.8 * np.arange(12)), ({"reference": "first"}, 0.8 * np.arange(12))],
)
def test_an_override_starts_a_replay_afresh_once_and_not_at_each_change(
    given, levels, driven, tmp_path
):
    run = driven("phase", denoise="none")
    run.recordings.start(tmp_path / "a.zarr")
    for step in range(12):
        run.feed([np.full((20, 20), wrap(np.float32(0.8 * step)))])
        assert run.ask("configure", unwrap=("auto", "herraez")[step % 2]) == ""
    run.close()
    entries = batch.process_all(Pipeline("phase"), [Recording(tmp_path / "a.zarr")], given)
    assert [e.result["unwrapped"][0, 0] for e in entries] == pytest.approx(levels, abs=1e-4)


def test_a_replay_with_an_override_still_takes_the_recorded_references(driven, tmp_path):
    run = driven("phase", denoise="none")
    run.recordings.start(tmp_path / "a.zarr")
    for step in range(6):
        if step == 3:
            run.ask("take_reference")
        run.feed([np.full((20, 20), 0.5 * step)])
    run.close()
    entries = batch.process_all(Pipeline("phase"), [Recording(tmp_path / "a.zarr")], {"sign": -1})
    assert [e.result["unwrapped"][0, 0] for e in entries] == pytest.approx(
        [0, -0.5, -1] * 2, abs=1e-4
    )


def test_an_array_whose_metadata_a_power_cut_emptied_is_still_read(driven, tmp_path):
    run = driven()
    run.recordings.start(tmp_path / "a.zarr")
    run.feed(FRAMES[:3])
    run.close()
    (tmp_path / "a.zarr/raw/zarr.json").write_bytes(b"")
    np.testing.assert_array_equal(list(Recording(tmp_path / "a.zarr")), FRAMES[:3])


def test_a_recording_without_unwrapping_replays_with_it_through_a_change(driven, tmp_path):
    run = driven("phase", denoise="none", unwrap="none")
    run.recordings.start(tmp_path / "a.zarr")
    for step in range(12):
        run.feed([np.full((20, 20), wrap(np.float32(1.1 * step)))])
        assert run.ask("configure", wavelength_nm=500 + step) == ""
    run.close()
    entries = batch.process_all(
        Pipeline("phase"), [Recording(tmp_path / "a.zarr")], {"unwrap": "auto"}
    )
    assert [e.result["unwrapped"][0, 0] for e in entries] == pytest.approx(
        1.1 * np.arange(12), abs=1e-4
    )
