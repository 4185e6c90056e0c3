"""Aligning an instrument, and changing its settings, in the real window."""

import tomllib

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from support import bump
from viewing import LEFT, click, drag, enter, panel, press, setting, until, zoom_in

from fringeline import Pipeline
from fringeline.common.palette import COLOURS
from fringeline.pipeline.mode import all_settings
from fringeline.pipeline.settings import read_config
from fringeline.simulate.holograms import hologram

BUMP = bump((240, 320), 6, at=(0.5, 0.5))


def fringes(shape, contrast=0.6):
    y, x = np.indices(shape)
    return 100 * (1 + contrast * np.cos(2 * np.pi * (0.23 * y + 0.31 * x)))


def test_the_cameras_image_comes_at_the_size_that_is_shown_and_only_while_it_is(live):
    frame = fringes((900, 1200))
    frame[100:130, 600:660] += 200
    frame = frame.clip(0, 255).astype(np.uint8)
    window, _ = live("holo", frame, "align", denoise="none", unwrap="none")
    plot, pictures = panel(window, "camera").plot, window.board.pictures
    until(lambda: plot.image.image is not None and plot.image.image.size > 40_000)
    assert max(plot.image.image.shape) <= max(plot.canvas.width(), plot.canvas.height())
    marked = np.argwhere(plot.image.image >= COLOURS) / plot.image.image.shape * frame.shape
    assert [*marked.min(0), *marked.max(0)] == pytest.approx([100, 600, 130, 660], abs=6)
    words = panel(window, "exposure").figures.text().replace("%", "").split()
    assert float(words[2]) == pytest.approx(60, abs=1)
    assert float(words[4]) == pytest.approx(100 * np.mean(frame == 255), abs=0.02)
    zoom_in(plot, 300, 600, 10)
    until(lambda: pictures["camera_image"][1]["box"][2] < 300)
    seen, about = pictures["camera_image"]
    left, top, width, height = about["box"]
    np.testing.assert_array_equal(seen, frame[top : top + height, left : left + width])
    press(window, "1")
    shown = window.shown
    until(lambda: window.shown > shown + 8)
    pictures.clear()
    until(lambda: window.shown > shown + 16)
    assert pictures == {}


def test_the_aperture_is_dragged_to_the_other_sideband_which_turns_the_phase_over(live):
    window, _ = live("holo", hologram(BUMP), "align", denoise="none")
    spectrum, (row, column) = panel(window, "spectrum"), window.result.info["carrier"]
    until(lambda: spectrum.plot.image.image is not None)
    places = spectrum.plot.image.image
    peak = np.argwhere(places[192:] == places[192:].max()).mean(0) / 384 - (0, 0.5)
    assert peak == pytest.approx((row, column), abs=0.01)

    def height():
        return np.ptp(phase := window.result["unwrapped"]) * np.sign(
            phase.mean() - np.median(phase)
        )

    assert height() == pytest.approx(6, abs=0.3)
    drag(spectrum.plot, (column, row), (0.02 - column, 0.01 - row))
    until(lambda: window.result.info["carrier"] == pytest.approx((-row, -column), abs=1e-6))
    assert height() == pytest.approx(-6, abs=0.3)
    until(lambda: spectrum.aperture.pos().x() < -column)
    radius, handle = window.result.info["sideband_radius"], spectrum.aperture.getHandles()[0]
    grip = np.array(spectrum.aperture.mapToParent(handle.pos()).toTuple())
    drag(spectrum.plot, grip, (grip - (column, row)) / 2)
    until(lambda: window.result.info["sideband_radius"] == pytest.approx(radius / 2, rel=0.2))
    click(spectrum.automatic)
    until(lambda: window.result.info["carrier"][0] > 0 and not setting(window, "sideband_radius"))


def test_the_focus_is_found_and_then_moved_by_its_slider(live, rng):
    sharp = np.ones((256, 256))
    for y, x in rng.integers(40, 200, (25, 2)):
        sharp[y : y + 9, x : x + 9] = 0.2
    squares = np.add.outer(*[np.fft.fftfreq(256, 2.0) ** 2] * 2)
    field = np.fft.ifft2(np.fft.fft2(sharp) * np.exp(-1j * np.pi * 0.633 * 600 * squares))
    y, x = np.indices(sharp.shape)
    frame = np.abs(field + 2 * np.exp(2j * np.pi * (0.25 * y + 0.28 * x))) ** 2
    window, _ = live("holo", frame, "align", denoise="none", wavelength_nm=633, pixel_um=2)
    click((focus := panel(window, "focus")).autofocus)
    until(lambda: abs(window.result.info.get("refocus_um", 0)) == pytest.approx(600, rel=0.1))
    found, slider = window.result.info["refocus_um"], focus.slider
    until(lambda: slider.value() * found > 0)
    QTest.mouseClick(slider, LEFT, pos=QPoint(slider.width() - 3, slider.height() // 2))
    until(lambda: window.result.info["refocus_um"] > found)
    assert setting(window, "refocus_um") == window.result.info["refocus_um"]


def test_only_settings_that_apply_are_shown_and_an_error_goes_once_it_is_mended(live):
    window, _ = live("holo", hologram(BUMP), denoise="none")
    form = panel(window, "settings")
    assert not {"background", "backend", "calibration", "stripes"} & form.editors.keys()
    assert not form.editors["incidence_deg"].isVisible()
    enter(form.editors["refocus_um"], "200")
    until(lambda: "needs wavelength_nm" in form.error.text() and window.error.isVisible())
    for name, text in (("wavelength_nm", "633"), ("pixel_um", "2,5")):
        enter(form.editors[name], text)
    until(lambda: "pixel_um = '2,5'" in form.error.text())
    enter(form.editors["pixel_um"], "2.5")
    until(lambda: setting(window, "refocus_um") == 200)
    until(lambda: not (form.error.isVisible() or window.error.isVisible()))
    enter(form.editors["geometry"], "reflection")
    until(form.editors["incidence_deg"].isVisible)
    enter(form.editors["incidence_deg"], "30")
    until(lambda: setting(window, "incidence_deg") == 30)
    enter(form.editors["geometry"], "transmission")
    until(lambda: setting(window, "geometry") == "transmission")
    assert setting(window, "incidence_deg") == 0


def test_saved_settings_give_the_same_numbers_in_another_folder(live, tmp_path, monkeypatch):
    np.save("empty.npy", hologram(0 * BUMP))
    inside = {"cell": {"mask": BUMP > 1}}
    window, now = live("holo", hologram(BUMP), background="empty.npy", regions=inside)
    enter(panel(window, "settings").editors["sign"], "-1")
    until(lambda: setting(window, "sign") == -1)
    press(window, "s", Qt.KeyboardModifier.ControlModifier)
    path = tmp_path / until(lambda: window.result.info.get("saved_settings"))
    assert tomllib.loads(path.read_text())["sign"] == -1
    monkeypatch.chdir(tmp_path.parent)
    again = Pipeline("holo", **read_config(path, all_settings()))(now[0])
    assert again.numbers["cell.mean_rad"] == pytest.approx(-BUMP[BUMP > 1].mean(), abs=0.05)
    assert again.numbers == pytest.approx(window.result.numbers, rel=1e-4)
