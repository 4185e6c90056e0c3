"""The real window on a real X server, driven with mouse and keys."""

import csv
import os
import shutil
import subprocess
import sys

import numpy as np
import psutil
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLabel
from support import bump, cli, inline, wait_until
from viewing import until

from fringeline import Pipeline, Recording
from fringeline.acquire.stream.endpoints import ANY_PORT
from fringeline.acquire.stream.sender import Publisher
from fringeline.common.angles import wrap
from fringeline.common.messages import Stamp
from fringeline.pipeline.mode import simulated_frames
from fringeline.simulate.holograms import hologram
from fringeline.viewer import extras
from fringeline.viewer.sources import LiveSource, RecordedSource
from fringeline.viewer.views import View

SHAPE = (240, 320)
BUMP = bump(SHAPE, 6, at=(0.5, 0.5))
LEFT = Qt.MouseButton.LeftButton


def spot(window, x, y, panel=-1):
    return window.view.mapFromScene(window.view.panels[panel].plot.vb.mapViewToScene(QPointF(x, y)))


def mouse(action, window, point, *button):
    """Through the native window, which delivers at once; a widget would wait for the X server."""
    action(window.windowHandle(), *button, pos=window.view.viewport().mapTo(window, point))
    QTest.qWait(25)  # pyqtgraph drops moves that come less than 10 ms apart


def hover(window, point):
    for nudge in (QPoint(2, 0), QPoint(1, 0), QPoint()):
        mouse(QTest.mouseMove, window, point + nudge)


def drag(window, start, end):
    hover(window, start)
    mouse(QTest.mousePress, window, start, LEFT)
    for share in (0.3, 0.6, 1):
        mouse(QTest.mouseMove, window, start + (end - start) * share)
    mouse(QTest.mouseRelease, window, end, LEFT)


def type_into(box, text):
    QTest.mouseClick(box, LEFT, pos=QPoint(8, 8))
    box.selectAll()
    QTest.keyClicks(box, text)
    QTest.keyClick(box, Qt.Key.Key_Return)


def choose(box, text):
    QTest.mouseClick(box, LEFT)
    QTest.keyClicks(box.view(), text[:3])
    QTest.keyClick(box.view(), Qt.Key.Key_Return)


def test_the_cursor_reads_radians_and_then_nanometres(live):
    window, _ = live("phase", wrap(BUMP), denoise="none")
    hover(window, spot(window, 160.5, 120.5, panel=0))

    def reading():
        words = window.cursor_text.text().split()
        return words[words.index("unwrapped") + 1 :][:2] if words else ("", "")

    until(lambda: reading()[1] == "rad")
    assert float(reading()[0]) == pytest.approx(6, abs=0.02)
    type_into(window.wavelength, "628.32")
    until(lambda: reading()[1] == "nm")
    assert float(reading()[0]) == pytest.approx(600, abs=2)


def test_zoom_is_linked_and_a_key_shows_all_again(live):
    window, _ = live("phase", wrap(BUMP), denoise="none")
    at, nothing = QPointF(spot(window, 100, 100, panel=0)), Qt.KeyboardModifier.NoModifier
    wheel = QWheelEvent(
        at,
        at,
        QPoint(),
        QPoint(0, 600),
        Qt.MouseButton.NoButton,
        nothing,
        Qt.ScrollPhase.NoScrollPhase,
        False,
    )
    QApplication.sendEvent(window.view.viewport(), wheel)

    def widths():
        return [panel.plot.vb.viewRect().width() for panel in window.view.panels]

    assert widths() == pytest.approx([widths()[0]] * 3, rel=0.02)
    assert widths()[0] < 200
    QTest.keyClick(window, "a")
    assert min(widths()) > 319


def test_the_line_and_the_box_are_dragged_and_the_means_exported(live, tmp_path):
    window, _ = live("phase", wrap(BUMP), denoise="none")
    drag(window, spot(window, 90, 84), spot(window, 90, 120))
    until(lambda: np.nanmax(window.plots.cuts["unwrapped"].getData()[1]) > 5.9)
    drag(window, spot(window, 160, 132), spot(window, 40, 210))
    until(lambda: abs(window.plots.means.getData()[1][-1]) < 0.01)
    QTest.keyClick(window, "e")
    with next(tmp_path.glob("*.csv")).open(newline="") as file:
        means = [float(row["mean_rad"]) for row in csv.DictReader(file)]
    assert (means[0], means[-1]) == pytest.approx((BUMP[101:139, 134:186].mean(), 0), abs=0.01)


def test_pause_snapshot_lock_and_veil(live, tmp_path, rng):
    half_noise = np.where(np.arange(320) < 100, rng.uniform(-3, 3, SHAPE), wrap(BUMP))
    window, now = live("phase", half_noise, denoise="none")
    painted = window.view.panels[-1].image
    assert (
        (painted.image[:, :90] >= 224).mean() > 0.95 > 0.05 > (painted.image[:, 120:] >= 224).mean()
    )
    along, profile = window.plots.cuts["unwrapped"].getData()
    assert np.isnan(profile[along < 55]).mean() > 0.9 > 0.1 > np.isnan(profile[along > 90]).mean()
    QTest.keyClicks(window, "vl ")
    until(lambda: painted.image.max() < 224)
    shown, levels, now[0] = window.shown, window.view.levels.range, wrap(3 * BUMP)
    QTest.qWait(300)
    QTest.keyClicks(window, "ss")
    assert (window.shown, len(list(tmp_path.glob("*.png")))) == (shown, 2)
    with np.load(next(tmp_path.glob("*.npz"))) as saved:
        np.testing.assert_allclose(saved["wrapped"], half_noise, atol=1e-5)
    QTest.keyClick(window, " ")
    until(lambda: np.ptp(window.result["unwrapped"][:, 120:]) > 15)
    assert window.view.levels.range == levels


def test_controls_reach_the_pipeline_and_what_it_records_has_a_slider(live, opened, tmp_path):
    window, now = live("holo", hologram(BUMP))
    QTest.keyClick(window, "r", Qt.KeyboardModifier.ControlModifier)
    until(lambda: window.result.info["recording"])
    QTest.keyClick(window, "r")
    until(lambda: np.ptp(window.result["wrapped"]) < 0.01)
    now[0] = hologram(BUMP, (0.243, 0.29))
    until(lambda: np.ptp(window.result["unwrapped"]) > 3)
    QTest.keyClick(window, "c")
    until(lambda: window.result.info["carrier"][0] > 0.242)
    choose(window.controls.denoise, "sincos")
    until(lambda: window.result.info["settings"]["denoise"] == "sincos")
    choose(window.controls.unwrap, "costantini")
    until(lambda: window.result.info["settings"]["unwrap"] == "costantini")
    type_into(window.controls.refocus, "200")
    until(
        lambda: (
            "needs wavelength_nm" in window.statusBar().currentMessage()
            and not window.controls.refocus.value()
        )
    )
    for box, text in (
        (window.wavelength, "633"),
        (window.controls.pixel, "2"),
        (window.controls.refocus, "200"),
    ):
        type_into(box, text)
    until(lambda: window.result.info["settings"]["refocus_um"] == 200)
    QTest.mouseClick(window.controls.widgetForAction(window.controls.record), LEFT)
    until(lambda: not window.result.info["recording"])
    window.close()
    (path,) = tmp_path.glob("*.zarr")
    replay = opened(RecordedSource(path))
    until(lambda: replay.shown)
    QTest.keyClick(replay.slider, Qt.Key.Key_End)
    until(lambda: replay.result.stamp.sequence == Recording(path).line(-1).sequence)
    QTest.keyClick(replay, "e")
    assert len(next(tmp_path.glob("*.csv")).read_text().splitlines()) == 1 + len(Recording(path))


def test_the_spectrum_marks_the_sideband_and_banners_tell_of_trouble(live):
    window, now = live("holo", hologram(BUMP))
    QTest.keyClick(window, "f")
    spectrum = window.extras[extras.SpectrumWindow]
    indexes = until(
        lambda: [spectrum.panel.image.image] * (spectrum.panel.image.image is not None)
    )[0]
    row, column = np.argwhere(indexes[192:] == indexes.max()).mean(0) / 384 - (0, 0.5)
    assert [line.mean() for line in spectrum.mark.getData()] == pytest.approx(
        (column, row), abs=0.01
    )
    for frame, text in (
        (np.zeros(SHAPE), "No fringes"),
        ((100 * hologram(BUMP)).clip(0, 255), "Saturated"),
    ):
        now[0] = frame
        until(lambda: text in window.banner.text() and window.banner.isVisible())  # noqa: B023


def test_results_go_on_while_the_spectrum_is_opened_and_closed(live):
    window, _ = live("holo", hologram(BUMP))
    for _ in range(3):
        QTest.keyClick(window, Qt.Key.Key_F)
        until(lambda: "spectrum" in window.result)
        window.extras[extras.SpectrumWindow].close()
        window.activateWindow()
        until(lambda: "spectrum" not in window.result and window.isActiveWindow())
    assert not window.meter.waiting()


@pytest.mark.parametrize("with_opengl", [True, False])
def test_odd_frames_and_the_surface_with_or_without_opengl(with_opengl, live, monkeypatch):
    if not with_opengl:
        monkeypatch.setattr(extras.QOpenGLContext, "create", lambda self: False)
    window, now = live("phase", wrap(BUMP), denoise="none")
    QTest.keyClick(window, "d")
    surface = window.extras[extras.SurfaceWindow]
    if with_opengl:
        until(lambda: surface.scene.grabFramebuffer().pixelColor(360, 280).value() > 30)
    else:
        assert "needs OpenGL" in surface.findChild(QLabel).text()
    for now[0] in (np.full((50, 300), np.nan), np.ones((301, 7)), np.zeros((1, 1)), wrap(BUMP)):
        until(lambda: window.view.panels[0].image.image.shape == now[0].shape)
        QTest.qWait(280)
        assert np.isfinite(window.view.panels[-1].bar.levels()).all()


def test_the_oct_divider_is_dragged_and_the_a_scan_follows_the_cursor(live):
    scan = simulated_frames("oct", SHAPE, 1)[0]
    window, _ = live("oct", scan)
    drag(window, spot(window, 160, 30), spot(window, 60, 30))
    painted = window.view.panels[-1].image
    until(lambda: painted.image[-40:, 70:150].std() < 0.4 * painted.image[-40:, :50].std())
    hover(window, spot(window, 250.5, 100, panel=0))
    until(lambda: np.array_equal(window.plots.cuts["bscan"].getData()[1], scan[:, 250]))
    assert set(window.plots.stages) == {"receive", "read", "examine", "notch", "stripes", "denoise"}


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
from fringeline.viewer import extras, launch, window

def show_with_extras(self, show=window.Window.show):
    show(self)
    self._open(extras.SpectrumWindow)
    self._open(extras.SurfaceWindow)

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
        for mode, panels in [("phase", 3), ("oct", 2)] * 2:
            until(lambda: publisher.publish(results[mode]) or len(window.view.panels) == panels)  # noqa: B023
            until(lambda: window.view.panels[0].image.image is not None)
            views = window.findChildren(View)
            assert [view for view in views if view.isVisible()] == [window.view]


def exported(window, folder):
    QTest.keyClick(window, "e")
    with next(folder.glob("*.csv")).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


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
