"""Find what a spectrometer adds to all A-scans alike, in their complex depth profiles."""

import numpy as np

from fringeline.common.arrays import Complex, Float
from fringeline.common.compiled import inline, inner_loop
from fringeline.common.lanes import WIDTH, every, load, read, total, where, write
from fringeline.preprocess.oct.running import (
    exact_quantile,
    running_mean,
    running_median,
    running_most,
)

_STANDS_OUT = 10  # times the power of other depths
_VESSEL = 30  # rows, from its middle to its wall at most
_ZERO_DELAY = 0.02  # of the rows, at the top, where a peak is no surface
_RUN = WIDTH // 2  # A-scans that share one estimate of their scatter
_IS_REAL = np.tile(np.array([1, 0], np.float32), _RUN)
_F = np.float32


def beneath_zero_delay(rows: int) -> slice:
    """Return the rows of a whole scan that lie clear of the bright line at its top."""
    return np.s_[rows // 25 :]


def find_fixed_pattern(field: Complex, zoom: int = 1) -> Complex:
    """Return, for each depth, what all A-scans share in amplitude and phase.

    A sample that is being scanned shares nothing in this way.

    A lone peak clear of zero delay may be a real flat surface, and stays. So does whatever is too
    weak to be told from the mean of the speckle, and everything if the beam stands still, as in
    M-mode.
    Zero-padding has given `field` a number `zoom` of rows for each bin.
    """
    field = np.ascontiguousarray(field, np.complex64)
    varying = np.empty(len(field), np.float32)
    runs = np.empty((3, field.shape[1] // _RUN, len(field) + 2), np.float32)
    _sum_runs(field.view(np.float32), runs, varying)
    deep = beneath_zero_delay(len(varying := varying[::zoom]))
    moving = running_mean(varying, 5, "symmetric")[deep]
    if not moving.max() > _STANDS_OUT * exact_quantile(varying, 0.5):
        return np.zeros(len(field), np.complex64)
    shared, scatter = _quiet_mean(runs)
    power = shared.real**2 + shared.imag**2
    bins = power[::zoom]
    scanned = not _stands_still(running_median(bins, 15, "symmetric")[deep], moving)
    peaks = bins > 30 * running_median(bins, 61, "symmetric")
    # There lies what a dark spectrum missed of the source, which drifts from frame to frame.
    peaks[: int(_ZERO_DELAY * len(bins))] = False
    lone = running_most(peaks, 7).repeat(zoom) > 0
    return np.where(scanned & ~lone & (power > scatter / 4), shared, 0)


def _stands_still(broad: Float, moving: Float) -> bool:
    """Return whether the power that all A-scans share is a sample's.

    It is if it fills some depths and is absent from many others, where a fixed pattern is
    everywhere. It is also if it begins at a surface, and what changes lies within it.
    `broad` is that power without its lone peaks, and `moving` the power that changes.
    """
    at = int(moving.argmax())
    # A vessel may have nothing still in it, so its walls count.
    walls = float(broad[max(at - _VESSEL, 0) : at + 1].max())
    air = running_most(broad, 9)[: max(at - _VESSEL, 0) + 1].min()
    absent = exact_quantile(broad, 0.3) < exact_quantile(moving, 0.3) / 2
    inside = _STANDS_OUT * walls > moving[at] and walls > _STANDS_OUT**1.5 * air
    return bool(inside or (absent and (broad > _STANDS_OUT * moving).any()))


def _quiet_mean(runs: Float) -> tuple[Complex, Float]:
    """Return each depth's mean and variance, weighting A-scans by how quiet they are there.

    A plain mean keeps some of the tissue, and taking it out would draw that into the air beside.
    `runs` are as `_sum_runs` leaves them.
    """
    runs[..., 0], runs[..., -1] = runs[..., 1], runs[..., -2]
    found = runs.sum(1) / _F(runs.shape[1])
    for _ in range(2):
        _reweigh(runs, found.copy(), found)
        found[:, 0], found[:, -1] = found[:, 1], found[:, -2]
    return found[:2, 1:-1].T.copy().view(np.complex64)[:, 0], found[2, 1:-1]


@inner_loop
def _reweigh(runs: Float, shared: Float, out: Float) -> None:
    """Weigh each run by how little it scatters about `shared`, at three depths together."""
    for y in range(0, out.shape[1] - 2, WIDTH):
        re = im = weights = every(0)
        for run in range(runs.shape[1]):
            scatter = every(0)
            for at in range(y, y + 3):
                a = read(runs, (0, run, at), 0) - read(shared, (0, at), 0)
                b = read(runs, (1, run, at), 0) - read(shared, (1, at), 0)
                scatter += read(runs, (2, run, at), 0) + a * a + b * b
            weight = 1 / (scatter / 3 + 1e-20)
            re += weight * read(runs, (0, run, y + 1), 0)
            im += weight * read(runs, (1, run, y + 1), 0)
            weights += weight
        write(out, (0, y + 1), re / weights)
        write(out, (1, y + 1), im / weights)
        write(out, (2, y + 1), runs.shape[1] / weights)


@inner_loop
def _sum_runs(field: Float, runs: Float, varying: Float) -> None:
    """Find the `_moments` of each run, and the variance of each whole row.

    `runs` is (3, runs, depths), with a spare depth at each end.
    """
    for y in range(len(field)):
        for run in range(runs.shape[1]):
            moments = _moments(field, y, run * _RUN, _RUN)
            runs[0, run, y + 1], runs[1, run, y + 1], runs[2, run, y + 1] = moments
        varying[y] = _moments(field, y, 0, field.shape[1] // 2)[2]


@inline
def _moments(field: Float, y: int, first: int, count: int) -> tuple[np.float32, ...]:
    """Return the mean's two parts and the variance of some complex values in a row."""
    sums = squares = every(0)
    for x in range(first, first + count, _RUN):
        sums += read(field, (y, 2 * x), 0)
    real = load(_IS_REAL, 0) > 0
    re, im = total(where(real, sums, 0)) / _F(count), total(where(real, 0, sums)) / _F(count)
    for x in range(first, first + count, _RUN):
        off = read(field, (y, 2 * x), np.nan) - where(real, re, im)
        squares += where(off == off, off * off, 0)
    return re, im, total(squares) / _F(count)
