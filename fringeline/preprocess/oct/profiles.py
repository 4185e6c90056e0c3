"""The dense work of a reconstruction on the CPU, from a camera's samples to decibels in one pass.

Sixteen A-scans go through it side by side, and stay in the cache. A length with a prime factor over
5 is transformed by Bluestein's method, as a convolution with a chirp.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft

from fringeline.common import lanes
from fringeline.common.arrays import Complex, Float, Index
from fringeline.common.compiled import inline, inner_loop
from fringeline.common.lane_fft import FftPlan, get, plan_fft, put, transform
from fringeline.common.lane_math import log
from fringeline.common.lanes import (
    WIDTH,
    Lanes,
    every,
    load,
    read,
    store,
    transpose,
    weave_high,
    weave_low,
    write,
)
from fringeline.common.parallel import split_if_large

LEAST_POWER = 1e-20  # added to each pixel's, so that its logarithm is finite
TAPS = 8
_DB_PER_NEPER = 10 / np.log(10)
_NO_CHIRP = np.zeros(0, np.complex64)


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
    if fft.next_fast_len(rows.length, real=True) == rows.length:
        plan, chirp = plan_fft(rows.length), _NO_CHIRP
    else:
        before, chirp, after = _chirps(spectra.shape[1], rows.length, rows.first, len(rows.fixed))
        plan = plan_fft(len(chirp))
        correction = correction._replace(factor=correction.factor * before)
        # The way back is a forward transform between two conjugations.
        centring = (rows.centring * after).conj()
        rows = Rows(len(chirp), 0, centring, not rows.conjugate, rows.fixed)
    return _run(spectra, correction, plan, chirp, rows, (with_decibels, with_field))


def corrected(spectra: np.ndarray, correction: Correction) -> Complex:
    """Return (A-scans, samples) spectra as they enter the FFT, as (samples, A-scans)."""
    ones = np.ones(samples := spectra.shape[1], np.complex64)
    idle = FftPlan(np.zeros(0, np.int64), np.zeros((0, 2), np.float32), np.arange(samples))
    rows = Rows(samples, 0, ones, False, 0 * ones)
    return _run(spectra, correction, idle, _NO_CHIRP, rows, (False, True))[1]


@lru_cache(8)
def _chirps(samples: int, length: int, first: int, count: int) -> tuple[Complex, ...]:
    """Return Bluestein's factors for `count` bins: of the samples, their spectrum, and the bins."""
    size = fft.next_fast_len(samples + count - 1, real=True)
    lags = np.r_[:count, count - size : 0]
    before, wave, after = (
        np.exp(-1j * np.pi * (at**2 % (2 * length)) / length)
        for at in (np.arange(samples), first + lags, first + np.arange(count))
    )
    return tuple(each.astype(np.complex64) for each in (before, fft.fft(wave.conj()) / size, after))


def _run(
    spectra: np.ndarray,
    correction: Correction,
    plan: FftPlan,
    chirp: Complex,
    rows: Rows,
    wanted: tuple[bool, bool],
) -> tuple[Float, Complex]:
    (count, samples), height = spectra.shape, len(rows.fixed)
    decibels = np.empty((height * wanted[0], count), np.float32)
    field = np.empty((height * wanted[1], count), np.complex64)
    # One of the two is empty, so that the loops are compiled once for all cameras.
    whole = spectra.dtype == np.uint16
    integers = np.ascontiguousarray(spectra[: count * whole], np.uint16).view()
    floats = np.ascontiguousarray(spectra[: count * (not whole)], np.float32).view()
    integers.flags.writeable = floats.flags.writeable = False
    places, sign = plan.places[rows.first :][:height], np.float32(1 - 2 * rows.conjugate)

    def work(first: int, last: int) -> None:
        _transform(
            (integers, floats),
            correction[:],
            plan,
            chirp,
            (places, rows.centring, sign, rows.fixed),
            lanes.empty(samples // WIDTH + 1, WIDTH, WIDTH),
            lanes.empty(2 if chirp.size else 1, rows.length, 2, WIDTH),
            (decibels, field.view(np.float32)),
            first * WIDTH,
            min(last * WIDTH, count),
        )

    split_if_large(work, -(-count // WIDTH), count * rows.length)
    return decibels, field


@inner_loop
def _transform(
    counts: tuple[np.ndarray, Float],
    correction: tuple[Float, Index, Float, Complex],
    plan: FftPlan,
    chirp: Complex,
    kept: tuple[np.ndarray, Complex, np.float32, Complex],
    squares: Float,
    spare: Float,
    out: tuple[Float, Float],
    first: int,
    last: int,
) -> None:
    dark, taps, weights, factor = correction
    for left in range(first, last, WIDTH):
        _turn(counts[0], counts[1], dark, left, last, squares)
        _resample(squares, taps, weights, factor, spare[0])
        for turn in range(len(spare)):
            for k in range(chirp.size * turn):
                re, im = _times(spare[0], plan.places[k], chirp[k])
                put(spare[1], k, re, -im)
            transform(spare[turn], plan)
        _keep(spare[len(spare) - 1], kept, out[0], out[1], left)


@inline
def _turn(
    integers: np.ndarray, floats: Float, dark: Float, left: int, last: int, squares: Float
) -> None:
    """Fill `squares` with the A-scans from `left` on, less `dark` and with one in each lane."""
    for lane in range(WIDTH):
        at = min(left + lane, last - 1)
        for k in range(0, dark.size, WIDTH):
            counts = read(integers, (at, k), 0) if len(integers) else read(floats, (at, k), 0)
            store(squares, (k // WIDTH, lane, 0), counts - read(dark, k, 0))
    for k in range(0, dark.size, WIDTH):
        transpose(squares, k // WIDTH, squares, (k // WIDTH, 0, 0), WIDTH)


@inline
def _resample(squares: Float, taps: Index, weights: Float, factor: Complex, lines: Float) -> None:
    for k in range(factor.size):
        total = every(0)
        for tap in range(TAPS):
            total += load(squares, (0, taps[k, tap], 0)) * weights[k, tap]
        put(lines, k, total * factor[k].real, total * factor[k].imag)
    for k in range(factor.size, len(lines)):
        put(lines, k, every(0), every(0))


@inline
def _times(lines: Float, at: int, by: np.complex64) -> tuple[Lanes, Lanes]:
    re, im = get(lines, at)
    return re * by.real - im * by.imag, re * by.imag + im * by.real


@inline
def _keep(
    lines: Float,
    kept: tuple[np.ndarray, Complex, np.float32, Complex],
    decibels: Float,
    field: Float,
    left: int,
) -> None:
    places, centring, sign, fixed = kept
    for y in range(places.size):
        re, im = _times(lines, places[y], centring[y])
        re, im = re - fixed[y].real, im * sign - fixed[y].imag
        if len(decibels):
            write(decibels, (y, left), log(re * re + im * im + LEAST_POWER) * _DB_PER_NEPER)
        if len(field):
            write(field, (y, 2 * left), weave_low(re, im))
            write(field, (y, 2 * left + WIDTH), weave_high(re, im))
