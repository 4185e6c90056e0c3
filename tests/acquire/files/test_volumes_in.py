"""Arrays of several volumes, and raw files with a header."""

import tempfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import savemat

from fringeline import FringelineError
from fringeline.acquire.files import open_stack
from fringeline.acquire.options import ReadOptions


def read(path, **options):
    return np.array(list(open_stack(path, ReadOptions(**options))))


def counting(*shape, dtype="f4"):
    return np.arange(np.prod(shape)).reshape(shape).astype(dtype)


def save_hdf5(path, array, **keywords):
    with h5py.File(path, "w", **keywords) as file:
        file["data"] = array


def save_matlab_73(path, array):
    save_hdf5(path, array.T, userblock_size=512)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


SAVERS = {
    "a.npy": np.save,
    "by_column.npy": lambda path, array: np.save(path, np.asfortranarray(array)),
    "a.npz": np.savez_compressed,
    "a.h5": save_hdf5,
    "a.mat": lambda path, array: savemat(path, {"scan": array}),
    "new.mat": save_matlab_73,
    "a.tif": lambda path, array: tifffile.imwrite(path, array, photometric="minisblack"),
}


@pytest.mark.parametrize("name", SAVERS)
def test_volumes_are_one_stream_in_order(tmp_path, name):
    SAVERS[name](tmp_path / name, volumes := counting(2, 5, 20, 24))
    np.testing.assert_array_equal(read(tmp_path / name), volumes.reshape(10, 20, 24))


@pytest.mark.parametrize("name", ["a.mat", "new.mat"])
@pytest.mark.parametrize("count", [2, 3])
def test_matlab_counts_volumes_last(tmp_path, name, count):
    volumes = counting(count, 5, 20, 24)
    SAVERS[name](tmp_path / name, volumes.transpose(2, 3, 1, 0))
    np.testing.assert_array_equal(read(tmp_path / name), volumes.reshape(-1, 20, 24))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.tuples(*[st.integers(1, 4)] * 2, *[st.integers(5, 20)] * 2))
def test_frame_axis_settles_any_shape(shape):
    volumes = counting(*shape)
    with tempfile.TemporaryDirectory() as folder:
        for end, array in ("first", volumes), ("last", volumes.transpose(2, 3, 1, 0)):
            np.save(path := Path(folder, "a.npy"), array)
            frames = read(path, frame_axis=end)
            np.testing.assert_array_equal(frames, volumes.reshape(-1, *shape[2:]))


@pytest.mark.parametrize(
    ("name", "shape", "said"),
    [
        ("a.npy", (32, 32, 8, 2), "--frame-axis"),
        ("a.npy", (48, 40, 20, 18), "--frame-axis"),
        ("a.npy", (2, 32, 32, 6), "--frame-axis"),
        ("a.npy", (5, 3, 32, 32), "B-scans or colours"),
        ("a.npy", (2, 2, 2, 32, 32), "more than one stack"),
        ("a.tif", (2, 2, 2, 32, 32), "more than one stack"),
        ("a.mat", (20, 20, 20, 20), "--frame-axis"),
        ("a.mat", (32, 32, 3, 5), "--frame-axis"),
    ],
)
def test_a_doubtful_shape_gets_a_message(tmp_path, name, shape, said):
    SAVERS[name](tmp_path / name, counting(*shape, dtype="u1"))
    with pytest.raises(FringelineError, match=said):
        read(tmp_path / name)


def test_a_header_is_skipped(tmp_path):
    frames, options = counting(3, 4, 6, dtype="<u2"), {"shape": (4, 6), "dtype": "<u2"}
    (path := tmp_path / "a.raw").write_bytes(b"x" * 13 + frames.tobytes())
    np.testing.assert_array_equal(read(path, header_bytes=13, **options), frames)
    for header, said in (0, "13 bytes over"), (12, "after the header"), (157, "only 157 bytes"):
        with pytest.raises(FringelineError, match=f"{said}.* --header-bytes"):
            read(path, header_bytes=header, **options)
