"""Pixel formats that no simulated camera sends, against the libraries' own tables and decoders."""

import numpy as np
import pytest
from harvesters.util import pfnc

from fringeline import FringelineError
from fringeline.acquire.cameras.pixels import FORMATS, Layout, decode

CODES = {f"{form.colours}{form.bits}{form.packing}": code for code, form in FORMATS.items()}
pytestmark = pytest.mark.filterwarnings("ignore:builtin type .* has no __module__")


def test_every_code_is_the_standards():
    standard = pfnc.dict_by_names | {"Mono14p": 0x010E0104}  # newer than harvesters' table
    assert {name: standard[name] for name in CODES} == CODES


@pytest.mark.parametrize("name", ["Mono10p", "Mono12p", "Mono12Packed"])
def test_packed_pixels_are_what_pylon_makes_of_them(name, rng):
    from pypylon import pylon

    if not hasattr(pylon.PylonImage, "AttachBytesObject"):
        pytest.skip("this pypylon cannot convert a buffer that it did not grab")
    data = rng.bytes(6 * 16 * (CODES[name] >> 16 & 0xFF) // 8)
    image, converter = pylon.PylonImage(), pylon.ImageFormatConverter()
    image.AttachBytesObject(data, CODES[name], 16, 6, 0)
    converter.OutputPixelFormat = pylon.PixelType_Mono16
    converter.OutputBitAlignment.Value = "LsbAligned"
    expected = converter.Convert(image).GetArray()
    np.testing.assert_array_equal(decode(data, Layout(CODES[name], 6, 16), None), expected)


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_a_bit_stream_runs_on_over_rows_of_any_length(bits, rng):
    counts = rng.integers(0, 1 << bits, (3, 7))
    data = np.packbits(counts[..., None] >> np.arange(bits) & 1, bitorder="little").tobytes()
    layout = Layout(CODES[f"Mono{bits}p"], 3, 7)
    np.testing.assert_array_equal(decode(data, layout, None), counts)
    assert decode(data[:-1], layout, None) is None


def test_ten_bits_packed_keep_their_low_bits_in_the_middle_byte():
    pixels = decode(bytes([0xFF, 0x21, 0x01]), Layout(CODES["Mono10Packed"], 1, 2), None)
    assert pixels.tolist() == [[0b11_1111_1101, 0b110]]


@pytest.mark.parametrize("order", "<>")
def test_padding_and_byte_order_are_heeded(order, rng):
    counts = rng.integers(0, 65536, (4, 5, 3))
    rows = b"".join(row.astype(f"{order}u2").tobytes() + b"pad" for row in counts)
    pixels = decode(rows, Layout(CODES["BGR16"], 4, 5, 3, order == ">"), None)
    np.testing.assert_array_equal(pixels, counts[..., ::-1])


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("BayerRG8", [[1, 2], [2, 3]]),
        ("BayerGR8", [[2, 1], [3, 2]]),
        ("BayerGB8", [[2, 3], [1, 2]]),
        ("BayerBG8", [[3, 2], [2, 1]]),
    ],
)
def test_a_mosaic_gives_each_colours_own_pixels_and_never_passes_for_grey(name, cell):
    data, layout = np.tile(np.uint8(cell), (3, 4))[:5, :7].tobytes(), Layout(CODES[name], 5, 7)
    np.testing.assert_array_equal(decode(data, layout, 0), np.tile([1, 2, 3], (2, 3, 1)))
    with pytest.raises(FringelineError, match=r"Bayer mosaic.*--channel"):
        decode(data, layout, None)


def test_another_format_is_refused_with_a_way_out():
    with pytest.raises(FringelineError, match="Set its PixelFormat to Mono8"):
        decode(bytes(64), Layout(pfnc.dict_by_names["YUV422_8"], 4, 4), 0)
