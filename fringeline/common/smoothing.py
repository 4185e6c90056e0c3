"""Smooth maps: an image's local means, and a coarse map brought to an image's size."""

import numpy as np

from fringeline.common.arrays import Float, Shape
from fringeline.common.compiled import inline, inner_loop, kernel
from fringeline.common.lanes import WIDTH, every, load, read, store, write
from fringeline.common.parallel import split_if_large


def local_mean(image: Float, *spacings: int) -> Float:
    """Return a finite image after a 3 x 3 mean for each spacing of the taps, in px.

    The spacings 1 and 3 make a 9 x 9 box, and 1 and 1 a 5 x 5 triangle. Edges are repeated.
    A stack of images is smoothed one by one.
    """
    image = np.ascontiguousarray(image, np.float32)
    out, gaps = np.empty_like(image), np.array(spacings)
    planes = image.reshape(-1, *image.shape[-2:]), out.reshape(-1, *image.shape[-2:])

    def work(first: int, last: int) -> None:
        _means(*planes, gaps, recent_rows(spacings, image.shape[-1]), first, last)

    split_if_large(work, image.shape[-2], image.size // 2)
    return out


def known_mean(image: Float, *spacings: int) -> Float:
    """Return the `local_mean` of the finite pixels alone, or 0 where there are none."""
    known = np.isfinite(image)
    total = local_mean(np.where(known, image, np.float32(0)), *spacings)
    total /= np.maximum(local_mean(known, *spacings), np.float32(1e-6))
    return total


def recent_rows(spacings: tuple[int, ...], columns: int) -> Float:
    """Return room for `advance_means`: the last rows after each mean, and a line to work in."""
    reach = max(spacings)
    return np.empty((len(spacings) + 1, 2 * reach + 1, columns + 2 * reach + WIDTH), np.float32)


@inner_loop
def _means(
    images: Float, out: Float, spacings: np.ndarray, recent: Float, first: int, last: int
) -> None:
    reach = 0
    for spacing in spacings:
        reach += spacing
    for k in range(len(images)):
        for y in range(first - 2 * reach, last):
            advance_means(images[k], spacings, y + reach, first - reach, recent)
            for x in range(0, out.shape[2] if y >= first else 0, WIDTH):
                write(out, (k, y, x), load(recent, (spacings.size - 1, y % recent.shape[1], x)))


@inner_loop
def advance_means(
    image: Float, spacings: np.ndarray, newest: int, oldest: int, recent: Float
) -> None:
    """Take in the image's row `newest`, as one of a run that began at `oldest`.

    Each mean of `local_mean` then gains a row y, its spacing behind the one before it, and keeps
    it in `recent[mean, y % recent.shape[1]]`. So no whole image passes through memory in between.
    """
    (rows, columns), line, y = image.shape, recent[spacings.size, 0], newest
    for mean in range(spacings.size):
        gap = spacings[mean]
        y, oldest = y - gap, oldest + gap
        if not max(oldest, 0) <= y < rows:
            continue
        source = recent[mean - 1] if mean else image
        above, below = max(y - gap, 0) % len(source), min(y + gap, rows - 1) % len(source)
        _mean_row(
            source[above],
            source[y % len(source)],
            source[below],
            columns,
            gap,
            line,
            recent[mean, y % recent.shape[1]],
        )


@inline
def _mean_row(
    a: Float, b: Float, c: Float, columns: int, gap: int, line: Float, out: Float
) -> None:
    for x in range(0, columns, WIDTH):
        store(line, gap + x, read(a, x, 0) + read(b, x, 0) + read(c, x, 0))
    for x in range(gap):
        line[x], line[gap + columns + x] = line[gap], line[gap + columns - 1]
    for x in range(0, columns, WIDTH):
        store(out, x, (load(line, x) + load(line, x + gap) + load(line, x + 2 * gap)) * (1 / 9))


def blurred(image: Float, sigma_px: float) -> Float:
    """Return a finite image after a Gaussian blur, as `ndimage.gaussian_filter` gives it."""
    image, reach = np.ascontiguousarray(image, np.float32), int(4 * sigma_px + 0.5)
    taps = np.exp(-0.5 * np.square(np.arange(-reach, reach + 1) / sigma_px))
    taps, out = (taps / taps.sum()).astype(np.float32), np.empty_like(image)
    down, across = (np.pad(np.arange(side), reach, "symmetric") for side in image.shape)

    def work(first: int, last: int) -> None:
        _blur(
            image, taps, down, across, np.empty(across.size + WIDTH, np.float32), first, last, out
        )

    split_if_large(work, len(image), image.size)
    return out


@inner_loop
def _blur(
    image: Float,
    taps: Float,
    down: np.ndarray,
    across: np.ndarray,
    line: Float,
    first: int,
    last: int,
    out: Float,
) -> None:
    columns, reach = image.shape[1], taps.size // 2
    for y in range(first, last):
        for x in range(0, columns, WIDTH):
            total = every(0)
            for k in range(taps.size):
                total += taps[k] * read(image, (down[y + k], x), 0)
            store(line, reach + x, total)
        for k in range(reach):
            line[k], end = line[reach + across[k]], reach + columns + k
            line[end] = line[reach + across[end]]
        for x in range(0, columns, WIDTH):
            total = every(0)
            for k in range(taps.size):
                total += taps[k] * load(line, x + k)
            write(out, (y, x), total)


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
