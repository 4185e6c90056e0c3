"""What the window shows agrees with the pipeline's own numbers, through changes and restarts."""

import time
import tomllib

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from support import bump
from viewing import click, drag, enter, exported, image, panel, press, setting, until

from fringeline import Pipeline, Result, Stamp, record
from fringeline.common.angles import wrap
from fringeline.pipeline.mode import simulated_frames
from fringeline.simulate import plate
from fringeline.simulate.holograms import hologram
from fringeline.viewer.overlays import Slab
from fringeline.viewer.pictures import ALONG
from fringeline.viewer.sources import LiveSource, RecordedSource
from fringeline.viewer.state import Alarms, Unit, uncertainty_of
from fringeline.viewer.trace import Trace

BUMP = bump((240, 320), 6, at=(0.5, 0.5))


def test_a_short_recording_is_painted_and_so_is_a_tab_that_comes_to_the_front(opened, tmp_path):
    with record(
        Pipeline("phase", denoise="none", regions={"a": {"box": [0, 0, 9, 9]}}), "a.zarr"
    ) as process:
        for level in (1.0, 2.0):
            process(np.full((30, 30), level))
    window = opened(RecordedSource(tmp_path / "a.zarr"))
    until(lambda: window.docks.panels and window.docks.panels[1].picture)
    (numbers := panel(window, "numbers")).hide()
    window.slider.setValue(1)
    until(lambda: window.source.place == 1 and window.shown == 2)
    QTest.qWait(300)
    numbers.show()
    until(lambda: numbers.table.item(1, 1).text() == "2")


def test_the_box_gives_a_regions_mean_in_the_unit_of_its_own_time():
    box, trace = (100.5, 70, 45, 30), Trace()
    pipeline, wanted = Pipeline("holo", denoise="none", regions={"a": {"box": list(box)}}), []
    for nm in (500, 1000):
        pipeline.configure(wavelength_nm=nm)
        trace.add(result := pipeline(hologram(BUMP)), box)
        wanted.append(result.numbers["a.mean_nm"])
    assert trace.means(Unit.of(result, 1000)) == pytest.approx(wanted, rel=1e-4)


def test_a_restart_brings_back_no_acknowledged_alarm_and_hides_no_new_one():
    alarms = Alarms()
    news = [
        alarms.add(Result(info={"alarm_counts": {"hi": count}}, stamp=Stamp(stream)))
        for stream, count in (("a", 1), ("b", 1), ("c", 2), ("d.afresh", 1))
    ]
    assert news == [True, False, True, True]


def test_each_uncertainty_is_found_by_its_numbers_name():
    for name, own in (
        ("mean_nm", "uncertainty_nm"),
        ("dry_mass_pg", "dry_mass_uncertainty_pg"),
        ("attenuation_per_mm", "attenuation_uncertainty_per_mm"),
    ):
        assert uncertainty_of(f"a_b.{name}") == f"a_b.{own}"


def test_a_focus_that_was_found_is_saved(live, tmp_path):
    optics = {"wavelength_nm": plate.WAVELENGTH_NM, "pixel_um": plate.PIXEL_UM}
    window, _ = live("holo", plate.deformation((384, 384), 1)[0], denoise="none", **optics)
    press(window, "z")
    found = until(lambda: window.result.info.get("refocus_um"))
    press(window, "s", Qt.KeyboardModifier.ControlModifier)
    path = tmp_path / until(lambda: window.result.info.get("saved_settings"))
    assert tomllib.loads(path.read_text())["refocus_um"] == found


def test_the_depth_axis_agrees_with_the_surface_under_a_depth_range(live):
    chosen = {"depth_range": (20, 120), "depth_um": 4, "regions": {"a": {"box": [60, 0, 40, 100]}}}
    window, _ = live("spectra", simulated_frames("spectra", (160, 256), 1)[0], **chosen)
    axis = image(window, "cleaned").plot.plot.getAxis("left")
    assert np.multiply(axis.range, axis.scale) == pytest.approx([478, 78], abs=0.1)
    assert axis.labelText == "µm in air"
    assert panel(window, "profile").curves["bscan"].getData()[0][[0, -1]].tolist() == [80, 476]


def test_a_slab_is_typed_and_a_refused_text_is_mended_in_place(live):
    scan = simulated_frames("oct", (120, 160), 1)[0]
    window, _ = live("oct", scan, denoise="none", bscans_per_volume=4)
    until(lambda: image(window, ALONG).picture)
    enter(field := (form := panel(window, "settings")).editors["slab"], "10")
    until(form.error.isVisible)
    assert field.hasFocus()
    QTest.keyClicks(field, " 50")
    QTest.keyClick(field, Qt.Key.Key_Return)
    until(lambda: image(window, ALONG).overlays[Slab].band.getRegion() == (10, 50))
    until(lambda: not field.hasFocus())


def test_a_new_region_is_drawn_from_anothers_handle_and_is_the_chosen_one(live):
    regions = {"a": {"box": [20, 20, 40, 40]}, "spot": {"mask": BUMP > 5}}
    window, _ = live("phase", wrap(BUMP), denoise="none", regions=regions)
    click((listed := panel(window, "regions")).tools["Box"])
    drag(image(window).plot, (60, 60), (90, 80))
    until(lambda: listed.chosen == "region1")
    assert setting(window, "regions")["a"] == regions["a"]
    listed.list.item(1).setText("top")
    mean = until(lambda: window.result.numbers.get("top.mean_rad"))
    assert mean == pytest.approx(BUMP[BUMP > 5].mean(), abs=0.01)


def test_an_alarm_moves_no_panel(live):
    alarm = {"hi": {"number": "a.mean_rad", "above": 1}}
    chosen = {"denoise": "none", "regions": {"a": {"box": [0, 0, 9, 9]}}, "alarms": alarm}
    window, now = live("phase", np.zeros((40, 40)), **chosen)
    before, now[0] = window.docks.geometry(), np.full((40, 40), 2.0)
    until(window.alarm.isVisible)
    QTest.qWait(100)
    assert window.docks.geometry() == before


def test_a_recording_that_begins_blocked_exports_heights_in_the_right_box(opened, tmp_path):
    chosen = {"denoise": "none", "geometry": "reflection", "wavelength_nm": 400 * np.pi}
    with record(Pipeline("holo", reference="first", **chosen), "a.zarr") as process:
        for frame in (0 * BUMP, hologram(0 * BUMP), hologram(0 * BUMP + 0.5)):
            process(frame)
    window = opened(RecordedSource(tmp_path / "a.zarr"))
    until(lambda: window.shown)
    row = exported(window, tmp_path)[-1]
    assert (float(row["mean_nm"]), float(row["left"])) == pytest.approx((50, 134.4), abs=0.5)


def test_flags_of_skipped_results_reach_the_trace(live):
    window, _ = live("phase", wrap(BUMP), denoise="none")
    for action, flag in (("take", "reference_taken"), ("drop", "reference_dropped")):
        request = window.board.link.send(f"{action}_reference")
        time.sleep(1)  # the window stalls
        until(lambda: request.refusal == "" and flag in str(window.board.trace.marks))  # noqa: B023


def test_an_alarm_of_a_restarted_pipeline_is_news():
    alarms, states = Alarms(), ((["hi"], 1), ([], 1), (["hi"], 1), (["hi"], 1))
    infos = ({"alarms": raised, "alarm_counts": {"hi": count}} for raised, count in states)
    assert [alarms.add(Result(info=info)) for info in infos] == [True, False, True, False]


def test_the_mask_is_moved_only_by_its_handle_and_another_viewers_zoom_is_not_shown(live, opened):
    window, _ = live("phase", wrap(BUMP), denoise="none", mask={"ellipse": [40, 20, 240, 200]})
    drag(plot := image(window).plot, (230, 120), (230, 150))
    assert window.board.line[0][1] == pytest.approx(150, abs=2)
    drag(plot, (160, 20), (170, 30))
    until(lambda: setting(window, "mask")["ellipse"] == pytest.approx([50, 30, 240, 200], abs=2))
    other = opened(LiveSource(window.source.name), "align")
    until(lambda: other.board.pictures)
    shown = window.shown
    until(lambda: window.shown > shown + 10)
    assert window.board.pictures == {}
