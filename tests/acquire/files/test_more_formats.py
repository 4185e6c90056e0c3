import struct
import tracemalloc
import warnings
from contextlib import suppress

import h5py
import numpy as np
import pydicom
import pytest
import scipy.io
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import real_frame, real_path

from fringeline import FringelineError
from fringeline.acquire.files import open_stack
from fringeline.acquire.options import ReadOptions

STACK = np.random.default_rng(0).integers(0, 4096, (5, 20, 30), dtype=np.uint16)
LAST = np.moveaxis(STACK, 0, -1)


def read(path, **options):
    return np.array(list(open_stack(path, ReadOptions(**options))))


def hdf5(path):
    with h5py.File(path, "w") as file:
        file["entry/data/data"], file["entry/dark"], file["time"] = STACK, STACK[0], range(5)


def matlab_73(path, array=LAST):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["frames"] = array.T
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def dicom(path):
    data = pydicom.Dataset()
    data.SOPClassUID = pydicom.uid.OphthalmicTomographyImageStorage
    data.set_pixel_data(STACK, "MONOCHROME2", 12)
    data.save_as(path, enforce_file_format=True)


def holo(stated=5, order="<", tail=b'{"info": "' + b"x" * 3000 + b'"}'):
    header = struct.pack("<4sHHIIIQBB34x", b"HOLO", 7, 16, 30, 20, stated, 0, order == ">", 0)
    return lambda path: path.write_bytes(header + STACK.astype(f"{order}u2").tobytes() + tail)


FILES = {
    "nexus.h5": (hdf5, {}),
    "old.mat": (lambda path: scipy.io.savemat(path, {"frames": LAST, "fps": 40}), {}),
    "python.mat": (lambda path: scipy.io.savemat(path, {"x": STACK}), {"frame_axis": "first"}),
    "new.MAT": (matlab_73, {}),
    "scan.dcm": (dicom, {}),
    "a.holo": (holo(), {}),
    "stale.holo": (holo(stated=2, order=">"), {}),
    "crashed.holo": (holo(stated=900, tail=b"half a frame"), {}),
    "a.raw": (STACK.astype(">u2").tofile, {"shape": (20, 30), "dtype": ">u2"}),
    "last.npy": (lambda path: np.save(path, LAST), {"frame_axis": "last"}),
    "a.npz": (lambda path: np.savez_compressed(path, STACK), {}),
    "pages.tif": (lambda path: tifffile.imwrite(path, STACK, compression="zlib"), {}),
    "huge.tif": (
        lambda path: tifffile.imwrite(
            path, STACK, imagej=True, truncate=True, metadata={"axes": "ZYX"}
        ),
        {},
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_stacks_as_programs_save_them(name, tmp_path):
    save, options = FILES[name]
    save(tmp_path / name)
    np.testing.assert_array_equal(read(tmp_path / name, **options), STACK)


@pytest.mark.parametrize(
    ("name", "option"),
    [("python.mat", "--frame-axis"), ("last.npy", "--frame-axis"), ("a.raw", "--shape")],
)
def test_an_ambiguous_file_names_the_option(name, option, tmp_path):
    FILES[name][0](tmp_path / name)
    with pytest.raises(FringelineError, match=option):
        read(tmp_path / name)


def test_a_complex_field_from_matlab_7_3(tmp_path):
    pairs = np.rec.fromarrays([1.0 * STACK[0], 1.0 * STACK[1]], names="real,imag")
    matlab_73(tmp_path / "a.mat", pairs)
    np.testing.assert_array_equal(read(tmp_path / "a.mat")[0], STACK[0] + 1j * STACK[1])


def test_the_real_headerless_scan_equals_its_png():
    options = {"shape": (1272, 1024), "dtype": "uint8", "transpose": True}
    scan = read(real_path("oct/skin/thumb_relaxed_276.bin"), **options)[0]
    np.testing.assert_array_equal(scan, real_frame("oct/skin/thumb_relaxed_276.png"))


FUZZED = {
    name: files for name, files in FILES.items() if name[0] not in "pcs" or name[1] in "ac"
} | {
    f"a.{suffix}": (lambda path: Image.fromarray(STACK[0].astype("u1")).save(path), {})
    for suffix in ("png", "jpg", "bmp")
}


@pytest.mark.parametrize("name", FUZZED)
@settings(max_examples=25)
@given(at=st.integers(0, 700), junk=st.binary(min_size=1, max_size=12), keep=st.integers(0, 30_000))
def test_spoiled_files_give_frames_or_a_clear_error_in_little_memory(
    name, at, junk, keep, tmp_path
):
    (save, options), path = FUZZED[name], tmp_path / name
    path.unlink(missing_ok=True)
    save(path)
    data = path.read_bytes()
    path.write_bytes((data[:at] + junk + data[at + len(junk) :])[: keep or None])
    tracemalloc.start()
    try:
        with suppress(FringelineError), warnings.catch_warnings(action="ignore"):
            assert next(iter(open_stack(path, ReadOptions(**options)))).ndim == 2
        assert tracemalloc.get_traced_memory()[1] < 300e6  # the largest legal frame
    finally:
        tracemalloc.stop()
