"""A raw frame at the size at which a viewer shows it, with its histogram."""

import math
from functools import lru_cache
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from fringeline.common.arrays import Float

CAMERA_IMAGE = "camera_image"  # the picture's name, and the key of its description in `info`
MOST_SIDE = 2048
_BINS = 64
_SAMPLED = 40_000  # pixels, for the histogram


class Viewport(BaseModel):
    """The part of a frame that is wanted, and the most pixels that it may have along a side."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    side: Annotated[int, Field(ge=1, le=MOST_SIDE)] = 512
    box: tuple[float, float, float, float] | None = None  # left, top, width, height
    asker: Annotated[str, Field(max_length=32)] = ""  # comes back, since all viewers get the image


def camera_image(
    frame: np.ndarray, view: Viewport, saturated: float, level: float | None = None
) -> tuple[Float, dict[str, Any]]:
    """Shrink a part of a frame by a whole factor along each axis.

    Parameters
    ----------
    frame : (rows, columns) array
        A complex one gives its magnitude.
    view
        What is wanted of it.
    saturated
        The share of its pixels that are clipped, which are its brightest.
    level
        The value from which they are, if the user has given it.

    Returns
    -------
    image : float32 array
        The means of blocks, and infinity for each that has a clipped pixel.
    about : dict
        The `box` that it covers and the `frame`'s shape, the view's `asker`, and the whole
        frame's `brightest` value and `histogram` over its `range`.
    """
    frame = np.atleast_2d(np.abs(frame) if frame.dtype.kind == "c" else frame)
    left, top, width, height = view.box or (0, 0, *frame.shape[::-1])
    rows, down = _span(top, height, len(frame), view.side)
    columns, across = _span(left, width, frame.shape[1], view.side)
    part = frame[rows, columns]
    strips = part.reshape(-1, down, part.shape[1])
    with np.errstate(all="ignore"):
        image = strips.mean(1, np.float32).reshape(len(strips), -1, across).mean(2)
    image[np.isinf(image)] = np.nan
    sample = frame.flat[_scattered(frame.size)].astype(float)
    sample = sample[np.isfinite(sample)] if np.isfinite(sample).any() else np.zeros(1)
    brightest = float(np.nan_to_num(np.fmax.reduce(frame, None)))
    if saturated > 0:
        if not level and saturated * sample.size > _BINS:  # less a dark level, they differ
            level = float(np.quantile(sample, 1 - 0.8 * saturated, method="higher"))
        level = level or brightest
        image[strips.max(1).reshape(len(strips), -1, across).max(2) >= level] = np.inf
    low, high = min(sample.min(), 0), sample.max()
    if frame.dtype.kind in "uib":  # up to a full scale, with as many grey levels in each bin
        high = low + max(1 << int(high - low).bit_length(), _BINS)
    counts, edges = np.histogram(sample, _BINS, (low, high))
    return image, {
        "box": [columns.start, rows.start, part.shape[1], len(part)],
        "frame": frame.shape,
        "asker": view.asker,
        "brightest": brightest,
        "histogram": (counts / sample.size).round(6).tolist(),
        "range": edges[[0, -1]].tolist(),
    }


@lru_cache(2)
def _scattered(size: int) -> np.ndarray:
    """Return the pixels to sample. Even steps could fall in with fringes or a mosaic."""
    return np.sort(np.random.default_rng(0).choice(size, min(size, _SAMPLED), replace=False))


def _span(start: float, length: float, size: int, most: int) -> tuple[slice, int]:
    first = min(max(math.floor(start), 0), size - 1)
    count = math.ceil(min(max(start + length, first + 1), size)) - first
    step = -(-count // most)
    return slice(first, first + count // step * step), step
