import datetime
import json
import logging
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fringeline import FringelineError
from fringeline.acquire.files import open_sources, open_stack
from fringeline.acquire.files.names import in_order
from fringeline.acquire.options import ReadOptions


def ordered(stems):
    return [path.stem for path in in_order([Path(f"{stem}.tif") for stem in reversed(stems)])]


def save(folder, *names):
    """Frames that are filled with their place in `names`."""
    for value, name in enumerate(names):
        Image.fromarray(np.full((6, 8), value, np.uint8)).save(folder / name)
    return [folder / name for name in names]


def values(stack):
    return [int(frame[0, 0]) for frame in stack]


@pytest.mark.parametrize(
    "names",
    [
        "t_0s|t_0.25s|t_0.5s|t_1s|t_1.125s|t_10s",
        "t_0,25s|t_0,5s|t_2s",
        "z_0p25um|z_0p5um|z_1um",
        "z_-20um|z_-10um|z_-2.5um|z_0um|z_+5um|z_10um",
        "z-20um|z-10um|z0um|z10um",
        "z--20|z--10|z-0|z-10",
        "-2|-1|0|1",
        "img-1|img-2|img-10",
        "img|img-1|img-2|img-10",
        "img|img (2)|img (3)|img (10)",
        "img_1|img_1 (2)|img_2",
        "a-1-2|a-1-10|a-2-1",
        "t_500us|t_20ms|t_500ms|t_1s|t_90s|t_1min45s|t_2min|t_1h",
        "45s|1m30s|2m",
        "z_500nm|z_1\xb5m|z_20 um|z_0.1mm",
        "t_1e-05|t_0.0001|t_0.01",
        "scan1.1|scan1.2|scan1.9|scan1.10|scan1.11|scan2.1",
        "v1.2|v1.2.9|v1.2.10|v1.10.0",
        "x0.10|x0.25|x0.5",
        "2023-12-31_23-59-59|2024-01-02_08-00-00|2024-01-02_08-00-01",
        "2024.01.05 9.59.59.900|2024.01.05 10.00.00.050",
        "31.12.2023|01.01.2024|02.01.2024",
        "12-31-2023|01-01-2024|01-02-2024",
        "30Jan2024|2Feb2024|1Apr2024",
        "at 12.05.00 AM|at 11.59.00 AM|at 12.01.00 PM|at 1.00.00 PM",
        "f_1.ome|f_2.ome|F_10.ome",
        "after_2|before_1",
        "img_-001|img_-002|img_-004",
        "|".join(f"scan -{n}" for n in range(1, 12)),
        "z_-020|z_-010|z_-005",
        "z_-3|z_-2|z_-1",
        "s1c|s1d|s1h|s2a|s2d",
        "t_.25|t_.5|t_1",
        "t_0p25|t_0p5|t_1p0",
        "s1p2|s1p11|s2p1",
        "30seconds|2minutes|1hour",
        "a_Jan_5_2024|a_Feb_1_2024|a_Jan_2_2025",
        "a_11AM|a_12PM|a_1PM",
        "a_1_2_2000|a_1_3_2000|a_2_1_2000",
        "a_10_2_2048|a_11_1_2048",
        "z_5.0E-006|z_1.0E-005",
        "w1E-001|w1E-002",
    ],
)
def test_names_are_ordered_by_what_they_mean(names):
    assert ordered(names.split("|")) == names.split("|")


@given(
    numbers=st.lists(st.integers(-9999, 9999), min_size=2, max_size=12, unique=True),
    form=st.sampled_from(["z_{:g}um", "z={:+.2f}", "{:g}", "run-3_x_{:.3f}_b", "z {:08.2f} mm"]),
)
def test_any_signed_decimals_are_ordered_by_value(numbers, form):
    names = [form.format(number / 100) for number in sorted(numbers)]
    assert ordered(names) == names


@given(
    numbers=st.lists(st.integers(0, 99999), min_size=2, max_size=12, unique=True),
    form=st.sampled_from(["img-{}", "img - {}", "img.{}", "2024-01-05-{}", "a ({})", "40x-{:03}"]),
)
def test_any_counter_is_ordered_by_value(numbers, form):
    names = [form.format(number) for number in sorted(numbers)]
    assert ordered(names) == names


@given(
    times=st.lists(st.datetimes(datetime.datetime(1990, 1, 1), datetime.datetime(2099, 1, 1))),
    form=st.sampled_from(["%Y-%m-%d_%H-%M-%S.%f", "%Y%m%dT%H%M%S", "a_%Y.%m.%d-%H.%M.%S"]),
)
def test_any_time_stamps_are_ordered_by_time(times, form):
    names = [time.strftime(form) for time in sorted(times)]
    assert ordered(names) == names


def test_dates_that_give_two_orders_are_refused():
    with pytest.raises(FringelineError, match="YYYY-MM-DD"):
        ordered(["01-02-2024", "02-01-2024"])


def test_what_lies_beside_the_frames_is_left_out(tmp_path, caplog):
    background = save(tmp_path, "f1.png", "f2.png", "empty.tif", "mask.pgm")[2]
    for name in ("log.csv", "notes.txt", "preview.mp4"):
        (tmp_path / name).write_text("1,2,3\n4,5,6\n")
    (tmp_path / "old.png").mkdir()
    with caplog.at_level(logging.INFO):
        (stack,) = open_sources([tmp_path], background=tmp_path / "old.png/.." / background.name)
    assert values(stack) == [0, 1]
    assert "'empty.tif': the background" in caplog.text


def test_a_folder_of_tables_may_hold_notes(tmp_path):
    for value in (2, 10):
        np.savetxt(tmp_path / f"f{value}.csv", np.full((6, 8), value), delimiter=",")
    (tmp_path / "log.csv").write_text("1,2,3\n4,5,6\n")
    (tmp_path / "notes.txt").write_text("laser at 5 mW")
    assert values(open_stack(tmp_path)) == [2, 10]


def test_only_the_single_frames_of_a_series_are_joined(tmp_path):
    names = "cell.tif", "run_10.tif", "run_2.tif", "bead.tif", "img (2).tif", "img.tif"
    paths = save(tmp_path, *names)
    for number in (1, 2):
        paths.append(tmp_path / f"stack_{number}.npy")
        np.save(paths[-1], np.full((2, 6, 8), 10 * number))
    streams = [values(stack) for stack in open_sources(paths)]
    assert streams == [[0], [2, 1], [3], [5, 4], [10, 10], [20, 20]]
    assert [values(s) for s in open_sources(paths[:3], separate=True)] == [[0], [1], [2]]


@pytest.mark.parametrize(
    "form",
    [
        "img_{t:09}_{name}_000.tif",
        "img_channel{c:03}_position000_time{t:09}_z000.tif",
        "fiji_t{t:03}_c00{from_1}.tif",
    ],
)
def test_separate_images_keep_their_channels_apart(form, tmp_path):
    planes = [(t, c, name) for t in range(3) for c, name in enumerate(["Phase 2", "GFP"])][:-1]
    save(tmp_path, *(form.format(t=t, c=c, name=n, from_1=c + 1) for t, c, n in planes))
    summary = json.dumps({"Summary": {"ChNames": ["Phase 2", "GFP"]}})
    (tmp_path / "metadata.txt").write_text(summary[:-1] + ', "FrameKey-0-0-0": {')
    with pytest.raises(FringelineError, match="2 channels; pick one with --channel"):
        open_stack(tmp_path)
    with pytest.raises(FringelineError, match="no channel 2"):
        open_stack(tmp_path, ReadOptions(channel=2))
    for channel, expected in enumerate([[0, 2, 4], [1, 3]]):
        for inputs in ([tmp_path], sorted(tmp_path.iterdir())):
            (stack,) = open_sources(inputs, ReadOptions(channel=channel))
            assert values(stack) == expected


def test_separate_images_of_two_positions_are_two_streams(tmp_path):
    form = "img_channel000_position{:03}_time{:09}_z000.tif"
    save(tmp_path, *(form.format(p, t) for t in range(2) for p in range(2)))
    assert [values(stack) for stack in open_sources([tmp_path])] == [[0, 2], [1, 3]]


@pytest.mark.parametrize("names", ["c1 c2 c3 c4", "25C_1 25C_2 30C_1 30C_2"])
def test_not_every_c_is_a_channel(names, tmp_path):
    save(tmp_path, *(f"{name}.tif" for name in names.split()))
    assert values(open_stack(tmp_path)) == [0, 1, 2, 3]


def test_a_folder_of_results_can_be_read_in_spite_of_notes(tmp_path):
    np.savez(tmp_path / "out.npz", denoised=np.full((2, 6, 8), 3), metadata="{}")
    (tmp_path / "notes.txt").write_text("laser at 5 mW")
    assert values(open_stack(tmp_path, ReadOptions(key="denoised"))) == [3, 3]


def test_origins_name_the_file_and_the_page(tmp_path):
    pixels = np.zeros((2, 2, 6, 8), np.uint8)
    tifffile.imwrite(tmp_path / "a\udcff.tif", pixels, imagej=True, metadata={"axes": "TCYX"})
    origins = open_stack(tmp_path, ReadOptions(channel=1)).origins()
    name = f"{tmp_path / 'a'}\\xff.tif"
    assert [(origin.file, origin.index) for origin in origins] == [(name, 1), (name, 3)]


def streams(folder, **options):
    """The streams of a folder, which naming all its files has to give too."""
    whole, named = (
        [values(stack) for stack in open_sources(paths, ReadOptions(**options))]
        for paths in ([folder], sorted(folder.iterdir()))
    )
    assert whole == named
    return whole


def test_zero_needs_no_unit_to_be_of_its_series(tmp_path):
    save(tmp_path, "t_0.tif", "t_30s.tif", "t_1min.tif")
    assert streams(tmp_path) == [[0, 1, 2]]


@pytest.mark.parametrize(
    ("form", "option"),
    [
        ("a_w{n}{name}_s1_t{t}", "channel"),
        ("r01c01f01p01-ch{n}sk{t}", "channel"),
        ("{t:04}_cam{n}", "channel"),
        ("a_t{t:03}_z{n:03}", "z_plane"),
    ],
)
def test_labelled_planes_are_not_mixed(form, option, tmp_path):
    planes = [(t, n, name) for t in (1, 2) for n, name in enumerate(["Phase", "GFP 2"], 1)]
    save(tmp_path, *(form.format(t=t, n=n, name=name) + ".tif" for t, n, name in planes))
    with pytest.raises(FringelineError, match="pick one"):
        streams(tmp_path)
    assert streams(tmp_path, **{option: 1}) == [[1, 3]]


@pytest.mark.parametrize(
    ("names", "options", "expected"),
    [
        ("a_ch00 a_ch01", {"channel": 1}, [[1]]),
        ("a_z1 a_z2 a_z10", {}, [[0, 1, 2]]),
        ("a_z1 a_z2 a_z10", {"z_plane": 2}, [[2]]),
        ("a_z500nm a_z1um a_z2um", {}, [[0, 1, 2]]),
        ("a_z1_c1 a_z1_c2 a_z2_c1 a_z2_c2", {"channel": 0}, [[0, 2]]),
        ("a_s1_t1 a_s2_t1 a_s1_t2 a_s2_t2", {}, [[0, 2], [1, 3]]),
        ("a_r1_c1 a_r1_c2 a_r2_c1 a_r2_c2", {}, [[0, 1, 2, 3]]),
    ],
)
def test_what_labels_mean(names, options, expected, tmp_path):
    save(tmp_path, *(f"{name}.tif" for name in names.split()))
    assert streams(tmp_path, **options) == expected


@pytest.mark.parametrize("suffix", [".pgm", ".tif"])
def test_a_preview_does_not_displace_the_frames(suffix, tmp_path):
    save(tmp_path, f"h_1{suffix}", f"h_2{suffix}", "preview.png")
    assert values(open_stack(tmp_path)) == [0, 1]


@pytest.mark.parametrize(
    ("names", "warned"),
    [("dark h_1 h_2", True), ("1_amp 1_phase 2_amp 2_phase", True), ("h h_2 h_3", False)],
)
def test_a_folder_of_several_series_is_warned_of(names, warned, tmp_path, caplog):
    save(tmp_path, *(f"{name}.tif" for name in names.split()))
    with caplog.at_level(logging.WARNING):
        open_stack(tmp_path)
    assert ("files of 2 series" in caplog.text) == warned
