import json

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from fringeline import FringelineError, Pipeline
from fringeline.acquire.files import open_source, open_sources, open_stack
from fringeline.acquire.options import ReadOptions


def planes(values):
    return np.multiply.outer(values, np.ones((6, 8))).astype(np.uint16)


def streams(*paths, **options):
    stacks = open_sources(paths, ReadOptions(**options))
    return [[int(frame[0, 0]) for frame in stack] for stack in stacks]


def write_pages(path, values, description=None, tags=None):
    with tifffile.TiffWriter(path, ome=False) as file:
        for n, value in enumerate(values):
            extra = [(51123, "s", 0, json.dumps(tags[n]), False)] if tags else []
            text = None if n else description
            file.write(planes(value), description=text, metadata=None, extratags=extra)


def ome(data, order="XYCZT", times=3, uuid="urn:uuid:0"):
    return (
        f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"'
        f' UUID="{uuid}"><Image><Pixels DimensionOrder="{order}" SizeX="8" SizeY="6" SizeC="2"'
        f' SizeZ="1" SizeT="{times}">{data}</Pixels></Image></OME>'
    )


def test_each_position_is_a_stream_of_one_channel(tmp_path):
    path = tmp_path / "a.ome.tif"
    with tifffile.TiffWriter(path) as file:
        for position in (0, 100):
            file.write(planes(position + np.arange(6).reshape(3, 2)), metadata={"axes": "TCYX"})
    assert streams(path, channel=1) == [[1, 3, 5], [101, 103, 105]]
    assert streams(path, channel=0, position=1) == [[100, 102, 104]]
    with pytest.raises(FringelineError, match="--channel"):
        streams(path)
    with pytest.raises(FringelineError, match="no position 2"):
        streams(path, channel=0, position=2)
    with pytest.raises(FringelineError, match="2 positions; pick one with --position"):
        open_source(path, ReadOptions(channel=0))


def test_an_ome_file_written_frame_by_frame_is_one_stream(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        for value in range(3):
            file.write(planes(value))
    assert streams(tmp_path / "a.ome.tif") == [[0, 1, 2]]


@pytest.mark.parametrize(
    "description",
    [
        ome("<TiffData/>", times=10),
        ome('<TiffData IFD="0" PlaneCount="20"/>', times=10),
        "ImageJ=1.54\nimages=20\nchannels=2\nframes=10\nhyperstack=true\n",
        json.dumps({"shape": [10, 2, 6, 8], "axes": "TCYX"}),
    ],
    ids=["ome", "ome-counted", "fiji", "tifffile"],
)
@given(stored=st.integers(2, 20), channel=st.integers(0, 1))
def test_an_acquisition_that_stopped_keeps_its_channels(description, stored, channel, tmp_path):
    write_pages(tmp_path / "a.tif", range(stored), description)
    assert streams(tmp_path / "a.tif", channel=channel) == [list(range(channel, stored, 2))]


def test_micro_manager_stack_files_go_by_each_pages_own_note(tmp_path):
    tags = [
        {"FrameIndex": t, "PositionIndex": p, "ChannelIndex": c, "SliceIndex": 0}
        for t in range(3)
        for p in range(2)
        for c in range(2)
    ]
    paths = [tmp_path / "a_MMStack.ome.tif", tmp_path / "a_MMStack_1.ome.tif"]
    write_pages(paths[0], range(7), tags=tags[:7])
    write_pages(paths[1], range(7, 11), tags=tags[7:])
    assert streams(*paths, channel=1) == streams(tmp_path, channel=1) == [[1, 5, 9], [3, 7]]


@pytest.mark.parametrize("companion", [False, True])
def test_an_ome_set_with_a_file_for_each_channel(companion, tmp_path):
    paths = [tmp_path / "phase.ome.tif", tmp_path / "gfp.ome.tif"]
    data = "".join(
        f'<TiffData FirstC="{c}" PlaneCount="3"><UUID FileName="{path.name}">urn:uuid:{c}</UUID>'
        "</TiffData>"
        for c, path in enumerate(paths)
    )
    (tmp_path / "a.companion.ome").write_text(ome(data, "XYTZC", uuid="urn:uuid:9"))
    for c, path in enumerate(paths):
        pointer = f'<OME UUID="urn:uuid:{c}"><BinaryOnly MetadataFile="a.companion.ome"/></OME>'
        text = pointer if companion else ome(data, "XYTZC", uuid=f"urn:uuid:{c}")
        write_pages(path, 10 * c + np.arange(3), text)
    assert streams(*paths, channel=1) == streams(tmp_path, channel=1) == [[10, 11, 12]]
    assert streams(paths[1]) == [[10, 11, 12]]
    with pytest.raises(FringelineError, match="2 channels"):
        streams(tmp_path)


def test_z_over_time_needs_a_z_plane(tmp_path):
    pixels = planes(np.arange(6).reshape(3, 2))
    tifffile.imwrite(tmp_path / "a.tif", pixels, imagej=True, metadata={"axes": "TZYX"})
    with pytest.raises(FringelineError, match="--z-plane"):
        streams(tmp_path / "a.tif")
    assert streams(tmp_path / "a.tif", z_plane=1) == [[1, 3, 5]]


@pytest.mark.parametrize("shape", [(6, 8), (6, 8, 3)])
def test_a_channel_that_is_not_there_is_refused(shape, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.ones(shape, np.uint8))
    assert streams(tmp_path / "a.tif", channel=0) == [[1]]
    with pytest.raises(FringelineError, match="no channel 5"):
        streams(tmp_path / "a.tif", channel=5)


def test_a_grey_background_serves_whichever_channel_was_picked(tmp_path):
    tifffile.imwrite(tmp_path / "empty.tif", np.full((6, 8), 0.5, np.float32))
    reading = ReadOptions(channel=1, position=2, z_plane=3)
    pipeline = Pipeline("phase", reading=reading, background=tmp_path / "empty.tif", denoise="none")
    np.testing.assert_allclose(pipeline(np.full((6, 8), 2.0))["wrapped"], 1.5, atol=1e-3)


@pytest.mark.parametrize("shape", [(256, 256, 30), (120, 160, 100), (64, 48, 20)])
def test_an_array_that_looks_stacked_last_asks(shape, tmp_path):
    np.save(tmp_path / "a.npy", np.zeros(shape, np.uint8))
    with pytest.raises(FringelineError, match="--frame-axis"):
        open_stack(tmp_path / "a.npy")
    assert len(open_stack(tmp_path / "a.npy", ReadOptions(frame_axis="last"))) == shape[2]


@pytest.mark.parametrize(
    "shape", [(30, 256, 256), (300, 64, 64), (200, 48, 64), (200, 64, 48), (32, 32, 512)]
)
def test_usual_stacks_do_not_ask(shape, tmp_path, caplog):
    np.save(tmp_path / "a.npy", np.zeros(shape, np.uint8))
    assert len(open_stack(tmp_path / "a.npy")) == shape[0]
    assert ("--frame-axis" in caplog.text) == (shape[0] == shape[1])
