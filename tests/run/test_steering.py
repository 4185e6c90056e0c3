"""Slow commands hold up no frame, and are answered once they have had their effect."""

import threading

import numpy as np

from fringeline import Recording
from fringeline.engine import network
from fringeline.store.recording.writer import Writer

FRAME = np.zeros((32, 32), np.float32)


def test_frames_flow_while_a_model_loads(driven, monkeypatch):
    run, open_engine = driven("phase", denoise="none"), network.open_engine
    loading, loaded = threading.Event(), threading.Event()

    def slowly(*arguments):
        loading.set()
        loaded.wait(120)
        return open_engine(*arguments)

    monkeypatch.setattr(network, "open_engine", slowly)
    run.client.send("configure", denoise="wpdnet-fast")
    run.run(lambda done: loading.is_set())
    run.feed([FRAME] * 5)
    assert (run.client.answer(), run.report()["model"]) == (None, None)
    loaded.set()
    assert (run.answer(), run.report()["model"]["name"]) == ("", "wpdnet-fast")


def test_frames_flow_while_a_recording_closes(driven, monkeypatch, tmp_path):
    run, disk, write = driven("phase", denoise="none"), threading.Event(), Writer.write
    monkeypatch.setattr(Writer, "write", lambda *arguments: disk.wait(120) and write(*arguments))
    run.recordings.start(tmp_path / "a.zarr")
    run.feed([FRAME] * 3)
    run.client.send("stop_recording")
    run.run(lambda done: not run.recordings.recorder)
    run.feed([FRAME] * 5)
    early = run.client.answer()
    disk.set()
    assert (early, run.answer(), len(Recording(tmp_path / "a.zarr"))) == (None, "", 3)
