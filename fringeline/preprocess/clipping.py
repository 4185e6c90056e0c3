"""Recognise saturation: by a full scale, or by a pile of pixels at the top of the histogram."""

from functools import lru_cache

import numpy as np

from fringeline.common.arrays import LARGEST, Float, Index
from fringeline.common.compiled import inline, inner_loop

_RUNS, _RUN_PX = 509, 32  # the sample, in which 0.1% of the frame is 16 px
_GOLDEN = 0.6180339887498949  # steps of this share of a row fall in with no fringe period
_MOST_BINS = 2048  # between the sample's least and greatest values
_WIDEST = 1 / 16  # of that range: a subtracted dark frame smears a pile, but no further
# How many times more pixels a pile holds than as wide a stretch below it. The crests of clean
# fringes, whose histogram is an arcsine's, reach 1 / (sqrt(2) - 1) = 2.4.
_PILE_RATIO = 3.5
_CHANCE_PX = 3  # added to the stretch below, which may be empty by chance
# Of a smeared pile, the most in its top quarter. Noise thins out there; clean crests put half.
_TAIL_SHARE = 1 / 3
_SMEARED_FROM_PX = 15_000  # in a smaller sample, chance makes smeared piles too often
_DARK = 0.2  # of the range; shadows and the black level make piles of their own down there
_SHARP_RATIO = 1.3  # of a stretch to its two neighbours' mean; noise as wide leaves about this
_SHARP_SIGMAS = 4.0  # standard errors that such an excess must reach
_SHARP_SHARE = 0.02  # of the pile, that it must reach too: an ADC's uneven steps explain no pile
_NEIGHBOUR_PX = 2  # along each axis, as far as the same site of a colour mosaic
_NEIGHBOUR_RATIO = (
    8.0  # in unclipped fringes, eight neighbours' sum follows a pixel by at most this
)
_LEAST_SCATTER = 0.003  # of the range; a camera's shot noise gives more, a smooth phase less


def saturated_share(frame: np.ndarray, peak: float, saturation_level: float | None) -> float:
    """Measure the share of a frame's pixels that are saturated.

    Pixels that are piled up at the top of the histogram always count, whatever their level.

    Parameters
    ----------
    frame : (rows, columns) array
        The camera frame, in counts. NaN pixels are not saturated.
    peak : float
        Its greatest value.
    saturation_level : float or None
        The count from which a pixel is saturated. Without it, the brightest value counts as
        saturation if it is the full scale of some bit depth (cameras store 10 or 12 bits in 16,
        at either end), or is 1 in a frame of floats.

    Returns
    -------
    float
        The share, from 0 to 1.
    """
    full = _is_full_scale(peak) or (peak == 1 and frame.dtype.kind == "f")
    level = saturation_level or (peak if full else np.inf)
    level = min(level, clipping_level(frame))
    if not peak >= level:
        return 0.0
    # A whole number spares an integer frame its conversion to floats.
    least = int(np.ceil(level)) if frame.dtype.kind in "ui" else level
    return int(np.count_nonzero(frame >= least)) / frame.size


def _is_full_scale(value: float) -> bool:
    return any(0 < 2**n - value <= max(1, 2**n / 256) for n in range(8, 17))


def clipping_level(frame: np.ndarray) -> float:
    """Find the level at which a frame was clipped, from a sample of its pixels.

    Clipping gives one value to pixels whose light differs. So they make a pile, and their
    neighbours differ far more than they do. The crests of clean fringes whose period is a whole
    number of pixels make a pile too, but their neighbours are as alike as they are, and the
    histogram has other peaks as sharp.

    Parameters
    ----------
    frame : (rows, columns) array
        The camera frame, in any unit and over any offset. Pixels that are not finite are left out.

    Returns
    -------
    float
        The value from which pixels belong to the pile, or infinity if there is none.
    """
    places = _sampled(frame.shape)
    with np.errstate(over="ignore"):
        values = frame.ravel().take(places).astype(np.float32)
    if frame.dtype.kind == "f":
        values[~(np.abs(values) < LARGEST)] = np.nan
    level, step, span = _pile(values, np.zeros(2 * _MOST_BINS + 9, np.int32))
    if level == np.inf:
        return np.inf
    own, around = _neighbours(frame, places[values >= level], level)
    if own.size < _PILE_RATIO * _CHANCE_PX:
        return np.inf
    explained = _NEIGHBOUR_RATIO * max(_scatter(own), step / 3) + _LEAST_SCATTER * span
    return level if _scatter(around) > explained else np.inf


def _scatter(values: Float) -> float:
    """Return the width of the narrowest stretch that holds a third of the values."""
    ordered, third = np.sort(values), values.size // 3
    return float((ordered[third:] - ordered[:-third]).min())


@lru_cache(8)
def _sampled(shape: tuple[int, ...]) -> np.ndarray:
    """Return the flat indices of short runs of pixels from all over a frame."""
    rows, columns = shape
    run = min(_RUN_PX, columns)
    k = np.arange(min(_RUNS, rows * (columns // run)))
    y = k * rows // k.size
    left = ((y * _GOLDEN % 1 * columns).astype(int) // run + k) % (columns // run) * run
    return np.add.outer(y * columns + left, np.arange(run)).ravel()


@inner_loop
def _pile(sample: Float, above: Index) -> tuple[float, float, float]:
    """Return where the top pile starts (or infinity), the step between levels, and the range.

    `above` starts as zeros, and counts how many pixels the top n bins hold.
    """
    low, top, step = np.float32(np.inf), np.float32(-np.inf), np.float32(np.inf)
    for k in range(sample.size):
        value, gap = sample[k], abs(sample[k] - sample[k - 1])
        low, top = value if value < low else low, value if value > top else top
        step = gap if 0 < gap < step else step
    if step == np.inf:
        return np.inf, 0.0, 0.0
    # Each bin holds the same number of the camera's levels, or the histogram would be a comb.
    span = float(np.float64(top) - np.float64(low))
    per_bin = step * np.ceil(span / _MOST_BINS / step)
    bins, start = int(span / per_bin) + 2, np.float64(top) + step / 2

    at_top = 0
    for k in range(sample.size):
        if sample[k] <= top:
            above[1 + int((start - sample[k]) / per_bin)] += 1
            at_top += sample[k] == top
    for n in range(2 * bins):
        above[n + 1] += above[n]

    full = sample.size >= _SMEARED_FROM_PX
    lit, widest, width = int(bins * (1 - _DARK)), max(int(bins * _WIDEST), 1), 1
    while width <= widest:
        # A smeared pile has a thin tail above its core.
        for tail in range(0, min(width, widest - width) + 1, (width + 3) // 4):
            end = tail + width
            core, below = above[end] - above[tail], above[end + width] - above[end]
            exact = 2 * at_top > above[end]
            thin = full and above[(end + 1) // 4] < _TAIL_SHARE * above[end]
            if (exact or thin) and core >= _PILE_RATIO * (below + _CHANCE_PX):
                if _has_peak(above, end, lit, width, core):
                    break
                return float(top if exact else start - end * per_bin), float(step), span
        width += (width + 2) // 3
    return np.inf, 0.0, 0.0


@inline
def _has_peak(above: Index, first: int, last: int, width: int, pile: int) -> bool:
    """Return whether the histogram has a peak as sharp as `width` bins, from `first` to `last`."""
    for n in range(first + width, last):
        own = above[n + width] - above[n]
        excess = own - _SHARP_RATIO * (above[n + 2 * width] - above[n - width] - own) / 2
        if excess > _SHARP_SHARE * pile and excess * excess > _SHARP_SIGMAS * _SHARP_SIGMAS * own:
            return True
    return False


def _neighbours(frame: np.ndarray, places: np.ndarray, level: float) -> tuple[Float, Float]:
    """Return the pile's pixels at these places, and the sum of each one's eight neighbours.

    The inside of a patch that is all in the pile tells nothing, and is left out.
    """
    (rows, columns), far = frame.shape, _NEIGHBOUR_PX
    y, x = np.divmod(places, columns)
    places = places[(far <= y) & (y < rows - far) & (far <= x) & (x < columns - far)]
    steps = np.outer(np.arange(1, far + 1), (-columns, columns, -1, 1)).ravel()
    with np.errstate(over="ignore", invalid="ignore"):
        pixels = frame.ravel().take(np.add.outer(np.append(0, steps), places)).astype(np.float32)
        total = pixels[1:].sum(0)
    telling = (pixels[1:].min(0) < level) & (np.abs(total) < LARGEST)
    return pixels[0, telling], total[telling]
