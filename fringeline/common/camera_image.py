"""A raw frame at the size at which a viewer shows it, with its histogram."""

import math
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


def camera_image(
    frame: np.ndarray, view: Viewport, saturated: float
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

    Returns
    -------
    image : float32 array
        The means of blocks, and infinity for each that has a clipped pixel.
    about : dict
        The `box` that it covers and the `frame`'s shape, and the whole frame's `histogram` over
        its `range`.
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
    # An odd step takes every site of a mosaic.
    step = round(math.sqrt(frame.size / _SAMPLED)) | 1
    sample = frame[::step, ::step].astype(float)
    sample = sample[np.isfinite(sample)] if np.isfinite(sample).any() else np.zeros(1)
    if saturated > 0:
        level = np.fmax.reduce(frame, None)
        if saturated * sample.size > _BINS:  # after a dark level was subtracted, they differ
            level = np.quantile(sample, 1 - 0.8 * saturated, method="higher")
        image[strips.max(1).reshape(len(strips), -1, across).max(2) >= level] = np.inf
    low, high = min(sample.min(), 0), sample.max()
    if frame.dtype.kind in "uib":  # up to a full scale, with as many grey levels in each bin
        high = low + max(1 << int(high - low).bit_length(), _BINS)
    counts, edges = np.histogram(sample, _BINS, (low, high))
    return image, {
        "box": [columns.start, rows.start, part.shape[1], len(part)],
        "frame": frame.shape,
        "histogram": (counts / sample.size).round(6).tolist(),
        "range": edges[[0, -1]].tolist(),
    }


def _span(start: float, length: float, size: int, most: int) -> tuple[slice, int]:
    first = min(max(math.floor(start), 0), size - 1)
    count = math.ceil(min(max(start + length, first + 1), size)) - first
    step = -(-count // most)
    return slice(first, first + count // step * step), step
