"""Smooth maps: an image's local means, and a coarse map brought to an image's size."""

import numpy as np

from fringeline.common.arrays import Float, Shape
from fringeline.common.compiled import inner_loop, kernel


def local_mean(image: Float, *spacings: int) -> Float:
    """Return a finite image after a 3 x 3 mean for each spacing of the taps, in px.

    The spacings 1 and 3 make a 9 x 9 box, and 1 and 1 a 5 x 5 triangle. Edges are repeated.
    """
    image = np.ascontiguousarray(image, np.float32)
    for spacing in spacings:
        image = _mean_of_nine(image, spacing, np.empty_like(image))
    return image


def known_mean(image: Float, *spacings: int) -> Float:
    """Return the `local_mean` of the finite pixels alone, or 0 where there are none."""
    known = np.isfinite(image)
    total = local_mean(np.where(known, image, np.float32(0)), *spacings)
    total /= np.maximum(local_mean(known, *spacings), np.float32(1e-6))
    return total


@kernel
def _mean_of_nine(image: Float, spacing: int, out: Float) -> Float:
    _pass(image, spacing, np.empty(image.shape[1] + 2 * spacing, np.float32), out)
    return out


@inner_loop
def _pass(image: Float, spacing: int, line: Float, out: Float) -> None:
    rows, columns = image.shape
    middle, last = line[spacing:], line[2 * spacing :]
    for y in range(rows):
        above, here, below = image[max(y - spacing, 0)], image[y], image[min(y + spacing, rows - 1)]
        for x in range(columns):
            middle[x] = above[x] + here[x] + below[x]
        for k in range(spacing):
            line[k], middle[columns + k] = middle[0], middle[columns - 1]
        target = out[y]
        for x in range(columns):
            target[x] = (line[x] + middle[x] + last[x]) * np.float32(1 / 9)


def enlarge(blocks: Float, shape: Shape) -> Float:
    """Interpolate between the centres of equal blocks that cover an image of this shape."""
    at = [
        ((np.arange(n) + 0.5) * count / n - 0.5)
        for n, count in zip(shape, blocks.shape, strict=True)
    ]
    down, across = (
        np.clip(a, 0, n - 1).astype(np.float32) for a, n in zip(at, blocks.shape, strict=True)
    )
    return _enlarge(blocks, down, across)


@kernel
def _enlarge(blocks: Float, down: Float, across: Float) -> Float:
    wide = np.empty((len(blocks), across.size), np.float32)
    for x in range(across.size):
        left = min(int(across[x]), blocks.shape[1] - 2)
        for i in range(len(blocks)):
            rise = blocks[i, left + 1] - blocks[i, left]
            wide[i, x] = blocks[i, left] + (across[x] - left) * rise
    out = np.empty((down.size, across.size), np.float32)
    for y in range(down.size):
        upper = min(int(down[y]), len(blocks) - 2)
        above, below, share, row = wide[upper], wide[upper + 1], down[y] - np.float32(upper), out[y]
        for x in range(across.size):
            row[x] = above[x] + share * (below[x] - above[x])
    return out
