"""HDF5 and MATLAB files."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fringeline.acquire.files.layout import (
    MOST_COMPRESSION,
    Images,
    Layout,
    Sides,
    ambiguous,
    choose_array,
    is_image,
    lay_out,
)
from fringeline.acquire.options import ReadOptions
from fringeline.common.errors import FringelineError

_NUMERIC = {
    "double",
    "single",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}


def _matlab_layout(shape: Sides, dtype: np.dtype, options: ReadOptions) -> Layout:
    """MATLAB stacks frames last; a file that Python wrote may have them first."""
    if len(shape) > 3 and (shape[2] == 1 or options.frame_axis):
        return lay_out(shape, dtype, options.frame_axis or "last")
    if len(shape) == 4 and is_image(shape[:2]) and not _has_colours_last(shape):
        if is_image(shape[2:]) or (shape[2] == 3 and dtype == np.uint8):
            raise ambiguous(shape)
        return lay_out(shape, dtype, "last")
    if options.frame_axis or len(shape) != 3 or (shape[2] == 3 and dtype == np.uint8):
        return lay_out(shape, dtype, options.frame_axis)
    if shape[0] < min(shape[1:]) and (shape[0] < 16 or shape[1] == shape[2]):
        raise ambiguous(shape)
    return lay_out(shape, dtype, "last")


def _has_colours_last(shape: Sides) -> bool:
    return shape[-1] in (1, 3, 4) and is_image(shape[1:3])


class _Reversed:
    """A MATLAB 7.3 data set, whose axes HDF5 lists backwards."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __getitem__(self, where: tuple[Any, ...]) -> np.ndarray:
        values = self._dataset[(..., *where[::-1])].T
        return values["real"] + 1j * values["imag"] if values.dtype.names else values


def hdf5(path: Path, options: ReadOptions, from_matlab: bool = False) -> Images:
    import h5py

    arrays = {}

    def note(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.shape and not name.startswith("#"):
            paired = from_matlab and item.dtype.names == ("real", "imag")
            shape = item.shape[::-1] if from_matlab else item.shape
            arrays[name] = shape, np.dtype(complex) if paired else item.dtype

    with h5py.File(path, "r") as file:
        file.visititems(note)
        name = choose_array(arrays, options.key)
        if math.prod(file[name].chunks or ()) * file[name].dtype.itemsize > 1 << 30:
            raise FringelineError("Its chunks are over 1 GiB each; save it in smaller ones.")
    layout = (
        _matlab_layout(*arrays[name], options)
        if from_matlab
        else lay_out(*arrays[name], options.frame_axis)
    )

    def read(indexes: Sequence[int]) -> Iterator[np.ndarray]:
        with h5py.File(path, "r") as file:
            array = _Reversed(file[name]) if from_matlab else file[name]
            yield from (layout.take(array, index) for index in indexes)

    return Images(layout.count, read)


def matlab(path: Path, options: ReadOptions) -> Images:
    """Before version 7.3 an array can only be read whole."""
    from scipy import io

    with path.open("rb") as file:
        version = io.matlab.matfile_version(file)[0]
    if version == 0:
        raise FringelineError("It is damaged, or from before MATLAB 5. Save it with -v7 or -v7.3.")
    if version == 2:
        return hdf5(path, options, from_matlab=True)
    listed = io.whosmat(path)
    arrays = {
        name: (shape, np.dtype(kind if kind in _NUMERIC else object))
        for name, shape, kind in listed
    }
    name = choose_array(arrays, options.key)
    layout = _matlab_layout(*arrays[name], options)
    if math.prod(arrays[name][0]) > MOST_COMPRESSION * path.stat().st_size:
        raise FringelineError("It is cut short or damaged.")

    def read(indexes: Sequence[int]) -> Iterator[np.ndarray]:
        array = io.loadmat(path, variable_names=[name])[name]
        if array.dtype.kind != "c":  # MATLAB stores whole-numbered doubles in a smaller type
            array = array.astype(arrays[name][1], copy=False)
        yield from (layout.take(array, index) for index in indexes)

    return Images(layout.count, read)
