import json

import numpy as np
import pydicom
import pytest
import tifffile
from support import inline

from fringeline.acquire.files import open_sources, open_stack
from fringeline.acquire.options import ReadOptions

STACK = np.random.default_rng(0).integers(0, 256, (3, 40, 48), dtype=np.uint8)


def item(**elements):
    dataset = pydicom.Dataset()
    dataset.update(elements)
    return dataset


def save(path, pixels=STACK, colours="MONOCHROME2", syntax=None, **elements):
    data = item(SOPClassUID=pydicom.uid.OphthalmicTomographyImageStorage)
    data.set_pixel_data(pixels, colours, 8)
    data.update(elements)
    data.file_meta.TransferSyntaxUID = syntax or data.file_meta.TransferSyntaxUID
    data.save_as(path, enforce_file_format=True)
    return path


def rescaling(slope):
    return item(PixelValueTransformationSequence=[item(RescaleSlope=slope, RescaleIntercept=-5)])


def test_a_deflated_file(tmp_path):
    path = save(tmp_path / "a.dcm", syntax=pydicom.uid.DeflatedExplicitVRLittleEndian)
    np.testing.assert_array_equal(list(open_stack(path)), STACK)


def test_a_palette_holds_the_values(tmp_path):
    table, elements = np.random.default_rng(1).permutation(256).astype("<u2") * 257, {}
    for colour in ("Red", "Green", "Blue"):
        elements[f"{colour}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        elements[f"{colour}PaletteColorLookupTableData"] = table.tobytes()
    path = save(tmp_path / "a.dcm", colours="PALETTE COLOR", **elements)
    np.testing.assert_array_equal(list(open_stack(path)), table[STACK])


@pytest.mark.parametrize(
    ("elements", "slopes"),
    [
        ({"RescaleSlope": 2, "RescaleIntercept": -5}, [2, 2, 2]),
        ({"SharedFunctionalGroupsSequence": [rescaling(2)]}, [2, 2, 2]),
        ({"PerFrameFunctionalGroupsSequence": [rescaling(n) for n in (1, 2, 3)]}, [1, 2, 3]),
    ],
)
def test_rescaling_is_applied_wherever_it_is_stated(elements, slopes, tmp_path):
    frames = list(open_stack(save(tmp_path / "a.dcm", **elements)))
    np.testing.assert_array_equal(frames, STACK * np.reshape(slopes, (3, 1, 1)) - 5)


@pytest.mark.parametrize(
    ("stated", "transpose", "expected"),
    [([0.0039, 0.012], False, (3.9, 12)), ([1, 2], True, (2000, 1000)), ([0, 0], False, None)],
)
def test_pixel_spacing_is_in_um_on_the_frames_axes(stated, transpose, expected, tmp_path):
    path = save(tmp_path / "a.dcm", PixelSpacing=stated)
    origins = open_stack(path, ReadOptions(transpose=transpose)).origins()
    assert [origin.pixel_um for origin in origins] == [expected] * 3


def test_pixel_spacing_reaches_the_exports_unless_the_user_gives_one(tmp_path):
    measures = item(PixelMeasuresSequence=[item(PixelSpacing=[0.004, 0.012])])
    save(tmp_path / "a.dcm", SharedFunctionalGroupsSequence=[measures])
    for arguments in (
        ("a.dcm", "-o", "a.zarr"),
        ("a.zarr", "-o", "replayed.tif"),
        ("a.dcm", "-o", "given.npz", "--pixel-um", 7, "--depth-um", 2),
    ):
        inline("process", "oct", *arguments, "--denoise", "none", cwd=tmp_path, check=True)
    with tifffile.TiffFile(tmp_path / "replayed.tif") as file:
        assert file.pages[0].resolution == pytest.approx((1 / 12, 1 / 4))
    with np.load(tmp_path / "given.npz") as saved:
        assert json.loads(str(saved["metadata"]))["frames"][0]["info"]["pixel_um"] == [2, 7]


def values(stack):
    return [int(frame[0, 0]) for frame in stack]


def slices(folder, *files):
    """DICOM files that are filled with their place in `files`."""
    for value, (name, series, number) in enumerate(files):
        save(
            folder / f"{name}.dcm",
            np.full((6, 8), value, np.uint8),
            SeriesInstanceUID=f"1.2.{99 - series}",
            SeriesNumber=series,
            InstanceNumber=number,
        )


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ([("fe3a", 1, 0), ("0b1c", 1, 2), ("a77", 1, 10)], [[0, 1, 2]]),
        ([("i4", 2, 1), ("i2", 2, 2), ("i3", 11, 1), ("i1", 11, 2)], [[0, 1], [2, 3]]),
        ([("i3", 3, 1), ("i1", 1, 2), ("i2", 2, 3)], [[0, 1, 2]]),
        ([("i1", 1, 2), ("i2", 1, None), ("i10", 1, 1)], [[0, 1, 2]]),
        ([("i1", 1, 1), ("i2", 1, 2), ("i3", 1, 1), ("i4", 1, 2)], [[0, 1, 2, 3]]),
    ],
    ids=["any names", "two series", "a series each", "number missing", "numbers repeated"],
)
def test_dicom_slices_follow_their_instance_numbers(files, expected, tmp_path):
    slices(tmp_path, *files)
    for paths in ([tmp_path], sorted(tmp_path.iterdir())):
        assert list(map(values, open_sources(paths))) == expected
        (last,) = open_sources(paths, ReadOptions(position=len(expected) - 1))
        assert values(last) == expected[-1]


def test_a_folder_of_multi_frame_dicom_files_follows_them_too(tmp_path):
    for name, number in (("b", 1), ("a", 2)):
        pixels = np.ones((2, 6, 8), np.uint8) * np.uint8([[[0]], [[1]]]) + 10 * number
        save(tmp_path / f"{name}.dcm", pixels, InstanceNumber=number)
    assert values(open_stack(tmp_path)) == [10, 11, 20, 21]
