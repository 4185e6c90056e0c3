"""B-scans that say where they lie are stored as volumes."""

import json
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import tifffile
import xarray
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from ome_zarr.io import parse_url
from ome_zarr.reader import Reader
from ome_zarr_models import open_ome_zarr

from fringeline import Frame, Recording, Result, Stamp
from fringeline.common.layout import Layout, Output
from fringeline.store import pictures
from fringeline.store.canvas import Extent
from fringeline.store.output import write_results
from fringeline.store.pictures import Look
from fringeline.store.recording.format import Entry
from fringeline.store.recording.writer import Writer

ON_GRID = tuple(Output(name=name, unit="dB") for name in ("bscan", "denoised", "flow"))
LAYOUT = Layout(measured=("denoised",), outputs=(*ON_GRID, Output(name="enface", grid="own")))
SCALE = {"pixel_um": (3.0, 10.0), "depth_um": 3.0}
KEPT = 0, 1, 3, 4, 5, 6, 8  # of three volumes of four B-scans


def bscan(n, stream="a", slices=4, shape=(4, 6), bscan_um=25.0, scale=SCALE):
    """Frame n has the value n. By default its projection has the B-scans' shape, as may happen."""
    index, z = divmod(n, slices)
    pixels, stamp = np.full(shape, n, "f4"), Stamp(stream, n, 10**18 + n * 25_000_000)
    enface = np.full((slices, shape[1]), np.nan, "f4")
    enface[: z + 1] = n
    arrays = {"bscan": pixels + 100, "denoised": pixels, "flow": -pixels, "enface": enface}
    volume = {"index": index, "slice": z, "slices": slices, "bscan_um": bscan_um}
    result = Result(arrays, info=scale | {"volume": volume}, stamp=stamp, layout=LAYOUT)
    return Entry(Frame(pixels, stamp), result)


def placed(numbers, volumes, slices=4):
    expected = np.full(volumes * slices, np.nan)
    expected[list(numbers)] = numbers
    return expected.reshape(volumes, slices)


def write(path, entries, look=None, **record):
    return write_results(path, entries, {"record": record} if record else {}, LAYOUT, False, look)


def first_image(path):
    (image, *_) = open_ome_zarr(zarr.open_group(path, mode="r")).ome_attributes.multiscales
    (node,) = Reader(parse_url(path))()
    assert node.metadata["name"] == image.name
    axes = {axis["name"]: axis.get("unit") for axis in node.metadata["axes"]}
    return np.asarray(node.data[0]), axes, node.metadata["coordinateTransformations"][0][0]["scale"]


@pytest.mark.parametrize("compression", ["none", "lz4"])
def test_the_first_image_is_the_volume_with_its_gaps_and_scales(tmp_path, compression):
    write(path := tmp_path / "a.zarr", map(bscan, KEPT), compression=compression)
    for place in (path, path / "volumes"):
        volumes, axes, scale = first_image(place)
        assert (volumes.shape, scale) == ((3, 4, 4, 6), [1, 25, 3, 10])
        assert axes == {"t": None, **dict.fromkeys("zyx", "micrometer")}
        np.testing.assert_array_equal(volumes[..., 2, 3], placed(KEPT, 3))
    group, root = xarray.open_zarr(path, group="volumes"), xarray.open_zarr(path).load()
    np.testing.assert_array_equal(group.flow[..., 0, 0], -placed(KEPT, 3))
    assert (group.z.values.tolist(), group.denoised.units) == ([0, 25, 50, 75], "dB")
    assert group.time.values.astype("i8").tolist() == [10**18 + n * 10**8 for n in range(3)]
    assert root.denoised[:, 0, 0].values.tolist() == list(KEPT)
    assert root.enface.dims == ("t", "y_enface", "x_enface")
    recording = Recording(path)
    np.testing.assert_equal(dict(recording.result(2)), dict(bscan(3).result))
    assert (len(recording), recording.damage) == (len(KEPT), [])


def test_only_the_known_scales_have_units(tmp_path):
    entries = [bscan(0, bscan_um=None, scale={"depth_um": 3.0})]
    write(tmp_path / "a.zarr", entries)
    _, axes, scale = first_image(tmp_path / "a.zarr")
    assert (list(axes.values()), scale) == ([None, None, "micrometer", None], [1, 1, 3, 1])
    write(tmp_path / "a.tif", entries)
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        units = [file.imagej_metadata[key] for key in ("zunit", "yunit", "unit")]
        assert (units, file.pages[0].resolution) == (["pixel", "um", "pixel"], (1, 1 / 3))


def test_a_new_stream_size_or_start_begins_a_new_volume(tmp_path):
    small = [bscan(n, stream) for n, stream in ((0, "a"), (41, "b"), (1, "a"), (1, "a"))]
    write(path := tmp_path / "a.zarr", [*small, bscan(2, shape=(5, 6)), bscan(3)])
    first, second = (xarray.open_zarr(path, group=name) for name in ("volumes", "volumes_2"))
    expected = [[0, 1, -1, -1], [-1, 41, -1, -1], [-1, 1, -1, -1], [-1, -1, -1, 3]]
    assert first.denoised[..., 0, 0].fillna(-1).values.tolist() == expected
    assert first["index"].values.tolist() == [0, 10, 0, 0]
    assert second.denoised[..., 4, 0].fillna(-1).values.tolist() == [[-1, -1, 2, -1]]


def test_the_record_settings_hold(tmp_path):
    write(tmp_path / "a.zarr", map(bscan, range(8)), every=3, arrays=["enface", "bscan"])
    assert set(xarray.open_zarr(tmp_path / "a.zarr", group="volumes")) == {"bscan"}
    volumes, _, scale = first_image(tmp_path / "a.zarr")
    np.testing.assert_array_equal(volumes[..., 0, 0], placed([0, 3, 6], 2) + 100)
    assert scale == [1, 25, 3, 10]
    write(tmp_path / "b.zarr", map(bscan, range(4)), arrays=["enface"])
    assert not (tmp_path / "b.zarr/volumes").exists()
    assert first_image(tmp_path / "b.zarr")[2][1:] == [1, 1]


def test_a_volume_opens_while_it_is_written(tmp_path):
    with closing(Writer(path := tmp_path / "a.zarr", {}, LAYOUT)) as writer:
        for n in (0, 63, 64, 131):
            entry = bscan(n, slices=130)
            entry.result.numbers["volumes"] = n
            writer.write(entry)
        writer.announce()
        np.testing.assert_array_equal(
            first_image(path)[0][..., 0, 0], placed([0, 63, 64, 131], 2, 130)
        )
        assert xarray.open_zarr(path)["_volumes"].values.tolist() == [0, 63, 64, 131]


def test_a_tiff_has_z_slices_and_each_volume_s_last_projection(tmp_path):
    write(tmp_path / "a.tif", map(bscan, KEPT))
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        stated, stack = file.imagej_metadata, file.asarray()
        assert (file.series[0].axes, stack.shape) == ("TZCYX", (3, 4, 3, 4, 6))
        assert (stated["spacing"], stated["unit"], stated["zunit"]) == (25, "um", "um")
        assert file.pages[0].resolution == pytest.approx((1 / 10, 1 / 3))
    assert stated["Labels"] == ["bscan", "denoised", "flow"] * 12
    np.testing.assert_array_equal(stack[:, :, 1, 0, 0], placed(KEPT, 3))
    with tifffile.TiffFile(tmp_path / "a.array-enface.tif") as file:
        assert file.pages[0].resolution == pytest.approx((1 / 10, 1 / 25))
        np.testing.assert_array_equal(
            file.asarray(), [bscan(n).result["enface"] for n in (3, 6, 8)]
        )


def test_an_npz_has_every_frame_and_each_volume_s_last_projection(tmp_path):
    write(tmp_path / "a.npz", [*map(bscan, KEPT), bscan(0, "b", slices=2)])
    with np.load(tmp_path / "a.npz") as data:
        assert data["denoised"][:, 0, 0].tolist() == list(KEPT)
        np.testing.assert_array_equal(
            data["enface"], [bscan(n).result["enface"] for n in (3, 6, 8)]
        )
        assert data["enface_2"].shape == (1, 2, 6)
        frames = json.loads(data["metadata"].item())["frames"]
    assert [frame["volume"] for frame in frames] == [0, 0, 0, 1, 1, 1, 2, 0]


@pytest.mark.parametrize(
    ("keywords", "pitch", "physical"),
    [({}, (25, 10), True), ({"bscan_um": None}, (10, 10), True), ({"scale": {}}, (1, 1), False)],
)
def test_each_finished_projection_is_drawn_to_scale(
    tmp_path, monkeypatch, keywords, pitch, physical
):
    drawn, draw = [], pictures.Canvas.draw
    monkeypatch.setattr(pictures.Canvas, "draw", lambda *a: drawn.append(a[1:]) or draw(*a))
    entries = [bscan(n, **keywords) for n in KEPT[:-1]]
    entries[1].result.flags.add("saturated")
    assert write(tmp_path / "a.png", entries, Look("enface")) == len([*tmp_path.glob("*.png")]) == 2
    assert [np.nanmax(image) for image, *_ in drawn] == [3, 6]
    assert {extent for _, _, extent, _ in drawn} == {Extent((4, 6), pitch, physical)}
    captions = [(caption.when, caption.warning) for *_, caption in drawn]
    assert captions == [("volume 0", "saturated"), ("volume 1", "")]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 11), st.sampled_from("ab")), min_size=1, max_size=10))
def test_in_any_order_every_bscan_is_stored_once_at_its_own_slice(order):
    with tempfile.TemporaryDirectory() as folder:
        for name in ("a.zarr", "a.tif"):
            write(Path(folder, name), (bscan(n, stream) for n, stream in order))
        recorded = zarr.open_array(Path(folder, "a.zarr/volumes/denoised"), mode="r")[..., 0, 0]
        exported = tifffile.imread(Path(folder, "a.tif")).reshape(-1, 4, 3, 4, 6)[:, :, 1, 0, 0]
    np.testing.assert_array_equal(recorded, exported)
    t, z = np.nonzero(np.isfinite(recorded))
    assert sorted(recorded[t, z]) == sorted(n for n, _ in order)
    assert (recorded[t, z] % 4 == z).all()
