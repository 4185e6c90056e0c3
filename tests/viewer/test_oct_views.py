"""Volumes, flow and what cleaning removed, in the real window."""

import numpy as np
import pytest
from viewing import drag, enter, image, setting, until

from fringeline import Frame, Pipeline, Stamp, record
from fringeline.common.palette import COLOURS
from fringeline.pipeline.mode import demos, simulated_frames
from fringeline.viewer.overlays import Slab
from fringeline.viewer.pictures import ACROSS, ALONG, FLOW_OVER, REMOVED
from fringeline.viewer.sources import RecordedSource
from fringeline.viewer.volume import Volume

SCAN = simulated_frames("oct", (120, 160), 1)[0]


def test_the_slab_is_dragged_and_the_en_face_picture_follows(live):
    window, _ = live("oct", SCAN, denoise="none", bscans_per_volume=4, slab=(20, 40))
    until(lambda: image(window, ALONG).picture)
    drag(image(window, ALONG).plot, (80, 30), (80, 90))
    until(lambda: setting(window, "slab") == pytest.approx([80, 100], abs=1))
    rows = slice(*setting(window, "slab"))
    line = window.result["enface"][window.result.info["volume"]["slice"]]
    assert line == pytest.approx(window.result["cleaned"][rows].mean(0), abs=0.01)
    assert image(window, ACROSS).overlays[Slab].band.getRegion() == (rows.start, rows.stop)


def test_a_recorded_volume_is_cut_both_ways_where_the_cross_is_dragged(opened, tmp_path):
    scans = np.array([np.roll(SCAN, 3 * n, 0) for n in range(10)])
    plain = {"denoise": "none", "stripes": "none", "notch": "none"}
    with record(Pipeline("oct", bscans_per_volume=10, **plain), "a.zarr") as process:
        list(map(process, scans))
    window = opened(RecordedSource(tmp_path / "a.zarr"))
    until(lambda: window.shown and not window.survey.busy)
    drag(plot := image(window, "enface").plot, (20, 5.5), (20, 8.5))
    drag(plot, (80.5, 2), (30.5, 2))
    number, column = window.board.cut
    assert (number, column) == (8, pytest.approx(30, abs=1))
    np.testing.assert_array_equal(image(window, ALONG).picture.values, scans[8])
    np.testing.assert_array_equal(image(window, ACROSS).picture.values, scans[:, :, column].T)


def test_flow_is_drawn_over_the_structure_in_a_typed_range(opened, tmp_path):
    mode, demo = demos()["volume"]
    with record(Pipeline(mode, **demo.settings), "a.zarr") as process:
        list(map(process, demo.frames()[: demo.settings["repeats"]]))
    window = opened(RecordedSource(tmp_path / "a.zarr"))
    shown, flow = image(window, FLOW_OVER), window.result["flow"]
    coloured = shown.plot.image.image >= COLOURS
    assert coloured[flow > 0.4].all()
    assert 0 < coloured.mean() < 0.1
    low, high = np.percentile(window.result["denoised"], (50, 90)).round()
    for field, text in zip(shown.ends, (low, high), strict=True):
        enter(field, str(text))
    until(lambda: shown.plot.bar.levels() == (low, high))
    assert (shown.plot.image.image[(window.result["denoised"] < low) & ~coloured] == 0).all()


def test_what_cleaning_removed_is_shown(live):
    window, _ = live("oct", SCAN, "align", denoise="none", notch_frequencies=[(0.2, 0.1)])
    removed = image(window, REMOVED).picture.values
    assert removed.std() > 0
    assert removed + window.result["cleaned"] == pytest.approx(SCAN, abs=1e-3)


def test_live_the_last_volume_stays_ahead_of_the_scan_and_a_gap_is_empty():
    plain = {"denoise": "none", "stripes": "none", "notch": "none"}
    pipeline, volume = Pipeline("oct", bscans_per_volume=5, **plain), Volume()
    for number in (0, 1, 2, 3, 5, 7):
        result = pipeline(Frame(SCAN + np.float32(number), Stamp("a", number)))
        volume.add(result, live=True)
    wanted = [5, np.nan, 7, 3, np.nan]
    np.testing.assert_allclose(volume.across(9)[4] - SCAN[4, 9], wanted)
    above = volume.from_above(result, "enface")[:, 9]
    np.testing.assert_allclose(above - above[0] + 5, wanted, atol=1e-3)
