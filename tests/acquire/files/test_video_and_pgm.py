import struct

import av
import numpy as np
import pytest

from fringeline import FringelineError
from fringeline.acquire.files import open_stack
from fringeline.acquire.options import ReadOptions

DEEP = np.random.default_rng(0).integers(0, 65536, (14, 22, 30), dtype=np.uint16)
GREY = (DEEP >> 8).astype(np.uint8)


def read(path, **options):
    stack = open_stack(path, ReadOptions(**options))
    frames = np.array(list(stack))
    assert len(frames) == len(stack)
    return frames


def film(path, frames, codec, stored, given=None, start=0):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, {"qmax": "2"} if codec == "mpeg4" else {})
        coder = stream.codec_context
        (coder.height, coder.width), coder.pix_fmt = frames[0].shape[:2], stored
        for number, pixels in enumerate(frames, start):
            try:
                frame = av.VideoFrame.from_ndarray(pixels, given or stored)
            except ValueError as error:
                if stored != "gray12le":
                    raise
                pytest.skip(f"this av cannot write the test's film: {error}")
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("name", "codec", "stored", "frames"),
    [
        ("a.avi", "rawvideo", "gray", GREY),
        ("a.AVI", "ffv1", "gray", GREY),
        ("a.avi", "ffv1", "gray16le", DEEP),
        ("a.mkv", "ffv1", "gray12le", DEEP >> 4),
        ("a.mov", "png", "gray16be", DEEP),
    ],
)
def test_lossless_video_keeps_its_values(name, codec, stored, frames, tmp_path):
    np.testing.assert_array_equal(read(film(tmp_path / name, frames, codec, stored)), frames)


def test_a_title_that_is_no_utf_8_does_not_matter(tmp_path):
    path = film(tmp_path / "a.avi", GREY, "rawvideo", "gray")
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"L\xb5\xe4f", 1))
    np.testing.assert_array_equal(read(path), GREY)


def test_grey_stored_as_colour_keeps_its_values(tmp_path):
    path = film(tmp_path / "a.avi", np.stack([GREY] * 3, -1), "rawvideo", "bgr24")
    np.testing.assert_array_equal(read(path), GREY)


def chunk(name, *contents):
    data = b"".join(contents)
    return name + struct.pack("<I", len(data)) + data


def test_an_avi_as_fiji_saves_it_with_a_palette_and_from_the_bottom_up(tmp_path):
    main = struct.pack("<14I", 40000, 0, 0, 0, 14, 0, 1, 0, 30, 22, 0, 0, 0, 0)
    stream = b"vidsDIB " + struct.pack("<12I", 0, 0, 0, 1, 25, 0, 14, 0, 0, 0, 0, 0)
    bitmap = struct.pack("<IiiHH6I", 40, 30, 22, 1, 8, 0, 0, 0, 0, 256, 0)
    palette = b"".join(bytes([n, n, n, 0]) for n in range(256))
    track = chunk(b"LIST", b"strl", chunk(b"strh", stream), chunk(b"strf", bitmap, palette))
    frames = (chunk(b"00db", np.pad(frame[::-1], ((0, 0), (0, 2))).tobytes()) for frame in GREY)
    header = chunk(b"LIST", b"hdrl", chunk(b"avih", main), track)
    content = chunk(b"RIFF", b"AVI ", header, chunk(b"LIST", b"movi", *frames))
    (tmp_path / "a.avi").write_bytes(content)
    np.testing.assert_array_equal(read(tmp_path / "a.avi"), GREY)


@pytest.mark.parametrize(
    ("name", "codec", "stored"),
    [
        ("a.mp4", "libx264", "yuv420p"),
        ("a.avi", "mpeg4", "yuv420p"),
        ("a.avi", "mjpeg", "yuvj420p"),
    ],
)
def test_lossy_video_spans_black_to_white(name, codec, stored, tmp_path):
    levels = np.linspace(0, 255, 18).astype(np.uint8)
    frames = [np.full((32, 48, 3), level) for level in levels]
    path = film(tmp_path / name, frames, codec, stored, "rgb24")
    np.testing.assert_allclose(read(path).mean((1, 2)), levels, atol=2)


def test_a_trimmed_mp4_is_counted_by_the_frames_that_it_shows(tmp_path):
    assert len(read(film(tmp_path / "a.mp4", GREY, "libx264", "yuv420p", "gray", -3))) == 11


def test_a_video_that_was_cut_gives_its_whole_frames_and_says_so(tmp_path, caplog):
    path = film(tmp_path / "a.avi", GREY, "rawvideo", "gray")
    data = path.read_bytes()
    path.write_bytes(data[: data.index(GREY[9, 5].tobytes())])
    np.testing.assert_array_equal(read(path), GREY[:9])
    assert "9 of the 14 frames" in caplog.text


def test_a_playlist_is_no_video(tmp_path, monkeypatch):
    film(tmp_path / "real.avi", GREY, "rawvideo", "gray")
    (tmp_path / "list.avi").write_text("ffconcat version 1.0\nfile real.avi\n")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FringelineError, match="no AVI, MP4"):
        read(tmp_path / "list.avi")


def test_a_video_past_the_size_limit_is_refused_unread(tmp_path):
    path = film(tmp_path / "a.avi", np.zeros((1, 2, 8200), np.uint8), "rawvideo", "gray")
    with pytest.raises(FringelineError, match="8192"):
        open_stack(path)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"P5 30 22 255\n" + GREY[0].tobytes(), GREY[0]),
        (b"P5\r\n30 22\r\n255\r\n" + GREY[0].tobytes(), GREY[0]),
        (b"P5\n# 12 bits\n30 22\n4095\n" + (DEEP[0] >> 4).astype(">u2").tobytes(), DEEP[0] >> 4),
        (b"P2\n3 2\n1023\n0 1 2\n1000 # bright\n4 5\n", [[0, 1, 2], [1000, 4, 5]]),
    ],
    ids=["8 bits", "Windows", "12 bits", "text"],
)
def test_pgm_keeps_its_counts(content, expected, tmp_path):
    (tmp_path / "a.pgm").write_bytes(content)
    np.testing.assert_array_equal(read(tmp_path / "a.pgm"), [expected])


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"P5 9000 9000 255\n", "8192"), (b"P5 9 9 255\nabc", "cut short"), (b"P6 ", "no grey PGM")],
)
def test_a_faulty_pgm_names_the_cause(content, message, tmp_path):
    (tmp_path / "a.pgm").write_bytes(content)
    with pytest.raises(FringelineError, match=message):
        read(tmp_path / "a.pgm")
