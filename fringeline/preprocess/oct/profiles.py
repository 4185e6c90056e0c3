"""The dense work of a reconstruction on the CPU, from a camera's samples to decibels in one pass.

`LANES` A-scans go through it side by side, so that every step of the FFT is on whole vectors and
they stay in the cache. Each of their samples is a *slot*: the real lanes, and then the imaginary.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft

from fringeline.common.arrays import Complex, Float, Index
from fringeline.common.compiled import inner_loop
from fringeline.common.parallel import split_if_large
from fringeline.preprocess.oct.lanes import (
    LANES,
    Lanes,
    interleave,
    load,
    log,
    store,
    store_first,
    turn,
    zeros,
)

LEAST_POWER = 1e-20  # added to each pixel's, so that its logarithm is finite
TAPS = 8
_SLOT = 2 * LANES
_LARGEST_RADIX = 61  # with a larger prime in the length, SciPy's FFT is the faster
_DB_PER_NEPER = np.float32(10 / np.log(10))
_F = np.float32


class Correction(NamedTuple):
    """What is done to a spectrum before its FFT."""

    dark: Float  # is subtracted
    taps: Index  # (samples, TAPS): the samples whose sum makes each new one
    weights: Float  # and their weights
    factor: Complex  # multiplies each new one


class Rows(NamedTuple):
    """What is kept of the FFT: each bin times `centring`, perhaps conjugated, less `fixed`."""

    length: int
    first: int
    centring: Complex
    conjugate: bool
    fixed: Complex


def depth_profiles(
    spectra: np.ndarray, correction: Correction, rows: Rows, with_decibels: bool, with_field: bool
) -> tuple[Float, Complex]:
    """Turn raw spectra into depth profiles.

    Parameters
    ----------
    spectra : (A-scans, samples) real array
        In counts.
    correction, rows
        What comes before and after the FFT.
    with_decibels, with_field : bool
        Which results are wanted. The other has no rows.

    Returns
    -------
    decibels : (rows, A-scans) float32 array
    field : (rows, A-scans) complex64 array
    """
    if (plan := _plan(rows.length)) is not None:
        return _run(spectra, correction, plan, rows, with_decibels, with_field)
    bins = fft.fft(corrected(spectra, correction), rows.length, axis=0, overwrite_x=True)
    field = bins[rows.first :][: len(rows.fixed)] * rows.centring[:, None]
    field = (field.conj() if rows.conjugate else field) - rows.fixed[:, None]
    lit = field[: len(field) * with_decibels]
    decibels = _DB_PER_NEPER * np.log(lit.real**2 + lit.imag**2 + _F(LEAST_POWER))
    return decibels, field[: len(field) * with_field]


def corrected(spectra: np.ndarray, correction: Correction) -> Complex:
    """Return (A-scans, samples) spectra as they enter the FFT, as (samples, A-scans)."""
    ones = np.ones(samples := spectra.shape[1], np.complex64)
    no_transform = _Plan(np.zeros(0, np.intp), ones, np.arange(samples))
    return _run(spectra, correction, no_transform, Rows(samples, 0, ones, False, 0 * ones))[1]


class _Plan(NamedTuple):
    radices: np.ndarray
    roots: Complex  # of unity
    slots: np.ndarray  # in which the bins end up


@lru_cache(8)
def _plan(length: int) -> _Plan | None:
    radices, rest = [], length
    for radix in (4, *range(2, _LARGEST_RADIX + 1)):
        while rest % radix == 0:
            radices.append(radix)
            rest //= radix
    if rest > 1:
        return None
    roots = np.exp(-2j * np.pi * np.arange(length) / length).astype(np.complex64)
    return _Plan(np.array(radices, np.intp), roots, np.arange(length).reshape(radices).T.ravel())


def _run(
    spectra: np.ndarray,
    correction: Correction,
    plan: _Plan,
    rows: Rows,
    with_decibels: bool = False,
    with_field: bool = True,
) -> tuple[Float, Complex]:
    (count, samples), height = spectra.shape, len(rows.fixed)
    decibels = np.empty((height * with_decibels, count), np.float32)
    field = np.empty((height * with_field, count), np.complex64)
    # One of the two is empty, so that the loops are compiled once for all cameras.
    whole = spectra.dtype == np.uint16
    integers, floats = (
        np.ascontiguousarray(spectra[: count * used], kind).view()
        for kind, used in ((np.uint16, whole), (np.float32, not whole))
    )
    integers.flags.writeable = floats.flags.writeable = False
    kept = plan.slots[rows.first :][:height], rows.centring, _F(1 - 2 * rows.conjugate), rows.fixed
    width = -(-samples // LANES) * LANES + LANES  # rows 4 kB apart would share a place in the cache
    sizes = np.array([width * LANES, width * LANES, (rows.length + _LARGEST_RADIX) * _SLOT])

    def work(first: int, last: int) -> None:
        block = np.empty(sizes.sum() + LANES, np.float32)
        lines, turned, slots = np.split(block[-block.ctypes.data % 64 // 4 :], sizes[:2].cumsum())
        _transform(
            (integers, floats),
            tuple(correction),
            (plan.radices, plan.roots),
            kept,
            (lines.reshape(LANES, width), turned, slots),
            (decibels, field.view(np.float32)),
            first * LANES,
            min(last * LANES, count),
        )

    split_if_large(work, -(-count // LANES), count * rows.length)
    return decibels, field


@inner_loop
def _transform(
    counts: tuple[np.ndarray, Float],
    correction: tuple[Float, Index, Float, Complex],
    plan: tuple[np.ndarray, Complex],
    kept: tuple[np.ndarray, Complex, np.float32, Complex],
    spare: tuple[Float, Float, Float],
    out: tuple[Float, Float],
    first: int,
    last: int,
) -> None:
    (integers, floats), (dark, taps, weights, factor) = counts, correction
    (radices, roots), (lines, turned, slots) = plan, spare
    for left in range(first, last, LANES):
        for lane in range(LANES):
            line, at = lines[lane], min(left + lane, last - 1)
            if len(integers):
                for k in range(dark.size):
                    line[k] = _F(integers[at, k]) - dark[k]
            else:
                for k in range(dark.size):
                    line[k] = floats[at, k] - dark[k]
        for k in range(0, dark.size, LANES):
            turn(lines, k, lines.shape[1], turned, k * LANES, LANES)
        for k in range(roots.size):
            total, by = zeros(), factor[min(k, dark.size - 1)]
            if k < dark.size:
                for tap in range(TAPS):
                    total = total + load(turned, taps[k, tap] * LANES) * weights[k, tap]
            store(slots, k * _SLOT, total * by.real)
            store(slots, k * _SLOT + LANES, total * by.imag)
        span = roots.size
        for radix in radices:
            span //= radix
            if radix == 4:
                _pass_of_four(slots, span, roots)
            elif radix == 2:
                _pass_of_two(slots, span, roots)
            else:
                _pass_of_any(slots, radix, span, roots)
        _keep(slots, kept, out[0], out[1], left, min(last - left, LANES))


@inner_loop
def _get(slots: Float, at: int) -> tuple[Lanes, Lanes]:
    return load(slots, at), load(slots, at + LANES)


@inner_loop
def _put(slots: Float, at: int, re: Lanes, im: Lanes, by: np.complex64) -> None:
    store(slots, at, re * by.real - im * by.imag)
    store(slots, at + LANES, re * by.imag + im * by.real)


@inner_loop
def _pass_of_four(slots: Float, span: int, roots: Complex) -> None:
    """Do one pass of an FFT in place, by decimation in frequency, on slots `span` apart."""
    groups, step = roots.size // (4 * span), span * _SLOT
    for group in range(groups):
        for k in range(span):
            a = 4 * group * step + k * _SLOT
            b, c, d = a + step, a + 2 * step, a + 3 * step
            (ar, ai), (br, bi) = _get(slots, a), _get(slots, b)
            (cr, ci), (dr, di) = _get(slots, c), _get(slots, d)
            ar, ai, cr, ci = ar + cr, ai + ci, ar - cr, ai - ci
            br, bi, dr, di = br + dr, bi + di, br - dr, bi - di
            store(slots, a, ar + br)
            store(slots, a + LANES, ai + bi)
            _put(slots, b, cr + di, ci - dr, roots[k * groups])
            _put(slots, c, ar - br, ai - bi, roots[2 * k * groups])
            _put(slots, d, cr - di, ci + dr, roots[3 * k * groups])


@inner_loop
def _pass_of_two(slots: Float, span: int, roots: Complex) -> None:
    groups, step = roots.size // (2 * span), span * _SLOT
    for group in range(groups):
        for k in range(span):
            a = 2 * group * step + k * _SLOT
            (ar, ai), (br, bi) = _get(slots, a), _get(slots, a + step)
            store(slots, a, ar + br)
            store(slots, a + LANES, ai + bi)
            _put(slots, a + step, ar - br, ai - bi, roots[k * groups])


@inner_loop
def _pass_of_any(slots: Float, radix: int, span: int, roots: Complex) -> None:
    """The slots beyond the FFT's length hold a copy of those that are being summed."""
    groups, step, copy = roots.size // (radix * span), span * _SLOT, roots.size * _SLOT
    for group in range(groups):
        for k in range(span):
            a = radix * group * step + k * _SLOT
            for j in range(radix):
                store(slots, copy + j * _SLOT, load(slots, a + j * step))
                store(slots, copy + j * _SLOT + LANES, load(slots, a + j * step + LANES))
            for wave in range(radix):
                (re, im), angle = _get(slots, copy), 0
                for at in range(copy + _SLOT, copy + radix * _SLOT, _SLOT):
                    angle += wave - radix if angle + wave >= radix else wave
                    (x, y), by = _get(slots, at), roots[angle * span * groups]
                    re, im = re + (x * by.real - y * by.imag), im + (x * by.imag + y * by.real)
                _put(slots, a + wave * step, re, im, roots[wave * k * groups])


@inner_loop
def _keep(
    slots: Float,
    kept: tuple[np.ndarray, Complex, np.float32, Complex],
    decibels: Float,
    field: Float,
    left: int,
    count: int,
) -> None:
    """Write `count` A-scans from `left` on."""
    places, centring, sign, fixed = kept
    for y in range(places.size):
        (a, b), by = _get(slots, places[y] * _SLOT), centring[y]
        re = a * by.real - b * by.imag - fixed[y].real
        im = (a * by.imag + b * by.real) * sign - fixed[y].imag
        if len(decibels):
            level = log(re * re + im * im + _F(LEAST_POWER)) * _DB_PER_NEPER
            store_first(decibels, y * decibels.shape[1] + left, level, count)
        if len(field):
            (early, late), at = interleave(re, im), y * field.shape[1] + 2 * left
            store_first(field, at, early, 2 * count)
            store_first(field, at + LANES, late, 2 * count - LANES)
