"""A stored depth axis agrees with the logged depths, whichever rows were kept."""

import numpy as np
import pytest
import tifffile
import xarray
import zarr
from ome_zarr_models import open_ome_zarr

from fringeline import Frame, Pipeline, Stamp
from fringeline.simulate.spectrometer import Spectrometer
from fringeline.store.output import write_results
from fringeline.store.recording.format import Entry

ROW, DEPTH_UM = 90, 4.0
CROPS = (20, 120), (50, 150)  # of one size, so only the origin tells them apart


def mirror():
    return Spectrometer(512, dispersion_rad=(0, 0)).mirror(np.random.default_rng(0), ROW)


def written(path, **more):
    pixels = mirror()
    settings = {"denoise": "none", "depth_um": DEPTH_UM, "pixel_um": 10, **more}
    entries = []
    for n, crop in enumerate(CROPS):
        frame = Frame(pixels, Stamp("a", n, 10**18 + n))
        entries.append(Entry(frame, Pipeline("spectra", depth_range=crop, **settings)(frame)))
    write_results(path, entries, {}, entries[0].result.layout, False, None)
    whole = Pipeline("spectra", **settings)(pixels)["bscan"]
    return pytest.approx(DEPTH_UM * (20 + whole[20:].mean(1).argmax()))


def test_xarray_and_ome_readers_find_a_mirror_at_its_depth(tmp_path):
    depth = written(path := tmp_path / "a.zarr")
    data = xarray.open_zarr(path).load()
    images = open_ome_zarr(zarr.open_group(path, mode="r")).ome_attributes.multiscales
    for end in ("", "_2"):
        profile = data[f"bscan{end}"][0].mean(f"x{end}")
        assert float(profile.idxmax()) == depth
        (image,) = (each for each in images if each.name == f"bscan{end}")
        scale, shift = image.datasets[0].coordinateTransformations
        assert profile.values.argmax() * scale.scale[1] + shift.translation[1] == depth


def test_a_volume_has_one_origin(tmp_path):
    depth = written(path := tmp_path / "a.zarr", bscans_per_volume=4)
    for name, (first, _) in zip(("volumes", "volumes_2"), CROPS, strict=True):
        volume = xarray.open_zarr(path, group=name).load()
        assert float(volume.denoised.mean(("t", "z", "x")).idxmax()) == depth
        image = open_ome_zarr(zarr.open_group(path / name, mode="r")).ome_attributes.multiscales[0]
        shift = image.datasets[0].coordinateTransformations[1]
        assert shift.translation == [0, 0, first * DEPTH_UM, 0]


@pytest.mark.parametrize("more", [{}, {"bscans_per_volume": 4}])
def test_imagej_finds_a_mirror_at_its_depth(tmp_path, more):
    depth = written(tmp_path / "a.tif", **more)
    for name in ("a.tif", "a.part2.tif"):
        with tifffile.TiffFile(tmp_path / name) as file:
            about, planes = file.imagej_metadata, file.asarray()
        row = np.nanmean(planes.reshape(-1, *planes.shape[-2:]), (0, 2)).argmax()
        assert (row - about["yorigin"]) * DEPTH_UM == depth


def test_a_single_ascan_keeps_its_channels_in_a_tiff(tmp_path):
    result = Pipeline("spectra", denoise="none")(pixels := mirror())
    write_results(
        path := tmp_path / "a.tif",
        [Entry(Frame(pixels), result)] * 2,
        {},
        result.layout,
        False,
        None,
    )
    with tifffile.TiffFile(path) as file:
        labels, planes = file.imagej_metadata["Labels"], file.asarray()
        assert file.pages[0].shape == result["bscan"].shape == (256, 1)
    np.testing.assert_array_equal(planes[1, labels.index("bscan")], result["bscan"])


def test_depths_are_stored_without_a_lateral_scale_and_a_new_one_starts_a_part(tmp_path):
    pixels, entries = mirror(), []
    for n, depth_um in enumerate((DEPTH_UM, 2 * DEPTH_UM)):
        frame = Frame(pixels, Stamp("a", n, 10**18 + n))
        pipeline = Pipeline("spectra", denoise="none", depth_um=depth_um, depth_range=CROPS[0])
        entries.append(Entry(frame, pipeline(frame)))
    row = CROPS[0][0] + entries[0].result["bscan"].argmax()
    for name in ("a.zarr", "a.tif"):
        write_results(tmp_path / name, entries, {}, entries[0].result.layout, False, None)
    data = xarray.open_zarr(tmp_path / "a.zarr").load()
    assert "x" not in data.coords
    for end, tiff, step in (("", "a.tif", DEPTH_UM), ("_2", "a.part2.tif", 2 * DEPTH_UM)):
        assert float(data[f"bscan{end}"].squeeze().idxmax()) == row * step
        with tifffile.TiffFile(tmp_path / tiff) as file:
            assert (file.imagej_metadata["yunit"], file.imagej_metadata["unit"]) == ("um", "pixel")
            assert file.pages[0].resolution == pytest.approx((1, 1 / step))
