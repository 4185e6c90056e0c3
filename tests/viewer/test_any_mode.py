"""The viewer shows modes and arrays that it has never heard of."""

import subprocess
import sys

import numpy as np
import pytest
import toy_mode
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from support import bump
from viewing import enter, exported, image, panel, press, until

from fringeline import Pipeline
from fringeline.acquire.stream.endpoints import free_endpoint
from fringeline.common.angles import wrap
from fringeline.pipeline.mode import simulated_frames
from fringeline.run.record import record
from fringeline.viewer.sources import LiveSource, RecordedSource


def test_a_toy_mode_is_shown_steered_and_played_back(opened, start, tmp_path):
    frames, results = free_endpoint(), free_endpoint()
    np.save(tmp_path / "in.npy", toy_mode.ramps(None, 15)[12:])
    start("send", tmp_path / "in.npy", "--to", frames, "--loop")
    run = "run", "toy", "--from", frames, "--publish", results, "--record", "a.zarr"
    with subprocess.Popen([sys.executable, toy_mode.__file__, *run]) as process:
        try:
            window = opened(LiveSource(results))
            until(lambda: window.result and window.result.numbers["sets"] > 12)
            until(lambda: window.banner.text() == "The sum is too bright")
            assert (image(window).picture.name, image(window).caption.text()) == ("sum", "counts")
            assert panel(window, "numbers").table.item(0, 0).text() == "sets"
            QTest.keyClick(window, Qt.Key.Key_Z)
            until(lambda: window.result.numbers["sets"] < 12)
        finally:
            process.terminate()
    window = opened(RecordedSource(tmp_path / "a.zarr"))
    until(lambda: window.shown)
    assert (window.source.place, "damaged" in window.banner.text()) == (2, False)
    window.slider.setValue(3)
    until(lambda: window.result.numbers == {"sets": 2})
    assert [row["sets"] for row in exported(window, tmp_path)[:3]] == ["1.0", "2.0", "3.0"]


def test_a_users_arrays_and_numbers_are_shown_and_exported(live, tmp_path):
    def own(result):
        phase = result["unwrapped"]
        return {"height": 50 * phase, "profile": phase[40], "mask": phase > 1, "top": phase.max()}

    window, _ = live("phase", bump((80, 100), 2), denoise="none", stages=[own])
    assert float(panel(window, "numbers").table.item(0, 1).text()) == pytest.approx(2, abs=0.01)
    assert float(exported(window, tmp_path)[-1]["top"]) == pytest.approx(2, abs=0.01)
    press(window, "o")
    added = image(window, "denoised")
    for name in ("height", "mask", "profile"):
        enter(added.choice, name)
        until(lambda: added.picture.name == name)  # noqa: B023
        np.testing.assert_array_equal(added.picture.values, np.atleast_2d(window.result[name]))
    np.testing.assert_array_equal(added.curve.yData, window.result["profile"])
    assert not added.plot.isVisible()


def test_without_unwrapping_the_mean_of_a_region_goes_round_the_circle(live, rng, tmp_path):
    frame = wrap(rng.normal(3.1, 0.2, (200, 200)).astype(np.float32))
    window, _ = live("phase", frame, denoise="none", unwrap="none")
    assert image(window).picture.name == "denoised"
    assert float(exported(window, tmp_path)[-1]["mean_rad"]) == pytest.approx(3.1, abs=0.03)


@pytest.mark.parametrize("arrays", [["unwrapped"], ["raw"], []])
def test_a_recording_of_some_arrays_is_shown_and_not_called_damaged(arrays, opened, tmp_path):
    with record(Pipeline("phase", denoise="none", record_arrays=arrays), "a.zarr") as process:
        for _ in range(3):
            process(wrap(bump((40, 50))))
    window = opened(RecordedSource(tmp_path / "a.zarr"))
    until(lambda: window.shown)
    assert ([image(window).picture.name], window.banner.text()) == (arrays or ["no arrays"], "")
    assert len(exported(window, tmp_path)) == 3


def test_a_volume_opens_its_picture_from_above(live):
    scan = simulated_frames("oct", (64, 80), 1)[0]
    window, _ = live("oct", scan, denoise="none", bscans_per_volume=8)
    assert image(window, "enface").picture.values.shape == (8, 80)


def test_in_reflection_the_viewer_reads_heights(live, tmp_path):
    chosen = {"denoise": "none", "geometry": "reflection", "wavelength_nm": 400 * np.pi}
    window, _ = live("phase", np.ones((40, 40), "f4"), **chosen)
    assert float(exported(window, tmp_path)[-1]["mean_nm"]) == pytest.approx(100, rel=1e-4)
