"""Regions, alarms, traces and exports, in the real window."""

import av
import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLineEdit
from support import bump
from viewing import click, drag, enter, hover, image, panel, press, setting, until

from fringeline import Frame, Pipeline, Stamp, record
from fringeline.common.angles import wrap
from fringeline.viewer.sources import RecordedSource

SHAPE = (240, 320)
BUMP = bump(SHAPE, 6, at=(0.5, 0.5))
MIDDLE = {"cell": {"box": [150, 110, 20, 20]}}


def draw(window, tool, *path):
    click(panel(window, "regions").tools[tool])
    drag(image(window).plot, *path)


def rename(window, name):
    click((regions := panel(window, "regions")).rename)
    editor = until(lambda: next(filter(QLineEdit.isVisible, regions.findChildren(QLineEdit)), None))
    QTest.keyClicks(editor, name)
    QTest.keyClick(editor, Qt.Key.Key_Return)


def number(window, name):
    table = panel(window, "numbers").table
    cells = {table.item(n, 0).text(): table.item(n, 1).text() for n in range(table.rowCount())}
    return float(cells.get(name, "nan"))


def test_a_region_is_drawn_named_and_moved_against_a_drawn_zero(live):
    spot = {"spot": {"mask": BUMP > 5}}
    window, _ = live("phase", wrap(BUMP + 1), denoise="none", regions=spot)
    draw(window, "Box", (140, 105), (180, 135))
    box = until(lambda: setting(window, "regions").get("region1"))["box"]
    assert box == pytest.approx([140, 105, 40, 30], abs=1.5)
    until(lambda: panel(window, "regions").list.count() == 2)
    panel(window, "regions").list.setCurrentRow(1)
    rename(window, "=cell")
    until(lambda: "is no name" in window.error.text())
    rename(window, "cell")
    inside = BUMP[105:135, 140:180].mean()
    until(lambda: number(window, "cell.mean_rad") == pytest.approx(inside + 1, abs=0.1))
    assert not window.error.isVisible()
    draw(window, "Zero", (10, 10), (50, 40))
    until(lambda: number(window, "cell.mean_rad") == pytest.approx(inside, abs=0.1))
    drag(image(window).plot, (150, 131), (250, 206))
    until(lambda: abs(number(window, "cell.mean_rad")) < 0.1)
    assert number(window, "spot.mean_rad") == pytest.approx(BUMP[BUMP > 5].mean(), abs=0.01)
    panel(window, "regions").list.setCurrentRow(2)
    click(panel(window, "regions").remove)
    until(
        lambda: (
            (list(setting(window, "regions")), setting(window, "zero")) == (["spot", "cell"], None)
        )
    )


def test_an_outline_a_mask_and_a_pupil_are_drawn(live):
    y, x = np.indices(SHAPE) + 0.5
    window, _ = live("phase", wrap(((x - 160) ** 2 + (y - 120) ** 2) / 1600), denoise="none")
    draw(window, "Outline", (100, 150), (200, 150), (200, 210))
    until(lambda: number(window, "region1.area_px") == pytest.approx(3000, rel=0.05))
    draw(window, "Pupil", (160, 120), (240, 120))
    defocus = 4 / (2 * np.pi) / (2 * 3**0.5)  # 4 rad at the rim, as an RMS in waves
    until(lambda: number(window, "figure.rms_waves") == pytest.approx(defocus, rel=0.05))
    draw(window, "Mask", (60, 20), (260, 220))
    until(lambda: np.isfinite(window.result["unwrapped"]).sum() == pytest.approx(31416, rel=0.03))


def test_an_alarm_is_set_raised_and_shown_until_it_is_acknowledged(live):
    window, now = live("phase", BUMP / 6, denoise="none", regions=MIDDLE)
    alarms = panel(window, "alarms")
    enter(alarms.number, "cell.mean_rad")
    until(alarms.limits["above"].isEnabled)
    enter(alarms.limits["above"], "1.5")
    click(alarms.add)
    until(lambda: setting(window, "alarms"))
    rename(window, "spot")
    until(lambda: "spot.mean_rad" in window.result.numbers)
    assert not window.alarm.isVisible()
    press(window, " ")  # not even a paused picture hides it
    now[0] = BUMP / 3
    until(lambda: window.alarm.isVisible() and window.alarm.text.text() == "ALARM: spot mean_rad")
    now[0] = BUMP / 6
    until(lambda: "was raised at" in window.alarm.text.text())
    press(window, "k")
    assert not window.alarm.isVisible()


def test_a_live_figure_and_movie_show_the_image_under_the_mouse(live, tmp_path):
    window, _ = live("phase", wrap(BUMP), denoise="none")
    for shows in ("wrapped", "the measurement"):
        hover(image(window, shows).plot, 20, 200)
        press(window, "g")
        until(lambda: not window.saving.exports)
    corners = [
        Image.open(path).getpixel((60, 100))
        for path in sorted(tmp_path.glob("*.png"), key=lambda p: p.stat().st_mtime)
    ]
    assert corners[0] != corners[1]
    shown = window.shown
    press(window, "m")
    until(lambda: window.shown > shown + 9)
    press(window, "m")
    count = window.shown - shown + 1
    until(lambda: not window.saving.exports)
    with av.open(str(next(tmp_path.glob("*.mp4")))) as movie:
        assert movie.streams.video[0].frames == pytest.approx(count, abs=3)


def test_a_recording_opens_with_its_whole_trace_and_gives_a_whole_movie(opened, tmp_path, rng):
    heights = np.linspace(0, 2, 30)
    chosen = {"denoise": "none", "regions": {"cell": {"box": [0, 0, 20, 20]}}, "noise_rad": 0.1}
    with record(Pipeline("phase", **chosen), "a.zarr") as process:
        for n, height in enumerate(heights):
            process(Frame(rng.normal(height, 0.1, (40, 50)), Stamp("a", n, 10**18 + n * 10**8)))
    window = opened(RecordedSource(tmp_path / "a.zarr"))
    until(lambda: window.shown and not window.survey.busy)
    trace = panel(window, "trace")
    (times, values), upper = trace.curve.getData(), trace.bounds[1].getData()[1]
    assert (window.source.place, trace.number) == (0, "cell.mean_rad")
    assert times == pytest.approx(np.arange(30) / 10, abs=1e-4)
    assert values == pytest.approx(heights, abs=0.03)
    assert upper - values == pytest.approx(0.1 / 20, rel=0.2)
    enter(trace.choice, "the orange box")
    until(lambda: np.isfinite(window.board.trace.means(window.board.unit)).sum() == 30)
    assert window.board.trace.means(window.board.unit) == pytest.approx(heights, abs=0.08)
    press(window, "m")
    until(lambda: not window.saving.exports)
    with av.open(str(next(tmp_path.glob("*.mp4")))) as movie:
        assert (movie.streams.video[0].frames, movie.streams.video[0].average_rate) == (30, 10)


def test_the_layout_is_remembered_and_a_garbled_one_is_passed_over(opened, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    with record(Pipeline("phase", denoise="none"), "a.zarr") as process:
        process(wrap(BUMP))

    def reopened():
        window = opened(RecordedSource(tmp_path / "a.zarr"))
        until(lambda: window.shown)
        return window, [(each.title, each.shows) for each in window.docks.panels]

    window, usual = reopened()
    enter(image(window, "wrapped").choice, "confidence")
    click(panel(window, "profile").parent().parent().label.closeButton)
    window.close()
    window, own = reopened()
    assert own == [("Image", "confidence"), usual[1], *usual[3:]]
    window.close()
    next(tmp_path.glob("fringeline/layouts/*.json")).write_text('{"layout": 3')
    assert reopened()[1] == usual
