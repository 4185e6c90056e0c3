"""Pictures and movies, read back pixel by pixel."""

import tracemalloc

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import colormaps
from PIL import Image
from scipy import ndimage
from support import bump, inline, real_path

from fringeline import FringelineError, Result, Stamp
from fringeline.common.layout import Flag, Layout, Output
from fringeline.store.canvas import Extent, scale_bar, ticks
from fringeline.store.colours import Range
from fringeline.store.movie import frame_rate
from fringeline.store.pictures import Look, write_pictures

LAYOUT = Layout(
    measured=("height",),
    outputs=(
        Output(name="height", unit="nm"),
        Output(name="angle", unit="rad", cyclic=True),
        Output(name="light", unit="grey", fill=0),
    ),
    flags=(Flag(name="dark", text="No light", blank=True),),
)
INSIDE = 120, 270  # a row and a column of the image in all these pictures


def result(image, n=0, time_ns=0, flags=(), info=None, **arrays):
    arrays = {"height": np.float32(image), **arrays}
    return Result(arrays, set(flags), info or {}, stamp=Stamp("a", n, time_ns), layout=LAYOUT)


def drawn(folder, one, **look):
    write_pictures(folder / "a.png", [one], LAYOUT, Look(**look))
    return pixels(folder / "a.png")


def pixels(path):
    with Image.open(path) as picture:
        return np.asarray(picture).astype(int)


def colour(name, share):
    return np.array(colormaps[name](float(share), bytes=True)[:3], int)


def largest_patch(picture, rgb):
    """Return the height and the width of the largest area of one colour."""
    labels = ndimage.label((picture == rgb).all(-1))[0]
    box = ndimage.find_objects(labels)[np.bincount(labels.flat)[1:].argmax()]
    return tuple(side.stop - side.start for side in box)


def test_the_scale_bar_measures_an_image_of_true_aspect(tmp_path):
    picture = drawn(tmp_path, result(np.zeros((50, 200)), info={"pixel_um": (8, 4)}), limits=(0, 1))
    height, width = largest_patch(picture, colour("viridis", 0))
    assert width / height == pytest.approx(800 / 400, rel=0.01)
    assert largest_patch(picture[height + 35 :], 0)[1] == pytest.approx(width * 200 / 800, abs=1)


@pytest.mark.parametrize(
    ("pitch", "physical", "label"),
    [(0.01, True, "200 nm"), (2, True, "50 µm"), (40, True, "1 mm"), (4, False, "100 px")],
)
def test_scale_bars_have_round_lengths_in_fitting_units(pitch, physical, label):
    assert scale_bar(Extent((10, 100), (1, pitch), physical))[1] == label


def test_doubtful_pixels_are_veiled_and_do_not_set_the_range(tmp_path):
    image, confidence = np.repeat([[0, 1, 1000, np.nan]], 2, 0), np.array([[1, 0.51, 0.5, 0]] * 2)
    row = drawn(tmp_path, result(image, confidence=confidence))[INSIDE[0], 79:528:128]
    top = colour("viridis", 1)
    np.testing.assert_allclose(row, [colour("viridis", 0), top, top / 4 + 85, [0, 0, 0]], atol=1)


def test_colours_follow_the_declarations(tmp_path):
    flat = np.ones((8, 8))
    one = result(flat, angle=flat * np.pi / 2, light=flat * 3, own=flat[:4] * 3j, line=flat[0])
    for look, expected in (
        ({"array": "angle"}, colour("twilight", 0.75)),
        ({"array": "light", "limits": (0, 4)}, colour("gray", 0.75)),
        ({"array": "own", "limits": (0, 4)}, colour("viridis", 0.75)),
    ):
        np.testing.assert_allclose(drawn(tmp_path, one, **look)[INSIDE], expected, atol=4)
    for name, message in (("line", "one axis"), ("none", "They have height, angle")):
        with pytest.raises(FringelineError, match=message):
            drawn(tmp_path, one, array=name)


@given(st.lists(st.floats(width=32), min_size=1, max_size=5))
def test_any_values_give_a_range_with_ticks_that_say_their_values(values):
    (found := Range()).add(np.array([values], np.float32), None)
    low, high = found.limits()
    labels = ticks((low, high))
    assert len(labels) >= 2
    assert [float(text) for text in labels.values()] == pytest.approx(
        list(labels), abs=(high - low) / 200
    )


def test_a_movie_has_one_range_and_the_real_rate_through_sizes_and_blank_frames(tmp_path):
    images = np.zeros((60, 80)), np.ones((60, 80)), np.full((1, 1), np.nan), np.full((31, 33), 2)
    results = [result(each, n, 10**18 + n * 80_000_000) for n, each in enumerate(images)]
    results[2].flags, results[3].info = {"dark"}, {"alarms": ("$\\bad{\n" * 50,)}
    write_pictures(tmp_path / "a.mp4", results, LAYOUT, Look())
    with av.open(tmp_path / "a.mp4") as movie:
        assert movie.streams.video[0].average_rate == 12.5
        frames = [frame.to_ndarray(format="rgb24").astype(int) for frame in movie.decode(video=0)]
    expected = [colour("viridis", 0), colour("viridis", 0.5), [0, 0, 0], colour("viridis", 1)]
    np.testing.assert_allclose([frame[INSIDE] for frame in frames], expected, atol=6)
    warned = [(frame[-30:, :, 0] - frame[-30:, :, 2]).max() > 60 for frame in frames]
    assert warned == [False, False, True, True]


@pytest.mark.parametrize(
    ("times_ms", "rate"),
    [([1, 21, 41, 9000, 9020], 50), ([1, 2, 3], 25), ([1, 60_001], 25), ([0, 0], 25), ([5, 5], 25)],
)
def test_only_a_known_and_watchable_rate_is_used(times_ms, rate):
    assert frame_rate([time * 10**6 for time in times_ms]) == rate


def test_a_movies_frames_do_not_wait_in_memory(tmp_path):
    write_pictures(tmp_path / "a.mp4", [result([[1]])], LAYOUT, Look())  # loads the libraries
    tracemalloc.start()
    try:
        frames = (result(np.full((200, 512), n), n) for n in range(60))
        write_pictures(tmp_path / "b.mp4", frames, LAYOUT, Look())
        assert tracemalloc.get_traced_memory()[1] < 15 * 200 * 512 * 4
    finally:
        tracemalloc.stop()


def test_several_frames_give_a_series_that_is_replaced_only_as_a_whole(tmp_path):
    def run(count, *more):
        np.save(tmp_path / "in.npy", [bump((32, 32), 1 + n / 2) for n in range(count)])
        words = "process", "phase", "in.npy", "--denoise", "none", "-o", "a.png", *more
        return inline(*words, cwd=tmp_path), sorted(p.name for p in tmp_path.glob("*.png"))

    (tmp_path / "a.framed.png").touch()
    three = ["a.frame0000.png", "a.frame0001.png", "a.frame0002.png", "a.framed.png"]
    done, names = run(3, "--limits", "-1", "2.5")
    assert names == three
    assert "a.frame0000.png ... a.frame0002.png" in done.stdout
    for more, message in (
        ((), "a.frame000"),
        (("--overwrite", "--array", "nothing"), "no array nothing"),
        (("--overwrite", "--limits", "2", "2"), "lower one first"),
        (("--overwrite", "--limits", "0", "nan"), "finite"),
    ):
        done, names = run(1, *more)
        assert (done.returncode, message in done.stderr, names) == (1, True, three), done.stderr
    assert run(1, "--overwrite")[1] == ["a.framed.png", "a.png"]
    assert run(2, "--overwrite")[1] == [*three[:2], "a.framed.png"]
    refused = inline("process", "phase", "in.npy", "-o", "b.npz", "--array", "x", cwd=tmp_path)
    assert "are for pictures" in refused.stderr


def test_a_real_b_scan_is_grey(tmp_path):
    scan = real_path("oct/phantom/thin_rel_001.png")
    inline("process", "oct", scan, "--denoise", "none", "-o", tmp_path / "a.png", check=True)
    picture = pixels(tmp_path / "a.png")[100:-200, 100:-300]
    assert np.ptp(picture, axis=-1).max() == 0
    assert np.ptp(picture) > 200
