import numpy as np
import pytest
import tifffile
from matplotlib import colormaps
from PIL import Image

from fringeline import FringelineError
from fringeline.acquire.files import open_stack
from fringeline.acquire.options import ReadOptions

STACK = np.random.default_rng(0).integers(0, 256, (3, 20, 30), dtype=np.uint8)
GREY, DEEP = STACK[0], STACK.astype(np.uint16) * 200


def read(path, **options):
    stack = open_stack(path, ReadOptions(**options))
    frames = np.array(list(stack))
    assert len(frames) == len(stack)
    return frames


def picture(pixels, mode=None):
    return lambda path: Image.fromarray(pixels).convert(mode).save(path)


def tiff(pixels, **keywords):
    return lambda path: tifffile.imwrite(path, pixels, **{"photometric": "minisblack"} | keywords)


@pytest.mark.parametrize(
    ("name", "save", "expected"),
    [
        ("a.png", picture(GREY), STACK[:1]),
        ("Größe 光.PNG", picture(GREY, "RGBA"), STACK[:1]),
        ("palette.png", picture(255 - GREY, "P"), 255 - STACK[:1]),
        ("deep.png", picture(DEEP[0]), DEEP[:1]),
        ("red.bmp", picture(np.dstack([GREY, GREY // 8, 0 * GREY])), STACK[:1]),
        ("pages.tif", tiff(DEEP), DEEP),
        ("big-endian.TIFF", tiff(DEEP, byteorder=">"), DEEP),
        ("lzw.tif", tiff(DEEP, compression="lzw"), DEEP),
        ("fiji.tif", tiff(DEEP, imagej=True, metadata={"axes": "TYX"}), DEEP),
        ("rgb.tif", tiff(np.dstack([GREY] * 3), photometric="rgb"), STACK[:1]),
        ("planes.tif", tiff(np.stack([GREY] * 3), photometric="rgb"), STACK[:1]),
        ("a.npy", lambda path: np.save(path, DEEP), DEEP),
        ("columns.npy", lambda path: np.save(path, np.asfortranarray(DEEP)), DEEP),
        ("only.npz", lambda path: np.savez_compressed(path, x=DEEP, note="hi", t=[1, 2]), DEEP),
        ("data.npz", lambda path: np.savez(path, bg=GREY, data=DEEP), DEEP),
    ],
)
def test_files_as_people_save_them(name, save, expected, tmp_path):
    save(tmp_path / name)
    np.testing.assert_array_equal(read(tmp_path / name), expected)


def test_a_folder_is_one_stack_in_natural_order(tmp_path):
    for name, frame in zip(("f1.png", "F2.png", "f10.png"), STACK, strict=True):
        picture(frame)(tmp_path / name)
    (tmp_path / "._f1.png").write_bytes(b"left by macOS")
    (tmp_path / "notes.txt").write_text("exposure 3 ms")
    np.testing.assert_array_equal(read(tmp_path), STACK)


def test_several_images_are_listed_and_one_can_be_named(tmp_path):
    np.savez(tmp_path / "a.npz", before=GREY, after=STACK[1])
    with pytest.raises(FringelineError, match=r"before \(20, 30\), after \(20, 30\).*--key"):
        read(tmp_path / "a.npz")
    np.testing.assert_array_equal(read(tmp_path / "a.npz", key="after"), STACK[1:2])


@pytest.mark.parametrize("colours", ["jet", "viridis", "hsv"])
def test_a_colour_mapped_picture_is_not_taken_for_a_measurement(colours, tmp_path):
    coloured = colormaps[colours](GREY, bytes=True)
    picture(coloured)(tmp_path / "a.png")
    with pytest.raises(FringelineError, match="--channel"):
        read(tmp_path / "a.png")
    np.testing.assert_array_equal(read(tmp_path / "a.png", channel=1)[0], coloured[..., 1])


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.full((8, 8), None))
    with pytest.raises(FringelineError, match="numbers, not object"):
        read(tmp_path / "a.npy")


@pytest.mark.parametrize(
    ("name", "save"),
    [("a.png", picture(GREY)), ("a.tif", tiff(DEEP)), ("a.npy", lambda path: np.save(path, DEEP))],
)
def test_a_file_cut_short_is_named(name, save, tmp_path):
    path = tmp_path / name
    save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(FringelineError, match=name):
        read(path)


def test_tiff_channels_and_thumbnails_are_not_frames(tmp_path):
    both = np.stack([DEEP, DEEP // 2], 1)
    tifffile.imwrite(tmp_path / "a.tif", both, imagej=True, metadata={"axes": "TCYX"})
    with pytest.raises(FringelineError, match="2 channels; pick one with --channel"):
        read(tmp_path / "a.tif")
    np.testing.assert_array_equal(read(tmp_path / "a.tif", channel=1), DEEP // 2)
    with tifffile.TiffWriter(tmp_path / "b.tif") as file:
        file.write(GREY)
        file.write(GREY[::2, ::2], subfiletype=1)
    np.testing.assert_array_equal(read(tmp_path / "b.tif"), STACK[:1])


def test_a_tiff_palette_holds_the_values_except_in_fiji(tmp_path):
    order = np.random.default_rng(1).permutation(256)
    table, indexes = np.tile(257 * order, (3, 1)).astype(np.uint16), np.argsort(order)[GREY]
    tifffile.imwrite(tmp_path / "a.tif", indexes.astype(np.uint8), colormap=table)
    tifffile.imwrite(tmp_path / "fiji.tif", GREY, colormap=table, imagej=True)
    tifffile.imwrite(tmp_path / "short.tif", indexes.astype(np.uint8), colormap=table // 257)
    for name in ("a.tif", "fiji.tif", "short.tif"):
        np.testing.assert_array_equal(read(tmp_path / name), [GREY])
    plain = np.tile(np.arange(65536, dtype=np.uint16), (3, 1))
    tifffile.imwrite(tmp_path / "deep.tif", DEEP[0], colormap=plain)
    np.testing.assert_array_equal(read(tmp_path / "deep.tif"), DEEP[:1])


@pytest.mark.parametrize(
    "frames", [[GREY // 2 + n for n in range(3)], [GREY * gain for gain in (0.1, 0.3, 0.6)]]
)
def test_three_planes_in_an_array_may_be_frames(frames, tmp_path):
    frames = np.array(frames)
    np.save(tmp_path / "a.npy", np.moveaxis(frames, 0, 2))
    with pytest.raises(FringelineError, match="frames or colours"):
        read(tmp_path / "a.npy")
    np.testing.assert_array_equal(read(tmp_path / "a.npy", frame_axis="last"), frames)
    np.testing.assert_array_equal(read(tmp_path / "a.npy", channel=1), frames[1:2])
