"""The real window on a real X server, driven with mouse and keys."""

import os
import shutil
import subprocess
import sys

import numpy as np
import psutil
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLabel
from support import bump, cli, inline, wait_until
from viewing import (
    click,
    drag,
    enter,
    exported,
    hover,
    image,
    panel,
    press,
    setting,
    until,
    zoom_in,
)

from fringeline import Pipeline, Recording
from fringeline.acquire.stream.endpoints import ANY_PORT
from fringeline.acquire.stream.sender import Publisher
from fringeline.common.angles import wrap
from fringeline.common.messages import Stamp
from fringeline.pipeline.mode import simulated_frames
from fringeline.simulate.holograms import hologram
from fringeline.viewer import surface
from fringeline.viewer.overlays import Probes
from fringeline.viewer.pictures import COMPARED
from fringeline.viewer.sources import LiveSource, RecordedSource

SHAPE = (240, 320)
BUMP = bump(SHAPE, 6, at=(0.5, 0.5))


def test_the_cursor_reads_radians_and_then_nanometres(live):
    window, _ = live("phase", wrap(BUMP), denoise="none")
    hover(image(window, "wrapped").plot, 160.5, 120.5)

    def reading():
        words = window.cursor_text.text().split()
        return words[words.index("unwrapped") + 1 :][:2] if words else ("", "")

    until(lambda: reading()[1] == "rad")
    assert float(reading()[0]) == pytest.approx(6, abs=0.02)
    enter(panel(window, "settings").editors["wavelength_nm"], "628.32")
    until(lambda: reading()[1] == "nm")
    assert float(reading()[0]) == pytest.approx(600, abs=2)


def test_zoom_is_linked_and_the_scale_bar_the_axes_and_the_ruler_are_true(live):
    window, _ = live("holo", hologram(BUMP), denoise="none", pixel_um=0.5)
    plots = image(window, "wrapped").plot, image(window).plot
    assert image(window).overlays[Probes].length.toPlainText().endswith(" µm")
    ruler = float(image(window).overlays[Probes].length.toPlainText().split()[0])
    assert ruler == pytest.approx(0.8 * 160, rel=0.02)
    axis = plots[1].plot.getAxis("bottom")
    assert (axis.scale, axis.labelText) == (pytest.approx(0.5), "µm")
    zoom_in(plots[0], 100, 100, 6)
    until(lambda: plots[1].visible()[2] < 200)
    assert plots[1].visible() == pytest.approx(plots[0].visible(), rel=0.02)
    bar = plots[1].rule_text.parentItem().rect().width() / plots[1].canvas.width()
    length = float(plots[1].rule_text.text().removesuffix(" µm"))
    assert length == pytest.approx(0.5 * bar * plots[1].visible()[2], rel=0.01)
    press(window, "a")
    assert min(plot.visible()[2] for plot in plots) > 319


def test_the_line_and_the_box_are_dragged_and_the_means_exported(live, tmp_path):
    window, _ = live("phase", wrap(BUMP), denoise="none")
    plot, profile, trace = image(window).plot, panel(window, "profile"), panel(window, "trace")
    assert np.nanmax(profile.curves["measured"].getData()[1]) > 5.9
    drag(plot, (90, 120), (90, 20))
    until(lambda: np.nanmax(profile.curves["measured"].getData()[1]) < 0.5)
    drag(plot, (160, 132), (40, 210))
    until(lambda: abs(trace.curve.getData()[1][-1]) < 0.01)
    means = [float(row["mean_rad"]) for row in exported(window, tmp_path)]
    assert (means[0], means[-1]) == pytest.approx((BUMP[101:139, 134:186].mean(), 0), abs=0.01)


def test_pause_snapshot_lock_and_veil(live, tmp_path, rng):
    half_noise = np.where(np.arange(320) < 100, rng.uniform(-3, 3, SHAPE), wrap(BUMP))
    window, now = live("phase", half_noise, denoise="none")
    painted = (shown_in := image(window)).plot.image
    assert (
        (painted.image[:, :90] >= 224).mean() > 0.95 > 0.05 > (painted.image[:, 120:] >= 224).mean()
    )
    along, profile = panel(window, "profile").curves["measured"].getData()
    assert np.isnan(profile[along < 55]).mean() > 0.9 > 0.1 > np.isnan(profile[along > 90]).mean()
    QTest.keyClicks(window, "vl ")
    until(lambda: painted.image.max() < 224)
    shown, levels, now[0] = window.shown, shown_in.range, wrap(3 * BUMP)
    QTest.qWait(300)
    QTest.keyClicks(window, "ss")
    assert (window.shown, len(list(tmp_path.glob("*.png")))) == (shown, 2)
    with np.load(next(tmp_path.glob("*.npz"))) as saved:
        np.testing.assert_allclose(saved["wrapped"], half_noise, atol=1e-5)
    QTest.keyClick(window, " ")
    until(lambda: np.ptp(window.result["unwrapped"][:, 120:]) > 15)
    assert shown_in.range == levels


def test_controls_reach_the_pipeline_and_what_it_records_has_a_slider(live, opened, tmp_path):
    window, now = live("holo", hologram(BUMP))
    press(window, "r", Qt.KeyboardModifier.ControlModifier)
    until(lambda: window.result.info["recording"])
    press(window, "r")
    until(lambda: np.ptp(window.result["wrapped"]) < 0.01)
    now[0] = hologram(BUMP, (0.243, 0.29))
    until(lambda: np.ptp(window.result["unwrapped"]) > 3)
    press(window, "c")
    until(lambda: window.result.info["carrier"][0] > 0.242)
    for name, choice in (("denoise", "sincos"), ("unwrap", "costantini")):
        enter(panel(window, "settings").editors[name], choice)
        until(lambda: setting(window, name) == choice)  # noqa: B023
    click(window.commands.widgetForAction(window.commands.record))
    until(lambda: not window.result.info["recording"])
    window.close()
    (path,) = tmp_path.glob("*.zarr")
    replay = opened(RecordedSource(path))
    until(lambda: replay.shown)
    QTest.keyClick(replay.slider, Qt.Key.Key_End)
    until(lambda: replay.result.stamp.sequence == Recording(path).line(-1).sequence)
    assert replay.board.settings["unwrap"] == "costantini"
    assert len(exported(replay, tmp_path)) == len(Recording(path))


def test_banners_tell_of_trouble_and_the_trace_marks_it(live):
    window, now = live("holo", hologram(BUMP))
    whole, now[0] = image(window).picture.extent, np.zeros(SHAPE)
    until(lambda: window.result.blank)
    assert image(window).picture.extent == whole
    for frame, text in (
        (np.zeros(SHAPE), "No fringes"),
        ((100 * hologram(BUMP)).clip(0, 255), "Saturated"),
    ):
        now[0] = frame
        until(lambda: text in window.banner.text() and window.banner.isVisible())  # noqa: B023
    marks = " ".join(point.data() for point in panel(window, "trace").marks.points()).split()
    assert marks.count("no_fringes") == marks.count("saturated") == 1


def test_results_go_on_while_the_spectrum_is_opened_and_closed(live):
    window, _ = live("holo", hologram(BUMP))
    pictures = window.board.pictures

    def stopped_coming():
        pictures.clear()
        shown = window.shown
        until(lambda: window.shown > shown + 5)
        return not pictures

    for _ in range(3):
        press(window, "f")
        until(lambda: "spectrum" in pictures)
        click(panel(window, "spectrum").parent().parent().label.closeButton)
        until(stopped_coming)
    assert not window.meter.waiting()


@pytest.mark.parametrize("with_opengl", [True, False])
def test_odd_frames_and_the_surface_with_or_without_opengl(with_opengl, live, monkeypatch):
    if not with_opengl:
        monkeypatch.setattr(surface.QOpenGLContext, "create", lambda self: False)
    window, now = live("phase", wrap(BUMP), denoise="none", pixel_um=10)
    press(window, "d")
    if with_opengl:
        until(lambda: window.surface.scene.grabFramebuffer().pixelColor(360, 280).value() > 30)
        until(lambda: [tick.text for tick in window.surface.ticks[:2]] == ["3.2 mm", "2.4 mm"])
    else:
        assert "needs OpenGL" in window.surface.findChild(QLabel).text()
    plot = image(window).plot
    for now[0] in (np.full((50, 300), np.nan), np.ones((301, 7)), np.zeros((1, 1)), wrap(BUMP)):
        until(lambda: plot.image.image.shape == now[0].shape)
        QTest.qWait(280)
        assert np.isfinite(plot.bar.levels()).all()


def test_the_oct_divider_is_dragged_and_the_a_scan_follows_the_cursor(live):
    scan = simulated_frames("oct", SHAPE, 1)[0]
    window, _ = live("oct", scan)
    drag(plot := image(window, COMPARED).plot, (160, 30), (60, 30))
    until(lambda: plot.image.image[-40:, 70:150].std() < 0.4 * plot.image.image[-40:, :50].std())
    hover(image(window, "cleaned").plot, 250.5, 100)
    profile = panel(window, "profile")
    until(lambda: np.array_equal(profile.curves["bscan"].getData()[1], scan[:, 250]))
    press(window, "4")
    stages = {"receive", "read", "examine", "notch", "stripes", "denoise"}
    assert set(panel(window, "latency").stages) == stages


def test_with_no_pipeline_it_says_that_it_waits(opened):
    with Publisher(ANY_PORT) as silent:
        window = opened(LiveSource(silent.endpoint))
        until(lambda: window.banner.isVisible() and window.banner.text() == "Waiting for frames")


def test_view_takes_a_screenshot_of_a_recording_without_a_display(tmp_path):
    np.save(tmp_path / "in.npy", wrap(BUMP))
    inline(
        "process", "phase", "in.npy", "-o", "a.zarr", "--denoise", "none", cwd=tmp_path, check=True
    )
    cli("view", "a.zarr", "--screenshot", "a.png", cwd=tmp_path, check=True)
    assert (tmp_path / "a.png").stat().st_size > 20_000


LEFT_AT_EXIT = """
import sys
from pathlib import Path
from PySide6.QtWidgets import QGraphicsItem, QGraphicsScene, QGraphicsView
from shiboken6 import Shiboken
from fringeline.viewer import launch, window

def show_with_extras(self, show=window.Window.show):
    show(self)
    self.refresh()
    self.use_layout("align")
    self._open_surface()

window.Window.show = show_with_extras
launch.show(sys.argv[1], Path("a.png"))
kinds = QGraphicsItem, QGraphicsScene, QGraphicsView
print([type(o).__name__ for o in Shiboken.getAllValidWrappers() if isinstance(o, kinds)])
"""


@pytest.mark.parametrize("mode", ["phase", "oct"])
def test_no_plot_is_left_for_the_interpreter_to_destroy(mode, display, tmp_path):
    """At exit, Qt objects go in any order, which crashes now and then."""
    np.save(tmp_path / "in.npy", wrap(BUMP))
    inline("process", mode, "in.npy", "-o", "a.zarr", "--denoise", "none", cwd=tmp_path, check=True)
    done = subprocess.run(
        [sys.executable, "-c", LEFT_AT_EXIT, "a.zarr"],
        cwd=tmp_path,
        env=os.environ | {"DISPLAY": display, "QT_QPA_PLATFORM": "xcb"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (0, "[]\n"), done.stderr
    assert "Traceback" not in done.stderr


def test_the_window_follows_a_stream_from_phase_to_oct_and_back(opened):
    results = {
        mode: Pipeline(mode, denoise="none")(simulated_frames(mode, SHAPE, 1)[0])
        for mode in ("phase", "oct")
    }
    with Publisher(ANY_PORT) as publisher:
        window = opened(LiveSource(publisher.endpoint))
        for mode, first in [("phase", "wrapped"), ("oct", "cleaned")] * 2:
            until(lambda: publisher.publish(results[mode]) or window.result.layout.mode == mode)  # noqa: B023
            assert image(window, first).plot.image.image.shape == SHAPE


def test_the_csv_tells_a_new_zero_from_a_jump_and_a_peers_text_stays_text(opened, tmp_path):
    result = Pipeline("phase", denoise="none")(wrap(BUMP))
    result.flags = {"stream_restarted", "saturated"}
    with Publisher(ANY_PORT) as publisher:
        window = opened(LiveSource(publisher.endpoint))
        result.stamp = Stamp("=1+1;@a\x1b", 4, 1)
        until(lambda: publisher.publish(result) or window.shown)
        row = exported(window, tmp_path)[0]
    assert (row["stream"], row["flags"]) == (r"'=1+1;'@a\x1b", "saturated stream_restarted")


def test_a_damaged_recording_shows_what_is_left_and_says_what_is_not(opened, tmp_path):
    np.save(tmp_path / "in.npy", [wrap(BUMP)] * 6)
    folder = tmp_path / os.fsdecode(b"<b>caf\xe9.zarr")
    cli("process", "phase", "in.npy", "-o", folder, "--denoise", "none", cwd=tmp_path, check=True)
    shutil.rmtree(folder / "unwrapped")
    log = folder / "frames.jsonl"
    log.write_bytes(log.read_bytes()[: log.stat().st_size // 2])
    window = opened(RecordedSource(folder))
    until(lambda: window.shown)
    QTest.keyClick(window.slider, Qt.Key.Key_End)
    until(lambda: window.result.stamp.sequence == 5)
    np.testing.assert_allclose(window.result["wrapped"], wrap(BUMP), atol=1e-5)
    assert "unwrapped is lost" in window.banner.text()
    assert window.banner.isVisible()
    assert window.banner.textFormat() == Qt.TextFormat.PlainText
    assert window.windowTitle().endswith(r"<b>caf\xe9.zarr")
    assert [(r["mean_rad"], r["flags"]) for r in exported(window, tmp_path)] == [
        ("", "damaged")
    ] * 6
    picture = folder.with_suffix(".png")
    picture.write_text("old")
    done = cli("view", folder, "--screenshot", picture, "--overwrite")
    assert (done.returncode, "Traceback" in done.stderr) == (3, False), done.stderr
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_a_screenshot_spares_a_file_that_appeared_while_the_viewer_waited(start, tmp_path):
    result = Pipeline("phase", denoise="none")(wrap(BUMP))
    with Publisher(ANY_PORT) as publisher:
        viewer = start("view", publisher.endpoint, "--screenshot", "a.png", cwd=tmp_path)
        wait_until(lambda: psutil.Process(viewer.pid).net_connections(), 120)
        (tmp_path / "a.png").write_text("precious")
        wait_until(lambda: publisher.publish(result) or viewer.poll() is not None, 120)
    assert (viewer.returncode, (tmp_path / "a.png").read_text()) == (1, "precious")
    assert (tmp_path / "a-1.png").stat().st_size > 20_000
