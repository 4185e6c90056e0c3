"""Find periodic background patterns in a B-scan, and notch them out."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain

import numpy as np
from scipy import fft

from fringeline.common.arrays import Complex, Float

Frequency = tuple[float, float]  # (row, column) in cycles per pixel

_MOST_PEAKS = 6
_RING = 3, 6  # bins: a pure tone has died away here, a layer's streak has not
_LINE = 15  # bins on each side of a peak that give the level along its row and its column
_WIDTH_BINS = 0.8  # standard deviation of the Gaussian notch
_NODES = 9


def find_patterns(scan: Float) -> list[Frequency]:
    """Find lone spectral peaks that are as strong in one part of the frame as in any other.

    Regular structure in the sample gives peaks too, but it does not reach into the air.

    Parameters
    ----------
    scan : (depth, A-scans) float32 array
        The B-scan, in any unit.

    Returns
    -------
    list of (float, float)
        Up to six (row, column) frequencies in cycles per pixel; none if a side is under 32 px.
    """
    if min(scan.shape) < 32:
        return []
    centred = scan - scan.mean()
    centred /= np.abs(centred[::8]).max() + np.float32(1e-30)
    top = centred[: max(len(scan) // 4, 32)]  # flat layers drown horizontal patterns, but not here
    found: list[Frequency] = []
    for peak in chain(_lone_peaks(centred), _lone_peaks(top - top.mean())):
        known = (np.multiply(sign, other) for other in found for sign in (1, -1))
        new = all(
            np.abs(((other - peak + 0.5) % 1 - 0.5) * scan.shape).max() > 2 for other in known
        )
        if new and len(found) < _MOST_PEAKS and _everywhere(centred, peak):
            found.append(peak)
    return found


def _lone_peaks(centred: Float) -> Iterator[Frequency]:
    rows, columns = centred.shape
    down, across = (np.hanning(n).astype(np.float32) for n in centred.shape)
    size = fft.next_fast_len(rows, real=True), fft.next_fast_len(columns, real=True)
    power = np.abs(fft.rfft2(centred * down[:, None] * across, size)) ** 2
    y, x = np.mgrid[-_LINE : _LINE + 1, -_LINE : _LINE + 1]
    reach, beyond = np.maximum(abs(y), abs(x)), np.hypot(y, x) > _RING[0]
    lobe, ring = reach <= 2, beyond & (reach <= _RING[1])
    lines = beyond & (x == 0), beyond & (y == 0)

    def around(row: np.ndarray, column: np.ndarray, where: np.ndarray) -> np.ndarray:
        r, c = row[:, None] + y[where], (column[:, None] + x[where]) % size[1]
        mirrored = c > size[1] // 2
        return power[np.where(mirrored, -r, r) % size[0], np.where(mirrored, size[1] - c, c)]

    # Cheap tests first, on all bins at once: well over the noise, and over the bins 4 away.
    strong = power > 30 * np.median(power[::7, ::7])
    strong &= power > 4 * np.maximum(np.roll(power, 4, 0), np.roll(power, -4, 0))
    strong[size[0] // 2 + 1 :, 0] = False  # mirror images of the first column's upper half
    row, column = np.nonzero(strong)
    tall = np.argsort(-power[row, column])[:400]
    row, column = row[tall], column[tall]
    near, peak = around(row, column, lobe), power[row, column]
    lone = peak >= near.max(1, initial=0)
    lone &= peak > 4 * around(row, column, ring).max(1, initial=0)
    # Identical A-scans put all their speckle on one line of the spectrum, with peaks by chance.
    for line in lines:
        lone &= peak > 25 * np.median(around(row, column, line), axis=1)
    for r, c, weights in zip(row[lone], column[lone], near[lone], strict=True):
        bins = np.array(
            [r + weights @ y[lobe] / weights.sum(), c + weights @ x[lobe] / weights.sum()]
        )
        f_row, f_column = (bins / size + 0.5) % 1 - 0.5
        if np.hypot(f_row * rows, f_column * columns) > _RING[0]:
            yield float(f_row), float(f_column)


def _everywhere(centred: Float, frequency: Frequency) -> bool:
    down, across = (_basis(n, f) for n, f in zip(centred.shape, frequency, strict=True))
    local = _local_amplitude(centred, down[0], across[0])
    whole = local.mean()
    share = (local * whole.conjugate()).real / abs(whole) ** 2
    return bool(min(share.mean(0).min(), share.mean(1).min()) > 0.45)


def notch(scan: Float, frequencies: list[Frequency]) -> Float:
    """Subtract each frequency through a Gaussian notch, which has no edge to ring.

    Shifting the frequency to zero, blurring, and shifting back is the same filter as a notch in the
    spectrum. It costs far less, and a pattern that does not fit the frame leaks nothing.

    Parameters
    ----------
    scan : (depth, A-scans) float32 array
        The B-scan, in any unit.
    frequencies : list of (float, float)
        The (row, column) frequencies in cycles per pixel, as from `find_patterns`.

    Returns
    -------
    (depth, A-scans) float32 array
        The scan without those patterns, as a new array.
    """
    mean = scan.mean()
    out = scan - mean
    for frequency in frequencies:
        down, across = (_basis(n, f) for n, f in zip(scan.shape, frequency, strict=True))
        # At Nyquist a wave is its own mirror image, and must not be counted twice.
        lone = all(
            abs((2 * f + 0.5) % 1 - 0.5) * n < 1 for f, n in zip(frequency, scan.shape, strict=True)
        )
        wave = (1 if lone else 2) * down[1] @ _local_amplitude(out, down[0], across[0])
        out -= wave.view(np.float32) @ across[1].conj().view(np.float32).T
    out += mean
    return out


def _local_amplitude(scan: Float, down: Complex, across: Complex) -> Complex:
    return down.T @ (scan @ across.view(np.float32)).view(np.complex64)


@lru_cache(maxsize=4 * _MOST_PEAKS)
def _basis(length: int, frequency: float) -> tuple[Complex, Complex]:
    """Return two sets of Gaussian windows on the wave, each of shape (length, nodes).

    The first measures the wave, and the second rebuilds it.
    """
    sigma = length / (2 * np.pi * _WIDTH_BINS * np.sqrt(2))  # the two together make one notch
    position = np.arange(length)[:, None]
    windows = np.exp(-0.5 * ((position - np.linspace(0, length - 1, _NODES)) / sigma) ** 2)
    wave = np.exp(2j * np.pi * frequency * position)
    # A soft start: tissue that ends hard at the frame's border has every frequency in it.
    soft = (
        windows
        * np.sin(
            np.pi / 2 * np.minimum(np.minimum(position + 1, length - position) / length * 10, 1)
        )
        ** 2
    )
    measure, rebuild = soft / soft.sum(0), windows / windows.sum(1, keepdims=True)
    return (measure * wave.conj()).astype(np.complex64), (rebuild * wave).astype(np.complex64)
