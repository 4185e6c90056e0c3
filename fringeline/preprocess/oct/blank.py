"""Find the padding round a B-scan, and fill what is absent with something that looks alike."""

import numpy as np
from scipy import ndimage

from fringeline.common.arrays import LARGEST, Float, Mask
from fringeline.common.compiled import inner_loop
from fringeline.preprocess.oct.levels import largest_size

_WIDE = 25  # px along the border, over which padding has one value
_COMINGS = 5  # times in a row, on average, that black begins or ends; padding does so up to 4 times
_DEEP = 2  # px that it reaches in at least, unless it fills the whole side


def missing(scan: Float) -> Mask:
    """Return the pixels that are NaN, infinite, or a device's huge mark for no value."""
    return np.asarray(~(np.abs(scan) < LARGEST))


def find_absent(scan: Float, blank_value: float | None = None) -> Mask | None:
    """Return the pixels that are `missing` or padding, or None if there are none."""
    absent = find_blank(scan) if blank_value is None else scan == np.float32(blank_value)
    if largest_size(scan) < LARGEST:
        return absent
    return missing(scan) if absent is None else absent | missing(scan)


def find_blank(scan: Float) -> Mask | None:
    """Return the pixels that reach in from a border with one unchanging value, or None.

    Registration and cropping leave such padding. It is no measurement, and has no noise.

    Parameters
    ----------
    scan : (depth, A-scans) float32 array
        The B-scan on any scale.
    """
    blank, clipped = None, dict[float, bool]()
    for turn, view in enumerate(_sides(scan)):
        # Most frames are passed on this alone.
        if len(view) < 2 or np.count_nonzero(view[0, 1:] == view[0, :-1]) < _WIDE - 1:
            continue
        if (value := float(view[0].min())) not in clipped:
            clipped[value] = _is_clipped_to(scan, value)
        if clipped[value]:  # black air would pass for ragged padding
            view = view[: _whole_rows(view)]
            if not len(view):
                continue
        _runs(view, runs := np.zeros(view.shape[1], np.int32))
        if not (view[0] == view[0, 0]).all():
            # Noise has short runs too, but not side by side for long.
            deep = np.where((runs >= _DEEP) & _as_beside(view[0]), runs, 0)
            sure = ndimage.maximum_filter1d(ndimage.minimum_filter1d(deep, _WIDE), _WIDE + 2)
            runs[sure == 0] = 0
        if reach := int(runs.max()):
            blank = np.zeros(scan.shape, bool) if blank is None else blank
            _sides(blank)[turn][:reach] |= np.arange(reach)[:, None] < runs
    return blank


def _sides(image: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return views in which each border in turn is the first row."""
    return image, image[::-1], image.T, image.T[::-1]


def _is_clipped_to(scan: Float, value: float) -> bool:
    """Return whether this is the lowest value, and one that comes and goes within the scan."""
    some = scan[:: max(len(scan) // 32, 1)]
    black = some == value
    comings = np.count_nonzero(black[:, 1:] != black[:, :-1])
    return bool(comings > _COMINGS * len(some) and not (some < value).any())


def _whole_rows(view: Float) -> int:
    """Return how many rows from the first on have one value alone."""
    return next((y for y, row in enumerate(view) if (row != view[0, 0]).any()), len(view))


def _as_beside(row: Float) -> Mask:
    return np.asarray(np.append(row[1:] == row[:-1], True))


def _runs(view: Float, runs: np.ndarray) -> None:
    """Count how far down each column keeps its first value."""
    going = np.arange(view.shape[1])
    for top in range(0, len(view), 16):
        same = view[top : top + 16, going] == view[0, going]
        ended = ~same.all(0)
        runs[going] = top + np.where(ended, same.argmin(0), len(same))
        if not (going := going[~ended]).size:
            return


def filled(scan: Float) -> Float:
    """Return a scan whose NaN pixels mirror those above or beneath, or else those beside.

    A constant would draw an edge that filters take for the sample's.
    """
    out = scan.copy()
    for view in _sides(out):
        _mirror_down(view, np.full((2, view.shape[1]), -1, np.int32))
        if view.strides[0] < 0 and not np.isnan(out.min()):
            return out
    return np.zeros_like(out)


@inner_loop
def _mirror_down(image: Float, marks: np.ndarray) -> None:
    first, last = marks[0], marks[1]  # of each column's rows that have a value of their own
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            if not np.isnan(image[y, x]):
                first[x], last[x] = y if first[x] < 0 else first[x], y
            elif first[x] >= 0:
                source = 2 * last[x] + 1 - y
                image[y, x] = image[source if source >= first[x] else y - 1 - last[x] + first[x], x]
