"""Names for the array types that cross module boundaries."""

import numpy as np
from numpy.typing import NDArray

Float = NDArray[np.float32]
Complex = NDArray[np.complex64]
Mask = NDArray[np.bool_]
Index = NDArray[np.int32]
Pitch = tuple[float, float]  # of the rows and of the columns
Shape = tuple[int, int]
LARGEST = 1e15  # larger values overflow float32 when squared


def round_up(shape: tuple[int, ...], multiple: int) -> Shape:
    """Return the smallest 2-D shape that holds `shape` and whose sides divide by `multiple`."""
    return -(-shape[0] // multiple) * multiple, -(-shape[1] // multiple) * multiple


def kernel_dtype(dtype: np.dtype) -> np.dtype:
    """Return the type in which compiled loops take a camera's frames of this type."""
    native = dtype.newbyteorder("=")
    return native if native in (np.uint8, np.uint16) else np.dtype(np.float32)
