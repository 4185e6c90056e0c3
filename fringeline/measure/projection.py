"""Project a slab of a B-scan onto one line of an en-face picture."""

import numpy as np

from fringeline.common.arrays import Float
from fringeline.common.compiled import inner_loop

_F = np.float32


def project(scan: Float, start: float | Float, rows: int, maximum: bool = False) -> Float:
    """Return the mean or the maximum of each A-scan within a slab.

    Parameters
    ----------
    scan : (depth, A-scans) float32 array
        The B-scan on any scale. Its NaN pixels are left out.
    start : float or (A-scans,) array
        The slab's first row, which is rounded. It may be off the scan, or NaN for no slab.
    rows : int
        The slab's height.
    maximum : bool
        Whether to take the maximum in place of the mean.

    Returns
    -------
    (A-scans,) float32 array
        It is NaN where the slab has no pixel with a value.

    Examples
    --------
    >>> project(np.arange(8, dtype=np.float32).reshape(4, 2), np.array([0, 2]), 2)
    array([1., 6.], dtype=float32)
    """
    first = np.broadcast_to(np.rint(start), scan.shape[1]).astype(_F)
    total, count = np.full_like(first, -np.inf if maximum else 0), np.zeros_like(first)
    if not np.isnan(first).all():
        top, bottom = max(int(np.nanmin(first)), 0), min(int(np.nanmax(first)) + rows, len(scan))
        _gather(scan, top, bottom, first, first + _F(rows), maximum, total, count)
    return np.where(count > 0, total if maximum else total / np.maximum(count, 1), _F(np.nan))


@inner_loop
def _gather(
    scan: Float,
    top: int,
    bottom: int,
    first: Float,
    end: Float,
    maximum: bool,
    total: Float,
    count: Float,
) -> None:
    for y in range(top, bottom):
        row, at = scan[y], _F(y)
        for x in range(row.size):
            value, so_far = row[x], total[x]
            inside = (first[x] <= at) & (at < end[x]) & (value == value)
            more = (value if value > so_far else so_far) if maximum else so_far + value
            total[x] = more if inside else so_far
            count[x] += _F(inside)
