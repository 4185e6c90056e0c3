"""`fringeline live`: a source, the pipeline and the viewer in one command."""

import csv
import os
import time
from contextlib import closing

import numpy as np
import psutil
import pytest
from support import bump, inline, wait_until

from fringeline import Receiver
from fringeline.acquire.cameras import CameraSettings
from fringeline.acquire.cameras.process import CameraProcess
from fringeline.acquire.stream.control import Exposure
from fringeline.common.errors import FringelineError

PLAIN = "--denoise", "none", "--headless"


@pytest.fixture
def stack(tmp_path):
    np.save(
        tmp_path / "in.npy", [np.full((60, 80), n / 10) + bump((60, 80), 0.1) for n in range(20)]
    )
    return tmp_path / "in.npy"


def test_a_file_is_played_once_with_every_frame_however_fast(stack, tmp_path):
    options = "--fps", "0", "--log", "a.csv", "--regions", '{"a": {"box": [0, 0, 5, 5]}}'
    inline("live", "phase", stack, *PLAIN, *options, cwd=tmp_path, check=True)
    with (tmp_path / "a.csv").open() as file:
        means = [float(row["a.mean_rad"]) for row in csv.DictReader(file)]
    assert means == pytest.approx(np.arange(20) / 10, abs=0.01)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["holo", "tiny.npy"], "No frame of the source"),
        (["holo", "absent.tif"], "absent.tif"),
        (["holo", "tiny.npy", "--gain", "2"], "are for cameras"),
        (["holo", "basler:demo", "--exposure-ms", "1e9"], "goes from"),
    ],
)
def test_a_source_that_gives_nothing_ends_it_with_the_reason(words, message, tmp_path):
    np.save(tmp_path / "tiny.npy", np.zeros((4, 4)))
    done = inline("live", *words, *PLAIN, cwd=tmp_path)
    assert done.returncode == 1
    assert message in done.stderr


def test_it_ends_cleanly_when_the_window_does(start, stack, display, tmp_path):
    environment = os.environ | {"DISPLAY": display, "QT_QPA_PLATFORM": "xcb"}
    options = "--loop", "--denoise", "none", "--log", tmp_path / "a.csv"
    live = start("live", "phase", stack, *options, env=environment)
    wait_until(
        lambda: (tmp_path / "a.csv").exists() and (tmp_path / "a.csv").stat().st_size > 3000, 120
    )
    (viewer,) = psutil.Process(live.pid).children()
    viewer.terminate()  # which closes its window
    assert live.wait(30) == 0, live.output()
    assert "Processed" in live.output()
    assert "Traceback" not in live.output()


@pytest.mark.parametrize("kind", ["micromanager", "basler"])
def test_a_cameras_exposure_is_changed_within_its_stream_and_a_refusal_changes_nothing(kind):
    camera = CameraProcess(kind, "demo", CameraSettings(exposure_ms=5), None)
    with closing(camera), Receiver(camera.start()) as receiver:
        dim, before = receiver.receive(60), camera.exposure
        assert before.exposure_ms == pytest.approx(5, rel=0.01)
        camera.expose(Exposure(exposure_ms=20)).result(60)
        with pytest.raises(FringelineError, match="Gain"):
            camera.expose(Exposure(gain=1e9)).result(60)
        since = time.time_ns()
        bright = wait_until(lambda: (f := receiver.receive(60)).stamp.time_ns > since and f)
    assert (camera.exposure.gain, bright.stamp.stream) == (before.gain, dim.stamp.stream)
    assert camera.exposure.exposure_ms == pytest.approx(20, rel=0.01)
    if kind == "micromanager":  # Basler's simulation is as bright at any exposure
        assert bright.pixels.mean() == pytest.approx(4 * dim.pixels.mean(), rel=0.1)


def test_a_camera_whose_library_crashes_ends_the_run_with_a_message():
    with closing(camera := CameraProcess("basler", "demo", CameraSettings(), None)):
        camera.start()
        (child,) = (p for p in psutil.Process().children() if "cameras.process" in str(p.cmdline()))
        child.kill()
        with pytest.raises(FringelineError, match="crashed"):
            wait_until(lambda: camera.is_spent(0))


def test_a_change_that_no_frame_would_pass_is_refused_and_frames_go_on(driven):
    run = driven("spectra", denoise="none")
    run.feed(frames := [np.random.default_rng(0).normal(900, 9, (20, 128))])
    assert "depth_range ends at row 500" in run.ask("configure", depth_range=[0, 500])
    assert run.ask("configure", depth_range=["0", "50"]) == ""
    for name in ("background", "calibration", "backend", "threads", "repeats"):
        assert "can be changed are" in run.ask("configure", **{name: None})
    run.feed(frames)
    assert run.receiver.counts.rejected == 0
