"""Heidelberg's and Topcon's files. Those here are made to eyepy's layouts."""

import struct
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from fringeline import FringelineError, Pipeline, Recording
from fringeline.acquire.files import open_sources, open_stack
from fringeline.run.batch import process_all
from fringeline.store.output import write_results

eyepy = pytest.importorskip("eyepy")
FLT_MAX = np.finfo("f4").max


def write_vol(path, **changes):
    """Return the intensities, of which one is invalid. eyepy 0.21's HeVolWriter fails on dates."""
    from construct import Padding, Struct
    from eyepy.io.he.vol_reader import vol_format

    scans = np.random.default_rng(0).exponential(0.01, (3, 40, 48)).astype("f4")
    scans[1, 2, 3] = FLT_MAX
    line = dict.fromkeys(("start_x", "start_y", "end_x", "end_y", "quality", "shift"), 0)
    line |= {"bscan_hdr_size": 1024, "num_seg": 2, "iv_transformation": [0] * 6}
    line |= {"layer_segmentations": np.ones((2, 48), "f4")}
    header = {
        **{"size_x": 48, "n_bscans": 3, "size_y": 40, "bscan_hdr_size": 1024, "scan_pattern": 3},
        **{"scale_x": 0.0114, "distance": 0.12, "scale_y": 0.0039},
        **dict.fromkeys(("size_x_slo", "size_y_slo", "scale_x_slo", "scale_y_slo"), 8),
        **dict.fromkeys(("id", "reference_id", "prog_id"), ""),
        **dict.fromkeys(("grid_type", "grid_offset", "grid_type1", "grid_offset1"), 0),
        "localizer": np.zeros((8, 8), "u1"),
        "bscans": [line | {"data": scan} for scan in scans],
    }
    dates = "exam_time", "dob", "visit_date"
    undated = Struct(*(Padding(8) if each.name in dates else each for each in vol_format.subcons))
    path.write_bytes(undated.build(header | changes))
    return np.where(scans == FLT_MAX, np.nan, scans)


def write_e2e(path, series):
    """Write each series of 16-bit codes, with B-scans of 20 degrees that lie 0.5 apart."""
    items = []
    for number, scans in enumerate(series):
        for n, codes in reversed(list(enumerate(scans))):
            rows, columns = codes.shape
            line = struct.pack("<3I4f", 0, rows, columns, -10, n / 2, 10, n / 2)
            rest = struct.pack("<8xf20x4I", 0.0039, columns, len(scans), n, 3)
            image = struct.pack("<5I", codes.nbytes, 35652097, codes.size, rows, columns)
            items.append((number, 2 * n, 10004, (line + rest).ljust(428, b"\0")))
            items.append((number, 2 * n, 1 << 30, image + codes.astype("<u2").tobytes()))
    header = struct.pack("<12sI20x4I", b"MDbMDir", 100, len(items), 0, 0, 0)
    index, data = struct.pack("<12sI20x", b"CMDb", 100) + 2 * header, b""
    first = len(index) + 44 * len(items)
    for number, slice_id, kind, content in items:
        ids = struct.pack("<4i2H2I", 1, 1, number, slice_id, 1, 0, kind, 0)
        index += struct.pack("<4I", len(index), first + len(data), len(content), 0) + ids
        data += struct.pack("<12s5I", b"MDbData", 0, 0, 0, len(content), 0) + ids + content
    path.write_bytes(index + data)


def scales(stack):
    return {(origin.pixel_um, origin.bscan_um) for origin in stack.origins()}


def test_a_vol_file_gives_linear_intensity_and_its_scales(tmp_path, capfd):
    scans = write_vol(tmp_path / "a.vol")
    np.testing.assert_array_equal(list(stack := open_stack(tmp_path)), scans)
    assert scales(stack) == {((3.9, 11.4), 120)}
    theirs = eyepy.io.HeVolReader(tmp_path / "a.vol").parsed_file.bscans
    np.testing.assert_array_equal(theirs[2].data, scans[2])
    write_vol(tmp_path / "a.vol", scan_pattern=5, scale_x=0)
    assert scales(open_stack(tmp_path)) == {(None, None)}
    assert capfd.readouterr() == ("", "")


def test_the_distance_between_bscans_reaches_volumes_and_their_replay(tmp_path):
    write_vol(tmp_path / "a.vol")
    pipeline = Pipeline("oct", denoise="none")
    make_job = pipeline.job

    def job_in_a_volume(frame):
        job = make_job(frame)
        place = {"index": 0, "slice": frame.stamp.sequence, "slices": 3, "bscan_um": None}
        job.work.result.info["volume"] = place
        return job

    pipeline.job = job_in_a_volume
    entries = process_all(pipeline, open_sources([tmp_path / "a.vol"]), {"denoise": "none"})
    layout = pipeline.plan.mode.layout
    write_results(tmp_path / "a.zarr", entries, pipeline.describe(), layout, False)
    recording = Recording(tmp_path / "a.zarr")
    for result in recording.result(1), list(process_all(pipeline, [recording], {}))[1].result:
        assert (result.info["volume"]["bscan_um"], *result.info["pixel_um"]) == (120, 3.9, 11.4)
        assert np.argwhere(np.isnan(result["denoised"])).tolist() == [[2, 3]]


def test_each_series_of_an_e2e_file_is_a_stream(tmp_path, capfd):
    every_code = np.arange(1 << 16).reshape(2, 128, 256)
    write_e2e(tmp_path / "a.e2e", [every_code, np.full((1, 8, 16), 62 << 10 | 512)])
    volume, line = open_sources([tmp_path / "a.e2e"])
    values = np.ravel(list(volume))
    assert (values[0], values[63 << 10], np.isnan(values[-1])) == (2.0**-63, 1, True)
    assert (np.diff(values[:-1]) > 0).all()
    ((pixel_um, bscan_um),) = scales(volume)
    assert (*pixel_um, bscan_um) == pytest.approx((3.9, 20 * 289.6 / 256, 289.6 / 2))
    np.testing.assert_array_equal(list(line), np.full((1, 8, 16), 0.75))
    assert capfd.readouterr() == ("", "")


def test_an_fda_file_gives_what_eyepy_finds(tmp_path, monkeypatch):
    (path := tmp_path / "a.fda").touch()
    monkeypatch.setitem(sys.modules, "oct_converter.readers", None)
    with pytest.raises(FringelineError, match=r"a\.fda: .*pip install \"eyepy\[fda\]\""):
        open_stack(path)
    scans = np.arange(24, dtype="u1").reshape(2, 3, 4)
    found = SimpleNamespace(data=scans, scale_x=0.0117, scale_y=0.0026, scale_z=0.047)
    monkeypatch.setattr("eyepy.io.import_functions.import_topcon_fda", lambda _: found)
    np.testing.assert_array_equal(list(stack := open_stack(path)), scans)
    assert scales(stack) == {((2.6, 11.7), 47)}


@pytest.mark.parametrize("name", ["a.vol", "a.e2e"])
def test_a_cut_or_foreign_file_is_refused_by_name(tmp_path, name):
    path = tmp_path / name
    write_vol(path) if name == "a.vol" else write_e2e(path, [np.ones((2, 32, 32), int)])
    whole = path.read_bytes()
    for content in b"", whole[:100], whole[:-9], np.random.default_rng(0).bytes(9000):
        path.write_bytes(content)
        with pytest.raises(FringelineError, match=name):
            open_stack(path)


def test_without_eyepy_the_message_names_the_extra(tmp_path, monkeypatch):
    (tmp_path / "a.vol").touch()
    monkeypatch.setitem(sys.modules, "eyepy.io.he.vol_reader", None)
    with pytest.raises(FringelineError, match=r"needs eyepy.*\[eye\]"):
        open_stack(tmp_path / "a.vol")
