"""Find periodic background patterns in a B-scan, and notch them out."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, islice

import numpy as np
from scipy import fft, ndimage

from fringeline.common.arrays import Complex, Float
from fringeline.common.compiled import inner_loop
from fringeline.common.lanes import WIDTH, every, read, write
from fringeline.preprocess.oct.air import SMALLEST_SIDE, Survey
from fringeline.preprocess.oct.blocks import subtract_blocks
from fringeline.preprocess.oct.form import ScanForm
from fringeline.preprocess.oct.levels import flat
from fringeline.preprocess.oct.running import exact_quantile, quantile, running_mean

Frequency = tuple[float, float]  # (row, column) in cycles per pixel

_MOST_PEAKS = 6
_RING = 3, 6  # bins: a pure tone has died away here, a layer's streak has not
_LINE = 15  # bins on each side of a peak that give the level along its row and its column
_WIDTH_BINS = 0.8  # standard deviation of the Gaussian notch
_NODES = 9
_FEWEST_ROWS = 16  # of air
_BRIGHTER_DB = 5  # than the air, that a sample must be somewhere to show which part is the air
_EVERYWHERE = 0.45  # of a pattern's mean strength, that each part of the air must have
_FEW_PIXELS = 0.38  # of its strength, that the brightest 5% of the air may hold: 0.2 in speckle


def find_patterns(scan: Float, form: ScanForm) -> list[Frequency]:
    """Find lone spectral peaks whose wave fills the air above the sample.

    A regular sample gives peaks too. It does not reach into the air, or else it leaves no air.

    Parameters
    ----------
    scan : (depth, A-scans) float32 array
        The B-scan's level.
    form : ScanForm
        The scan's.

    Returns
    -------
    list of (float, float)
        Up to six (row, column) frequencies in cycles per pixel; none if a side is under 32 px.
    """
    if min(scan.shape) < SMALLEST_SIDE or not form.speckle:
        return []
    centred = scan - scan.mean()
    centred /= np.abs(centred[::8]).max() + np.float32(1e-30)
    top = centred[: max(len(scan) // 4, 32)]  # flat layers drown horizontal patterns, but not here
    found: list[Frequency] = []
    parts = centred, top - top.mean()
    for peak in chain.from_iterable(islice(_lone_peaks(part), _MOST_PEAKS + 2) for part in parts):
        known = (np.multiply(sign, other) for other in found for sign in (1, -1))
        new = all(
            np.abs(((other - peak + 0.5) % 1 - 0.5) * scan.shape).max() > 2 for other in known
        )
        if new and len(found) < _MOST_PEAKS and _is_stray(scan, form, peak):
            found.append(peak)
            scan = notch(scan, [peak])
    return found


def _lone_peaks(centred: Float) -> Iterator[Frequency]:
    rows, columns = centred.shape
    down, across = (np.hanning(n).astype(np.float32) for n in centred.shape)
    size = fft.next_fast_len(rows, real=True), fft.next_fast_len(columns, real=True)
    windowed = centred * down[:, None]
    windowed *= across
    np.square(power := np.abs(fft.rfft2(windowed, size)), out=power)
    y, x = np.mgrid[-_LINE : _LINE + 1, -_LINE : _LINE + 1]
    reach, beyond = np.maximum(abs(y), abs(x)), np.hypot(y, x) > _RING[0]
    lobe, ring = reach <= 2, beyond & (reach <= _RING[1])
    lines = beyond & (x == 0), beyond & (y == 0)

    def around(row: np.ndarray, column: np.ndarray, where: np.ndarray) -> np.ndarray:
        r, c = row[:, None] + y[where], (column[:, None] + x[where]) % size[1]
        mirrored = c > size[1] // 2
        return power[np.where(mirrored, -r, r) % size[0], np.where(mirrored, size[1] - c, c)]

    # Cheap tests first, on all bins at once: well over the noise, and over the bins 4 away.
    high = np.flatnonzero(power > 30 * exact_quantile(power[::7, ::7], 0.5))
    row, column = np.divmod(high, power.shape[1])
    away = np.maximum(*(power[(row + step) % size[0], column] for step in (-4, 4)))
    # The first column's lower half mirrors its upper.
    strong = (power[row, column] > 4 * away) & ((column > 0) | (row <= size[0] // 2))
    row, column = row[strong], column[strong]
    tall = np.argsort(-power[row, column])[:400]
    row, column = row[tall], column[tall]
    lone = power[row, column] >= around(row, column, lobe).max(1, initial=0)
    row, column = row[lone], column[lone]
    lone = power[row, column] > 4 * around(row, column, ring).max(1, initial=0)
    row, column = row[lone], column[lone]
    # Identical A-scans put all their speckle on one line of the spectrum, with peaks by chance.
    for line in lines if row.size else ():
        lone = power[row, column] > 25 * np.median(around(row, column, line), axis=1)
        row, column = row[lone], column[lone]
    for r, c, weights in zip(row, column, around(row, column, lobe), strict=True):
        bins = np.array(
            [r + weights @ y[lobe] / weights.sum(), c + weights @ x[lobe] / weights.sum()]
        )
        f_row, f_column = (bins / size + 0.5) % 1 - 0.5
        if np.hypot(f_row * rows, f_column * columns) > _RING[0]:
            yield float(f_row), float(f_column)


def _is_stray(scan: Float, form: ScanForm, frequency: Frequency) -> bool:
    survey = Survey.of(notch(scan, [frequency]), form)
    rows = int(survey.air.all(1).sum())
    sample = survey.db[~survey.dark]
    if (
        rows < _FEWEST_ROWS
        or not sample.size
        or exact_quantile(sample, 0.75) < survey.floor + _BRIGHTER_DB
    ):
        return False
    if np.hypot(frequency[0] * rows, frequency[1] * scan.shape[1]) < 2:  # waves in the air
        return False
    air = scan[:rows] - scan[:rows].mean()
    down, across = (
        np.exp(-2j * np.pi * f * np.arange(n)) for f, n in zip(frequency, air.shape, strict=True)
    )
    turned = air * np.outer(down.astype(np.complex64), across.astype(np.complex64))
    whole = turned.mean()
    shares = (turned * (1 / whole)).real
    parts = (part.mean() for axis in (0, 1) for part in np.array_split(shares, 2 + axis, axis))
    if min(parts) < _EVERYWHERE or abs(whole) < _EVERYWHERE * abs(_amplitude(scan, frequency)):
        return False
    # A row of beads makes its wave from a few bright pixels, and a pattern from all.
    return bool(shares.sum(where=air > quantile(air, 0.95)) < _FEW_PIXELS * shares.size)


def _amplitude(scan: Float, frequency: Frequency, weights: Float | float = 1) -> complex:
    """Return half of a wave's complex amplitude, as a weighted mean over the frame."""
    down, across = (_basis(n, f)[0] for n, f in zip(scan.shape, frequency, strict=True))
    local = _local_amplitude((scan - scan.mean()) * weights, down, across)
    return complex(local.mean() / (np.mean(weights) + 1e-9))


def remove_patterns(level: Float, form: ScanForm, frequencies: list[Frequency]) -> Float:
    """Return a B-scan's level without the patterns that `find_patterns` found.

    Stray light adds power, so it fades where the sample is bright. A pattern that came in after the
    display's curve does not. Whatever lies between is measured.
    """
    survey = Survey.of(level, form)
    over = np.where(survey.dark, 0, running_mean(survey.db, 3) - survey.floor).clip(0)
    over = ndimage.maximum_filter(over, (7, 3))  # a surface lies anywhere within its block
    fade = subtract_blocks(np.zeros_like(level), -(10 ** (-over / 10)))
    # On a scale of its own, the pattern is a plain wave there. Its logarithm would be none.
    scan = level if form.zero is None else form.value(level.copy())
    dark, bright = (_amplitude(scan, frequencies[0], part) for part in (fade, 1 - fade))
    # On a linear scale the sample's speckle would drown it, and it is far too weak there to matter.
    left = np.clip((bright / (dark + 1e-30)).real, 0, 1) * (form.scale in ("dB", "gamma"))
    return form.level(notch(scan, frequencies, np.float32(left) + np.float32(1 - left) * fade))


def notch(scan: Float, frequencies: list[Frequency], share: Float | None = None) -> Float:
    """Subtract each frequency through a Gaussian notch, which has no edge to ring.

    Shifting the frequency to zero, blurring, and shifting back is the same filter as a notch in the
    spectrum. It costs far less, and a pattern that does not fit the frame leaks nothing.

    Parameters
    ----------
    scan : (depth, A-scans) float32 array
        The B-scan, in any unit.
    frequencies : list of (float, float)
        The (row, column) frequencies in cycles per pixel, as from `find_patterns`.
    share : (depth, A-scans) float32 array, optional
        How much of them each pixel shows, from 0 to 1.

    Returns
    -------
    (depth, A-scans) float32 array
        The scan without those patterns, as a new array.
    """
    mean = scan.mean() if share is None else (scan * share).sum() / share.sum()
    out = scan - mean
    for frequency in frequencies:
        down, across = (_basis(n, f) for n, f in zip(scan.shape, frequency, strict=True))
        # At Nyquist a wave is its own mirror image, and must not be counted twice.
        lone = all(
            abs((2 * f + 0.5) % 1 - 0.5) * n < 1 for f, n in zip(frequency, scan.shape, strict=True)
        )
        local = _local_amplitude(out if share is None else out * share, down[0], across[0])
        if share is not None:
            seen = _product(_product(np.abs(down[0]).T, np.square(share)), np.abs(across[0]))
            local /= seen + np.float32(0.01)
        # What the real and the imaginary part of each window down the rows are multiplied by.
        factors = (1 if lone else 2) * np.stack([local, np.complex64(1j) * local], 1)
        wave = _product(down[1].view(np.float32), factors.view(np.float32).reshape(2 * _NODES, -1))
        pattern = _product(wave, across[1].conj().view(np.float32).T)
        out -= pattern if share is None else pattern * share
    out += mean
    return out


def _local_amplitude(scan: Float, down: Complex, across: Complex) -> Complex:
    parts = _product(_product(down.view(np.float32).T, scan), across.view(np.float32))
    real, imaginary = parts.view(np.complex64)[::2], parts.view(np.complex64)[1::2]
    return np.asarray(real + np.complex64(1j) * imaginary)


def _product(left: Float, right: Float) -> Float:
    """Return a matrix product. BLAS would start threads, which wait long for a busy core."""
    out = np.empty((len(left), right.shape[1]), np.float32)
    _multiply(np.ascontiguousarray(left, np.float32), flat(right).reshape(right.shape), out)
    return out


@inner_loop
def _multiply(left: Float, right: Float, out: Float) -> None:
    for top in range(0, len(left), 3):
        middle, bottom = min(top + 1, len(left) - 1), min(top + 2, len(left) - 1)
        for x in range(0, out.shape[1], WIDTH):
            a = b = c = every(0)
            for k in range(len(right)):
                row = read(right, (k, x), 0)
                a, b = a + left[top, k] * row, b + left[middle, k] * row
                c += left[bottom, k] * row
            write(out, (top, x), a)
            write(out, (middle, x), b)
            write(out, (bottom, x), c)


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
